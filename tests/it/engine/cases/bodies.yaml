a-group-is-one-step-with-its-last-payload-as-result:
  steps:
    - name: g
      type: group
      input: { n: "{{ input.n + 1 }}" }
      result_path: $.inner
      steps:
        - { name: a, url: BACKEND/a }
        - { name: b, type: pass, input: ["{{ payload.n }}"], end: true }
        - { name: c, url: BACKEND/c }
    - { name: after, type: pass, input: ["{{ payload }}", "{{ steps.a }}", "{{ has(steps.c) }}"] }
  input: { n: 1 }
  expect: { output: [{ n: 1, inner: [2] }, { n: 2 }, false] }
  history: running g:started a:started a:completed b:started b:completed g:completed after:started after:completed completed
a-failure-passes-up-to-whoever-catches-it:
  steps:
    - name: outer
      type: group
      catch: [{ errors: [409], goto: handle }]
      end: true
      steps:
        - { name: done, url: BACKEND/a, input: [1] }
        - { name: inner, type: group, steps: [{ name: deep, url: BACKEND/409, retry: { max: 1 } }] }
    - { name: handle, type: pass, input: ["{{ error.step }}", "{{ error.status }}", "{{ $.failed_step }}", "{{ steps.done }}"] }
  input: {}
  expect: { output: [deep, 409, deep, [1]] }
a-caught-error-stays-in-its-body:
  steps:
    - name: g
      type: group
      steps:
        - { name: a, type: fail, error: inside, on_failure: continue }
        - { name: h, type: group, steps: [{ name: b, type: pass, input: "{{ error.message }}" }] }
    - { name: after, type: pass, input: ["{{ payload }}", "{{ error }}"] }
  expect: { output: [inside, null] }
a-skipped-group-leaves-no-results-of-an-earlier-round:
  steps:
    - { name: g, type: group, if: payload == 0, steps: [{ name: a, type: pass, input: "{{ 1 }}" }] }
    - { name: count, type: pass, input: "{{ payload + 1 }}" }
    - { name: again, type: choice, choices: [{ when: payload < 3, goto: g }], default: last }
    - { name: last, type: pass, input: "{{ has(steps.a) }}" }
  input: 0
  expect: { output: false }
each-item-runs-the-body-and-sees-the-steps-around-it:
  steps:
    - { name: base, type: pass, input: "{{ 10 }}" }
    - name: m
      type: map
      items: [1, "{{ steps.base }}"]
      steps:
        - { name: a, url: BACKEND/a }
        - { name: b, type: pass, input: ["{{ steps.a + steps.base }}", "{{ item }}", "{{ index }}", "{{$$.index}}", "{{$}}"] }
  expect: { output: [[11, 1, 0, 0, 1], [20, 10, 1, 1, 10]] }
an-alias-reaches-into-inner-maps:
  steps:
    - name: regions
      type: map
      items: input.regions
      as: region
      input: { zones: "{{ $.zones }}" }
      max_concurrency: 1
      steps:
        - name: zones
          type: map
          items: "{{ payload.zones }}"
          as: zone
          max_concurrency: 1
          steps:
            - { name: hosts, type: map, items: [x], as: host, url: "BACKEND/{{ region.name }}/{{ zone }}/{{ host }}{{ index }}" }
  input: { regions: [{ name: us, zones: [a, b] }, { name: eu, zones: [] }] }
  requested: [/us/a/x0, /us/b/x0]
  expect: { output: [[[x], [x]], []] }
branches-mix-calls-and-bodies:
  steps:
    - name: p
      type: parallel
      input: [shared]
      branches:
        - { name: call, url: BACKEND/a }
        - { name: one, steps: [{ name: a, url: BACKEND/a }, { name: rest, type: wait, seconds: 10ms }] }
        - { name: two, input: [own], steps: [{ name: b, type: pass }] }
    - { name: after, type: pass, input: ["{{ payload }}", "{{ steps.a }}", "{{ steps.b }}"] }
  expect: { output: [{ call: [shared], one: [shared], two: [own] }, [shared], [own]] }
