rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'weft_oldest_inflight_seconds{train_job="llama",rank="0"}'
        values: 0x9 70+60x60
    alert_rule_test:
      - {alertname: WeftCollectiveHung, eval_time: 5m}
      - alertname: WeftCollectiveHung
        eval_time: 12m
        exp_alerts:
          - exp_labels: {"severity": "page", "train_job": "llama"}
            exp_annotations:
              summary: A collective has been in flight for over 60 s
              runbook: "Run `weftctl why JOB`, which names the rank to look at"
  - interval: 1m
    input_series:
      - series: 'weft_errors_total{train_job="llama",kind="peer_lost"}'
        values: 0x9 3x60
      - series: 'weft_errors_total{train_job="llama",kind="aborted"}'
        values: 0+1x60
      - series: 'weft_errors_total{train_job="team/stopped",kind="peer_lost"}'
        values: 0x9 3x60
      - series: 'weft_job_verdict{train_job="team/stopped",verdict="aborted"}'
        values: _x9 1x9
    alert_rule_test:
      - {alertname: WeftCommunicatorFailed, eval_time: 5m}
      - alertname: WeftCommunicatorFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {"severity": "page", "train_job": "llama", "kind": "peer_lost"}
            exp_annotations:
              summary: Ranks disagreed on a collective, or lost a peer
              runbook: "Run `weftctl why JOB`, with `--previous` if the job has restarted"
  - interval: 1m
    input_series:
      - series: 'weft_job_verdict{train_job="team/train",verdict="unmet"}'
        values: 1 1 1 stale 1x20
      - series: 'weft_job_verdict{train_job="4242",verdict="no_reducer"}'
        values: 1x20
      - series: 'weft_job_verdict{train_job="slow-start",verdict="unmet"}'
        values: 1x3 stale
      - series: 'weft_job_verdict{train_job="team/stopped",verdict="aborted"}'
        values: 1x20
    alert_rule_test:
      - {alertname: WeftJobCannotStart, eval_time: 5m}
      - alertname: WeftJobCannotStart
        eval_time: 7m
        exp_alerts:
          - exp_labels: {"severity": "page", "train_job": "team/train", "verdict": "unmet"}
            exp_annotations:
              summary: A job's ranks have not met, or it has no reducer and requires one
              runbook: "Run `weftctl why JOB`, which gives the cause"
          - exp_labels: {"severity": "page", "train_job": "4242", "verdict": "no_reducer"}
            exp_annotations:
              summary: A job's ranks have not met, or it has no reducer and requires one
              runbook: "Run `weftctl why JOB`, which gives the cause"
  - interval: 1m
    input_series:
      - series: 'weft_job_change{train_job="team/train",change="fix_link",text="rank 2"}'
        values: 1x4 stale
      - series: 'weft_job_change{train_job="team/train",change="fix_link",text="ranks 2, 3"}'
        values: _x5 1x20
      - series: 'weft_job_change{train_job="llama",change="add_reducers",text="add 4"}'
        values: 1x20
    alert_rule_test:
      - {alertname: WeftPathSlow, eval_time: 5m}
      - alertname: WeftPathSlow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {"severity": "ticket", "train_job": "team/train", "change": "fix_link"}
            exp_annotations:
              summary: A slow link or a slow reducer holds a job up
              runbook: "Run `weftctl why JOB`, which names it; `weftctl drain NAME` retires a reducer"
  - interval: 1m
    input_series:
      - series: 'weft_ranks_attached{pod="a"}'
        values: 7x60
      - series: 'weft_ranks_expected{pod="a"}'
        values: 8x60
    alert_rule_test:
      - {alertname: WeftRanksMissing, eval_time: 5m}
      - alertname: WeftRanksMissing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {"severity": "page", "pod": "a"}
            exp_annotations:
              summary: A pod has fewer ranks attached than expected
              runbook: "Run `weftctl doctor` in the trainer: the plugin may not have loaded"
  - interval: 1m
    input_series:
      - series: 'weft_blocked_others_seconds_total{train_job="llama",rank="5"}'
        values: 0+12x60
      - series: 'weft_blocked_others_seconds_total{train_job="llama",rank="6"}'
        values: 0+1x60
    alert_rule_test:
      - {alertname: WeftStraggler, eval_time: 5m}
      - alertname: WeftStraggler
        eval_time: 20m
        exp_alerts:
          - exp_labels: {"severity": "ticket", "train_job": "llama", "rank": "5"}
            exp_annotations:
              summary: One rank keeps the others waiting over 10% of the time
              runbook: "Run `weftctl why JOB`, which says whether its compute or its link is slow"
  - interval: 1m
    input_series:
      - series: 'weft_fallback_total{train_job="llama"}'
        values: 1x60
      - series: 'weft_bytes_total{train_job="llama",path="ranks"}'
        values: 0+100x60
      - series: 'weft_bytes_total{train_job="llama",path="reducers"}'
        values: 0x60
    alert_rule_test:
      - {alertname: WeftReducersUnused, eval_time: 5m}
      - alertname: WeftReducersUnused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {"severity": "ticket", "train_job": "llama"}
            exp_annotations:
              summary: A job wanted reducers, and sends them nothing
              runbook: "Run `weftctl gain JOB`, which says why, and `weftctl reducers`"
  - interval: 1m
    input_series:
      - series: 'weft_step_seconds_sum{train_job="llama"}'
        values: 0+60x100
      - series: 'weft_step_seconds_count{train_job="llama"}'
        values: 0+60x60 3630+30x40
    alert_rule_test:
      - {alertname: WeftStepsSlower, eval_time: 55m}
      - alertname: WeftStepsSlower
        eval_time: 85m
        exp_alerts:
          - exp_labels: {"severity": "ticket", "train_job": "llama"}
            exp_annotations:
              summary: Steps take 20% longer than half an hour ago
              runbook: "Run `weftctl gain JOB`, which says what holds the job up"
  - interval: 1m
    input_series:
      - series: 'weft_reducer_memory_used_bytes{pod="r"}'
        values: 90x60
      - series: 'weft_reducer_memory_budget_bytes{pod="r"}'
        values: 100x60
    alert_rule_test:
      - {alertname: WeftReducerFull, eval_time: 5m}
      - alertname: WeftReducerFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {"severity": "ticket", "pod": "r"}
            exp_annotations:
              summary: A reducer has leased over 85% of its memory
              runbook: "Add reducers, or raise their `--memory`"
  - interval: 1m
    input_series:
      - series: 'weft_control_connected{pod="a"}'
        values: 0x60
    alert_rule_test:
      - {alertname: WeftCoordinatorUnreachable, eval_time: 2m}
      - alertname: WeftCoordinatorUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {"severity": "ticket", "pod": "a"}
            exp_annotations:
              summary: A sidecar or reducer cannot reach the coordinator
              runbook: "Running jobs go on, but new ones cannot start; check the pod of the coordinator"
