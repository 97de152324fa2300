# yaml-language-server: $schema=../../schema/config.schema.json
# A version takes a growing share of a service's traffic. If it is slower than the stable one, the traffic goes back.
# Past a tenth, someone other than its author has to agree. Start it with:
#   hookwright runs start delivery/canary --param service=api --param version=1.10.0 --param author=octocat
namespace: delivery

vars:
  ROUTER: https://router.example
  METRICS: https://metrics.example

connections:
  router: { url: "${ROUTER}", auth: { type: bearer, token: "${ROUTER_TOKEN}" }, retry: { max: 3 } }
  metrics: { url: "${METRICS}" }

workflows:
  canary:
    description: Shifts traffic to a new version in stages, and back if it is slow.
    params:
      - { name: service, pattern: "[a-z][a-z0-9-]*" }
      - { name: version, pattern: '\d+\.\d+\.\d+' }
      - { name: author, description: "The GitHub account of whoever made the change" }
      - { name: soak_minutes, type: integer, min: 1, max: 120, default: 10 }
    title: "{{ input.service }} {{ input.version }}"
    labels: { service: "{{ input.service }}", version: "{{ input.version }}" }
    concurrency: { key: "{{ input.service }}" }
    steps:
      - name: stages
        type: map
        items: [1, 10, 100]
        as: percent
        max_concurrency: 1
        steps:
          - name: shift
            approval:
              if: percent > 10
              message: "Give {{ input.service }} {{ input.version }} {{ percent }}% of the traffic?"
              exclude: ["github:{{ input.author }}"]
            approval_timeout: 4h
            connection: router
            method: PUT
            url: /services/{{ input.service }}/canary
            input: { version: "{{ input.version }}", percent: "{{ percent }}" }
            undo: [{ name: withdraw, connection: router, method: DELETE, url: "/services/{{ input.service }}/canary" }]
          - { name: soak, type: wait, seconds: "{{ input.soak_minutes }}m" }
          - name: slowdown
            connection: metrics
            method: GET
            url: /latency/{{ input.service }}
            result: "{{ double(response.body.canary_ms) / double(response.body.stable_ms) }}"
          - { name: slow, type: fail, if: steps.slowdown > 1.2, error: "It is too slow at {{ percent }}%" }

roles:
  releaser: { permissions: ["workflow:delivery:canary:run", "workflow:delivery:canary:read", "workflow:delivery:canary:task:*:approve"] }

principals:
  developer: { type: user, roles: [releaser], accounts: { github: octocat } }
  reviewer: { type: user, roles: [releaser], accounts: { github: hubot } }
