# Prometheus alerting rules. They expect the scrape job to be called hookwright.
groups:
  - name: hookwright
    rules:
      - alert: HookwrightDown
        expr: up{job="hookwright"} == 0
        for: 2m
        annotations:
          summary: The daemon does not answer, or cannot read its store.
      - alert: HookwrightNotSyncing
        expr: hookwright_sync_state{state="synced"} == 0
        for: 15m
        annotations:
          summary: What runs is not what the source says. `hookwright status` tells why.
      - alert: HookwrightSyncStalled
        expr: hookwright_sync_age_seconds > 900 and on (instance, tree) hookwright_sync_state{state="synced"} == 1
        annotations:
          summary: Nothing is reported as wrong, but no sync has succeeded for 15 minutes.
      - alert: HookwrightDeadDeliveries
        expr: delta(hookwright_dead_deliveries[15m]) > 0
        annotations:
          summary: A hook did not run. `hookwright hook deliveries NAME --status dead` tells why.
      - alert: HookwrightRunsFailing
        # increase() misses what was counted before the first scrape, of a new workflow or of a restarted daemon.
        expr: |
          increase(hookwright_runs_total{status="failed"}[15m]) > 0
          or (hookwright_runs_total{status="failed"} > 0 unless hookwright_runs_total offset 15m)
          or (hookwright_runs_total{status="failed"} > 0 and on (instance) time() - hookwright_start_time_seconds < 900)
        annotations:
          summary: Runs of {{ $labels.workflow }} have failed.
      - alert: HookwrightNotCleanedUp
        expr: |
          increase(hookwright_failed_cleanups_total[15m]) > 0
          or (hookwright_failed_cleanups_total > 0 unless hookwright_failed_cleanups_total offset 15m)
          or (hookwright_failed_cleanups_total > 0 and on (instance) time() - hookwright_start_time_seconds < 900)
        annotations:
          summary: An undo or a finally has failed. `hookwright runs list --failed-cleanup` tells where.
      - alert: HookwrightBacklog
        expr: hookwright_backlog_calls > 0
        for: 15m
        annotations:
          summary: Calls wait for a slot. A host is slow, or steps.max_per_host is too low.
      - alert: HookwrightWebhooksRefused
        expr: |
          increase(hookwright_refused_webhooks_total[15m]) > 5
          or (hookwright_refused_webhooks_total > 5 unless hookwright_refused_webhooks_total offset 15m)
          or (hookwright_refused_webhooks_total > 5 and on (instance) time() - hookwright_start_time_seconds < 900)
        annotations:
          summary: Webhooks to {{ $labels.source }} are refused. Check its secret and the clock.
      - alert: HookwrightSlowStore
        expr: histogram_quantile(0.9, rate(hookwright_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        annotations:
          summary: Commits are slow, and every event and step waits for one.
