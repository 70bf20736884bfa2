{{- $namespaces := dict }}
{{- range $shard := include "berth.shards" . | fromJsonArray }}
{{- $namespaces = merge $namespaces .namespaces }}
{{- if hasKey .priorityClass "value" }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "berth.metadata" (dict "root" $ "name" .globalName "namespace" "") }}
description: The jobs of {{ .fullname }}.
{{ toYaml .priorityClass }}
{{- end }}
{{- if (.resourceQuota).hard }}
{{- if not (hasKey .priorityClass "value") }}
  {{- fail (printf "the shard %s has a resourceQuota, which tells its jobs by their class; give it a priorityClass.value" .name) }}
{{- end }}
{{- range $namespace, $_ := .namespaces }}
---
apiVersion: v1
kind: ResourceQuota
{{ include "berth.metadata" (dict "root" $ "name" $shard.globalName "namespace" $namespace) }}
spec:
  hard: {{ toYaml $shard.resourceQuota.hard | nindent 4 }}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [{{ quote $shard.globalName }}]}]
{{- end }}
{{- end }}
{{- end }}

{{- if (.Values.resourceQuota | default dict).hard }}
{{- range $namespace, $_ := $namespaces }}
---
apiVersion: v1
kind: ResourceQuota
{{ include "berth.metadata" (dict "root" $ "name" (include "berth.fullname" $) "namespace" $namespace) }}
spec:
  hard: {{ toYaml $.Values.resourceQuota.hard | nindent 4 }}
  {{- /* Every job's pod has a deadline. A manager's has none, so a full quota never holds up a rollout. */}}
  scopes: [Terminating]
{{- end }}
{{- end }}
