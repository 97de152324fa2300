# Each call says which order it is for and which life of the daemon made it. A run's paths sort in the order of its calls.
x-call: &call { headers: { X-Order: "{{ input.n }}", X-Life: "${LIFE}" } }

sources:
  app: { type: event, public: true }

connections:
  directory: { url: BACKEND, rate_limit: 50/s }

workflows:
  order:
    source: app
    events: placed
    steps:
      - { <<: *call, name: first, url: BACKEND/a-first }
      - name: branches
        type: parallel
        branches: [{ <<: *call, name: x, url: BACKEND/b-branch }, { <<: *call, name: y, url: BACKEND/b-branch }]
      - { <<: *call, name: items, type: map, items_path: $.x.items, url: BACKEND/c-item, max_concurrency: 2, result_path: $.mapped }
      - { name: rest, type: wait, seconds: 10ms }
      - { name: sub, type: workflow, workflow: child, input: "{{$.y}}", result_path: $.child }
      - { <<: *call, name: list, connection: directory, method: GET, url: /e-page, pages: {}, result_path: $.listed }
      - { name: paid, type: await, source: app, events: paid, match: incoming.n == input.n, result_path: $.paid }
      - name: regions
        type: map
        items: [0, 1, 2]
        max_concurrency: 1
        result_path: null
        steps:
          - <<: *call
            name: deploy
            url: BACKEND/f-deploy/{{ item }}
            undo: [{ <<: *call, name: roll_back, url: "BACKEND/g-undo/{{ 2 - item }}" }]
          - { name: sick, type: fail, if: input.fails && item == 2, error: it is sick }
      - { <<: *call, name: last, url: BACKEND/h-last }
    finally:
      - { <<: *call, name: report, url: BACKEND/i-report, input: { n: "{{ input.n }}", outcome: "{{ outcome }}" } }
  child:
    steps: [{ <<: *call, name: flaky, url: BACKEND/d-flaky, retry: { max: 2, interval: 10ms } }]
  note:
    steps: [{ name: post, url: BACKEND/j-note, headers: { X-Order: "{{ input.event.value.n }}", X-Life: "${LIFE}" } }]
  save:
    source: app
    events: edited
    debounce: { key: "{{ input.n }}", period: 300ms }
    steps: [{ <<: *call, name: save, url: "BACKEND/saved/{{ input.version }}" }]

hooks:
  reported: { on: "task:default:order:report:completed", workflow: note, principal: bot }

principals:
  bot: { type: service_account, roles: [operator] }
