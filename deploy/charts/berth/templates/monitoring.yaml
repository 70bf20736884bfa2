{{- $v := include "berth.release" . | fromJson }}{{ $home := include "berth.namespace" . }}

{{- with $rule := $v.metrics.prometheusRule }}{{ if .enabled }}
{{- $spec := $.Files.Get "files/alerts/berth.yaml" | fromYaml }}{{ $disabled := .disabled | default list }}{{ $names := list }}
{{- range $group := $spec.groups }}
  {{- $kept := list }}
  {{- range .rules }}
    {{- $names = append $names .alert }}
    {{- $_ := mergeOverwrite .labels (include "berth.strings" $rule.alertLabels | fromJson) }}
    {{- if $rule.runbookUrl }}{{ $_ = set .annotations "runbook_url" (printf "%s#%s" $rule.runbookUrl (lower .alert)) }}{{ end }}
    {{- if not (has .alert $disabled) }}{{ $kept = append $kept . }}{{ end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}
{{- range $disabled }}
  {{- if not (has . $names) }}{{ fail (printf "metrics.prometheusRule.disabled names %s, but the alerts are %s" . (join ", " $names)) }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "berth.metadata" (dict "root" $ "name" $v.fullname "namespace" (.namespace | default $home) "labels" .labels "annotations" .annotations) }}
spec: {{ toYaml $spec | nindent 2 }}
{{- end }}{{ end }}

{{- with $v.metrics.dashboard }}{{ if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{- /* Grafana's sidecar looks for this label. */}}
{{ include "berth.metadata" (dict "root" $ "name" (print $v.fullname "-dashboard") "namespace" (.namespace | default $home)
  "labels" (mergeOverwrite (dict "grafana_dashboard" "1") (.labels | default dict)) "annotations" .annotations) }}
data: {{ dict "berth.json" ($.Files.Get "files/dashboards/berth.json") | toYaml | nindent 2 }}
{{- end }}{{ end }}
