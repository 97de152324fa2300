# yaml-language-server: $schema=../../schema/config.schema.json
# A push to main is built, approved and deployed. If that fails, takes too long or is cancelled, it is rolled back.
# Point GitHub at /webhooks/github, with the secret GITHUB_WEBHOOK. GITHUB_TOKEN must be able to set commit statuses.
namespace: delivery

vars:
  PLATFORM: https://platform.example
  GITHUB_API: https://api.github.com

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
        url: ${PLATFORM}/services/{{ input.repository.name }}/deploy
        timeout: 5m
        retry: { errors: [network, 503] }
        catch: [{ errors: [rejected], goto: declined }] # To say no is not a failure, so it pages nobody.
        undo: # This also runs if the call itself fails in a way that may have changed something.
          - name: roll_back
            url: ${PLATFORM}/services/{{ input.repository.name }}/rollback
            input: { from: "{{ steps.build.image }}" }
            retry: { max: 5 }
      - name: verify
        method: GET
        url: ${PLATFORM}/services/{{ input.repository.name }}/health
        poll: { until: response.body.healthy, interval: 10s, max: 30 }
        result_path: null
        end: true
      - { name: declined, type: pass }
    finally:
      - name: report
        if: "!has(steps.declined)"
        url: ${GITHUB_API}/repos/{{+input.repository.full_name}}/statuses/{{ input.after }}
        headers: { Authorization: "Bearer ${GITHUB_TOKEN}" }
        input:
          context: deploy
          state: "{{ outcome == 'completed' ? 'success' : 'failure' }}"
          description: "The deploy has {{ outcome == 'cancelled' ? 'been cancelled' : outcome }}"
        retry: { max: 5 }
