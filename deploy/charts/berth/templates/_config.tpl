{{/*
berth.config takes the root and a shard, and adds to the shard:
  toml         its config.toml, which holds no secret of the chart's
  secretEnv    the variables that the config names, as NAME: [Secret, key]
  namespaces   those of this cluster that its jobs use, each with the settings that need further rights
  needsStore   true if it uses docker+machine
*/}}
{{- define "berth.config" -}}
{{- $root := .root }}{{ $shard := .shard }}{{ $read := dict -}}
{{- include "berth.readConfig" (dict "root" $root "values" $shard "text" $shard.runners.config "into" $read) -}}
{{- $file := $read.file }}{{ $entry := $read.entry -}}
{{- if ne $shard.runners.config $root.Values.runners.config -}}
  {{- include "berth.readConfig" (dict "root" $root "values" $shard "text" $root.Values.runners.config "into" $read) -}}
  {{- $under := omit $read.entry "name" "token" -}}
  {{- $usual := coalesce $under.executor $root.Values.runners.executor "kubernetes" -}}
  {{- if ne $usual (coalesce $entry.executor $shard.runners.executor $usual) -}}
    {{- $under = omit $under "executor" "kubernetes" "docker" "machine" "autoscaler" "instance" "cells" "cell_policy" -}}
  {{- end -}}
  {{- $file = mergeOverwrite $read.file $file }}{{ $entry = mergeOverwrite $under $entry -}}
{{- end -}}
{{- $entry = merge $entry (dict
  "name" (coalesce $shard.name $shard.runners.name $shard.fullname) "url" $shard.gitlabUrl "executor" ($shard.runners.executor | default "kubernetes")) -}}

{{- $_ := set $shard "secretEnv" dict -}}
{{- include "berth.addToken" (dict "shard" $shard "entry" $entry) -}}
{{- include "berth.addCacheKeys" (dict "shard" $shard "entry" $entry) -}}
{{- include "berth.addProjects" (dict "shard" $shard "entry" $entry) -}}
{{- include "berth.findPlaces" (dict "root" $root "shard" $shard "entry" $entry) -}}
{{- $_ = mergeOverwrite $file (dict
  "concurrent" (mul $shard.concurrent ($shard.projectCount | default 1)) "check_interval" (int $shard.checkInterval)
  "log_level" $shard.logLevel "log_format" $shard.logFormat "listen_address" (printf ":%d" (int $shard.metrics.port))
  "runners" (list $entry)) -}}
{{- $_ = set $shard "toml" (toToml $file) -}}
{{- end }}

{{/* berth.readConfig sets `file`, the top-level keys, and `entry` in the dict `into`. */}}
{{- define "berth.readConfig" -}}
{{- $context := dict "Values" .values "Release" .root.Release "Chart" .root.Chart "Capabilities" .root.Capabilities "Template" .root.Template -}}
{{- $file := tpl .text $context | trimPrefix "\ufeff" | fromToml -}}
{{- with $file.Error }}{{ fail (printf "runners.config of %s: %s" $.values.fullname .) }}{{ end -}}
{{- $entries := $file.runners | default (list dict) -}}
{{- if or (kindIs "map" $entries) (gt (len $entries) 1) -}}
  {{- fail (printf "runners.config of %s must have one [[runners]] entry; for more, use shards" .values.fullname) -}}
{{- end -}}
{{- $_ := set .into "file" (omit $file "runners") }}{{ $_ = set .into "entry" (first $entries) -}}
{{- end }}

{{- define "berth.addToken" -}}
{{- if and (hasPrefix "glrt-" (.shard.runnerRegistrationToken | default "")) (not .shard.runnerToken) -}}
  {{- $_ := set .shard "runnerToken" .shard.runnerRegistrationToken -}}
{{- end -}}
{{- if or .shard.runners.secret .shard.runnerToken -}}
  {{- $_ := set .entry "token" "${CI_SERVER_TOKEN}" -}}
  {{- $_ = set .shard.secretEnv "CI_SERVER_TOKEN" (list (.shard.runners.secret | default .shard.fullname) "runner-token") -}}
{{- else if not .entry.token -}}
  {{- fail (printf "%s needs a token of its own in runnerToken or runners.secret; create the runner in GitLab, as a registration token will not do" .shard.fullname) -}}
{{- end -}}
{{- end }}

