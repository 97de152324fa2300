undos-run-newest-first-and-then-finally:
  steps:
    - { name: a, url: BACKEND/a, input: [1], undo: [{ name: undo_a, url: BACKEND/undo_a, input: ["{{ steps.a }}", "{{ size(steps) }}"] }] }
    - { name: b, url: BACKEND/b, input: [2], undo: [{ name: undo_b, url: BACKEND/undo_b, input: ["{{ steps.b }}", "{{ error.step }}"] }] }
    - { name: skipped, if: "false", url: BACKEND/skipped, undo: [{ name: undo_skipped, url: BACKEND/never }] }
    - { name: c, url: BACKEND/409, input: [3], retry: { max: 1 }, undo: [{ name: undo_c, url: BACKEND/never }] }
  finally: [{ name: f, url: BACKEND/f, input: ["{{ outcome }}", "{{ error.status }}", "{{ has(steps.c) }}"] }]
  error: HTTP 409
  requested: [/a, /b, /409, /undo_b, /undo_a, /f]
  sent: [[1], [2], [3], [[2], c], [[1], 1], [failed, 409, false]]
  expect: { failed_step: c, is_undone: true, failed_cleanups: [] }
a-run-that-completes-undoes-nothing-and-keeps-its-output:
  steps: [{ name: a, url: BACKEND/a, undo: [{ name: undo_a, url: BACKEND/never }] }]
  finally: [{ name: f, url: BACKEND/f, input: ["{{ outcome }}", "{{ error }}"] }]
  input: 1
  sent: [1, [completed, null]]
  expect: { output: 1 }
what-may-have-taken-effect-is-undone-without-a-result:
  steps:
    - { name: server, url: BACKEND/500, retry: { max: 1 }, on_failure: continue, undo: [{ name: u1, url: "BACKEND/server/{{ has(steps.server) }}" }] }
    - { name: refused, url: NOBODY/a, retry: { max: 1 }, on_failure: continue, undo: [{ name: u2, url: BACKEND/never }] }
    - { name: denied, url: BACKEND/ok, succeed_if: response.status == 201, retry: { max: 1 }, on_failure: continue, undo: [{ name: u3, url: BACKEND/never }] }
    - { name: unfit, url: BACKEND/ok, output: "{{ payload.missing }}", undo: [{ name: u4, url: "BACKEND/unfit/{{ has(steps.unfit) }}" }] }
  input: {}
  error: missing
  requested: [/500, /ok, /ok, /unfit/false, /server/false]
a-map-of-calls-that-has-got-some-way-is-undone:
  steps:
    - { name: m, type: map, items: [a, "409"], max_concurrency: 1, url: "BACKEND/{{ item }}", retry: { max: 1 }, undo: [{ name: u, url: BACKEND/undo }] }
  error: HTTP 409
  requested: [/a, /409, /undo]
a-failed-undo-stops-no-other-and-hides-no-error:
  steps:
    - { name: a, type: pass, undo: [{ name: undo_a, url: BACKEND/undo_a }] }
    - { name: b, type: pass, undo: [{ name: undo_b, url: BACKEND/403, retry: { max: 1 } }] }
    - { name: c, type: fail, error: the cause }
  finally: [{ name: f, type: fail, error: no report }]
  error: the cause
  requested: [/403, /undo_a]
  expect:
    failed_cleanups:
      - { body: undo, of: b, item: null, failed_step: undo_b, error: "HTTP 403 Forbidden: no luck" }
      - { body: finally, of: null, item: null, failed_step: f, error: no report }
a-failed-finally-fails-a-completed-run-and-undoes-nothing:
  steps: [{ name: a, type: pass, undo: [{ name: undo_a, url: BACKEND/never }] }]
  finally: [{ name: f, type: fail, error: no report }]
  error: no report
  calls: 0
  expect: { failed_step: f, is_undone: false }
items-hand-their-undos-to-the-body-around-them:
  steps:
    - { name: first, type: pass, undo: [{ name: undo_first, url: BACKEND/undo_first }] }
    - name: m
      type: map
      items: [us, eu, ap, sa]
      max_concurrency: 1
      steps:
        - { name: deploy, url: "BACKEND/deploy/{{ item }}", undo: [{ name: back, url: "BACKEND/back/{{ item }}/{{ steps.deploy }}" }] }
        - { name: sick, type: fail, if: item == 'ap', error: sick }
  error: "item 2: sick"
  requested: [/deploy/us, /deploy/eu, /deploy/ap, /back/ap/ap, /back/eu/eu, /back/us/us, /undo_first]
