namespace: payments

workflows:
  refund:
    params: [{ name: order }]
    steps:
      - name: pay
        requires_approval: true
        url: https://payments.${STAGE}.example/orders/{{ input.order }}/refund
        input: {}
      - name: tell
        type: workflow
        workflow: platform/announce
        input: { text: "Order {{ input.order }} is refunded." }