{{- define "berth.addCacheKeys" -}}
{{- $secret := .shard.runners.cache.secretName }}{{ $cache := .entry.cache | default dict -}}
{{- $type := coalesce $cache.Type $cache.type "" -}}
{{- if and $secret $type (ne $secret "google-application-credentials") -}}
  {{- $table := get $cache $type | default dict -}}
  {{- $keys := dict
    "s3" (dict "AccessKey" "accesskey" "SecretKey" "secretkey")
    "gcs" (dict "AccessID" "gcs-access-id" "PrivateKey" "gcs-private-key")
    "azure" (dict "AccountName" "azure-account-name" "AccountKey" "azure-account-key") -}}
  {{- range $setting, $key := get $keys $type | default dict -}}
    {{- if not (or (get $table $setting) $table.CredentialsFile) -}}
      {{- $variable := printf "CACHE_%s_%s" $type $setting | upper -}}
      {{- $_ := set $table $setting (printf "${%s}" $variable) }}{{ $_ = set $.shard.secretEnv $variable (list $secret $key) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $cache $type $table -}}
{{- end -}}
{{- end }}

{{/* The entry's limit becomes each project's, as concurrent does. */}}
{{- define "berth.addProjects" -}}
{{- if .shard.projectCount -}}
  {{- if .entry.cells }}{{ fail (printf "%s has both projectCount and cells; give a cell a count instead" .shard.fullname) }}{{ end -}}
  {{- $_ := set .entry "cells" (list (merge (dict "name" "project" "count" (int .shard.projectCount)) (pick .entry "limit"))) -}}
  {{- $_ = unset .entry "limit" -}}
{{- end -}}
{{- end }}

{{- define "berth.findPlaces" -}}
{{- $shard := .shard }}{{ $entry := .entry -}}
{{- $_ := set $shard "namespaces" dict -}}
{{- range $cell := $entry.cells | default (list dict) -}}
  {{- $executor := $cell.executor | default $entry.executor -}}
  {{- if eq $executor "docker+machine" }}{{ $_ = set $shard "needsStore" true }}{{ end -}}
  {{- if eq $executor "kubernetes" -}}
    {{- $_ = set $entry "kubernetes" (merge ($entry.kubernetes | default dict) (dict "namespace" $.root.Release.Namespace)) -}}
    {{- $k := mergeOverwrite (deepCopy $entry.kubernetes) ($cell.kubernetes | default dict) -}}
    {{- if not (or $k.host $k.kubeconfig $k.context) -}}
      {{- if and (hasKey $shard.priorityClass "value") (not $k.priority_class_name) -}}
        {{- $holder := $cell | default $entry -}}
        {{- $_ = set $holder "kubernetes" (merge ($holder.kubernetes | default dict) (dict "priority_class_name" $shard.globalName)) -}}
      {{- end -}}
      {{- if and (or $k.namespace_per_job $k.namespace_overwrite_allowed) $shard.rbac.create (not $shard.rbac.clusterWideAccess) -}}
        {{- fail (printf "%s runs jobs in other namespaces, which needs rbac.clusterWideAccess" $shard.fullname) -}}
      {{- end -}}
      {{- $needs := list "always" -}}
      {{- range list "pod_disruption_budget" "autoscaler" "namespace_per_job" }}{{ if get $k . }}{{ $needs = append $needs . }}{{ end }}{{ end -}}
      {{- range $index := until (int ($cell.count | default 1)) -}}
        {{- $namespace := replace "${CELL}" (add1 $index | toString) $k.namespace -}}
        {{- $_ = set $shard.namespaces $namespace (concat (get $shard.namespaces $namespace | default list) $needs | uniq) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}
