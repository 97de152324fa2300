# yaml-language-server: $schema=../../../schema/config.schema.json
# The same in every environment. DEPLOYER is one of the environment's vars, and DEPLOY_TOKEN is a secret.
namespace: delivery

sources:
  builds: { type: event }

workflows:
  rollout:
    params: [{ name: service }, { name: version }]
    concurrency: { key: "{{ input.service }}", limit: 1 }
    steps:
      - name: deploy
        url: ${DEPLOYER}/services/{{ input.service }}
        headers: { Authorization: "Bearer ${DEPLOY_TOKEN}" }
        input: { version: "{{ input.version }}" }
        result_path: null
