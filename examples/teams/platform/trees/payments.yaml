trees:
  payments:
    paths: [teams/payments]
    principal: payments-tree
    vars: { STAGE: "${STAGE}" }

roles:
  # The most that the tree can do, whoever commits to it.
  payments-config:
    permissions:
      - workflow:payments:*
      - hook:*:create
      - hook:payments-is-stuck:*
      - principal:payments-bot:impersonate
      - tree:payments:read
  payments-runs: { permissions: ["workflow:payments:*:run"] }
  payments-steering: { permissions: ["tree:payments:sync"] }

principals:
  payments-tree: { type: service_account, roles: [payments-config, announcing] }
  payments-bot: { type: service_account, roles: [payments-runs, announcing] }
  # In a repository, add the key that signs this person's commits.
  payments-lead: { type: user, roles: [payments-config, payments-steering, announcing] }
