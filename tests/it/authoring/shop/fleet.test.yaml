steps: { drain: 200, refill: 200, disks: 200, swap: 200, zones/cdn: 200, log: 200, reserve: 200, release: 200, boot: 200, sweep: 200 }

x-upgrade: &upgrade
  workflow: upgrade
  input: { disks: [sda, sdb] }
  approvals: { drain: approve }
  callbacks: { rebooted: {} }

tests:
  - name: a path has each body in one piece, whichever is the faster
    <<: *upgrade
    approvals: { drain: approve, drain/eu/0: { decision: approve, after: 1h } }
    expect:
      status: completed
      elapsed: { min: 1h }
      path:
        [zones, hosts/eu, drain/eu/0, rebooted/eu/0, disks/eu/0, drain/eu/1, rebooted/eu/1, disks/eu/1, swap/us, upgraded,
         finally log]

  - name: the longest item path wins, and a shorter one stands for all inside it
    <<: *upgrade
    steps:
      disks/eu: { body: zone }
      fleet/upgrade/disks/eu/1: { body: host }
      disks/eu/1/0: { body: disk }
    expect:
      output: { eu: [[zone, zone], [disk, host]] }
      calls: { disks: 4, disks/eu: 4, disks/eu/1: 2, disks/eu/0/1: [{ url: /disks/sdb }] }
      requests: { drain/eu/1: b }

  - name: each item has its own callback
    <<: *upgrade
    callbacks: { rebooted/eu/1: {} }
    expect: { status: paused, calls: { disks/eu/0: 0, disks/eu/1: 2, log: 0 } }

  - name: a rejected item has the one that it interrupts undone
    <<: *upgrade
    approvals: { drain/eu/0: approve, drain/eu/1: { decision: reject, after: 1m } }
    callbacks: {}
    expect:
      error_type: rejected
      path: [zones, hosts/eu, drain/eu/0, rebooted/eu/0, undo refill/eu/0, drain/eu/1, swap/us, finally log]

  - name: an item that has completed is undone by the body around it
    <<: *upgrade
    steps: { drain/eu/1: { status: 500, after: 1s } }
    expect:
      path:
        [zones, hosts/eu, drain/eu/0, rebooted/eu/0, disks/eu/0, drain/eu/1, undo refill/eu/1, undo refill/eu/0, swap/us,
         finally log]
      requests: { log: { outcome: failed } }

  - name: an undo that fails is named with its item
    <<: *upgrade
    steps: { swap: { status: 400, after: 1s }, refill/eu/1: 404 }
    expect: { status: failed, failed_cleanups: [refill/eu/1], calls: { refill: 2 } }

  - name: a name without an item stands for all that fail there
    <<: *upgrade
    steps: { swap: { status: 400, after: 1s }, refill: 404, log: 404 }
    expect: { failed_cleanups: [log, refill] }

  - name: each attempt at a group cleans up before the next
    workflow: lease
    steps: { boot: [500, 200] }
    expect:
      status: completed
      path:
        [attempt, reserve, boot, undo give_back, undo release, finally sweep, reserve, boot, finally sweep, hold]

  - name: a connection that breaks off may have had an effect
    workflow: lease
    steps: { reserve: network }
    expect: { error_type: network, error: the connection failed, calls: { release: 1 } }

  - name: one that is refused has had none
    workflow: lease
    steps: { reserve: refused }
    expect: { error_type: network, error: cannot connect, calls: { release: 0 } }

  - name: a cancel comes after its time
    workflow: lease
    cancel: { after: 5m }
    expect:
      status: cancelled
      elapsed: { min: 5m, max: 5m }
      path: [attempt, reserve, boot, finally sweep, hold, undo give_back, undo release]

  - name: one at a step comes before an answer that takes no time
    workflow: lease
    cancel: { at: reserve }
    expect: { status: cancelled, path: [attempt, reserve, undo give_back, undo release, finally sweep] }

  - name: one at a gate comes before the decision
    <<: *upgrade
    cancel: { at: drain/eu/1 }
    expect: { status: cancelled, calls: { drain: 0 }, requests: { log: { outcome: cancelled } } }

  - name: a forced one cleans nothing up
    workflow: lease
    cancel: { at: boot, force: true }
    expect: { status: cancelled, path: [attempt, reserve, boot] }

  - name: force cuts short what an earlier cancel has begun
    workflow: lease
    steps: { release: { after: 20s } }
    cancel: [{ at: hold, after: 1m }, { at: release, after: 5s, force: true }]
    expect: { status: cancelled, elapsed: { min: 65s, max: 66s }, calls: { release: 1 } }

  - name: a child's step can time the cancel of its parent, and a child's undo can be expected to fail
    workflow: fleet-parent
    steps: { release: 404 }
    cancel: { at: fleet/lease/hold }
    expect: { status: cancelled, runs: { lease: { status: cancelled } }, failed_cleanups: [fleet/lease/release] }
