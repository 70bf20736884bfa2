{{/*
berth.deployment is that of managers or of the operator, with what goes with it. It takes the root, `values` with a `fullname`
and an `account`, and what differs: command, env, ports, live and ready (probes), volumes, mounts, checksum and overlap.
*/}}
{{- define "berth.deployment" -}}
{{- $v := .values }}{{ $named := dict "root" .root "name" $v.fullname }}{{ $scope := dict "root" .root "values" $v -}}
{{- $annotations := include "berth.strings" $v.podAnnotations | fromJson -}}
{{- if $v.metrics.enabled }}{{ $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (int $v.metrics.port | toString)) }}{{ end -}}
{{- with .checksum }}{{ $_ := set $annotations "checksum/config" . }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "berth.metadata" (merge (dict "annotations" $v.deploymentAnnotations
  "labels" (include "berth.renderTable" (merge (dict "table" $v.deploymentLabels) $scope) | fromJson)) $named) }}
spec:
  {{- if and (hasKey $v "replicas") (not $v.hpa) }}
  replicas: {{ int $v.replicas }}
  {{- end }}
  {{- if hasKey $v "revisionHistoryLimit" }}
  revisionHistoryLimit: {{ int $v.revisionHistoryLimit }}
  {{- end }}
  selector:
    matchLabels: {{ include "berth.selector" $named | nindent 6 }}
  {{- if not .overlap }}
  strategy: {type: Recreate}
  {{- else if $v.strategy }}
  strategy: {{ toJson $v.strategy }}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  {{- end }}
  template:
    metadata:
      labels: {{ merge (include "berth.selector" $named | fromYaml)
        (include "berth.renderTable" (merge (dict "table" $v.podLabels) $scope) | fromJson) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{ toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $v.account.name | quote }}
      enableServiceLinks: false
      securityContext: {{ include "berth.podSecurityContext" $scope | nindent 8 }}
      {{- with pick $v "terminationGracePeriodSeconds" "automountServiceAccountToken" }}{{ toYaml . | nindent 6 }}{{ end }}
      {{- range list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName"
        "runtimeClassName" "schedulerName" "hostname" "hostAliases" "dnsPolicy" "dnsConfig" }}
      {{- if get $v . }}{{ pick $v . | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        {{- include "berth.container" . | nindent 8 }}
        {{- with $v.extraContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes: {{ concat (list (dict "name" "berth-scratch" "emptyDir" dict)) .volumes ($v.volumes | default list) | toYaml | nindent 8 }}
{{- with $v.hpa }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "berth.metadata" $named }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ quote $v.fullname }}}
  {{- merge (pick . "minReplicas" "maxReplicas" "metrics" "behavior") (dict "minReplicas" 1 "maxReplicas" 1) | toYaml | nindent 2 }}
{{- end }}
{{- $budget := $v.podDisruptionBudget }}
{{- if and $budget (ne (toJson $budget.enabled) "false") }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "berth.metadata" $named }}
spec:
  selector:
    matchLabels: {{ include "berth.selector" $named | nindent 6 }}
  {{- pick $budget "minAvailable" "maxUnavailable" "unhealthyPodEvictionPolicy" | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{/* berth.container takes what berth.deployment does. */}}
{{- define "berth.container" -}}
{{- $v := .values }}{{ $image := include "berth.image" . -}}
{{- $own := list (dict "name" "BERTH_AGENT_IMAGE" "value" $image) (dict "name" "HOME" "value" "/tmp") -}}
{{- with include "berth.pullSecrets" $v }}{{ $own = append $own (dict "name" "BERTH_AGENT_PULL_SECRETS" "value" .) }}{{ end -}}
{{- /* Of two variables with one name the last wins, as in a pod. Server-side apply would refuse the pair. */ -}}
{{- $env := list }}{{ $seen := dict -}}
{{- range concat $own .env (include "berth.variables" $v | fromJsonArray) | reverse -}}
  {{- if not (hasKey $seen .name) }}{{ $env = prepend $env . }}{{ end -}}
  {{- $_ := set $seen .name true -}}
{{- end -}}
{{- $timings := list "initialDelaySeconds" "periodSeconds" "timeoutSeconds" "successThreshold" "failureThreshold" -}}
{{- $timeout := $v.probeTimeoutSeconds | default 5 -}}
{{- $ready := dict "httpGet" .ready "periodSeconds" 2 "timeoutSeconds" $timeout -}}
{{- $live := dict "httpGet" .live "periodSeconds" 30 "timeoutSeconds" $timeout -}}
{{- range $timings }}{{ if get $v.readinessProbe . }}{{ $_ := set $ready . (get $v.readinessProbe .) }}{{ end }}{{ end -}}
{{- range append $timings "terminationGracePeriodSeconds" }}{{ if get $v.livenessProbe . }}{{ $_ := set $live . (get $v.livenessProbe .) }}{{ end }}{{ end -}}
- name: berth
  image: {{ quote $image }}
  imagePullPolicy: {{ $v.imagePullPolicy }}
  command: {{ prepend .command "/usr/bin/berth" | toJson }}
  env: {{ toYaml $env | nindent 4 }}
  {{- with $v.extraEnvFromRefs }}
  envFrom: {{ toYaml . | nindent 4 }}
  {{- end }}
  ports: {{ toJson .ports }}
  readinessProbe: {{ toJson $ready }}
  livenessProbe: {{ toJson $live }}
  {{- with $v.deploymentLifecycle }}
  lifecycle: {{ toYaml . | nindent 4 }}
  {{- end }}
  {{- with pick $v "resources" "securityContext" }}{{ toYaml . | nindent 2 }}{{ end }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts: {{ concat (list (dict "name" "berth-scratch" "mountPath" "/tmp")) .mounts ($v.volumeMounts | default list) | toYaml | nindent 4 }}
{{- end }}

{{/*
berth.podSecurityContext takes the root and `values`. The image has no user of its own, since a job's agent may need root.
OpenShift gives each pod ids from its namespace's range and refuses others, so the chart's default is left out there.
*/}}
{{- define "berth.podSecurityContext" -}}
{{- $context := deepCopy .values.podSecurityContext -}}
{{- if .root.Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
  {{- range list "runAsUser" "runAsGroup" "fsGroup" -}}
    {{- if eq (get $context . | int) 65532 }}{{ $_ := unset $context . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $context -}}
{{- end }}
