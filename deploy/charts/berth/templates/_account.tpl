{{/*
berth.account takes the root and `values` with a `fullname`, and returns the JSON of their ServiceAccount:
name, create, pullSecrets, and a `remark` for the notes if what is in the cluster overrules the values.
*/}}
{{- define "berth.account" -}}
{{- $v := .values }}{{ $namespace := include "berth.namespace" .root }}{{ $remark := "" -}}
{{- $isDecided := kindIs "bool" $v.serviceAccount.create -}}
{{- $create := $isDecided | ternary $v.serviceAccount.create (not (empty $v.rbac.create)) -}}
{{- $name := coalesce $v.serviceAccount.name $v.rbac.serviceAccountName -}}
{{- $generated := $v.rbac.generatedServiceAccountName -}}

{{- if and $name $create (not $isDecided) -}}
  {{- /* rbac.create is false by default in gitlab-runner's chart, so values for it may name an account that is there. */ -}}
  {{- $found := lookup "v1" "ServiceAccount" $namespace $name -}}
  {{- if and $found (not (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found)) -}}
    {{- $create = false -}}
    {{- $remark = "It was there already, so the values add no annotation or pull secret to it." -}}
  {{- end -}}
{{- else if and (not $name) $generated (or $create $v.rbac.create) -}}
  {{- $name = $generated -}}
  {{- /* Chart 0.1.0 ignored the value, and a cloud's identity may be bound to the name that it gave. */ -}}
  {{- $installed := lookup "apps/v1" "Deployment" $namespace $v.fullname -}}
  {{- $current := dig "spec" "template" "spec" "serviceAccountName" "" $installed -}}
  {{- if and (eq (dig "metadata" "labels" "app.kubernetes.io/name" "" $installed) "berth") (has $current (list $v.fullname "default")) (ne $current $generated) -}}
    {{- $name = "" -}}
    {{- $remark = "It keeps the name that it has, and not rbac.generatedServiceAccountName; to rename it, set serviceAccount.name." -}}
  {{- end -}}
{{- end -}}

{{- $pullSecrets := list -}}
{{- range concat ($v.serviceAccount.imagePullSecrets | default list) ($v.rbac.imagePullSecrets | default list) -}}
  {{- $pullSecrets = append $pullSecrets (kindIs "string" . | ternary (dict "name" .) .) -}}
{{- end -}}
{{- $pullSecrets = ternary $pullSecrets list $create -}}

{{- /* Beside the release of gitlab-runner's chart that has the account, Helm would refuse to create it. */ -}}
{{- if and $name $create -}}
  {{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" (lookup "v1" "ServiceAccount" $namespace $name) -}}
  {{- if and $release (ne $release .root.Release.Name) -}}
    {{- $create = false -}}
    {{- $remark = printf "It belongs to the release %s. Once that is uninstalled, upgrade this one to create the account again, and restart the managers." $release -}}
  {{- end -}}
{{- end -}}
{{- dict "create" $create "name" ($name | default (ternary $v.fullname "default" $create)) "pullSecrets" $pullSecrets "remark" $remark | toJson -}}
{{- end }}

{{/* berth.serviceAccount takes the root, and `values` with an `account`. */}}
{{- define "berth.serviceAccount" -}}
{{- $v := .values -}}
{{- $annotations := merge dict ($v.serviceAccount.annotations | default dict) ($v.rbac.serviceAccountAnnotations | default dict) -}}
apiVersion: v1
kind: ServiceAccount
{{ include "berth.metadata" (dict "root" .root "name" $v.account.name
  "annotations" (include "berth.renderTable" (dict "root" .root "values" $v "table" $annotations) | fromJson)) }}
{{- with $v.account.pullSecrets }}
imagePullSecrets: {{ toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* berth.pullSecrets takes values with an `account`, and returns the names of the Secrets that pull Berth's image, with commas. */}}
{{- define "berth.pullSecrets" -}}
{{- $names := list -}}
{{- range concat (.imagePullSecrets | default list) .account.pullSecrets }}{{ $names = append $names .name }}{{ end -}}
{{- $names | compact | uniq | join "," -}}
{{- end }}

{{/* berth.upstreamAccount takes the root, and returns the name of the ServiceAccount that gitlab-runner's chart would create. */}}
{{- define "berth.upstreamAccount" -}}
{{- $chart := .Values.nameOverride | default "gitlab-runner" -}}
{{- $fullname := .Values.fullnameOverride | default (hasPrefix $chart .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $chart)) -}}
{{- $generated := (.Values.serviceAccount | default dict).create | empty | ternary (.Values.rbac | default dict).generatedServiceAccountName "" -}}
{{- $generated | default ($fullname | trunc 63 | trimSuffix "-") -}}
{{- end }}
