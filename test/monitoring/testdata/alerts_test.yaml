# For `promtool test rules`. Each case has a runner that must alert, and one that must not.
rule_files: [../../../deploy/alerts/berth.yaml]
tests:
  - name: a long queue
    interval: 1m
    input_series:
      - {series: 'gitlab_runner_job_queue_duration_seconds_bucket{runner_name="slow", le="60"}', values: 0+1x40}
      - {series: 'gitlab_runner_job_queue_duration_seconds_bucket{runner_name="slow", le="300"}', values: 0+10x40}
      - {series: 'gitlab_runner_job_queue_duration_seconds_bucket{runner_name="slow", le="+Inf"}', values: 0+10x40}
      - {series: 'gitlab_runner_job_queue_duration_seconds_bucket{runner_name="quick", le="60"}', values: 0+19x40}
      - {series: 'gitlab_runner_job_queue_duration_seconds_bucket{runner_name="quick", le="300"}', values: 0+20x40}
      - {series: 'gitlab_runner_job_queue_duration_seconds_bucket{runner_name="quick", le="+Inf"}', values: 0+20x40}
    alert_rule_test:
      - {eval_time: 5m, alertname: BerthLongQueue}
      - eval_time: 20m
        alertname: BerthLongQueue
        exp_alerts:
          - exp_labels: {runner_name: slow, severity: warning}
            exp_annotations: {summary: Jobs of runner slow are queued for more than two minutes.}

  - name: declining, unless another cell has room or all are paused
    interval: 1m
    input_series:
      - {series: 'berth_cell_state{runner_name="full", cell="a", state="full"}', values: 1x40}
      - {series: 'berth_cell_state{runner_name="full", cell="a", state="taking"}', values: 0x40}
      - {series: 'berth_cell_state{runner_name="spills", cell="a", state="full"}', values: 1x40}
      - {series: 'berth_cell_state{runner_name="spills", cell="b", state="taking"}', values: 1x40}
      - {series: 'berth_cell_state{runner_name="paused", cell="a", state="full"}', values: 0x40}
      - {series: 'berth_cell_state{runner_name="paused", cell="a", state="taking"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 25m, alertname: BerthDeclining}
      - eval_time: 35m
        alertname: BerthDeclining
        exp_alerts:
          - exp_labels: {runner_name: full, severity: warning}
            exp_annotations: {summary: No manager of runner full has had room to spare for half an hour.}

  - name: system failures, but neither a few among many nor a single one
    interval: 1m
    input_series:
      - {series: 'gitlab_runner_failed_jobs_total{runner_name="bad", failure_reason="runner_system_failure"}', values: 0+1x40}
      - {series: 'gitlab_runner_job_duration_seconds_count{runner_name="bad"}', values: 0+10x40}
      - {series: 'gitlab_runner_failed_jobs_total{runner_name="large", failure_reason="runner_system_failure"}', values: 0+1x40}
      - {series: 'gitlab_runner_failed_jobs_total{runner_name="large", failure_reason="script_failure"}', values: 0+50x40}
      - {series: 'gitlab_runner_job_duration_seconds_count{runner_name="large"}', values: 0+100x40}
      - {series: 'gitlab_runner_failed_jobs_total{runner_name="small", failure_reason="runner_system_failure"}', values: 0x9 1x30}
      - {series: 'gitlab_runner_job_duration_seconds_count{runner_name="small"}', values: 0x9 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: BerthSystemFailures
        exp_alerts:
          - exp_labels: {runner_name: bad, severity: critical}
            exp_annotations: {summary: Runner bad fails more than 2% of its jobs by its own fault.}

  - name: throttling that lasts
    interval: 1m
    input_series:
      - {series: 'berth_kubernetes_requests_total{instance="a", code="429"}', values: 0+30x40}
      - {series: 'berth_kubernetes_requests_total{instance="b", code="429"}', values: 0 100x39}
      - {series: 'berth_kubernetes_requests_total{instance="b", code="201"}', values: 0+30x40}
      - {series: 'gitlab_runner_api_request_statuses_total{instance="c", status="429"}', values: 0+30x40}
    alert_rule_test:
      - eval_time: 15m
        alertname: BerthAPIThrottled
        exp_alerts:
          - exp_labels: {instance: a, api: kubernetes, severity: warning}
            exp_annotations: {summary: A Kubernetes API server is throttling manager a.}
          - exp_labels: {instance: c, api: gitlab, severity: warning}
            exp_annotations: {summary: GitLab is throttling manager c.}

  - name: a cell that stays down through its probes, and a runner that is refused
    interval: 1m
    input_series:
      - {series: 'berth_cell_state{runner_name="r", cell="east", state="set_aside"}', values: 1 1 0 1 1 0 1 1 0 1 1}
      - {series: 'berth_cell_state{runner_name="r", cell="east", state="probing"}', values: 0 0 1 0 0 1 0 0 1 0 0}
      - {series: 'berth_cell_state{runner_name="r", cell="west", state="down"}', values: 1 1 1 0x7}
      - {series: 'berth_cell_state{runner_name="r", cell="south", state="paused"}', values: 1x10}
      - {series: 'berth_runner_up{runner_name="r"}', values: 1x10}
      - {series: 'berth_runner_up{runner_name="revoked"}', values: 0x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: BerthCellDown
        exp_alerts:
          - exp_labels: {runner_name: r, cell: east, severity: critical}
            exp_annotations: {summary: Runner r cannot use cell east.}
      - eval_time: 8m
        alertname: BerthRunnerDown
        exp_alerts:
          - exp_labels: {runner_name: revoked, severity: critical}
            exp_annotations: {summary: "A manager of runner revoked cannot start it, or gets no answers from GitLab."}

  - name: a failed reload that nobody mends
    interval: 1m
    input_series:
      - {series: 'berth_config_stale{instance="broken"}', values: 0 1x9}
      - {series: 'berth_config_stale{instance="mended"}', values: 0 1 1 1 0x6}
    alert_rule_test:
      - eval_time: 8m
        alertname: BerthConfigStale
        exp_alerts:
          - exp_labels: {instance: broken, severity: warning}
            exp_annotations: {summary: "Manager broken could not load its config, and keeps earlier settings."}
