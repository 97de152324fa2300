# yaml-language-server: $schema=../../schema/tests.schema.json
x-busy: &busy { id: busy, created_at: "2028-01-01T00:00:00Z", used_at: "2029-12-30T00:00:00Z" }
x-idle: &idle { id: idle, created_at: "2028-01-01T00:00:00Z", used_at: "2029-06-01T00:00:00Z" }
x-never: &never { id: never, created_at: "2029-01-01T00:00:00Z", used_at: null }
x-many: &many { body: [*idle, *never, { <<: *idle, id: yearly }] }

steps: { disable: 200, ticket: 201 }

tests:
  - name: idle keys on any page are disabled, and nobody is asked
    event: { source: night }
    steps:
      keys:
        - { body: [*busy, *idle], headers: { Link: '</v2/keys?page=2>; rel="next"' } }
        - { body: [*never] }
    expect:
      status: completed
      calls: { disable: [{ url: /v2/keys/idle/disable }, { url: /v2/keys/never/disable }], ticket: 0 }

  - name: a key that cannot be disabled gets a ticket, and stops no other
    event: { source: night }
    steps:
      keys: { body: [*idle, *never] }
      disable/0: 403
    expect:
      status: completed
      requests: { ticket: { title: "Keys that could not be disabled: idle" } }
      calls: { disable/1: 1 }

  - name: many keys wait for someone, who can spare some
    event: { source: night }
    steps: { keys: *many }
    approvals: { disable: { decision: approve, fields: { spare: [yearly] } } }
    expect: { status: completed, calls: { disable: 2 } }

  - name: if nobody looks, all stay
    event: { source: night }
    steps: { keys: *many }
    expect: { status: failed, error_type: timeout, calls: { disable: 0 } }
