# yaml-language-server: $schema=../../schema/config.schema.json
# Someone types `/elevate DATABASE` in Slack. Two others approve with a button, and the access ends by itself.
# Give a Slack app /webhooks/slack as its address for the command and for interactions.
namespace: access

vars:
  DATABASES: https://databases.example
  SLACK_API: https://slack.com/api
  CHANNEL: "#access"

sources:
  slack: { type: webhook, verify: slack, secret: "${SLACK_SIGNING}", vouches_for_users: true }

connections:
  databases: { url: "${DATABASES}", auth: { type: bearer, token: "${DATABASES_TOKEN}" } }
  slack: { url: "${SLACK_API}", auth: { type: bearer, token: "${SLACK_BOT}" }, succeed_if: response.body.ok }

workflows:
  elevate:
    source: slack
    events: [/elevate]
    params: [{ name: text, description: The database, enum: [orders, billing] }]
    title: "{{ input.user_name }} on {{ input.text }}"
    labels: { user: "{{ input.user_id }}", database: "{{ input.text }}" }
    concurrency: { key: "{{ input.user_id }} {{ input.text }}" } # Or the end of one grant would cut the next short.
    reply: "Follow your request at {{ run.url }}"
    steps:
      - name: grant
        approval:
          count: 2
          exclude: ["slack:{{ input.user_id }}"]
          message: "{{ input.user_name }} asks for access to {{ input.text }}."
          fields: [{ name: hours, type: integer, min: 1, max: 8, default: 1 }] # A button takes the default.
        approval_timeout: 1h
        connection: databases
        method: PUT
        url: /{{ input.text }}/admins/{{ input.user_id }}
        input: { approved_by: "{{ approvals.grant.by }}" }
      - { name: hold, type: wait, seconds: "{{ approvals.grant.fields.hours }}h" }
    finally:
      - name: revoke
        if: has(approvals.grant)
        connection: databases
        method: DELETE
        url: /{{ input.text }}/admins/{{ input.user_id }}
        retry: { max: unlimited }

  ask:
    steps:
      - name: post
        connection: slack
        url: /chat.postMessage
        input:
          channel: ${CHANNEL}
          blocks:
            - { type: section, text: { type: plain_text, text: "{{ input.event.message }}" } }
            - type: actions
              elements:
                - type: button
                  text: { type: plain_text, text: Approve }
                  action_id: hookwright.approve
                  value: "{{ input.event.approval }}"
                - type: button
                  text: { type: plain_text, text: Reject }
                  action_id: hookwright.reject
                  value: "{{ input.event.approval }}"

  explain:
    source: slack
    events: [approval.refused]
    steps:
      - name: whisper
        connection: slack
        url: /chat.postEphemeral
        input: { channel: "{{ input.channel.id }}", user: "{{ input.user.id }}", text: "{{ input.reason }}" }

hooks:
  ask-in-slack: { on: "task:access:elevate:grant:awaiting_approval", workflow: ask, principal: slack-bot }

roles:
  approver: { permissions: ["workflow:access:elevate:task:grant:approve"] }
  asker: { permissions: ["workflow:access:ask:run"] }

principals:
  slack-bot: { type: service_account, roles: [asker] }
  engineer: { type: user, roles: [approver], accounts: { slack: U0000000001 } }
  team-lead: { type: user, roles: [approver], accounts: { slack: U0000000002 } }
  security-lead: { type: user, roles: [approver], accounts: { slack: U0000000003 } }
