{{- $v := include "berth.release" . | fromJson }}{{ $home := include "berth.namespace" . }}
{{- if $v.operator.enabled }}
{{- if $v.account.create }}
---
{{ include "berth.serviceAccount" (dict "root" . "values" $v) }}
{{- end }}

{{- if $v.rbac.create }}
{{- /* The operator has neither `escalate` nor `bind`, so it must hold each right that it gives to managers. */}}
{{- $known := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $rules := concat (.Files.Get "files/operator-rules.yaml" | fromYamlArray) $known.always $known.pod_disruption_budget }}
{{- if ($v.sessionServer).enabled }}{{ $rules = concat $rules $known.session_server }}{{ end }}
{{- range $known.autoscaler }}{{ if has "deployments" .resources }}{{ $rules = append $rules . }}{{ end }}{{ end }}
---
{{ include "berth.grant" (dict "root" . "name" (printf "%s-%s" $home $v.fullname) "namespace" "" "rules" $rules "account" $v.account) }}
---
{{ include "berth.grant" (dict "root" . "name" $v.fullname "namespace" $home "account" $v.account "rules" (list
  (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "create" "get" "update"))
  (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create" "patch")))) }}
{{- end }}
---
{{- $command := list "operator" "--leader-elect" (printf "--metrics-bind-address=:%d" (int $v.metrics.port)) (print "--log-level=" $v.logLevel) (print "--log-format=" $v.logFormat) }}
{{- with $v.operator.allowedBuildNamespaces }}{{ $command = append $command (print "--allowed-build-namespaces=" (join "," .)) }}{{ end }}
{{ include "berth.deployment" (dict "root" . "values" $v "command" $command "env" list "volumes" list "mounts" list "overlap" true
  "ports" (list (dict "name" $v.metrics.portName "containerPort" $v.metrics.port) (dict "name" "health" "containerPort" 8081))
  "ready" (dict "path" "/readyz" "port" "health") "live" (dict "path" "/healthz" "port" "health")) }}
---
{{ include "berth.metrics" (dict "root" . "values" $v) }}
{{- include "berth.monitor" (dict "root" . "values" $v "kind" "PodMonitor" "endpoints" "podMetricsEndpoints" "monitor" $v.metrics.podMonitor "forRunners" true) }}

{{- if $v.operator.installCRDs }}
{{- /* They are templates so that an upgrade updates them. They are kept, since their deletion would delete every Runner. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path | fromYaml | merge (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
