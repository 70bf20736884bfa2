{{/* The manager applies every variable of `register`. The chart needs those that say where jobs run, to grant rights there. */}}
{{- define "berth.addPlacingVariables" -}}
{{- $entry := .entry -}}
{{- $texts := dict "KUBERNETES_NAMESPACE" "namespace" "KUBERNETES_NAMESPACE_OVERWRITE_ALLOWED" "namespace_overwrite_allowed" "KUBERNETES_HOST" "host" "KUBECTL_CONTEXT" "context" -}}
{{- $switches := dict "KUBERNETES_NAMESPACE_PER_JOB" "namespace_per_job" "KUBERNETES_POD_DISRUPTION_BUDGET" "pod_disruption_budget" -}}
{{- $given := dict -}}
{{- range include "berth.variables" .shard | fromJsonArray -}}
  {{- if or (not .value) (contains "$(" .value) -}}
  {{- else if eq .name "RUNNER_EXECUTOR" }}{{ $_ := set $entry "executor" .value -}}
  {{- else if hasKey $texts .name }}{{ $_ := set $given (get $texts .name) .value -}}
  {{- else if and (hasKey $switches .name) (has (lower .value) (list "1" "t" "true")) }}{{ $_ := set $given (get $switches .name) true -}}
  {{- end -}}
{{- end -}}
{{- if $given }}{{ $_ := set $entry "kubernetes" (merge $given ($entry.kubernetes | default dict)) }}{{ end -}}
{{- end }}

{{/* berth.findPlaces takes a shard, an entry and its default `namespace`, and adds to the shard's `namespaces`, `needsJournal` and `needsStore`. */}}
{{- define "berth.findPlaces" -}}
{{- $shard := .shard }}{{ $entry := .entry -}}
{{- range $cell := $entry.cells | default (list dict) -}}
  {{- $executor := $cell.executor | default $entry.executor -}}
  {{- if eq $executor "docker+machine" }}{{ $_ := set $shard "needsStore" true }}{{ end -}}
  {{- if ne $executor "kubernetes" }}{{ $_ := set $shard "needsJournal" true }}{{ end -}}
  {{- if eq $executor "kubernetes" -}}
    {{- $_ := set $entry "kubernetes" (merge ($entry.kubernetes | default dict) (dict "namespace" $.namespace)) -}}
    {{- $k := mergeOverwrite (deepCopy $entry.kubernetes) ($cell.kubernetes | default dict) -}}
    {{- if not (or $k.host $k.kubeconfig $k.context) -}}
      {{- if and (hasKey $shard.priorityClass "value") (not $k.priority_class_name) -}}
        {{- $holder := $cell | default $entry -}}
        {{- $_ := set $holder "kubernetes" (merge ($holder.kubernetes | default dict) (dict "priority_class_name" $shard.globalName)) -}}
      {{- end -}}
      {{- if and (or $k.namespace_per_job $k.namespace_overwrite_allowed) $shard.rbac.create (not $shard.rbac.clusterWideAccess) -}}
        {{- fail (printf "%s runs jobs in other namespaces, which needs rbac.clusterWideAccess" $shard.fullname) -}}
      {{- end -}}
      {{- $needs := list "always" -}}
      {{- range list "pod_disruption_budget" "autoscaler" "namespace_per_job" }}{{ if get $k . }}{{ $needs = append $needs . }}{{ end }}{{ end -}}
      {{- if $shard.hasTerminal }}{{ $needs = append $needs "session_server" }}{{ end -}}
      {{- range $index := until (int ($cell.count | default 1)) -}}
        {{- $namespace := replace "${CELL}" (add1 $index | toString) $k.namespace -}}
        {{- $_ := set $shard.namespaces $namespace (concat (get $shard.namespaces $namespace | default list) $needs | uniq) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}
