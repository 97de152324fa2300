# yaml-language-server: $schema=../../schema/tests.schema.json
x-asked: &asked
  workflow: elevate
  event: { source: slack, type: /elevate, payload: { user_id: U0000000001, user_name: engineer, text: orders } }
x-agreed: &agreed { decision: approve, by: [team-lead, security-lead], fields: { hours: 3 } }

steps:
  grant: 200
  revoke: 204
  post: { body: { ok: true } }
  whisper: { body: { ok: true } }

tests:
  - name: two others approve, and the access ends after the hours that they gave
    <<: *asked
    approvals: { grant: *agreed }
    expect:
      status: completed
      path: [grant, hold, finally revoke]
      hooks: [ask-in-slack]
      requests: { grant: { approved_by: [team-lead, security-lead] } }
      elapsed: { min: 3h, max: 3h1m }

  - name: one approval is not enough
    <<: *asked
    approvals: { grant: { decision: approve, by: team-lead } }
    expect: { status: failed, error: only team-lead approved, calls: { grant: 0, revoke: 0 } }

  - name: a cancel revokes at once, and through an outage
    <<: *asked
    approvals: { grant: *agreed }
    cancel: { at: hold }
    steps:
      revoke: [503, 503, 503, 503, 503, 503, 204]
    expect: { status: cancelled, calls: { revoke: 7 }, elapsed: { max: 1h } }

  - name: whoever clicks in vain is told why
    event:
      source: slack
      type: approval.refused
      payload: { channel: { id: C1 }, user: { id: U0000000001 }, reason: engineer is excluded from this gate }
    expect:
      requests: { whisper: { user: U0000000001, text: engineer is excluded from this gate } }
