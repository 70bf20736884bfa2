{{/* berth.metrics is how a Deployment's pods are found and scraped. It takes the root, and `values` with a `fullname`. */}}
{{- define "berth.metrics" -}}
{{- $v := .values }}{{ $named := dict "root" .root "name" $v.fullname -}}
{{- $port := dict "name" $v.metrics.portName "port" $v.metrics.port -}}
apiVersion: v1
kind: Service
{{ include "berth.metadata" (merge (dict "labels" (dict "app.kubernetes.io/component" $v.fullname)) $named) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a manager that is leaving still counts its jobs
  selector: {{ include "berth.selector" $named | nindent 4 }}
  ports: [{{ toJson $port }}]
{{- if $v.service.enabled }}
{{- /* It is a second one, since `berth status` needs the first to stay headless. */}}
{{- $service := $v.service }}
{{- if regexMatch "NodePort|LoadBalancer" (toString $service.type) }}
  {{- with ($service.metrics | default dict).nodePort }}{{ $_ := set $port "nodePort" (int .) }}{{ end }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "berth.metadata" (dict "root" .root "name" (print (trunc 55 $v.fullname) "-metrics") "labels" $service.labels "annotations" $service.annotations) }}
spec:
  selector: {{ include "berth.selector" $named | nindent 4 }}
  ports: {{ prepend ($service.additionalPorts | default list) $port | toYaml | nindent 4 }}
  {{- range list "type" "clusterIP" "externalIPs" "loadBalancerIP" "loadBalancerSourceRanges" "externalTrafficPolicy" "internalTrafficPolicy" }}
  {{- if get $service . }}{{ pick $service . | toYaml | nindent 2 }}{{ end }}
  {{- end }}
{{- end }}
{{- include "berth.monitor" (dict "root" .root "values" $v "kind" "ServiceMonitor" "endpoints" "endpoints" "monitor" $v.metrics.serviceMonitor) }}
{{- include "berth.monitor" (dict "root" .root "values" $v "kind" "PodMonitor" "endpoints" "podMetricsEndpoints" "monitor" $v.metrics.podMonitor) }}
{{- end }}

{{/* berth.monitor takes the root, `values`, a `kind`, its key for `endpoints`, and the `monitor`'s values. With `forRunners`, it is for the operator's managers. */}}
{{- define "berth.monitor" -}}
{{- if .monitor.enabled }}
{{- $v := .values }}{{ $monitor := .monitor }}{{ $home := include "berth.namespace" .root }}
{{- $endpoint := dict "port" $v.metrics.portName }}
{{- range list "interval" "scrapeTimeout" "scheme" "path" "tlsConfig" "relabelings" }}
  {{- if get $monitor . }}{{ $_ := set $endpoint . (get $monitor .) }}{{ end }}
{{- end }}
{{- if .forRunners }}{{ $_ := set $endpoint "port" "metrics" }}{{ end }}
{{- with $monitor.metricRelabelings }}
  {{- $_ := set $endpoint "metricRelabelings" (include "berth.render" (dict "root" $.root "values" $v "text" (toYaml .)) | fromYamlArray) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ .kind }}
{{ include "berth.metadata" (dict "root" .root "name" (print $v.fullname (empty .forRunners | ternary "" "-runners")) "namespace" ($monitor.namespace | default $home)
  "labels" $monitor.labels "annotations" $monitor.annotations) }}
spec:
  {{- if .forRunners }}
  namespaceSelector: {any: true}
  selector:
    matchExpressions: [{key: berth-ci.github.io/manager-for, operator: Exists}]
  {{- else }}
  namespaceSelector: {matchNames: [{{ quote $home }}]}
  selector:
    matchLabels: {{ include "berth.selector" (dict "root" .root "name" $v.fullname) | nindent 6 }}
  {{- end }}
  {{- with $monitor.jobLabel }}
  jobLabel: {{ quote . }}
  {{- end }}
  {{ .endpoints }}: [{{ toJson $endpoint }}]
{{- end }}
{{- end }}
