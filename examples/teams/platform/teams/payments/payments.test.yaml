tests:
  - name: an approved refund is paid and announced
    workflow: payments/refund
    input: { order: A-17 }
    approvals: { pay: approve }
    steps: { pay: 200, post: 200 }
    expect:
      status: completed
      path: [pay, tell]

  - name: a refused change is reported
    sync: refused
    workflow: payments/report
    steps: { post: 200 }
    expect: { status: completed }
