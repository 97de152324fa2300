# yaml-language-server: $schema=../../schema/config.schema.json
namespace: shop

vars:
  # The daemon answers /_echo with whatever it is sent, so this needs no other service.
  # If you serve with --listen, put that port here.
  BACKEND: http://127.0.0.1:8888/_echo

sources:
  app: { type: event }

workflows:
  fulfil:
    source: app
    events: [order.created]
    params:
      - { name: total, type: number }
    steps:
      - name: charge
        url: ${BACKEND}
        input: { amount: "{{ input.total }}", currency: eur }
        result_path: $.payment
      - name: review
        type: pass
        if: input.total >= 500
        requires_approval: true
      - name: ship
        url: ${BACKEND}
        input: { carrier: post }
        result_path: $.shipment
