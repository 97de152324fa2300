# yaml-language-server: $schema=../../schema/config.schema.json
# A hook posts each request for approval to chat. The chat's address is a secret: `hookwright secret set CHAT_WEBHOOK`.
namespace: ops

hooks:
  ask-for-approval:
    on: ["task:release:*:*:awaiting_approval"]
    workflow: post_to_chat
    principal: chat-bot

workflows:
  post_to_chat:
    steps:
      - name: post
        url: ${CHAT_WEBHOOK}
        input:
          text: >-
            {{ input.event.value.service }} {{ input.event.value.version }} is on staging.
            To release it: hookwright runs approve {{ input.event.execution_id }}

roles:
  chatting: { permissions: ["workflow:ops:post_to_chat:run"] }

principals:
  chat-bot: { type: service_account, roles: [chatting] }
