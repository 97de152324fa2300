tests:
  - name: a rebuilt index is announced
    workflow: search/reindex
    approvals: { build: approve }
    steps: { build: 200, post: 200 }
    expect:
      status: completed
      path: [build, tell]
