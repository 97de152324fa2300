# yaml-language-server: $schema=../../schema/tests.schema.json
tests:
  - name: each invoice is charged, and the receipts are booked
    now: 2030-03-01T01:30:00Z
    event: { source: night }
    steps:
      list:
        - { body: [{ id: a }], headers: { Link: '</invoices?page=2>; rel="next"' } }
        - { body: [{ id: b }] }
      charge/0: { body: { invoice: a, cents: 500 } }
      charge/1: [{ status: 429, retry_after: 1m }, { body: { invoice: b, cents: 250 } }]
      book: { body: { totalCents: "750" } }
    expect:
      status: completed
      path: [list, charge, book]
      calls: { charge/0: 1, charge/1: 2 }
      requests:
        charge/1: { id: b }
        book: { night: "2030-03-01T01:30:00Z", receipts: [{ invoice: a }, { invoice: b }] }

  - name: a night without invoices books nothing
    event: { source: night }
    steps:
      list: { body: [] }
    expect: { status: completed, path: [list, charge] }
