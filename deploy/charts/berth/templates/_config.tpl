{{/*
berth.config takes the root, a shard, and the values that are the shard's `own`. It adds to the shard:
  toml         its config.toml, which holds no secret of the chart's
  tokenSecret  the Secret with its token, if the config reads one
  namespaces   those of this cluster that its jobs use, each with the settings that need further rights
  needsJournal true if it has another executor than kubernetes
  needsStore   true if it uses docker+machine
  hasTerminal  true if its config turns the session server on
*/}}
{{- define "berth.config" -}}
{{- $shard := .shard -}}
{{- $_ := set $shard "namespaces" dict -}}
{{- if and (hasPrefix "glrt-" ($shard.runnerRegistrationToken | default "")) (not $shard.runnerToken) -}}
  {{- $_ = set $shard "runnerToken" $shard.runnerRegistrationToken -}}
{{- end -}}
{{- include (empty $shard.runners.configOverride | ternary "berth.composeConfig" "berth.takeConfig") . -}}
{{- if and (or $shard.runners.secret $shard.runnerToken) (contains "CI_SERVER_TOKEN" $shard.toml) -}}
  {{- $_ = set $shard "tokenSecret" (include "berth.render" (dict "root" .root "values" $shard "text" ($shard.runners.secret | default $shard.fullname))) -}}
{{- end -}}
{{- end }}

{{/* berth.takeConfig uses runners.configOverride as it is, and reads it only for the rights that it needs. */}}
{{- define "berth.takeConfig" -}}
{{- $text := include "berth.render" (dict "root" .root "values" .shard "text" .shard.runners.configOverride) -}}
{{- $file := trimPrefix "\ufeff" $text | fromToml -}}
{{- with $file.Error }}{{ fail (printf "runners.configOverride of %s: %s" $.shard.fullname .) }}{{ end -}}
{{- if or (not $file.runners) (kindIs "map" $file.runners) -}}
  {{- fail (printf "runners.configOverride of %s is the whole config.toml, so it needs a [[runners]] entry" .shard.fullname) -}}
{{- end -}}
{{- $_ := set .shard "hasTerminal" (not (empty ($file.session_server).listen_address)) -}}
{{- range $file.runners }}{{ include "berth.findPlaces" (dict "shard" $.shard "entry" . "namespace" "default") }}{{ end -}}
{{- $_ := set .shard "toml" $text -}}
{{- end }}

{{/* berth.composeConfig makes a config of runners.config and the values around it. */}}
{{- define "berth.composeConfig" -}}
{{- $root := .root }}{{ $shard := .shard }}{{ $read := dict }}{{ $top := $root.Values.runners | default dict -}}
{{- include "berth.readConfig" (dict "root" $root "values" $shard "text" $shard.runners.config "into" $read) -}}
{{- $file := $read.file }}{{ $entry := $read.entry -}}
{{- if and $top.config (ne $shard.runners.config $top.config) -}}
  {{- include "berth.readConfig" (dict "root" $root "values" $shard "text" $top.config "into" $read) -}}
  {{- $under := omit $read.entry "name" "token" -}}
  {{- $usual := coalesce $under.executor $top.executor "kubernetes" -}}
  {{- if ne $usual (coalesce $entry.executor $shard.runners.executor $usual) -}}
    {{- $under = omit $under "executor" "kubernetes" "custom" "docker" "machine" "autoscaler" "instance" "ssh" "cells" "cell_policy" -}}
  {{- end -}}
  {{- $file = mergeOverwrite $read.file $file }}{{ $entry = mergeOverwrite $under $entry -}}
{{- end -}}
{{- $entry = merge $entry (dict
  "name" (coalesce $shard.name $shard.runners.name $shard.fullname) "url" $shard.gitlabUrl "executor" ($shard.runners.executor | default "kubernetes")) -}}

