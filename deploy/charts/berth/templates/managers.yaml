{{- $shards := include "berth.shards" . | fromJsonArray }}
{{- /* `berth status` and `berth why` in a pod ask these Services. They are in a file, so that a new shard restarts no other. */}}
{{- $services := "" }}
{{- range $shards }}{{ $services = printf "%s%s.%s.svc:%d\n" $services .fullname (include "berth.namespace" $) (int .metrics.port) }}{{ end }}
{{- range $shard := $shards }}
{{- $named := dict "root" $ "name" .fullname }}
{{- $isWhole := not (empty .runners.configOverride) }}

{{- $env := list (dict "name" "BERTH_SECRETS_DIR" "value" "/secrets") }}
{{- if $isWhole }}
  {{- $env = append $env (dict "name" "LISTEN_ADDRESS" "value" (printf ":%d" (int .metrics.port))) }}
{{- else }}
  {{- $env = append $env (dict "name" "BERTH_APPLY_REGISTER_VARIABLES" "value" "true") }}
  {{- if and .runners.configPath (not .runners.config) }}
    {{- $env = append $env (dict "name" "TEMPLATE_CONFIG_FILE" "value" .runners.configPath) }}
  {{- end }}
{{- end }}
{{- if .hasTerminal }}{{ range $name, $path := dict "POD_IP" "status.podIP" "POD_NAME" "metadata.name" }}
  {{- $env = append $env (dict "name" $name "valueFrom" (dict "fieldRef" (dict "fieldPath" $path))) }}
{{- end }}{{ end }}
{{- with .tokenSecret }}
  {{- $env = concat $env (list
    (dict "name" "CI_SERVER_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" "runner-token")))
    (dict "name" "REGISTRATION_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" "runner-registration-token" "optional" true)))) }}
{{- end }}
{{- if and (eq (toString .runners.cache.secretName) "google-application-credentials") (not .runners.cache.disableGlobalCredentialsExport) }}
  {{- $env = append $env (dict "name" "GOOGLE_APPLICATION_CREDENTIALS" "value" "/secrets/gcs-application-credentials-file") }}
{{- end }}

{{- /* A whole config may hold tokens, so it is kept in a Secret. */}}
{{- $configSecret := print .fullname "-config" }}
{{- $volumes := list (ternary
  (dict "name" "berth-config" "secret" (dict "secretName" $configSecret))
  (dict "name" "berth-config" "configMap" (dict "name" .fullname)) $isWhole) }}
{{- $mounts := list (dict "name" "berth-config" "mountPath" "/etc/gitlab-runner" "readOnly" true) }}

