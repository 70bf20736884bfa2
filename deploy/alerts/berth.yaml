# Prometheus rules. docs/monitoring.md says what to do about each.
groups:
  - name: berth
    rules:
      - alert: BerthLongQueue
        expr: histogram_quantile(0.9, sum by (runner_name, le) (rate(gitlab_runner_job_queue_duration_seconds_bucket[10m]))) > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs of runner {{ $labels.runner_name }} are queued for more than two minutes.

      - alert: BerthDeclining
        expr: |
          sum by (runner_name) (berth_cell_state{state="taking"}) == 0
          and sum by (runner_name) (berth_cell_state{state="full"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No manager of runner {{ $labels.runner_name }} has had room to spare for half an hour.

      - alert: BerthSystemFailures
        expr: |
          sum by (runner_name) (increase(gitlab_runner_failed_jobs_total{failure_reason="runner_system_failure"}[15m])) >= 3
          and sum by (runner_name) (rate(gitlab_runner_failed_jobs_total{failure_reason="runner_system_failure"}[15m]))
            > 0.02 * sum by (runner_name) (rate(gitlab_runner_job_duration_seconds_count[15m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Runner {{ $labels.runner_name }} fails more than 2% of its jobs by its own fault.

      - alert: BerthAPIThrottled
        expr: sum by (instance) (rate(berth_kubernetes_requests_total{code="429"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning, api: kubernetes}
        annotations:
          summary: A Kubernetes API server is throttling manager {{ $labels.instance }}.

      - alert: BerthAPIThrottled
        expr: sum by (instance) (rate(gitlab_runner_api_request_statuses_total{status="429"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning, api: gitlab}
        annotations:
          summary: GitLab is throttling manager {{ $labels.instance }}.

      - alert: BerthCellDown
        expr: sum by (runner_name, cell) (berth_cell_state{state=~"down|set_aside|probing"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Runner {{ $labels.runner_name }} cannot use {{ with $labels.cell }}cell {{ . }}{{ else }}its executor{{ end }}.

      - alert: BerthRunnerDown
        expr: min by (runner_name) (berth_runner_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A manager of runner {{ $labels.runner_name }} cannot start it, or gets no answers from GitLab.

      - alert: BerthConfigStale
        expr: max by (instance) (berth_config_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Manager {{ $labels.instance }} could not load its config, and keeps earlier settings.