{{- include "berth.addToken" (dict "shard" $shard "own" .own "entry" $entry) -}}
{{- include "berth.addSessionServer" (dict "shard" $shard "file" $file) -}}
{{- include "berth.addProjects" (dict "shard" $shard "entry" $entry) -}}
{{- include "berth.addPlacingVariables" (dict "shard" $shard "entry" $entry) -}}
{{- include "berth.findPlaces" (dict "shard" $shard "entry" $entry "namespace" ($shard.runners.jobNamespace | default $root.Release.Namespace)) -}}
{{- with $shard.runners.jobNamespace }}{{ $_ := merge $shard.namespaces (dict . (list "always")) }}{{ end -}}
{{- $_ := mergeOverwrite $file (dict
  "concurrent" (mul $shard.concurrent ($shard.projectCount | default 1)) "check_interval" (int $shard.checkInterval)
  "log_level" $shard.logLevel "log_format" $shard.logFormat "listen_address" (printf ":%d" (int $shard.metrics.port))
  "runners" (list $entry)) -}}
{{- $_ = set $shard "toml" (toToml $file) -}}
{{- end }}

{{/* berth.readConfig sets `file`, the top-level keys, and `entry` in the dict `into`. */}}
{{- define "berth.readConfig" -}}
{{- $file := include "berth.render" . | trimPrefix "\ufeff" | fromToml -}}
{{- with $file.Error }}{{ fail (printf "runners.config of %s: %s" $.values.fullname .) }}{{ end -}}
{{- $entries := $file.runners | default (list dict) -}}
{{- if or (kindIs "map" $entries) (gt (len $entries) 1) -}}
  {{- fail (printf "runners.config of %s must have one [[runners]] entry; for more, use shards or runners.configOverride" .values.fullname) -}}
{{- end -}}
{{- $_ := set .into "file" (omit $file "runners") }}{{ $_ = set .into "entry" (first $entries) -}}
{{- end }}

{{/* The token may also come as a variable or as /secrets/runner-token, from sources that only the pod can look into. */}}
{{- define "berth.addToken" -}}
{{- $own := .own -}}
{{- $mayCome := or $own.secrets $own.extraEnvFromRefs
  (regexMatch `"(CI_SERVER_TOKEN|REGISTRATION_TOKEN)"` (include "berth.variables" $own))
  (regexMatch `"/secrets["/]` (list $own.volumeMounts $own.podAnnotations | toJson)) -}}
{{- if or .shard.runners.secret .shard.runnerToken (and $mayCome (not .entry.token)) -}}
  {{- $_ := set .entry "token" "${CI_SERVER_TOKEN}" -}}
{{- else if not .entry.token -}}
  {{- fail (printf "%s needs a token of its own in runnerToken or runners.secret; create the runner in GitLab, as a registration token will not do" .shard.fullname) -}}
{{- end -}}
{{- end }}

{{/* GitLab must reach the manager that has the job, so each advertises an address of its own. As in gitlab-runner's chart, runners.config has no say. */}}
{{- define "berth.addSessionServer" -}}
{{- $given := .shard.sessionServer | default dict -}}
{{- $_ := unset .file "session_server" }}{{ $_ = set .shard "hasTerminal" $given.enabled -}}
{{- if $given.enabled -}}
  {{- $port := int ($given.internalPort | default 8093) -}}
  {{- $address := $given.advertiseAddress | default (printf "[${POD_IP}]:%d" $port) -}}
  {{- if and (not (contains "$" $address)) (gt (int (.shard.hpa.maxReplicas | default .shard.replicas)) 1) -}}
    {{- fail (printf "the managers of %s cannot share one sessionServer.advertiseAddress; put ${POD_IP} or ${POD_NAME} in it, or run one manager" .shard.fullname) -}}
  {{- end -}}
  {{- $_ := set .file "session_server" (dict "listen_address" (printf ":%d" $port) "advertise_address" $address "session_timeout" (int ($given.timeout | default 1800))) -}}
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
