sources:
  pay: { type: event, headers: [X-Shop] }
  batch: { type: webhook, verify: token, secret: "${BATCH}", split: "{{ input.lines }}", event_type: input.kind }
workflows:
  invoice:
    source: pay
    events: billed
    dedupe: { key: "{{ input.id }}", window: 1h }
    cancel_on: [{ source: pay, events: voided, match: incoming.id == input.id }]
    reply: { shop: "{{ event.headers[?'x-shop'] }}", lang: "{{ event.query.?lang }}" }
    steps:
      - { name: send, url: "https://mail.example/invoices" }
      - { name: paid, type: await, source: batch, events: paid, match: incoming.id == input.id, timeout: 3d }
  digest:
    source: pay
    events: changed
    debounce: { period: 5m, max_wait: 12m }
    steps: [{ name: keep, type: pass }]
