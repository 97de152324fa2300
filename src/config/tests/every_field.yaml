namespace: shop
x-patient: &patient { max: 8, interval: 250ms, backoff: fixed, max_interval: 2h, errors: [5xx, 429] }
vars: { HOST: api.example, WIDTH: 4 }
sources:
  app: { type: event, public: true, schema: { type: object, additionalProperties: { maximum: 1.50 } } }
  forge: { type: webhook, verify: github, secret: "${FORGE}", event_type: $.action }
  pager:
    type: webhook
    verify: hmac
    secret: ${PAGER}
    header: X-Pager-Proof
    algorithm: sha512
    encoding: base64
    prefix: v1=
    headers: [X-Team]
    split: "{{ input.alerts }}"
  chat: { type: webhook, verify: slack, secret: "${CHAT}", vouches_for_users: true }
  night: { type: cron, schedule: "30 2 * * *", timezone: Europe/Berlin }
connections:
  forge:
    url: https://${HOST}/v3?tenant=1
    auth: { type: github_app, app_id: 1234, installation_id: 42, private_key: "${APP_KEY}" }
    headers: { Accept: application/json }
    retry: *patient
    timeout: 5s
    succeed_if: response.body.ok
    rate_limit: 5/s
    max_concurrency: 2
    tls: { ca: "${CA}", certificate: "${CERTIFICATE}", key: "${CLIENT_KEY}" }
  directory:
    url: ${DIRECTORY}
    auth: { type: oauth2, token_url: "https://id.example/t", client_id: 007, client_secret: "${S}", client_auth: body, scopes: a }
  deployer: { url: https://deploy.example, auth: { type: identity, audience: deployer } }
workflows:
  report: { steps: [{ name: tell, connection: forge, url: "{{ input.url }}/comments", timeout: 30s, retry: {}, unchecked: true }] }
  fulfil:
    description: |
      Takes an order
      to the door.
    source: app
    events: order.*
    filter: { any: [$.total > 0, not $.test] }
    title: "Order {{ input.id }}"
    labels: { order: "{{ input.id }}", kind: retail }
    params:
      - { name: total, type: number, required: false, min: 0, max: 1500.5 }
      - { name: version, description: Of the catalogue, default: 1.10, enum: [1.10, "2"], pattern: '[0-9.]+' }
    timeout: 7d
    concurrency: { key: "{{$.customer}}", limit: 2, when_busy: replace_queued }
    dedupe: { key: "{{ input.id }}", window: 1h }
    debounce: { key: "{{ input.customer }}", period: 5s, max_wait: 1m }
    cancel_on: [{ source: app, events: order.withdrawn, match: incoming.id == input.id }]
    reply: { follow: "{{ run.url }}" }
    durability: transient
    steps:
      - name: charge
        requires_approval: true
        approval_timeout: 1h
        url: https://${HOST}/orders/{{$.id}}?at={{$$.run.id}}
        method: PUT
        headers: { Authorization: "Bearer ${TOKEN:-none}" }
        encoding: form
        sign: ${KEY}
        input: '{"amount": {{$.total}}, "back": "{{$$.callbacks.confirm.url}}"}'
        result_path: $.payment
        output: { all: "{{$}}", rate: 1.10 }
        sensitive: true
        timeout: 5
        retry: { <<: *patient, max: 3 }
        catch: [{ errors: [4xx], goto: give-up }]
        on_failure: continue
      - name: route
        type: choice
        choices: [{ when: "$.tier in [gold, 'a b']", goto: both }, { condition: $.id matches ^x, goto: each }]
        default: pause
      - name: both
        type: parallel
        branches: [{ name: mail, url: "http://h/mail", method: GET }, { name: text, url: "${SMS}", input: [1] }]
      - { name: each, type: map, items_path: "$.items[*]", max_concurrency: "${WIDTH}", url: "http://h/{{$$.index}}" }
      - { name: pause, type: wait, seconds: 1.5 }
      - { name: until, type: wait, timestamp_path: $.at, goto: confirm }
      - { name: confirm, type: callback, callback_timeout: 2d, result_path: null }
      - name: list
        if: input.total > 1 && has(steps.charge)
        approval:
          if: input.total > 100
          message: "List {{ input.path }}?"
          count: 2
          exclude: [lead, "github:{{ input.login }}"]
          fields: [{ name: depth, type: integer, default: 1 }]
        method: HEAD
        url: http://h/{{+input.path}}
        query: { limit: 100, key: "${KEY}", tags: "{{ input.tags }}" }
        follow_redirects: true
        succeed_if: response.status < 500
        pages: { items: "{{ response.body.list }}", query: { after: "{{ response.body.?next }}" }, max: 5 }
        retry: { max: unlimited, if: { any: [response.status == 503, false] } }
        sensitive: ["$[*].token"]
      - name: job
        url: http://h/job
        poll: { until: response.body.done, interval: 1m, max: 5 }
        result: "{{ response.body.n }} done"
      - { name: paid, type: await, source: pager, events: [paid.*], match: incoming.id == steps.charge.id, timeout: 3d }
      - { name: nap, type: wait, seconds: "{{ size(steps.list) }}m" }
      - { name: tell, type: grpc, url: "http://h:50051", input: "{{$}}" }
      - { name: child, type: workflow, workflow: announce, end: true }
      - { name: give-up, type: fail, error: "no: {{$.error}}" }
  spread:
    steps:
      - name: regions
        type: map
        items: [us, eu]
        as: region
        on_item_failure: continue
        input: { name: "{{ region }}" }
        steps:
          - name: attempt
            type: group
            timeout: 30s
            retry: {}
            steps: [{ name: deploy, url: "http://h/{{ region }}", undo: [{ name: back, url: "http://h/{{ steps.deploy.id }}" }] }]
            finally: [{ name: note, type: pass, input: "{{ [outcome, index] }}" }]
      - name: checks
        type: parallel
        branches: [{ name: ping, url: "http://h/ping" }, { name: long, steps: [{ name: probe, type: workflow, workflow: announce }] }]
    finally: [{ name: report, if: has(steps.probe), url: "http://h/{{ outcome }}" }]
  announce:
    steps: [{ name: say, type: pass }]
---
handlers:
  audit: { source: forge, url: "http://h/audit", transform: "Saw {{$.id}}", encoding: text, idempotency_key: $.id }
hooks:
  done: { on: "execution:shop:fulfil:*", workflow: shop/announce, principal: robot, max_attempts: 2, enabled: false, filter: input.hop == 0 }
roles:
  announcer: { permissions: ["workflow:shop:announce:run"] }
principals:
  robot: { type: service_account, roles: [announcer, viewer] }
  lead: { type: user, emails: [lead@example.com], accounts: { slack: U024BE7LH, gitlab: 007 }, enabled: false, banned: true, vouches_for_authors: true }
