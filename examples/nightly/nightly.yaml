# yaml-language-server: $schema=../../schema/config.schema.json
# Each night, every invoice that is due is charged. If there were any, the receipts go to a gRPC ledger.
namespace: billing

vars:
  BILLING: https://billing.example
  LEDGER: https://ledger.example:50051
  SCHEDULE: 30 2 * * *

sources:
  night: { type: cron, schedule: "${SCHEDULE}", timezone: Europe/Berlin }

workflows:
  collect:
    source: night
    concurrency: { limit: 1 } # A slow night never overlaps the next.
    steps:
      - name: list
        method: GET
        url: ${BILLING}/invoices
        query: { due_before: "{{ input.scheduled_at }}" }
        pages: {} # Follows the Link header, and gives the invoices of all pages.
      - name: charge
        type: map
        items_path: steps.list
        max_concurrency: 5
        url: ${BILLING}/charges
      - name: book
        type: grpc
        if: size(steps.charge) > 0
        url: ${LEDGER}
        proto: ledger.proto
        rpc: ledger.v1.Ledger/Book
        input: { night: "{{ input.scheduled_at }}", receipts: "{{ steps.charge }}" }
