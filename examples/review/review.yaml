# yaml-language-server: $schema=../../schema/config.schema.json
# Each night, the API keys that nobody has used for 60 days are disabled. If that is more than a few, someone looks first.
namespace: security

vars:
  IAM: https://iam.example
  TICKETS: https://tickets.example

sources:
  night: { type: cron, schedule: "15 3 * * *" }

connections:
  iam:
    url: ${IAM}/v2
    auth: { type: oauth2, token_url: "${IAM}/token", client_id: key-review, client_secret: "${IAM_SECRET}" }
    rate_limit: 10/s
    retry: { max: 3 }

workflows:
  review:
    source: night
    title: "Keys, as of {{ input.scheduled_at }}"
    concurrency: { limit: 1 }
    steps:
      - { name: keys, connection: iam, method: GET, url: /keys, query: { state: active }, pages: {} }
      - name: idle
        type: pass
        input: "{{ steps.keys.filter(k, now - timestamp(k.used_at != null ? k.used_at : k.created_at) > duration('60d')) }}"
      - name: disable
        type: map
        approval:
          if: size(steps.idle) > 2 # So many at once may mean that the usage log has stopped.
          message: "Disable {{ size(steps.idle) }} of {{ size(steps.keys) }} keys?"
          fields: [{ name: spare, type: array, description: The ids of keys to leave alone, default: [] }]
        approval_timeout: 20h
        items: "{{ steps.idle.filter(k, !has(approvals.disable) || !(k.id in approvals.disable.fields.spare)) }}"
        on_item_failure: continue
        connection: iam
        url: /keys/{{ item.id }}/disable
        input: {}
      - name: ticket
        if: size(steps.disable.failed) > 0
        url: ${TICKETS}/issues
        input: { title: "Keys that could not be disabled: {{ steps.disable.failed.map(f, f.item.id).join(', ') }}" }
