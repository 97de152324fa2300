# Nothing here may expire, and the backend's address is a secret so that each test can give its own.
sources:
  app: { type: event }

workflows:
  release:
    source: app
    concurrency: { limit: 1 }
    steps:
      - { name: review, type: workflow, workflow: review }
      - { name: ship, url: "${BACKEND}/ship", headers: { Authorization: "Bearer ${SHIP_KEY}" } }
  review:
    steps:
      - { name: gate, type: pass, requires_approval: true }
  scan:
    steps:
      - { name: login, url: "${BACKEND}/login", sensitive: true }
      - { name: verdict, type: callback, url: "${BACKEND}/scan", input: "{{$$.run.token}}", result_path: $.verdict }
      - { name: report, url: "${BACKEND}/report", input: "{{$}}" }
  pack:
    steps:
      - { name: each, type: map, items_path: $.items, max_concurrency: 2, url: "${BACKEND}/item", timeout: 1h }
  charge:
    steps:
      - { name: quote, url: "${BACKEND}/quote" }
      - { name: pay, url: "${BACKEND}/pay", retry: { max: 1 } }
  sleep:
    steps:
      - { name: until, type: wait, timestamp_path: $.until }
  page:
    steps:
      - { name: post, url: "${BACKEND}/page" }

hooks:
  scanner: { on: "execution:default:sleep:paused", workflow: scan, principal: bot }
  pager: { on: "execution:default:charge:failed", workflow: page, principal: on-call }
  muted: { on: "execution:default:pack:completed", workflow: page, principal: bot }

roles:
  runner: { permissions: ["workflow:default:*:run", "workflow:default:*:read"] }

principals:
  bot: { type: service_account, roles: [runner] }
  on-call: { type: service_account, roles: [runner] }
  release-lead: { type: user, roles: [operator] }
