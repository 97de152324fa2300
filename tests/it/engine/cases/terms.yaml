succeed_if-accepts-a-404:
  steps:
    - name: a
      url: BACKEND/404
      succeed_if: response.status in [200, 404]
      result: { status: "{{ response.status }}", said: "{{ response.body }}", as: "{{ response.headers['content-type'] }}" }
  expect: { output: { status: 404, said: no luck, as: text/plain; charset=utf-8 } }
succeed_if-refuses-a-200-and-retries-it:
  steps: [{ name: a, url: BACKEND/a, succeed_if: response.body.ok, retry: { max: 2, interval: 0 } }]
  input: { ok: false }
  error: 'HTTP 200 OK, but succeed_if is false: {"ok":false}'
  expect: { error_type: condition, error_status: 200 }
  calls: 2
a-condition-error-is-caught-by-its-type:
  steps:
    - { name: a, url: BACKEND/a, succeed_if: response.body.ok, retry: { max: 1 }, catch: [{ errors: [condition], goto: b }] }
    - { name: b, type: pass, input: "{{ error.body.why }}" }
  input: { ok: false, why: archived }
  expect: { output: archived }
an-error-page-has-the-type-of-its-status:
  steps: [{ name: a, url: BACKEND/502, succeed_if: response.body.ok, retry: { max: 2, interval: 0 } }]
  error: "HTTP 502 Bad Gateway: no luck"
  expect: { error_type: 5xx }
  calls: 2
succeed_if-that-cannot-tell-of-a-200-is-not-retried:
  steps: [{ name: a, url: BACKEND/a, succeed_if: response.body.ok, retry: { interval: 0 } }]
  input: { fine: true }
  error: 'succeed_if: cannot evaluate `response.body.ok`: `response.body` has no key "ok" (it has fine)'
  expect: { error_type: data }
  calls: 1
retry-if-picks-what-is-retried:
  steps: &picky
    - { name: a, url: BACKEND/told, retry: { max: 3, interval: 0, if: response.body.code == "busy" } }
  input: { status: 400, body: '{"code": "busy"}' }
  error: HTTP 400
  calls: 3
retry-if-leaves-the-rest:
  steps: *picky
  input: { status: 400, body: '{"code": "invalid"}' }
  error: HTTP 400
  expect: { error_type: 4xx }
  calls: 1
retry-if-that-cannot-tell-says-so:
  steps: *picky
  input: { status: 502, body: Bad gateway }
  error: "HTTP 502 Bad Gateway, and retry.if: cannot evaluate"
  expect: { error_type: data }
  calls: 1
retry-if-is-not-asked-without-an-answer:
  steps: [{ name: a, url: NOBODY, retry: { max: 2, interval: 0, if: response.status == 500 } }]
  error: connect
  history: running a:started a:retry_started a:failed failed
unlimited-attempts-go-past-the-usual-five:
  steps:
    - name: a
      url: BACKEND/flaky
      succeed_if: response.status == 200 && now - run.started_at > duration('300ms')
      retry: { max: unlimited, interval: 1ms, max_interval: 20ms }
each-branch-has-its-own-terms:
  steps:
    - name: a
      type: parallel
      retry: { max: 1 }
      branches:
        - { name: gone, url: BACKEND/410, succeed_if: response.status == 410, result: null }
        - { name: late, url: BACKEND/flaky, retry: { max: 3, interval: 0 }, result: "{{ response.status }}" }
  expect: { output: { gone: null, late: 200 } }
a-page-is-a-list:
  steps: [{ name: a, url: BACKEND/a, pages: {} }]
  input: { data: [] }
  error: the page is not a list
