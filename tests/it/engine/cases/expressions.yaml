steps-has-each-result-whatever-became-of-the-payload:
  steps:
    - { name: a, url: BACKEND/a, input: { total: "{{ input.n * 2 }}" }, result_path: null }
    - { name: my-b, type: pass, input: [1], output: { own: "{{ steps['my-b'] }}" } }
    - { name: nap, type: wait, seconds: 0 }
    - { name: c, type: pass, input: "{{ [steps.a.total + 1, steps['my-b'], steps.nap, payload, error] }}" }
  input: { n: 4 }
  expect: { output: [9, [1], null, { own: [1] }, null] }
a-computed-name-keeps-every-result:
  steps:
    - { name: a, type: pass, input: 1 }
    - { name: b, type: pass, input: "{{ steps[input.which] }}" }
  input: { which: a }
  expect: { output: 1 }
a-loop-counts:
  steps:
    - { name: count, type: pass, input: "{{ steps.?count.orValue(0) + 1 }}" }
    - { name: again, type: pass, if: steps.count < 3, goto: count }
  path: [count, again, count, again, count]
  expect: { output: 3 }
a-false-if-skips-the-gate-the-call-and-the-end:
  steps:
    - { name: a, if: input.n > 5, requires_approval: true, url: BACKEND/a, end: true }
    - { name: b, if: { all: [$.n == 1, "!has(steps.a)"] }, type: pass }
  input: { n: 1 }
  history: running a:skipped b:started b:completed completed
  calls: 0
a-result-goes-when-its-step-is-skipped-or-fails:
  steps:
    - { name: a, if: "!has(steps.turn)", type: pass }
    - { name: b, type: pass, input: "{{ has(steps.turn) ? input.nope : 1 }}", on_failure: continue }
    - { name: turn, if: has(steps.a), type: pass, goto: a }
    - { name: last, type: pass, input: "{{ [has(steps.a), has(steps.b), error.step] }}" }
  input: {}
  expect: { output: [false, false, b] }
an-if-that-cannot-tell-fails-its-step:
  steps: [{ name: a, if: input.tootal > 5, url: BACKEND/a }]
  input: { total: 9, id: 1 }
  error: 'cannot evaluate `input.tootal > 5`: `input` has no key "tootal" (it has id, total); did you mean "total"?'
  expect: { error_type: data, failed_step: a }
  calls: 0
a-condition-that-is-no-boolean-fails:
  steps: [{ name: a, type: choice, choices: [{ when: input.n, goto: b }], default: b }, { name: b, type: pass }]
  input: { n: 1 }
  error: must be true or false
error-is-the-last-failure:
  steps:
    - { name: a, url: BACKEND/told, input: { status: 409, body: '{"code": "sold_out"}' }, retry: { max: 1 }, catch: [{ goto: b }] }
    - { name: b, type: pass, input: 1 }
    - { name: c, type: pass, input: "{{ error }}" }
  expect:
    output: { type: 4xx, status: 409, step: a, body: { code: sold_out }, message: 'HTTP 409 Conflict: {"code": "sold_out"}' }
the-run-knows-itself:
  steps:
    - name: a
      type: pass
      input: "{{ [run.workflow, run.started_by, run.revision, run.commit, run.principal, event.id] }}"
      output: ["{{$}}", "{{ run.url.endsWith('/ui/runs/' + run.id) && now >= run.started_at }}"]
  expect: { output: [[default/the-run-knows-itself, owner, 1, null, null, null], true] }
a-map-goes-over-an-expression:
  steps:
    - name: a
      type: map
      items_path: input.lines.filter(l, l.qty > 0)
      max_concurrency: 1
      url: BACKEND/a
      input: "{{ [index, item.qty] }}"
      result: "{{ response.body[1] * 10 + index }} of {{ item.sku }}"
  input: { lines: [{ sku: x, qty: 2 }, { sku: y, qty: 0 }, { sku: z, qty: 3 }] }
  sent: [[0, 2], [1, 3]]
  expect: { output: [20 of x, 31 of z] }
waits-are-computed:
  steps:
    - { name: a, type: wait, seconds: "{{ input.ms / 1000.0 }}" }
    - { name: b, type: wait, seconds: "{{ duration('-1h') }}" }
    - { name: c, type: wait, timestamp_path: now - duration('1s') }
    - { name: d, type: wait, seconds: "{{ input.ms }} weeks" }
  input: { ms: 5 }
  history: running a:started a:paused paused running a:resumed a:completed b:started b:completed c:started c:completed d:started d:failed failed
  error: "is neither seconds nor a duration such as 5m: 5 weeks"
a-missing-value-is-no-text:
  steps: [{ name: a, url: BACKEND/a, input: { image: "shop:{{$.tag}}" } }]
  input: {}
  error: "{{ payload.?tag.orValue('') }}"
  calls: 0
a-fail-step-keeps-its-words:
  steps: [{ name: a, type: fail, error: "Order {{ input.id }} of {{$.who}} is unpaid" }]
  input: { id: 7 }
  error: Order 7 of {{$.who}} is unpaid ($.who is missing
