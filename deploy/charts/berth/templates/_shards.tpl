{{/*
berth.shards returns a JSON list with each shard's values. A release without shards is one, and an operator's has none.
Each also has `fullname`, `globalName` for objects outside the release's namespace, `account`, and what berth.config adds.
*/}}
{{- define "berth.shards" -}}
{{- $all := list -}}
{{- if .Values.operator.enabled -}}
  {{- if or .Values.shards .Values.runnerToken .Values.runners.secret -}}
    {{- fail "a release runs the operator or managers, not both: a job in the operator's namespace could take on its rights" -}}
  {{- end -}}
{{- else -}}
  {{- $seen := dict -}}
  {{- range $own := .Values.shards | default (list dict) -}}
    {{- $shard := deepCopy (omit $.Values "shards" "resourceQuota") -}}
    {{- $name := include "berth.fullname" $ -}}
    {{- if $own -}}
      {{- $_ := unset $shard "runnerToken" }}{{ $_ = unset $shard.runners "secret" -}}
      {{- $shard = mergeOverwrite $shard (deepCopy $own) -}}
      {{- $name = printf "%s-%s" $name $own.name -}}
    {{- end -}}
    {{- if gt (len $name) 63 }}{{ fail (printf "the name %s is over 63 characters; shorten the shard's, or set fullnameOverride" $name) }}{{ end -}}
    {{- if hasKey $seen $name }}{{ fail (printf "two shards are named %s" $own.name) }}{{ end -}}
    {{- $_ := set $seen $name true -}}
    {{- $_ = set $shard "fullname" $name -}}
    {{- $_ = set $shard "globalName" (printf "%s-%s" $.Release.Namespace $name) -}}
    {{- $_ = set $shard "account" (include "berth.account" $shard | fromJson) -}}
    {{- include "berth.config" (dict "root" $ "shard" $shard) -}}
    {{- $all = append $all $shard -}}
  {{- end -}}
{{- end -}}
{{- toJson $all -}}
{{- end }}

{{/* berth.account takes values with a `fullname`. */}}
{{- define "berth.account" -}}
{{- $create := kindIs "bool" .serviceAccount.create | ternary .serviceAccount.create .rbac.create -}}
{{- $name := coalesce .serviceAccount.name .rbac.serviceAccountName (ternary .fullname "default" $create) -}}
{{- dict "create" $create "name" $name "annotations" (merge dict .serviceAccount.annotations (.rbac.serviceAccountAnnotations | default dict)) | toJson -}}
{{- end }}
