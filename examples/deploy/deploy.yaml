# yaml-language-server: $schema=../../schema/config.schema.json
# A push to main is built, approved and deployed. Point GitHub at /webhooks/github, with the secret GITHUB_WEBHOOK.
namespace: delivery

vars:
  PLATFORM: https://platform.example

sources:
  github: { type: webhook, verify: github, secret: "${GITHUB_WEBHOOK}" }

workflows:
  deploy:
    source: github
    events: [push]
    filter: input.ref == "refs/heads/main"
    concurrency: { key: "{{ input.repository.name }}", limit: 1 } # Later pushes to the same service queue up.
    steps:
      - name: build
        url: ${PLATFORM}/builds
        input: { service: "{{ input.repository.name }}", commit: "{{ input.after }}" }
        timeout: 15m
        output: { service: "{{ input.repository.name }}", image: "{{ steps.build.image }}" }
      - name: deploy
        requires_approval: true
        url: ${PLATFORM}/services/{{ payload.service }}/deploy
        retry: { errors: [network, 503] }
        catch:
          - { errors: [rejected], goto: declined }
          - { errors: [all], goto: roll_back }
        end: true
      - name: roll_back
        url: ${PLATFORM}/services/{{ payload.service }}/rollback
        result_path: null
      - { name: give_up, type: fail, error: "{{ payload.service }} was rolled back: {{ error.message }}" }
      - { name: declined, type: pass }
