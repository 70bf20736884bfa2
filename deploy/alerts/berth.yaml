# Prometheus rules, which the chart ships too. docs/runbook.md says what to do about each.
groups:
  - name: berth
    rules:
      - alert: BerthLongQueue
        expr: histogram_quantile(0.9, sum by (runner_name, le) (rate(gitlab_runner_job_queue_duration_seconds_bucket[10m]))) > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs of runner {{ $labels.runner_name }} are queued for more than two minutes.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthlongqueue

      - alert: BerthDeclining
        expr: |
          sum by (runner_name) (berth_cell_state{state="taking"}) == 0
          and sum by (runner_name) (berth_cell_state{state="full"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No manager of runner {{ $labels.runner_name }} has had room to spare for half an hour.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthdeclining

      - alert: BerthSystemFailures
        expr: |
          sum by (runner_name) (increase(gitlab_runner_failed_jobs_total{failure_reason="runner_system_failure"}[15m])) >= 3
          and sum by (runner_name) (rate(gitlab_runner_failed_jobs_total{failure_reason="runner_system_failure"}[15m]))
            > 0.02 * sum by (runner_name) (rate(gitlab_runner_job_duration_seconds_count[15m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Runner {{ $labels.runner_name }} fails more than 2% of its jobs by its own fault.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthsystemfailures

      - alert: BerthAPIThrottled
        expr: |
          sum by (instance, api) (
            label_replace(rate(berth_kubernetes_requests_total{code="429"}[5m]), "api", "kubernetes", "", "")
            or label_replace(rate(gitlab_runner_api_request_statuses_total{status="429"}[5m]), "api", "gitlab", "", "")
          ) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ if eq $labels.api "gitlab" }}GitLab{{ else }}A Kubernetes API server{{ end }} is throttling manager {{ $labels.instance }}.'
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthapithrottled

      - alert: BerthCellDown
        expr: sum by (runner_name, cell) (berth_cell_state{state=~"down|set_aside|probing"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Runner {{ $labels.runner_name }} cannot use {{ with $labels.cell }}cell {{ . }}{{ else }}its executor{{ end }}.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthcelldown

      - alert: BerthRunnerDown
        expr: min by (runner_name) (berth_runner_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A manager of runner {{ $labels.runner_name }} cannot start it, or gets no answers from GitLab.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthrunnerdown

      - alert: BerthConfigStale
        expr: max by (instance) (berth_config_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Manager {{ $labels.instance }} could not load its config, and keeps earlier settings.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthconfigstale

      # Every manager has berth_config_stale, so that tells managers from other targets. ALERTS remembers one that has been silent for longer.
      - alert: BerthManagerDown
        expr: |
          max by (job, instance) (up) == 0
          and on (job, instance) (
            last_over_time(berth_config_stale[1h])
            or last_over_time(ALERTS{alertname="BerthManagerDown"}[1h])
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Manager {{ $labels.instance }} does not answer.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthmanagerdown

      # A pod that is gone is no target any more. kube-state-metrics knows how many there should be, so scaling down raises no alert.
      # The first part counts the managers that answer, by the Deployment in their pods' names. The second is 0 for one that has none left.
      - alert: BerthManagerMissing
        expr: |
          (
            count by (namespace, deployment) (
              label_replace(max by (namespace, pod) (berth_config_stale), "deployment", "$1", "pod", "(.+)-[^-]+-[^-]+")
            )
            or 0 * count by (namespace, deployment) (
              label_replace(last_over_time(berth_config_stale[1h]), "deployment", "$1", "pod", "(.+)-[^-]+-[^-]+")
              or last_over_time(ALERTS{alertname="BerthManagerMissing"}[1h])
            )
          ) < max by (namespace, deployment) (kube_deployment_spec_replicas)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The Deployment {{ $labels.namespace }}/{{ $labels.deployment }} has fewer managers than it should.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthmanagermissing

      # A rotation is due when a quarter of the lifetime is left, so a token with more than a fifth may still get one.
      - alert: BerthTokenExpiring
        expr: |
          min by (runner_name) (
            berth_runner_token_expiry_timestamp_seconds - time() < 14 * 86400
            unless berth_runner_token_expiry_timestamp_seconds - time()
              > (berth_runner_token_expiry_timestamp_seconds - berth_runner_token_obtained_timestamp_seconds) / 5
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The token of runner {{ $labels.runner_name }} {{ if gt $value 0.0 }}expires in {{ humanizeDuration $value }}{{ else }}has expired{{ end }}.
          runbook_url: https://github.com/berth-ci/berth/blob/main/docs/runbook.md#berthtokenexpiring
