# yaml-language-server: $schema=../../schema/tests.schema.json
x-down: &down
  status: firing
  fingerprint: a1
  startsAt: "2030-01-01T00:00:00Z"
  labels: { alertname: ApiDown, severity: critical }
x-disk: &disk
  status: firing
  fingerprint: b2
  startsAt: "2030-01-01T00:00:00Z"
  labels: { alertname: DiskFull, host: db-1 }

steps: { page: 200, clean: 200, ticket: 201 }

tests:
  - name: each alert of a group starts its own workflow
    event: { source: alertmanager, payload: { alerts: [*down, *disk] } }
    expect: { started: [page, free_disk] }

  - name: an alert that keeps firing pages once
    event:
      - { source: alertmanager, payload: { alerts: [*down] } }
      - { source: alertmanager, payload: { alerts: [*down] }, after: 4h }
    expect:
      runs: { page: 1 }
      requests: { page: { title: ApiDown } }

  - name: an alert that resolves within five minutes pages nobody
    event:
      - { source: alertmanager, payload: { alerts: [*down] } }
      - { source: alertmanager, payload: { alerts: [{ <<: *down, status: resolved }] }, after: 2m }
    expect: { status: cancelled, calls: { page: 0 } }

  - name: an alert that fires anew pages again
    event:
      - { source: alertmanager, payload: { alerts: [*down] } }
      - { source: alertmanager, payload: { alerts: [{ <<: *down, status: resolved }] }, after: 1h }
      - { source: alertmanager, payload: { alerts: [{ <<: *down, startsAt: "2030-01-01T02:00:00Z" }] }, after: 2h }
    expect: { calls: { page: 2 } }

  - name: a disk that cleaning frees needs no ticket
    event:
      - { source: alertmanager, payload: { alerts: [*disk] } }
      - { source: alertmanager, payload: { alerts: [{ <<: *disk, status: resolved }] }, at: resolved, after: 3m }
    expect: { status: completed, path: [clean, resolved] }

  - name: an alert that resolves during the cleaning is not missed
    event:
      - { source: alertmanager, payload: { alerts: [*disk] } }
      - { source: alertmanager, payload: { alerts: [{ <<: *disk, status: resolved }] }, after: 5s }
    steps:
      clean: { after: 20s }
    expect: { status: completed, path: [clean, resolved] }

  - name: a disk that stays full gets a ticket, whatever else resolves
    event:
      - { source: alertmanager, payload: { alerts: [*disk] } }
      - { source: alertmanager, payload: { alerts: [{ <<: *down, status: resolved }] }, at: resolved }
    expect:
      path: [clean, resolved, ticket]
      requests: { ticket: { title: The disk of db-1 is still full after cleaning } }

  - name: a primary is not cleaned until someone agrees
    event: { source: alertmanager, payload: { alerts: [{ <<: *disk, labels: { alertname: DiskFull, host: primary-1 } }] } }
    expect: { status: paused, labels: { host: primary-1 }, calls: { clean: 0 } }
