trees:
  search:
    git: https://git.example/search/automation.git
    token: ${SEARCH_GIT_TOKEN}
    principal: search-tree
    # The team squashes its pull requests, and relies on branch protection.
    signatures: false
    vars: { STAGE: "${STAGE}" }

roles:
  search-config: { permissions: ["workflow:search:*"] }
  search-planning: { permissions: ["tree:search:read"] }

principals:
  search-tree: { type: service_account, roles: [search-config, announcing] }
  # For `hookwright plan . --tree search` on a pull request.
  search-ci: { type: service_account, roles: [search-planning] }
