# For `promtool test rules`, once the test has put in the query of docs/moving.md.
tests:
  - interval: 1m
    input_series:
      - {series: 'gitlab_runner_version_info{instance="old", name="gitlab-runner"}', values: 1x70}
      - {series: 'gitlab_runner_jobs_total{instance="old"}', values: 0+8x70}
      - {series: 'gitlab_runner_failed_jobs_total{instance="old", failure_reason="script_failure"}', values: 0+2x70}
      - {series: 'gitlab_runner_failed_jobs_total{instance="old", failure_reason="runner_system_failure"}', values: 0+2x70}
      - {series: 'gitlab_runner_version_info{instance="new", name="berth"}', values: 1x70}
      - {series: 'gitlab_runner_jobs_total{instance="new"}', values: 0+4x70}
      - {series: 'gitlab_runner_failed_jobs_total{instance="new", failure_reason="script_failure"}', values: 0+1x70}
    promql_expr_test:
      - expr: 'QUERY'
        eval_time: 70m
        exp_samples:
          - {labels: '{name="gitlab-runner"}', value: 0.5}
          - {labels: '{name="berth"}', value: 0.25}
