{{/*
berth.deployment is that of managers or of the operator. It takes the root, `values` with a `fullname` and an `account`,
and what differs: command, env, ports, live and ready (probes), volumes, mounts, checksum and overlap.
*/}}
{{- define "berth.deployment" -}}
{{- $v := .values }}{{ $named := dict "root" .root "name" $v.fullname -}}
{{- $image := include "berth.image" (dict "root" .root "image" $v.image) -}}
{{- $env := concat (list (dict "name" "BERTH_AGENT_IMAGE" "value" $image) (dict "name" "HOME" "value" "/tmp")) .env $v.envVars -}}
{{- range $name, $value := $v.extraEnv }}{{ $env = append $env (dict "name" $name "value" (kindIs "string" $value | ternary $value (toJson $value))) }}{{ end -}}
{{- range $name, $from := $v.extraEnvFrom }}{{ $env = append $env (dict "name" $name "valueFrom" $from) }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "berth.metadata" $named }}
spec:
  replicas: {{ int $v.replicas }}
  selector:
    matchLabels: {{ include "berth.selector" $named | nindent 6 }}
  {{- if .overlap }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  {{- else }}
  strategy: {type: Recreate}
  {{- end }}
  template:
    metadata:
      labels: {{ merge (include "berth.selector" $named | fromYaml) $v.podLabels | toYaml | nindent 8 }}
      {{- with merge (.checksum | empty | ternary dict (dict "checksum/config" .checksum)) $v.podAnnotations }}
      annotations: {{ toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $v.account.name | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int $v.terminationGracePeriodSeconds }}
      securityContext: {{ toYaml $v.podSecurityContext | nindent 8 }}
      {{- range list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "hostAliases" }}
      {{- if get $v . }}{{ pick $v . | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: berth
          image: {{ quote $image }}
          imagePullPolicy: {{ $v.imagePullPolicy }}
          command: {{ prepend .command "/usr/bin/berth" | toJson }}
          env: {{ toYaml $env | nindent 12 }}
          ports: {{ toJson .ports }}
          readinessProbe: {httpGet: {{ toJson .ready }}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {{ toJson .live }}, periodSeconds: 30, timeoutSeconds: 5}
          resources: {{ toYaml $v.resources | nindent 12 }}
          securityContext: {{ toYaml $v.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: {{ concat (list (dict "name" "berth-scratch" "mountPath" "/tmp")) .mounts $v.volumeMounts | toYaml | nindent 12 }}
      volumes: {{ concat (list (dict "name" "berth-scratch" "emptyDir" dict)) .volumes $v.volumes | toYaml | nindent 8 }}
{{- end }}

{{/* berth.service finds each pod of a Deployment. It takes the root, and `values` with a `fullname`. */}}
{{- define "berth.service" -}}
{{- $metrics := .values.metrics }}{{ $named := dict "root" .root "name" .values.fullname -}}
apiVersion: v1
kind: Service
{{ include "berth.metadata" (merge (dict "labels" (dict "app.kubernetes.io/component" .values.fullname)) $named) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a manager that is leaving still counts its jobs
  selector: {{ include "berth.selector" $named | nindent 4 }}
  ports: [{name: {{ quote $metrics.portName }}, port: {{ int $metrics.port }}}]
{{- if $metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "berth.metadata" (merge (dict "labels" $metrics.serviceMonitor.labels) $named) }}
spec:
  selector:
    matchLabels: {{ include "berth.selector" $named | nindent 6 }}
  endpoints: [{{ merge (dict "port" $metrics.portName) (pick $metrics.serviceMonitor "interval") | toJson }}]
{{- end }}
{{- end }}
