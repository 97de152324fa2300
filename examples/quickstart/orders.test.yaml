# yaml-language-server: $schema=../../schema/tests.schema.json
# `hookwright test` plays these cases in memory. Nothing is called: `steps` says how each call is answered.
tests:
  - name: a small order is shipped and announced
    event: { source: app, type: order.created, payload: { total: 42 } }
    steps:
      charge: { body: { id: pay_1 } }
      ship: 200
      post: 200
    expect:
      status: completed
      path: [charge, ship]
      requests:
        charge: { amount: 42, currency: eur }
        post: { text: An order of 42 was shipped, from: announcer }
      hooks: [announce-orders]

  - name: a large order that is rejected is not shipped
    event: { source: app, type: order.created, payload: { total: 900 } }
    steps:
      charge: [503, 200] # The first attempt fails, and the retry succeeds.
    approvals:
      review: { decision: reject, reason: looks like fraud, after: 3d }
    expect:
      status: failed
      path: [charge, review]
      error: looks like fraud
      hooks: []
