# yaml-language-server: $schema=../../schema/config.schema.json
# A failed deploy pages whoever is on call, with the secret PAGER_KEY.
namespace: ops

vars:
  PAGER: https://pager.example

hooks:
  page-on-call:
    on: ["execution:delivery:*:failed"]
    workflow: page
    principal: pager

workflows:
  page:
    steps:
      - name: trigger
        url: ${PAGER}/incidents
        headers: { Authorization: "Bearer ${PAGER_KEY}" }
        input: { summary: "{{ input.event.value }}", run: "{{ input.event.execution_id }}" }

roles:
  paging: { permissions: ["workflow:ops:page:run"] }

principals:
  pager: { type: service_account, roles: [paging] }
