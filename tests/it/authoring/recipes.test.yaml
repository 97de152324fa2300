tests:
  - name: pulls are gathered from every page
    workflow: stale-pulls
    input: { repository: team/shop }
    steps:
      pulls:
        - body: [{ number: 1, updated_at: "2029-12-31T00:00:00Z" }, { number: 2, updated_at: "2029-06-01T00:00:00Z" }]
          headers: { Link: '<https://api.github.com/repositories/7/pulls?state=open&page=2>; rel="next"' }
        - body: [{ number: 3, updated_at: "2020-01-01T00:00:00Z" }]
          headers: { Link: '<https://api.github.com/repositories/7/pulls?state=open&page=1>; rel="prev"' }
    expect:
      output: [2, 3]
      calls:
        pulls:
          - url: /repos/team/shop/pulls?per_page=100&state=open
          - { url: "/repositories/7/pulls?state=open&page=2", headers: { authorization: "Bearer ${GITHUB_TOKEN}" } }
  - name: wrapped items are taken out of each page
    workflow: failed-runs
    input: { repository: team/shop }
    steps:
      runs:
        - { body: { total_count: 2, workflow_runs: [{ id: 8 }] }, headers: { Link: '<?page=2>; rel="next"' } }
        - { body: { total_count: 2, workflow_runs: [{ id: 9 }] } }
    expect: { output: [8, 9] }
  - name: the cursor is followed through a rate limit
    workflow: members
    input: { channel: C1 }
    steps:
      members:
        - body: { ok: true, members: [U1, U2], response_metadata: { next_cursor: "dXNlcg==" } }
        - { status: 429, retry_after: 30s, body: { ok: false, error: ratelimited } }
        - body: { ok: true, members: [U3], response_metadata: { next_cursor: "" } }
    expect:
      output: [U1, U2, U3]
      elapsed: { min: 30s }
      calls:
        members:
          - url: /api/conversations.members?channel=C1&limit=200
          - &second { url: "/api/conversations.members?channel=C1&limit=200&cursor=dXNlcg%3D%3D" }
          - *second
  - name: a 200 that is not ok fails at once
    workflow: members
    input: { channel: C0 }
    steps: { members: { body: { ok: false, error: channel_not_found } } }
    expect: { status: failed, error_type: condition, error: channel_not_found, calls: { members: 1 } }
  - name: the job is polled until it is done
    workflow: export
    steps:
      start: &started { status: 202, headers: { Location: /exports/e7 } }
      job: [{ body: { state: running } }, { body: { state: running } }, { body: { state: done } }]
    expect: { path: [start, job], elapsed: { min: 1m, max: 61s }, calls: { job: { url: /exports/e7 } } }
  - name: a job that has failed fails the run
    workflow: export
    steps: { start: *started, job: { body: { state: failed, reason: no disk } } }
    expect: { status: failed, error: "The export failed: no disk" }
  - name: a team that is missing is created
    workflow: ensure-team
    input: { name: shop }
    steps: { found: 404, create: 201 }
    expect: { requests: { create: { name: shop } } }
  - name: one that is there is left alone
    workflow: ensure-team
    input: { name: shop }
    steps: { found: 200 }
    expect: { path: [found] }
  - name: a user who cannot be suspended gets a ticket, and the others go on
    workflow: offboard
    input: { users: [ann, bob, cy] }
    steps: { suspend: 200, suspend/1: 409, end_sessions: 204, follow_up: 201 }
    expect:
      status: completed
      path: [users, suspend/0, end_sessions/0, suspend/1, suspend/2, end_sessions/2, follow_up]
      requests: { follow_up: { users: [bob] } }
  - name: a sick region rolls back itself and those before it
    workflow: roll-out
    input: { version: 2 }
    steps: { deploy: 200, check: { body: { error_ratio: 0 } }, check/1: { body: { error_ratio: 0.2 } }, roll_back: 200 }
    expect:
      error_type: condition
      calls: { deploy: 2, roll_back: [{ url: /regions/eu/rollback }, { url: /regions/us/rollback }] }
  - name: so does a cancel
    workflow: roll-out
    input: { version: 2 }
    steps: { deploy: 200, check: { body: { error_ratio: 0 } }, roll_back: 200 }
    cancel: { at: bake/1 }
    expect:
      status: cancelled
      calls: { deploy: 2, roll_back: [{ url: /regions/eu/rollback }, { url: /regions/us/rollback }] }
  - name: the silence ends before the announcement
    workflow: migrate
    input: { version: 2 }
    steps: { silence: &silence { body: { id: s1 } }, migration: 200, unsilence: [503, 204], announce: 200 }
    expect: { status: completed, path: [quietly, silence, migration, finally unsilence, announce] }
  - name: it ends after a failure too
    workflow: migrate
    input: { version: 2 }
    steps: { silence: *silence, migration: timeout, unsilence: 204 }
    expect: { error_type: timeout, calls: { unsilence: [{ url: /silences/s1 }], announce: 0 } }
  - name: one that was never made is not ended
    workflow: migrate
    input: { version: 2 }
    steps: { silence: 403 }
    expect: { status: failed, path: [quietly, silence] }
