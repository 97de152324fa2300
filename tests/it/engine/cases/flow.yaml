the-first-matching-choice-wins:
  steps: &routes
    - name: route
      type: choice
      choices: [{ when: $.n >= 100, goto: large }, { condition: $.n >= 10, goto: medium }]
      default: small
    - { name: large, type: pass, end: true }
    - { name: medium, type: pass, goto: last }
    - { name: small, type: pass }
    - { name: last, type: pass }
  input: { n: 100 }
  path: [route, large]
  expect: { output: { n: 100 } }
goto-skips-steps:
  steps: *routes
  input: { n: 10 }
  path: [route, medium, last]
the-default-takes-the-rest:
  steps: *routes
  input: { n: null }
  path: [route, small, last]
a-string-is-ordered-as-the-number-that-it-spells:
  steps: *routes
  input: { n: "10.00" }
  path: [route, medium, last]
what-is-no-number-has-no-order:
  steps: *routes
  input: { n: ten }
  error: cannot tell whether $.n >= 100
  expect: { error_type: data }
no-match-and-no-default:
  steps:
    - { name: route, type: choice, choices: [{ when: $.yes, goto: b }] }
    - { name: b, type: pass }
  error: no choice matched
  expect: { error_type: data, failed_step: route }
  history: running route:started route:failed failed
goto-works-on-every-type:
  steps:
    - { name: http, url: BACKEND/echo, goto: map }
    - { name: never, type: fail }
    - { name: child, type: workflow, workflow: a-wait-of-nothing, goto: last }
    - { name: wait, type: wait, seconds: 1ms, goto: child }
    - { name: parallel, type: parallel, branches: [{ name: x, url: BACKEND/echo }], goto: wait }
    - { name: map, type: map, items_path: $, url: BACKEND/echo, goto: parallel }
    - { name: last, type: pass }
  input: [1]
  path: [http, map, parallel, wait, child, last]
  expect: { output: { x: [1] } }
end-after-a-call:
  steps: [{ name: a, url: BACKEND/echo, end: true }, &never { name: never, type: fail }]
end-after-a-map:
  steps: [{ name: a, type: map, items_path: $, url: BACKEND/echo, end: true }, *never]
  input: [1]
end-after-parallel:
  steps: [{ name: a, type: parallel, branches: [{ name: x, url: BACKEND/echo }], end: true }, *never]
end-after-a-wait:
  steps: [{ name: a, type: wait, seconds: 1ms, end: true }, *never]
  history: running a:started a:paused paused running a:resumed a:completed completed
end-after-a-child:
  steps: [{ name: a, type: workflow, workflow: a-wait-of-nothing, end: true }, *never]
a-loop-runs-until-its-choice-lets-go:
  steps:
    - { name: peel, url: BACKEND/echo, input: "{{$.inner}}" }
    - { name: again, type: choice, choices: [{ when: $.inner exists, goto: peel }], default: done }
    - { name: done, type: pass }
  input: { inner: { inner: { inner: { core: 1 } } } }
  path: [peel, again, peel, again, peel, again, done]
  expect: { output: { core: 1 } }
a-wait-of-nothing:
  steps: [{ name: a, type: wait, seconds: 0 }]
  history: running a:started a:completed completed
a-past-time-does-not-wait:
  steps: &until [{ name: a, type: wait, timestamp_path: $.at }]
  input: { at: "2001-01-01T00:00:00Z" }
  history: running a:started a:completed completed
  expect: { output: { at: "2001-01-01T00:00:00Z" } }
an-unreadable-time:
  steps: *until
  input: { at: next tuesday }
  error: next tuesday
  expect: { error_type: data }
a-missing-time:
  steps: *until
  input: {}
  error: $.at
milliseconds-are-not-seconds:
  steps: *until
  input: { at: 1798200000000 }
  error: Unix seconds
fail-fills-its-error:
  steps: [{ name: stop, type: fail, error: "order {{$.id}} is void" }]
  input: { id: 7 }
  error: void
  expect: { error: order 7 is void, error_type: data, failed_step: stop, output: null }
fail-without-any-error:
  steps: [{ name: stop, type: fail }]
  input: 3
  error: stop