an-item-that-fails-by-itself-undoes-only-itself:
  steps:
    - name: m
      type: map
      items: [us, eu, ap]
      max_concurrency: 1
      on_item_failure: continue
      result_path: null
      steps:
        - { name: deploy, type: pass, undo: [{ name: back, url: "BACKEND/back/{{ item }}" }] }
        - { name: sick, type: fail, if: item == 'eu' }
  requested: [/back/eu]
a-group-cleans-up-before-its-failure-is-caught:
  steps:
    - { name: before, type: pass, undo: [{ name: undo_before, url: BACKEND/never }] }
    - name: g
      type: group
      on_failure: continue
      steps:
        - { name: a, type: pass, undo: [{ name: undo_a, url: BACKEND/undo_a }] }
        - { name: b, type: fail }
      finally: [{ name: f, url: "BACKEND/f/{{ outcome }}" }]
    - { name: after, url: BACKEND/after }
  requested: [/undo_a, /f/failed, /after]
a-group-that-fails-in-its-finally-is-undone-by-the-body-around-it:
  steps:
    - name: g
      type: group
      retry: { interval: 1ms }
      steps: [{ name: a, url: BACKEND/a, undo: [{ name: undo_a, url: BACKEND/undo_a }] }]
      finally: [{ name: f, url: BACKEND/500, retry: { max: 1 } }]
      undo: [{ name: undo_g, url: BACKEND/undo_g }]
  error: HTTP 500
  requested: [/a, /500, /undo_g, /undo_a]
each-attempt-at-a-group-cleans-up:
  steps:
    - name: g
      type: group
      retry: { max: 2, interval: 1ms }
      steps: [{ name: a, url: BACKEND/500, retry: { max: 1 }, undo: [{ name: undo_a, url: BACKEND/undo_a }] }]
      finally: [{ name: f, url: BACKEND/f }]
  error: HTTP 500
  requested: [/500, /undo_a, /f, /500, /undo_a, /f]
no-attempt-comes-on-top-of-a-failed-undo:
  steps:
    - name: g
      type: group
      retry: { interval: 1ms }
      steps: [{ name: a, url: BACKEND/500, retry: { max: 1 }, undo: [{ name: undo_a, type: fail }] }]
  error: HTTP 500
  calls: 1
an-interrupted-branch-is-told-why:
  steps:
    - name: p
      type: parallel
      branches:
        - name: slow
          steps:
            - name: g
              type: group
              steps: [{ name: rest, type: wait, seconds: 1h }]
              finally: [{ name: f, url: BACKEND/f, input: ["{{ outcome }}", "{{ error.message }}"] }]
        - { name: bad, steps: [{ name: nap, type: wait, seconds: 50ms }, { name: give_up, type: fail, error: no }] }
  error: "branch bad: no"
  sent: [[cancelled, "branch bad: no"]]
each-visit-of-a-loop-is-undone:
  steps:
    - { name: a, type: pass, input: "{{ payload + 1 }}", undo: [{ name: u, url: "BACKEND/undo/{{ steps.a }}" }] }
    - { name: more, type: choice, choices: [{ when: payload < 3, goto: a }], default: stop }
    - { name: stop, type: fail, error: enough }
  input: 0
  error: enough
  requested: [/undo/3, /undo/2, /undo/1]
a-step-with-bodies-is-undone-for-what-they-have-done-and-cannot-undo:
  steps:
    - name: only_read
      type: group
      on_failure: continue
      steps: [{ name: read, method: GET, url: BACKEND/read }, { name: bad_1, type: fail }]
      undo: [{ name: undo_only_read, url: BACKEND/never }]
    - name: tidy
      type: group
      on_failure: continue
      steps: [{ name: a, url: BACKEND/a, undo: [{ name: undo_a, url: BACKEND/undo_a }] }, { name: bad_2, type: fail }]
      undo: [{ name: undo_tidy, url: BACKEND/never }]
    - name: outer
      type: group
      steps: [{ name: inner, type: map, items: [1], steps: [{ name: b, url: BACKEND/b }, { name: bad_3, type: fail, error: last }] }]
      undo: [{ name: undo_outer, url: BACKEND/undo_outer }]
  error: last
  requested: [/read, /a, /undo_a, /b, /undo_outer]
no-attempt-comes-on-top-of-an-undo-that-has-failed-further-in:
  steps:
    - name: outer
      type: group
      retry: { max: 3, interval: 1ms }
      steps:
        - name: inner
          type: group
          steps:
            - { name: a, url: BACKEND/a, undo: [{ name: undo_a, url: BACKEND/403, retry: { max: 1 } }] }
            - { name: b, url: BACKEND/500, retry: { max: 1 } }
  error: HTTP 500
  requested: [/a, /500, /403]