the-first-item-to-fail-stops-the-rest:
  steps:
    - name: m
      type: map
      items: [a, "409", c]
      max_concurrency: 1
      steps: [{ name: call, url: "BACKEND/{{ item }}", retry: { max: 1 } }]
  error: "item 1: HTTP 409"
  requested: [/a, /409]
  expect: { failed_step: call, error_status: 409 }
a-failed-branch-interrupts-one-that-waits:
  steps:
    - name: p
      type: parallel
      branches:
        - { name: slow, steps: [{ name: rest, type: wait, seconds: 1h }] }
        - { name: bad, steps: [{ name: give_up, type: fail, error: no }] }
  error: "branch bad: no"
  history: running p:started rest:started rest:paused give_up:started give_up:failed rest:cancelled p:failed failed
bodies-that-fail-stand-beside-those-that-succeed:
  steps:
    - name: m
      type: map
      items: [a, "409", c]
      on_item_failure: continue
      steps: [{ name: call, url: "BACKEND/{{ item }}", input: ["{{ item }}"], retry: { max: 1 } }]
  expect:
    output:
      succeeded: [{ item: a, result: [a] }, { item: c, result: [c] }]
      failed:
        - item: "409"
          error: { message: "HTTP 409 Conflict: no luck", type: 4xx, status: 409, step: call, body: null }
an-unfit-item-fails-only-itself-where-the-others-go-on:
  steps:
    - { name: m, type: map, items: [{ to: a }, {}], on_item_failure: continue, url: "BACKEND/{{ item.to }}" }
    - { name: after, type: pass, input: "{{ [payload.succeeded, payload.failed.map(f, [f.item, f.error.type, f.error.step])] }}" }
  expect: { output: [[{ item: { to: a }, result: { to: a } }], [[{}, data, m]]] }
a-branch-is-its-own-item:
  steps:
    - name: p
      type: parallel
      on_item_failure: continue
      retry: { max: 1 }
      branches:
        - { name: z, url: BACKEND/500 }
        - { name: y, steps: [{ name: a, type: pass }] }
        - { name: x, steps: [{ name: b, type: fail }] }
    - { name: after, type: pass, input: "{{ [payload.succeeded, payload.failed.map(f, f.item)] }}" }
  input: 1
  expect: { output: [[{ item: y, result: 1 }], [z, x]] }
no-items-give-two-empty-lists:
  steps: [{ name: m, type: map, items: "{{ input }}", on_item_failure: continue, steps: [{ name: a, type: pass }] }]
  input: []
  expect: { output: { succeeded: [], failed: [] } }
an-input-that-does-not-fit-fails-its-body-before-any-step:
  steps:
    - name: g
      type: group
      input: "{{ input.missing }}"
      steps: [{ name: a, url: BACKEND/a }]
      finally: [{ name: f, url: BACKEND/f }]
  input: {}
  error: missing
  calls: 0
  expect: { failed_step: g }
a-group-is-not-retried-by-default:
  steps: [{ name: g, type: group, steps: [{ name: a, url: BACKEND/500, retry: { max: 1 } }] }]
  error: HTTP 500
  calls: 1
a-group-retries-a-fail-step-only-if-it-names-data:
  steps:
    - { name: g, type: group, retry: { interval: 1ms }, on_failure: continue, steps: [{ name: a, type: fail }] }
    - { name: h, type: group, retry: { max: 2, interval: 1ms, errors: [data] }, steps: [{ name: b, type: fail, error: again }] }
  error: again
  path: [g, a, h, b, b]
a-groups-timeout-can-be-caught:
  steps:
    - { name: g, type: group, timeout: 20ms, on_failure: continue, steps: [{ name: a, type: wait, seconds: 1h }] }
    - { name: after, type: pass, input: ["{{ error.type }}", "{{ error.message }}"] }
  expect: { output: [timeout, the group took longer than its timeout of 20ms] }
more-bodies-than-one-turn-of-the-writer-takes:
  steps:
    - { name: m, type: map, items: "{{ lists.range(1500) }}", steps: [{ name: a, type: pass, input: "{{ item * 2 }}" }] }
    - { name: after, type: pass, input: "{{ payload == lists.range(1500).map(n, n * 2) }}" }
  expect: { output: true }
