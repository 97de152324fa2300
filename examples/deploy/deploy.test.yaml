# yaml-language-server: $schema=../../schema/tests.schema.json
x-push: &push
  source: github
  type: push
  payload: { ref: refs/heads/main, after: 4f2a9c1, repository: { name: shop, full_name: team/shop } }

x-rolled-back: &rolled-back [{ url: /services/shop/rollback, body: { from: "shop:4f2a9c1" } }]
x-failure: &failure [{ body: { state: failure, description: The deploy has failed } }]

steps:
  build: { body: { image: "shop:4f2a9c1" }, after: 4m }
  deploy: 200
  verify: { body: { healthy: false } }
  roll_back: 200
  report: 201
  trigger: 202

tests:
  - name: an approved push is deployed and reported
    event: *push
    approvals: { deploy: approve }
    steps:
      deploy: [network, 503, 200]
      verify: [{ body: { healthy: false } }, { body: { healthy: true } }]
    expect:
      status: completed
      path: [build, deploy, verify, finally report]
      requests: { deploy: { service: shop, image: "shop:4f2a9c1" } }
      calls:
        roll_back: 0
        report: [{ url: /repos/team/shop/statuses/4f2a9c1, body: { state: success } }]
      hooks: []

  - name: a push to another branch is ignored
    event: { <<: *push, payload: { ref: refs/heads/topic } }
    expect: { started: [] }

  - name: a declined deploy pages nobody
    event: *push
    approvals: { deploy: reject }
    expect: { status: completed, path: [build, deploy, declined], hooks: [] }

  - name: a failed deploy is rolled back and reported, and pages
    event: *push
    approvals: { deploy: approve }
    secrets: { PAGER_KEY: made-up-key }
    steps: { deploy: { status: 500, body: no healthy replica } }
    expect:
      status: failed
      path: [build, deploy, undo roll_back, finally report]
      error: no healthy replica
      calls:
        deploy: 1
        roll_back: *rolled-back
        report: *failure
        trigger: { headers: { Authorization: Bearer made-up-key } }
      hooks: [page-on-call]

  - name: a deploy that times out may have gone through, so it is rolled back
    event: *push
    approvals: { deploy: approve }
    steps: { deploy: timeout }
    expect:
      error_type: timeout
      path: [build, deploy, undo roll_back, finally report]
      calls: { roll_back: *rolled-back, report: *failure }

  - name: a service that does not get healthy in time is rolled back
    event: *push
    approvals: { deploy: approve }
    expect:
      error_type: timeout
      path: [build, deploy, verify, undo roll_back, finally report]
      calls: { verify: 30, roll_back: *rolled-back, report: *failure }

  - name: a deploy that never reached the platform is not rolled back
    event: *push
    approvals: { deploy: approve }
    steps: { deploy: refused }
    expect:
      error_type: network
      path: [build, deploy, finally report]
      calls: { report: *failure }

  - name: a cancelled deploy is rolled back and reported, and pages nobody
    event: *push
    approvals: { deploy: approve }
    cancel: { at: verify, after: 1m }
    expect:
      status: cancelled
      path: [build, deploy, verify, undo roll_back, finally report]
      calls:
        roll_back: *rolled-back
        report: [{ body: { state: failure, description: The deploy has been cancelled } }]
      hooks: []

  - name: a rollback that fails does not keep the report or the page from going out
    event: *push
    approvals: { deploy: approve }
    steps: { deploy: 500, roll_back: 503 }
    expect:
      failed_cleanups: [roll_back]
      calls: { roll_back: 5, report: *failure }
      hooks: [page-on-call]

  - name: a second push waits for the first
    event: [*push, { <<: *push, after: 1m }]
    expect:
      runs:
        deploy: [{ status: paused }, { status: queued }]
