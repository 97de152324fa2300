namespace: shop
sources:
  app: { type: event }
  github: { type: event }
  nightly: { type: cron, schedule: "30 2 29 2 *", timezone: Europe/Berlin }
connections:
  payments: { url: BACKEND, auth: { type: bearer, token: "${PAYMENTS_KEY}" }, rate_limit: 500/s, retry: { max: 1 } }
  deployer: { url: BACKEND, retry: { max: 2, interval: 10ms } }
  pager: { url: BACKEND, auth: { type: bearer, token: "${PAGER_KEY}" } }
workflows:
  order:
    description: Charges an order, and sends its receipt.
    source: app
    events: [order.placed]
    filter: input.cents > 0
    title: "Order {{ input.id }} of {{ input.customer }}"
    labels: { region: "{{ input.region }}" }
    steps:
      - { name: charge, if: input.cents >= 100, connection: payments, url: /charges, input: { amount: "{{ input.cents }}" } }
      - { name: receipt, url: BACKEND/receipts }
  refund:
    description: Pays money back, once two people agree.
    title: "Refund order {{ input.order }}"
    params:
      - { name: order, type: integer, description: The number on the receipt }
      - { name: cause, enum: [damaged, late], default: damaged }
      - { name: lines, type: array, required: false }
    steps:
      - name: pay_back
        approval:
          message: "Order {{ input.order }} came {{ input.cause }}. Pay it back?"
          count: 2
          fields: [{ name: cents, type: integer, max: 5000 }]
        approval_timeout: 2d
        connection: payments
        url: /orders/{{ input.order }}/refunds
        input: { amount: "{{ approvals.pay_back.fields.cents }}", cause: "{{ input.cause }}" }
  deploy:
    source: github
    title: "billing {{ input.after }}"
    labels: { commit: "{{ input.after }}" }
    steps:
      - { name: build, url: BACKEND/builds }
      - name: regions
        type: map
        approval: { message: "Roll {{ input.after }} out?" }
        items: [us, eu]
        max_concurrency: 1
        steps:
          - name: deploy
            connection: deployer
            url: /regions/{{ item }}/deploy
            input: { image: "{{ steps.build.image }}" }
            undo: [{ name: roll_back, connection: deployer, url: "/regions/{{ item }}/rollback", input: {} }]
  restock:
    source: nightly
    concurrency: { limit: 1 }
    steps:
      - { name: ask_every_supplier_for_todays_prices, type: map, items: [1, 2, 3, 4], max_concurrency: 1, url: "BACKEND/prices/{{ item }}" }
      - { name: ask_every_supplier_for_todays_stock, type: pass }
  complaint:
    steps: [{ name: settle, type: workflow, workflow: refund, input: { order: 7 } }]
  page:
    steps: [{ name: wake, connection: pager, url: /pages }]
  tell:
    steps: [{ name: post, url: BACKEND/chat, input: {} }]
hooks:
  page-on-call: { on: "execution:shop:gone:failed", workflow: page, principal: bot }
  tell-the-team: { on: "execution:shop:deploy:failed", workflow: tell, principal: bot }
roles:
  runner: { permissions: ["workflow:shop:*:run"] }
  support: { permissions: ["workflow:shop:refund:*"] }
  readers: { permissions: ["workflow:shop:*:read"] }
principals:
  bot: { type: service_account, roles: [runner] }
  on-call: { type: user, roles: [admin] }
  ada: { type: user, roles: [support] }
  bo: { type: user, roles: [support] }
  reader: { type: user, roles: [readers] }
