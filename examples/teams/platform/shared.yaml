# The platform team's own, which the other trees refer to.
namespace: platform

vars:
  STAGE: prod

connections:
  chat:
    url: https://chat.example/api
    auth: { type: bearer, token: "${CHAT_TOKEN}" }

workflows:
  announce:
    params: [{ name: text }]
    steps:
      - { name: post, connection: chat, url: /messages, input: { text: "{{ input.text }}" } }

roles:
  announcing: { permissions: ["workflow:platform:announce:run", "connection:chat:use"] }
