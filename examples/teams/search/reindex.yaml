namespace: search

workflows:
  reindex:
    steps:
      - { name: build, requires_approval: true, url: "https://search.${STAGE}.example/indexes", input: {} }
      - name: tell
        type: workflow
        workflow: platform/announce
        input: { text: The search index is rebuilt. }
