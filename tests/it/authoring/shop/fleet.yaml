namespace: fleet

workflows:
  # A gate, a callback and a one-call map inside a map inside a branch.
  upgrade:
    steps:
      - name: zones
        type: parallel
        branches:
          - name: eu
            steps:
              - name: hosts
                type: map
                items: [a, b]
                steps:
                  - name: drain
                    requires_approval: true
                    url: https://fleet.example/{{ item }}/drain
                    undo: [{ name: refill, url: "https://fleet.example/{{ item }}/refill", retry: { max: 1 } }]
                  - { name: rebooted, type: callback }
                  - { name: disks, type: map, items: "{{ input.disks }}", url: "https://fleet.example/disks/{{ item }}" }
          - name: us
            steps: [{ name: swap, url: "https://fleet.example/swap" }]
          - { name: cdn, url: "https://fleet.example/purge" }
      - { name: upgraded, type: pass }
    finally:
      - { name: log, url: "https://fleet.example/log", input: { outcome: "{{ outcome }}" } }

  # A group that is tried again, and an undo with a body inside it.
  lease:
    steps:
      - name: attempt
        type: group
        retry: { max: 2, errors: [5xx] }
        steps:
          - name: reserve
            url: https://fleet.example/reserve
            undo:
              - name: give_back
                type: group
                steps: [{ name: release, url: "https://fleet.example/release" }]
          - { name: boot, url: "https://fleet.example/boot", retry: { max: 1 } }
        finally: [{ name: sweep, url: "https://fleet.example/sweep" }]
      - { name: hold, type: wait, seconds: 1h }

  fleet-parent:
    steps: [{ name: borrow, type: workflow, workflow: lease }]
