groups:
  - name: weft
    rules:
      - alert: WeftCollectiveHung
        expr: max by (train_job) (weft_oldest_inflight_seconds) > 60
        labels:
          severity: page
        annotations:
          summary: A collective has been in flight for over 60 s
          runbook: "Run `weftctl why JOB`, which names the rank to look at"
      - alert: WeftCommunicatorFailed
        # After `weftctl abort`, a rank may lose its peers before it hears why.
        expr: >-
          sum by (train_job, kind)
          (increase(weft_errors_total{kind=~"mismatch|peer_lost|peer_timeout"}[5m])) > 0
          unless on (train_job) max_over_time(weft_job_verdict{verdict="aborted"}[5m])
        labels:
          severity: page
        annotations:
          summary: Ranks disagreed on a collective, or lost a peer
          runbook: "Run `weftctl why JOB`, with `--previous` if the job has restarted"
      - alert: WeftJobCannotStart
        # The window bridges restarts, whose verdict is `unknown` at first. It takes 2 of the 7 min.
        expr: >-
          max by (train_job, verdict)
          (max_over_time(weft_job_verdict{verdict=~"unmet|no_reducer"}[2m]))
        for: 7m
        labels:
          severity: page
        annotations:
          summary: A job's ranks have not met, or it has no reducer and requires one
          runbook: "Run `weftctl why JOB`, which gives the cause"
      - alert: WeftRanksMissing
        expr: weft_ranks_attached < weft_ranks_expected
        for: 10m
        labels:
          severity: page
        annotations:
          summary: A pod has fewer ranks attached than expected
          runbook: "Run `weftctl doctor` in the trainer: the plugin may not have loaded"
      - alert: WeftStraggler
        expr: sum by (train_job, rank) (rate(weft_blocked_others_seconds_total[5m])) > 0.1
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: One rank keeps the others waiting over 10% of the time
          runbook: "Run `weftctl why JOB`, which says whether its compute or its link is slow"
      - alert: WeftPathSlow
        expr: max by (train_job, change) (weft_job_change{change=~"fix_link|fix_reducer"})
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: A slow link or a slow reducer holds a job up
          runbook: "Run `weftctl why JOB`, which names it; `weftctl drain NAME` retires a reducer"
      - alert: WeftReducersUnused
        expr: >-
          sum by (train_job) (weft_fallback_total) > 0 and sum by (train_job)
          (rate(weft_bytes_total[5m])) > 0 and sum by (train_job)
          (rate(weft_bytes_total{path="reducers"}[5m])) == 0
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: A job wanted reducers, and sends them nothing
          runbook: "Run `weftctl gain JOB`, which says why, and `weftctl reducers`"
      - alert: WeftStepsSlower
        expr: >-
          sum by (train_job) (rate(weft_step_seconds_sum[10m])) / sum by (train_job)
          (rate(weft_step_seconds_count[10m])) > 1.2 * sum by (train_job)
          (rate(weft_step_seconds_sum[30m] offset 30m)) / sum by (train_job)
          (rate(weft_step_seconds_count[30m] offset 30m))
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: Steps take 20% longer than half an hour ago
          runbook: "Run `weftctl gain JOB`, which says what holds the job up"
      - alert: WeftReducerFull
        expr: weft_reducer_memory_used_bytes / weft_reducer_memory_budget_bytes > 0.85
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: A reducer has leased over 85% of its memory
          runbook: "Add reducers, or raise their `--memory`"
      - alert: WeftCoordinatorUnreachable
        expr: weft_control_connected == 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: A sidecar or reducer cannot reach the coordinator
          runbook: "Running jobs go on, but new ones cannot start; check the pod of the coordinator"
