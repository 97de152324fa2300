# yaml-language-server: $schema=../../schema/tests.schema.json
x-subscribed: &subscribed
  source: stripe
  type: customer.subscription.created
  payload: { data: { object: { customer: cus_42 } } }

steps:
  get_token: { body: { access_token: made-up-token } }
  create: { body: { id: t-1 } }

tests:
  - name: a tenant is polled until it is ready
    event: *subscribed
    steps:
      ready:
        - { body: { id: t-1, state: starting } }
        - { body: { id: t-1, state: ready } }
    expect:
      status: completed
      path: [get_token, create, ready]
      output: { id: t-1, state: ready }
      requests:
        get_token: { client_secret: "${CLIENT_SECRET}" }
        create: { customer: cus_42 }
      calls:
        ready: { method: GET, url: /tenants/t-1, headers: { Authorization: Bearer made-up-token } }

  - name: polling gives up after half an hour
    event: *subscribed
    steps:
      ready: { body: { id: t-1, state: starting } }
    expect: { status: failed, error_type: timeout, elapsed: { min: 29m, max: 30m } }

  - name: the token stays out of errors
    event: *subscribed
    steps:
      create: { status: 401, body: made-up-token has expired }
    expect: { status: failed, error: "[REDACTED" }