{{- $secrets := dict "/etc/gitlab-runner/certs" .certsSecretName }}
{{- /* A config may name them where gitlab-runner's chart has them. */}}
{{- $formerCerts := "/home/gitlab-runner/.gitlab-runner/certs" }}
{{- if not (contains $formerCerts (toJson .volumeMounts)) }}{{ $_ := set $secrets $formerCerts .certsSecretName }}{{ end }}
{{- range .kubeconfigSecrets }}{{ $_ := set $secrets (print "/etc/berth/kubeconfigs/" .) . }}{{ end }}
{{- range $path, $secret := $secrets }}{{ if $secret }}
  {{- $volume := print "berth-secret-" (len $volumes) }}
  {{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" $secret)) }}
  {{- $mounts = append $mounts (dict "name" $volume "mountPath" $path "readOnly" true) }}
{{- end }}{{ end }}

{{- /* The manager takes the agent's login from these, for jobs in any namespace, cluster or pool. As for a kubelet, one may be missing. */}}
{{- with include "berth.pullSecrets" $shard }}
  {{- $env = append $env (dict "name" "BERTH_AGENT_PULL_SECRETS_DIR" "value" "/etc/berth/pull-secrets") }}
  {{- range $index, $secret := splitList "," . }}
    {{- $volume := print "berth-pull-secret-" $index }}
    {{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" $secret "optional" true)) }}
    {{- $mounts = append $mounts (dict "name" $volume "mountPath" (print "/etc/berth/pull-secrets/" $secret) "readOnly" true) }}
  {{- end }}
{{- end }}

{{- $projected := list }}
{{- with .runners.cache.secretName }}{{ $projected = list (dict "secret" (dict "name" .)) }}{{ end }}
{{- range .secrets }}{{ $projected = append $projected (dict "secret" .) }}{{ end }}
{{- if $projected }}
  {{- $volumes = append $volumes (dict "name" "berth-secrets" "projected" (dict "sources" (uniq $projected))) }}
  {{- $mounts = append $mounts (dict "name" "berth-secrets" "mountPath" "/secrets" "readOnly" true) }}
{{- end }}
{{- if .configMaps }}
  {{- $volumes = append $volumes (dict "name" "berth-files" "configMap" (dict "name" (print .fullname "-files"))) }}
  {{- $mounts = append $mounts (dict "name" "berth-files" "mountPath" "/configmaps" "readOnly" true) }}
{{- end }}

{{- $overlap := or (not .needsStore) (eq .persistence.accessMode "ReadWriteMany") }}
{{- if .needsStore }}
  {{- if and (not $overlap) (gt (int (.hpa.maxReplicas | default .replicas)) 1) }}
    {{- fail (printf "the managers of %s share docker+machine's store, which needs persistence.accessMode ReadWriteMany" .fullname) }}
  {{- end }}
  {{- $env = append $env (dict "name" "MACHINE_STORAGE_PATH" "value" "/var/lib/docker-machine") }}
  {{- $volumes = append $volumes (dict "name" "berth-store" "persistentVolumeClaim" (dict "claimName" (.persistence.existingClaim | default .fullname))) }}
  {{- $mounts = append $mounts (dict "name" "berth-store" "mountPath" "/var/lib/docker-machine") }}
{{- end }}
{{- /* For `berth check`, `explain` and `status`, when somebody runs them in the pod. */}}
{{- $env = append $env (dict "name" "CONFIG_FILE" "value" "/etc/gitlab-runner/config.toml") }}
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
{{- $token := "" }}
{{- if and .tokenSecret (not .runners.secret) }}
{{- $token = trim .runnerToken }}
---
apiVersion: v1
kind: Secret
{{ include "berth.metadata" $named }}
data:
  runner-token: {{ b64enc $token | quote }}
{{- end }}
{{- /* The system ID outlives the pods, so that GitLab's list of managers does not grow with every rollout. */}}
{{- $systemID := print "r_" (sha256sum .globalName | trunc 12) }}
{{- $labels := include "berth.renderTable" (dict "root" $ "values" $shard "table" .configMapLabels) | fromJson }}
---
apiVersion: v1
{{- if $isWhole }}
kind: Secret
{{ include "berth.metadata" (dict "root" $ "name" $configSecret) }}
data: {{ dict "config.toml" (b64enc .toml) ".runner_system_id" (b64enc $systemID) ".manager_services" (b64enc $services) | toYaml | nindent 2 }}
{{- else }}
kind: ConfigMap
{{ include "berth.metadata" (dict "root" $ "name" .fullname "labels" $labels) }}
data: {{ dict "config.toml" .toml ".runner_system_id" $systemID ".manager_services" $services | toYaml | nindent 2 }}
{{- end }}
{{- with .configMaps }}
---
apiVersion: v1
kind: ConfigMap
{{ include "berth.metadata" (dict "root" $ "name" (print $shard.fullname "-files") "labels" $labels) }}
data: {{ include "berth.strings" . | fromJson | toYaml | nindent 2 }}
{{- end }}
---
{{ include "berth.deployment" (dict "root" $ "values" $shard "command" (list "run" "--config" "/etc/gitlab-runner/config.toml")
  "env" $env "volumes" $volumes "mounts" $mounts "overlap" $overlap "checksum" (list .toml $token .configMaps | toJson | sha256sum)
  "ports" (list (dict "name" .metrics.portName "containerPort" .metrics.port))
  "ready" (dict "path" "/health/ready" "port" .metrics.portName) "live" (dict "path" "/health/live" "port" .metrics.portName)) }}
---
{{ include "berth.metrics" (dict "root" $ "values" $shard) }}
{{- end }}
