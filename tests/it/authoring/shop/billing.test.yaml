steps: { send: echo }

x-billed: &billed { source: pay, type: billed, payload: { id: 7 } }
x-paid: &paid { source: batch, payload: { lines: [{ kind: paid, id: 6 }, { kind: paid, id: 7, sum: 5 }] } }

tests:
  - name: an event comes when the run waits
    event: [*billed, { <<: *paid, at: paid, after: 2d }]
    expect: { status: completed, output: { sum: 5 }, elapsed: { min: 2d, max: 49h } }

  - name: one that comes early counts
    event: [*billed, *paid]
    steps: { send: { status: 200, after: 1s } }
    expect: { status: completed, path: [send, paid] }

  - name: one that comes late does not
    event: [*billed, { <<: *paid, after: 4d }]
    expect: { status: failed, error_type: timeout }

  - name: a run that is started by hand is woken too
    workflow: invoice
    input: { id: 7 }
    event: { <<: *paid, at: paid }
    expect: { output: { sum: 5 } }

  - name: a repeat starts nothing, and another event cancels the run
    event: [*billed, { <<: *billed, after: 1m }, { source: pay, type: voided, payload: { id: 7 }, after: 2m }]
    expect: { status: cancelled, runs: { invoice: 1 } }

  - name: the sender gets the reply
    event: [{ <<: *billed, query: { lang: de }, headers: { X-Shop: north } }, *paid]
    expect: { reply: { shop: north, lang: de } }

  - name: of a burst the last event runs, after max_wait at the latest
    workflow: digest
    event:
      - { source: pay, type: changed, payload: 1 }
      - { source: pay, type: changed, payload: 2, after: 4m }
      - { source: pay, type: changed, payload: 3, after: 8m }
    expect:
      status: cancelled
      runs: { digest: [{ status: cancelled }, { status: cancelled }, { status: completed, output: 3 }] }
