# A run in each kind of wait that format 2 has added. As in config.yaml, nothing here may expire.
namespace: waits

sources:
  shop: { type: event }

connections:
  paused: { url: "${BACKEND}", auth: { type: identity, audience: depot } }
  scarce: { url: "${BACKEND}", rate_limit: 1/h }

workflows:
  order:
    source: shop
    events: placed
    labels: { order: "{{ input.id }}" }
    dedupe: { key: "{{ input.id }}", window: 36500d }
    cancel_on: [{ source: shop, events: withdrawn, match: incoming.id == input.id }]
    steps:
      - { name: packed, type: await, source: shop, events: packed, match: incoming.id == input.id }
      - { name: paid, type: await, source: shop, events: paid, match: incoming.id == input.id }
      - { name: post, url: "${BACKEND}/post", input: { box: "{{ steps.packed.box }}", code: "{{ steps.paid.code }}" } }
  save:
    source: shop
    events: edited
    debounce: { key: "{{ input.id }}", period: 36500d }
    steps: [{ name: save, url: "${BACKEND}/save" }]
  grant:
    steps:
      - name: grant
        approval: { count: 2, fields: [{ name: hours, type: number }] }
        url: "${BACKEND}/grant"
        input: "{{ approvals.grant }}"
  rollout:
    steps:
      - name: regions
        type: map
        items: "{{ input }}"
        max_concurrency: 1
        steps:
          - name: deploy
            url: "${BACKEND}/deploy"
            undo: [{ name: roll_back, url: "${BACKEND}/roll-back", input: "{{ steps.deploy }}", retry: { max: 1 } }]
          - { name: check, type: pass, approval: { if: index == 1 } }
    finally:
      - { name: tell, url: "${BACKEND}/tell", input: { first: "{{ input[0] }}", outcome: "{{ outcome }}" } }
  list:
    steps:
      - name: list
        method: GET
        url: ${BACKEND}/list
        pages: { items: response.body.items, query: { after: "{{ response.body.?next }}" } }
        timeout: 1h
  poll:
    steps: [{ name: poll, method: GET, url: "${BACKEND}/job", poll: { until: response.body.done, interval: 1ms }, timeout: 1h }]
  again:
    steps:
      - name: attempt
        type: group
        retry: { max: 2, interval: 36500d, max_interval: 36500d }
        steps: [{ name: try, url: "${BACKEND}/try", retry: { max: 1 } }]
  hold:
    steps:
      - { name: gate, type: pass, requires_approval: true }
      - { name: after, url: "${BACKEND}/after" }
  send:
    steps: [{ name: send, connection: paused, url: /send }]
  ration:
    steps: [{ name: each, type: map, items: [1, 2, 3], max_concurrency: 1, connection: scarce, url: /ration }]

principals:
  team-lead: { type: user, roles: [operator] }
  security-lead: { type: user, roles: [operator] }
