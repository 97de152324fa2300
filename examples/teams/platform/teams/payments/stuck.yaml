namespace: payments

hooks:
  # It hears of this tree's syncs, and of no other's.
  payments-is-stuck:
    on: ["sync:refused", "sync:invalid"]
    workflow: report
    principal: payments-bot

workflows:
  report:
    steps:
      - name: tell
        type: workflow
        workflow: platform/announce
        input: { text: "A change to payments is not applied. Run hookwright status." }
