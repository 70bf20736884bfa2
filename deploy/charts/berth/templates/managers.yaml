{{- range $shard := include "berth.shards" . | fromJsonArray }}
{{- $named := dict "root" $ "name" .fullname }}
{{- $env := list }}
{{- $volumes := list (dict "name" "berth-config" "configMap" (dict "name" .fullname)) }}
{{- $mounts := list (dict "name" "berth-config" "mountPath" "/etc/gitlab-runner" "readOnly" true) }}

{{- range $name, $source := .secretEnv }}
  {{- $env = append $env (dict "name" $name "valueFrom" (dict "secretKeyRef" (dict "name" (first $source) "key" (last $source)))) }}
{{- end }}
{{- if eq .runners.cache.secretName "google-application-credentials" }}
  {{- $env = append $env (dict "name" "GOOGLE_APPLICATION_CREDENTIALS" "value" "/secrets/gcs-application-credentials-file") }}
{{- end }}

{{- $secrets := dict "/etc/gitlab-runner/certs" .certsSecretName "/secrets" .runners.cache.secretName }}
{{- range .kubeconfigSecrets }}{{ $_ := set $secrets (print "/etc/berth/kubeconfigs/" .) . }}{{ end }}
{{- range $path, $secret := $secrets }}{{ if $secret }}
  {{- $volume := print "berth-secret-" (len $volumes) }}
  {{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" $secret)) }}
  {{- $mounts = append $mounts (dict "name" $volume "mountPath" $path "readOnly" true) }}
{{- end }}{{ end }}

{{- $overlap := or (not .needsStore) (eq .persistence.accessMode "ReadWriteMany") }}
{{- if .needsStore }}
  {{- if and (not $overlap) (gt (int .replicas) 1) }}
    {{- fail (printf "the managers of %s share docker+machine's store, which needs persistence.accessMode ReadWriteMany" .fullname) }}
  {{- end }}
  {{- $env = append $env (dict "name" "MACHINE_STORAGE_PATH" "value" "/var/lib/docker-machine") }}
  {{- $volumes = append $volumes (dict "name" "berth-store" "persistentVolumeClaim" (dict "claimName" (.persistence.existingClaim | default .fullname))) }}
  {{- $mounts = append $mounts (dict "name" "berth-store" "mountPath" "/var/lib/docker-machine") }}
{{- end }}
{{- if and .needsStore (not .persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{- /* It is the only record of the machines. */}}
{{ include "berth.metadata" (merge (dict "annotations" (dict "helm.sh/resource-policy" "keep")) $named) }}
spec:
  accessModes: [{{ .persistence.accessMode }}]
  resources: {requests: {storage: {{ quote .persistence.size }}}}
  {{- with .persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- if and .runnerToken (not .runners.secret) }}
---
apiVersion: v1
kind: Secret
{{ include "berth.metadata" $named }}
data:
  runner-token: {{ trim .runnerToken | b64enc | quote }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "berth.metadata" $named }}
data:
  {{- dict "config.toml" .toml | toYaml | nindent 2 }}
  {{- /* It outlives the pods, so that GitLab's list of managers does not grow with every rollout. */}}
  .runner_system_id: r_{{ sha256sum .globalName | trunc 12 }}
---
{{ include "berth.deployment" (dict "root" $ "values" $shard "command" (list "run" "--config" "/etc/gitlab-runner/config.toml")
  "env" $env "volumes" $volumes "mounts" $mounts "overlap" $overlap "checksum" (print .toml .runnerToken | sha256sum)
  "ports" (list (dict "name" .metrics.portName "containerPort" .metrics.port))
  "ready" (dict "path" "/health/ready" "port" .metrics.portName) "live" (dict "path" "/health/live" "port" .metrics.portName)) }}
---
{{ include "berth.service" (dict "root" $ "values" $shard) }}
{{- end }}
