# Workflows with bodies, undos and `finally`, for the tests of how a run is shown.
workflows:
  canary:
    steps:
      - name: regions
        type: map
        items: [us, eu, ap]
        max_concurrency: 1
        steps:
          - name: deploy
            type: pass
            undo: [{ name: roll_back, url: "BACKEND/back/{{ item }}", retry: { max: 1 } }]
          - { name: sick, type: fail, if: item == "eu", error: "<b>{{ item }}</b> is sick" }
    finally: [{ name: report, type: pass, input: told }]
  gates:
    steps:
      - name: both
        type: parallel
        branches:
          - { name: busy, steps: [{ name: work, url: BACKEND/work }] }
          - name: asking
            steps:
              - name: each
                type: map
                items: [first, second]
                steps: [{ name: ask, type: pass, requires_approval: true }]
  waits:
    steps:
      - name: all
        type: parallel
        branches:
          - { name: a, steps: [{ name: hear, type: callback }] }
          - { name: b, steps: [{ name: knock, url: BACKEND/knock, retry: { interval: 1h } }] }
          - { name: c, steps: [{ name: nap, type: wait, seconds: 1h }] }
  lease:
    steps:
      - { name: grant, type: pass, undo: [{ name: revoke, url: BACKEND/revoke, retry: { max: 1 } }] }
      - { name: hold, type: wait, seconds: 1h }
  again:
    steps:
      - name: twice
        type: group
        retry: { max: 2, interval: 1ms }
        steps: [{ name: try, url: BACKEND/try, retry: { max: 1 } }]
        finally: [{ name: tidy, type: pass }]
  many:
    steps:
      - name: each
        type: map
        items: "{{ input.items }}"
        on_item_failure: continue
        steps:
          - { name: first, type: pass, undo: [{ name: back, type: pass }] }
          - { name: check, type: fail, if: item, error: unfit }
      - { name: stop, type: fail, if: input.fails, error: stopped }
roles: { runner: { permissions: ["workflow:*:*:read", "workflow:*:*:run"] } }
principals:
  watcher: { type: user, roles: [viewer] }
  operator: { type: user, roles: [runner] }
