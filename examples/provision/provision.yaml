# yaml-language-server: $schema=../../schema/config.schema.json
# A new subscriber gets a tenant. Point Stripe at /webhooks/stripe, and set the secrets STRIPE_WEBHOOK and CLIENT_SECRET.
namespace: tenants

vars:
  LOGIN: https://login.example
  CLOUD: https://cloud.example
  POLL_EVERY: 10s

sources:
  stripe: { type: webhook, verify: stripe, secret: "${STRIPE_WEBHOOK}" }

workflows:
  provision:
    source: stripe
    events: [customer.subscription.created]
    steps:
      - name: get_token
        url: ${LOGIN}/oauth/token
        encoding: form
        input: { grant_type: client_credentials, client_id: hookwright, client_secret: "${CLIENT_SECRET}" }
        sensitive: [$.access_token] # Later steps get the token, and history, errors and hooks do not.
      - name: create
        url: ${CLOUD}/tenants
        headers: &authorized { Authorization: "Bearer {{ steps.get_token.access_token }}" }
        input: { customer: "{{ input.data.object.customer }}" }
        retry: { errors: [network, timeout, 5xx] }
      - name: ready
        method: GET
        url: ${CLOUD}/tenants/{{ steps.create.id }}
        headers: *authorized
        poll: { until: response.body.state == "ready", interval: "${POLL_EVERY}", max: 180 }
