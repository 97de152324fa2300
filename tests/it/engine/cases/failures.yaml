a-retry-that-succeeds:
  steps: [{ name: a, url: BACKEND/flaky, retry: { interval: 1ms } }]
  input: { n: 1 }
  sent: [{ n: 1 }, { n: 1 }, { n: 1 }]
  history: running a:started a:retry_started a:retry_started a:completed completed
five-attempts-by-default:
  steps: [{ name: a, url: BACKEND/500, retry: { interval: 1ms } }]
  calls: 5
  error: no luck
  expect: { error: "HTTP 500 Internal Server Error: no luck", error_type: 5xx, error_status: 500, failed_step: a }
max-counts-the-first-attempt:
  steps: [{ name: a, url: BACKEND/404, retry: { max: 2, interval: 1ms } }]
  error: "404"
  expect: { error_type: 4xx }
  history: running a:started a:retry_started a:failed failed
only-listed-errors-are-retried:
  steps: [{ name: a, url: BACKEND/400, retry: { errors: [5xx, timeout, 409] } }]
  calls: 1
  error: "400"
a-single-status-can-be-retried:
  steps: [{ name: a, url: BACKEND/409, retry: { max: 3, interval: 1ms, errors: [409] } }]
  calls: 3
  error: "409"
a-refused-connection-is-a-network-error:
  steps: [{ name: a, url: NOBODY, retry: { max: 2, interval: 1ms, errors: [network] } }]
  error: cannot connect
  expect: { error_type: network, error_status: null }
  history: running a:started a:retry_started a:failed failed
a-data-error-is-never-retried:
  steps: [{ name: a, url: BACKEND/echo, headers: { Authorization: "${UNSET}" }, retry: { errors: [all, data] } }]
  error: UNSET
  calls: 0
  history: running a:started a:failed failed
catch-waits-for-the-retries-and-takes-the-first-match:
  steps:
    - name: a
      url: BACKEND/409
      input: { sent: true }
      output: { reshaped: true }
      retry: { max: 2, interval: 1ms }
      catch: [{ errors: [5xx, 404], goto: wrong }, { errors: [409], goto: right }, { errors: [all], goto: wrong }]
      on_failure: continue
    - { name: wrong, type: fail }
    - { name: right, type: pass }
  input: { id: 7 }
  history: running a:started a:retry_started a:failed right:started right:completed completed
  expect:
    output: { id: 7, error: "HTTP 409 Conflict: no luck", error_type: 4xx, error_status: 409, failed_step: a }
a-catch-that-does-not-match:
  steps:
    - { name: a, url: BACKEND/302, retry: &once { max: 1 }, catch: [{ errors: [4xx, 5xx], goto: b }] }
    - { name: b, type: pass }
  path: [a]
  error: "302"
  expect: { error_type: 3xx }
catch-beats-end:
  steps:
    - { name: a, url: BACKEND/500, retry: *once, end: true, catch: [{ goto: b }] }
    - { name: b, type: pass }
  path: [a, b]
continue-follows-goto-and-end:
  steps:
    - { name: a, url: BACKEND/500, retry: *once, on_failure: continue, goto: b }
    - { name: never, type: fail }
    - { name: b, url: BACKEND/404, retry: *once, on_failure: continue, end: true }
    - { name: nor, type: fail }
  input: { id: 7 }
  path: [a, b]
  expect:
    output: { id: 7, error: "HTTP 404 Not Found: no luck", error_type: 4xx, error_status: 404, failed_step: b }
a-payload-that-is-no-object-goes-under-payload:
  steps: [{ name: a, type: fail, error: sorry, on_failure: continue }]
  input: [1]
  expect: { output: { payload: [1], error: sorry, error_type: data, error_status: null, failed_step: a } }
a-failed-merge-can-be-caught:
  steps:
    - { name: a, url: BACKEND/echo, result_path: $.x, catch: [{ errors: [data], goto: b }] }
    - { name: b, type: pass, input: "{{$.payload}}" }
  input: text
  calls: 1
  expect: { output: text }
fail-raises-the-caught-error-again-after-a-rollback:
  steps:
    - { name: charge, url: BACKEND/402, retry: *once, catch: [{ goto: undo }], end: true }
    - { name: undo, url: BACKEND/echo, result_path: null }
    - { name: stop, type: fail }
  input: {}
  path: [charge, undo, stop]
  error: "HTTP 402 Payment Required: no luck"
  expect: { error_type: 4xx, error_status: 402, failed_step: stop }
a-redirect-is-not-retried:
  steps: [{ name: a, url: BACKEND/303, retry: { interval: 1ms } }]
  error: HTTP 303
  calls: 1
a-redirect-that-is-named-is-retried:
  steps: [{ name: a, url: BACKEND/307, retry: { max: 2, interval: 1ms, errors: [3xx] } }]
  error: HTTP 307
  calls: 2
