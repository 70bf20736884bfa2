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
            exp_annotations:
              summary: Jobs of runner slow are queued for more than two minutes.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthlongqueue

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
            exp_annotations:
              summary: No manager of runner full has had room to spare for half an hour.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthdeclining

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
            exp_annotations:
              summary: Runner bad fails more than 2% of its jobs by its own fault.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthsystemfailures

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
            exp_annotations:
              summary: A Kubernetes API server is throttling manager a.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthapithrottled
          - exp_labels: {instance: c, api: gitlab, severity: warning}
            exp_annotations:
              summary: GitLab is throttling manager c.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthapithrottled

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
            exp_annotations:
              summary: Runner r cannot use cell east.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthcelldown
      - eval_time: 8m
        alertname: BerthRunnerDown
        exp_alerts:
          - exp_labels: {runner_name: revoked, severity: critical}
            exp_annotations:
              summary: "A manager of runner revoked cannot start it, or gets no answers from GitLab."
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthrunnerdown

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
            exp_annotations:
              summary: "Manager broken could not load its config, and keeps earlier settings."
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthconfigstale

  - name: a manager that stays silent, but not a restart, a removed target or another program
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="dead"}', values: 1 1 0x200}
      - {series: 'berth_config_stale{job="berth", instance="dead"}', values: 0 0 stale}
      - {series: 'up{job="berth", instance="restarted"}', values: 1 1 0 0 1x200}
      - {series: 'berth_config_stale{job="berth", instance="restarted"}', values: 0 0 stale _ 0x200}
      - {series: 'up{job="berth", instance="removed"}', values: 1 1 0x18 stale}
      - {series: 'berth_config_stale{job="berth", instance="removed"}', values: 0 0 stale}
      - {series: 'up{job="berth", instance="other"}', values: 1 1 0x200}
    alert_rule_test:
      - {eval_time: 6m, alertname: BerthManagerDown}
      - eval_time: 3h
        alertname: BerthManagerDown
        exp_alerts:
          - exp_labels: {job: berth, instance: dead, severity: critical}
            exp_annotations:
              summary: Manager dead does not answer.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthmanagerdown

  - name: pods that are gone, but not after scaling down, a rollout or an uninstall
    interval: 1m
    input_series:
      - {series: 'kube_deployment_spec_replicas{namespace="ci", deployment="no-pod"}', values: 1x200}
      - {series: 'berth_config_stale{namespace="ci", pod="no-pod-5d4b8-aaaaa"}', values: 0 0 stale}
      # Two monitors scrape the pod that is left.
      - {series: 'kube_deployment_spec_replicas{namespace="ci", deployment="half"}', values: 2x200}
      - {series: 'berth_config_stale{namespace="ci", pod="half-5d4b8-aaaaa"}', values: 0 0 stale}
      - {series: 'berth_config_stale{namespace="ci", pod="half-5d4b8-bbbbb", job="pods"}', values: 0x200}
      - {series: 'berth_config_stale{namespace="ci", pod="half-5d4b8-bbbbb", job="services"}', values: 0x200}
      - {series: 'kube_deployment_spec_replicas{namespace="ci", deployment="scaled"}', values: 1 1 0x200}
      - {series: 'berth_config_stale{namespace="ci", pod="scaled-5d4b8-aaaaa"}', values: 0 0 stale}
      - {series: 'kube_deployment_spec_replicas{namespace="ci", deployment="rolled"}', values: 1x200}
      - {series: 'berth_config_stale{namespace="ci", pod="rolled-5d4b8-aaaaa"}', values: 0 0 stale}
      - {series: 'berth_config_stale{namespace="ci", pod="rolled-77c9f-bbbbb"}', values: _ _ _ 0x200}
      - {series: 'kube_deployment_spec_replicas{namespace="ci", deployment="uninstalled"}', values: 1 1 stale}
      - {series: 'berth_config_stale{namespace="ci", pod="uninstalled-5d4b8-aaaaa"}', values: 0 0 stale}
      - {series: 'kube_deployment_spec_replicas{namespace="ci", deployment="other"}', values: 1x200}
      - {series: 'berth_config_stale{instance="vm"}', values: 0x200}
    alert_rule_test:
      - {eval_time: 10m, alertname: BerthManagerMissing}
      - &missing
        eval_time: 15m
        alertname: BerthManagerMissing
        exp_alerts:
          - exp_labels: {namespace: ci, deployment: no-pod, severity: critical}
            exp_annotations:
              summary: The Deployment ci/no-pod has fewer managers than it should.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthmanagermissing
          - exp_labels: {namespace: ci, deployment: half, severity: critical}
            exp_annotations:
              summary: The Deployment ci/half has fewer managers than it should.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthmanagermissing
      - {<<: *missing, eval_time: 3h}

  # The test begins at time 0, and a day has 86400 seconds.
  - name: a token near its end, unless its rotation is still to come
    interval: 1m
    input_series:
      - {series: 'berth_runner_token_expiry_timestamp_seconds{runner_name="in a Secret", instance="a"}', values: 864600x10}
      - {series: 'berth_runner_token_expiry_timestamp_seconds{runner_name="in a Secret", instance="b"}', values: 864600x10}
      - {series: 'berth_runner_token_expiry_timestamp_seconds{runner_name="far off"}', values: 1296000x10}
      - {series: 'berth_runner_token_expiry_timestamp_seconds{runner_name="not due"}', values: 172800x10}
      - {series: 'berth_runner_token_obtained_timestamp_seconds{runner_name="not due"}', values: -432000x10}
      - {series: 'berth_runner_token_expiry_timestamp_seconds{runner_name="overdue"}', values: 87000x10}
      - {series: 'berth_runner_token_obtained_timestamp_seconds{runner_name="overdue"}', values: -518400x10}
      - {series: 'berth_runner_token_expiry_timestamp_seconds{runner_name="expired"}', values: 60x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: BerthTokenExpiring
        exp_alerts:
          - exp_labels: {runner_name: in a Secret, severity: warning}
            exp_annotations:
              summary: The token of runner in a Secret expires in 10d 0h 0m 0s.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthtokenexpiring
          - exp_labels: {runner_name: overdue, severity: warning}
            exp_annotations:
              summary: The token of runner overdue expires in 1d 0h 0m 0s.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthtokenexpiring
          - exp_labels: {runner_name: expired, severity: warning}
            exp_annotations:
              summary: The token of runner expired has expired.
              runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthtokenexpiring
