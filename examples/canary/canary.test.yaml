# yaml-language-server: $schema=../../schema/tests.schema.json
x-release: &release
  workflow: canary
  input: { service: api, version: 1.10.0, author: octocat }
x-fast: &fast { body: { canary_ms: 41, stable_ms: 40 } }

steps: { shift: 200, withdraw: 204, slowdown: *fast }

tests:
  - name: only the last stage asks, and a reviewer lets it through
    <<: *release
    approvals: { shift/2: { decision: approve, by: reviewer } }
    expect:
      status: completed
      title: api 1.10.0
      labels: { service: api }
      calls: { shift: [{ body: { percent: 1 } }, { body: { percent: 10 } }, { body: { percent: 100 } }] }
      elapsed: { min: 30m, max: 31m }

  - name: a slow version is withdrawn before anyone is asked
    <<: *release
    steps:
      slowdown: [*fast, { body: { canary_ms: 90, stable_ms: 40 } }]
    expect: { status: failed, error: too slow at 10%, calls: { shift: 2, withdraw: 2 } }

  - name: a canary that nobody looks at is withdrawn
    <<: *release
    expect: { status: failed, error_type: timeout, calls: { shift: 2, withdraw: 2 } }

  - name: a version that is none changes nothing
    workflow: canary
    input: { service: api, version: latest, author: octocat }
    expect: { status: failed, error: must match, calls: { shift: 0 } }
