# yaml-language-server: $schema=../../schema/config.schema.json
namespace: ops

hooks:
  announce-orders:
    on: ["execution:shop:fulfil:completed"]
    workflow: announce
    principal: announcer

workflows:
  announce:
    steps:
      - name: post
        url: ${BACKEND}
        input:
          text: "An order of {{ input.event.value.?total.orValue('some amount') }} was shipped"
          from: "{{ run.principal }}"

roles:
  announcing: { permissions: ["workflow:ops:announce:run"] }

principals:
  announcer: { type: service_account, roles: [announcing] }
