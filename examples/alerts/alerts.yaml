# yaml-language-server: $schema=../../schema/config.schema.json
# Alertmanager posts groups of alerts, and each alert becomes an event. A critical one pages, unless it resolves within five
# minutes. For a full disk, the host is cleaned, and a ticket is opened if that does not help.
namespace: alerts

vars:
  FLEET: https://fleet.example
  PAGER: https://pager.example
  TICKETS: https://tickets.example

sources:
  alertmanager:
    type: webhook
    verify: token
    secret: ${ALERTMANAGER_TOKEN}
    split: "{{ input.alerts }}"
    event_type: input.status # That of the one alert: firing or resolved.

# Alertmanager sends a group again whenever it changes, and as a reminder. An alert that fires anew has another startsAt.
x-once: &once { key: "{{ input.fingerprint }} {{ input.startsAt }}", window: 24h }

workflows:
  page:
    source: alertmanager
    events: [firing]
    filter: input.labels.?severity.orValue('') == 'critical'
    dedupe: *once
    cancel_on:
      - { source: alertmanager, events: [resolved], match: incoming.fingerprint == input.fingerprint }
    steps:
      - { name: grace, type: wait, seconds: 5m }
      - name: page
        url: ${PAGER}/pages
        input: { title: "{{ input.labels.alertname }}", since: "{{ input.startsAt }}", run: "{{ run.url }}" }

  free_disk:
    source: alertmanager
    events: [firing]
    filter: input.labels.alertname == 'DiskFull'
    title: "The disk of {{ input.labels.host }}"
    labels: { host: "{{ input.labels.host }}" } # hookwright runs list --label host=db-1
    dedupe: *once
    steps:
      - name: clean
        approval: { if: "input.labels.host.startsWith('primary-')", message: "Delete old logs on {{ input.labels.host }}?" }
        url: ${FLEET}/hosts/{{ input.labels.host }}/clean
        input: {}
      - name: resolved # It also takes an event that came while the host was being cleaned.
        type: await
        source: alertmanager
        events: [resolved]
        match: incoming.fingerprint == input.fingerprint
        timeout: 15m
        catch: [{ errors: [timeout], goto: ticket }]
        end: true
      - name: ticket
        url: ${TICKETS}/issues
        input: { title: "The disk of {{ input.labels.host }} is still full after cleaning" }
