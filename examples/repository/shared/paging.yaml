# yaml-language-server: $schema=../../../schema/config.schema.json
# A commit that is not applied pages whoever is on call. The event's value is what `hookwright status` shows.
namespace: ops

hooks:
  sync-is-stuck:
    on: ["sync:refused", "sync:invalid", "sync:unreachable"]
    workflow: page
    principal: pager

workflows:
  page:
    steps:
      - name: trigger
        url: https://pager.example/incidents
        headers: { Authorization: "Bearer ${PAGER_KEY}" }
        input:
          summary: "Config sync in ${ENVIRONMENT}: {{ input.event.type }}"
          commit: "{{ input.event.value.?attempted.?commit }}"
          problems: "{{ input.event.value.?problems }}"
