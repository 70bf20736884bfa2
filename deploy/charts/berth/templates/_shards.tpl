{{/* berth.release returns the JSON of the top-level values, with a `fullname` and an `account`. */}}
{{- define "berth.release" -}}
{{- $values := deepCopy .Values -}}
{{- include "berth.complete" $values -}}
{{- $_ := set $values "fullname" (include "berth.fullname" .) -}}
{{- $_ = set $values "account" (include "berth.account" (dict "root" . "values" $values) | fromJson) -}}
{{- toJson $values -}}
{{- end }}

{{/* berth.inherit takes the root and a shard's `own` values, and returns the JSON of those merged into the release's. */}}
{{- define "berth.inherit" -}}
{{- $inherited := deepCopy (omit .root.Values "shards" "resourceQuota" "runnerToken" "runnerRegistrationToken") -}}
{{- with $inherited.runners }}{{ $_ := unset . "secret" }}{{ end -}}
{{- mergeOverwrite $inherited (deepCopy .own) | toJson -}}
{{- end }}

{{/*
berth.shards returns a JSON list with each shard's values. A release without shards is one, and an operator's has none.
Each also has `fullname`, `globalName` for objects outside the release's namespace, `account`, and what berth.config adds.
*/}}
{{- define "berth.shards" -}}
{{- $all := list -}}
{{- if (.Values.operator | default dict).enabled -}}
  {{- if or .Values.shards .Values.runnerToken (.Values.runners | default dict).secret -}}
    {{- fail "a release runs the operator or managers, not both: a job in the operator's namespace could take on its rights" -}}
  {{- end -}}
{{- else -}}
  {{- $seen := dict -}}
  {{- range $own := .Values.shards | default (list dict) -}}
    {{- $shard := deepCopy (omit $.Values "shards" "resourceQuota") -}}
    {{- $name := include "berth.fullname" $ -}}
    {{- if $own -}}
      {{- $shard = include "berth.inherit" (dict "root" $ "own" $own) | fromJson -}}
      {{- $name = printf "%s-%s" $name $own.name -}}
    {{- end -}}
    {{- include "berth.complete" $shard -}}
    {{- if gt (len $name) 63 }}{{ fail (printf "the name %s is over 63 characters; shorten the shard's, or set fullnameOverride" $name) }}{{ end -}}
    {{- if hasKey $seen $name }}{{ fail (printf "two shards are named %s" $own.name) }}{{ end -}}
    {{- $_ := set $seen $name true -}}
    {{- $_ = set $shard "fullname" $name -}}
    {{- $_ = set $shard "globalName" (printf "%s-%s" (include "berth.namespace" $) $name) -}}
    {{- $_ = set $shard "account" (include "berth.account" (dict "root" $ "values" $shard) | fromJson) -}}
    {{- include "berth.config" (dict "root" $ "shard" $shard "own" ($own | default $shard)) -}}
    {{- $all = append $all $shard -}}
  {{- end -}}
{{- end -}}
{{- toJson $all -}}
{{- end }}
