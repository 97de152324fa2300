# yaml-language-server: $schema=../../schema/config.schema.json
# Each name below is checked against the source's schema or the deployer's document. Misspell one, and run `validate`.
sources:
  ci:
    type: event
    schema:
      type: object
      required: [service, commit, branch]
      properties:
        service: { type: string }
        commit: { type: string, pattern: "^[0-9a-f]{7,64}$" }
        branch: { type: string }

connections:
  deployer: { url: https://deploy.example, openapi: deployer.openapi.yaml }

workflows:
  release:
    source: ci
    filter: input.branch == "main"
    steps:
      - name: deploy
        connection: deployer
        url: /services/{{ input.service }}/releases
        input: { commit: "{{ input.commit }}", strategy: canary }
      - name: tell
        url: ${CHAT_WEBHOOK}
        input: { text: "{{ input.service }} is live at {{ steps.deploy.address }}" }
