# yaml-language-server: $schema=../../schema/config.schema.json
# A release goes to staging, and then waits for `hookwright runs approve RUN` before it goes to production.
namespace: release

vars:
  DEPLOYER: https://deploy.example

sources:
  ci: { type: event }

workflows:
  pipeline:
    source: ci
    events: [build.finished]
    params: [{ name: service }, { name: version }]
    steps:
      - name: promote_staging
        url: ${DEPLOYER}/staging/{{ input.service }}
        result_path: null
      - name: promote_prod
        requires_approval: true
        approval_timeout: 2d
        url: ${DEPLOYER}/production/{{ input.service }}

roles:
  approver: { permissions: ["workflow:release:*:read", "workflow:release:pipeline:task:promote_prod:approve"] }

principals:
  release-lead: { type: user, roles: [approver] }
