{{/*
berth.complete makes a copy of the values safe to read. A null, and an empty list or table in the other's place,
count as left out, as values files for gitlab-runner's chart have both.
*/}}
{{- define "berth.complete" -}}
{{- include "berth.dropBlanks" . -}}
{{- range list "runners" "rbac" "serviceAccount" "metrics" "service" "persistence" "operator" -}}
  {{- with get $ . }}{{ include "berth.dropBlanks" . }}{{ end -}}
{{- end -}}
{{- range list "image" "priorityClass" "hpa" "podDisruptionBudget" "podSecurityContext" "livenessProbe" "readinessProbe" "rbac" "serviceAccount" "service" "operator" -}}
  {{- $_ := set $ . (get $ . | default dict) -}}
{{- end -}}
{{- $_ := merge . (dict
  "gitlabUrl" "https://gitlab.com/" "concurrent" 10 "logLevel" "info" "logFormat" "runner" "imagePullPolicy" "IfNotPresent"
  "runners" (dict "config" "" "cache" dict)
  "persistence" (dict "size" "1Gi" "accessMode" "ReadWriteOnce")
  "metrics" (dict "port" 9252 "portName" "metrics" "serviceMonitor" dict "podMonitor" dict)) -}}
{{- end }}

{{- define "berth.dropBlanks" -}}
{{- range $name, $value := . -}}
  {{- if has (toJson $value) (list "null" "{}" "[]") }}{{ $_ := unset $ $name }}{{ end -}}
{{- end -}}
{{- end }}

{{/* berth.text returns a string as it is, nothing for a null, and any other value as JSON. It takes a list of that one value. */}}
{{- define "berth.text" -}}
{{- $value := first . -}}
{{- if kindIs "string" $value }}{{ $value }}{{ else if not (kindIs "invalid" $value) }}{{ toRawJson $value }}{{ end -}}
{{- end }}

{{/* berth.strings returns the JSON of a table, with each value as the string that a label or an annotation must be. */}}
{{- define "berth.strings" -}}
{{- $strings := dict -}}
{{- range $name, $value := . }}{{ $_ := set $strings $name (include "berth.text" (list $value)) }}{{ end -}}
{{- toJson $strings -}}
{{- end }}

{{/*
berth.render takes the root, `values`, and a `text` that is a template of the user's.
The named templates of gitlab-runner's chart are renamed, not defined, since that chart may be in the same release.
*/}}
{{- define "berth.render" -}}
{{- $root := .root -}}
{{- if contains "{{" .text -}}
  {{- $text := regexReplaceAll `"gitlab-runner\.(name|fullname|chart|secret|serviceAccountName)"` .text `"berth.upstream.$1"` -}}
  {{- tpl $text (dict "Values" .values "Release" $root.Release "Chart" $root.Chart "Capabilities" $root.Capabilities "Template" $root.Template "Files" $root.Files) -}}
{{- else -}}
  {{- .text -}}
{{- end -}}
{{- end }}

{{/* berth.renderTable is berth.render for the names and values of a `table` of strings. It returns JSON. */}}
{{- define "berth.renderTable" -}}
{{- $rendered := dict -}}
{{- range $name, $value := include "berth.strings" .table | fromJson -}}
  {{- $_ := set $rendered
    (include "berth.render" (dict "root" $.root "values" $.values "text" $name))
    (include "berth.render" (dict "root" $.root "values" $.values "text" $value)) -}}
{{- end -}}
{{- toJson $rendered -}}
{{- end }}

{{- define "berth.upstream.name" }}{{ .Values.nameOverride | default .Chart.Name }}{{ end }}
{{- define "berth.upstream.fullname" }}{{ .Values.fullname }}{{ end }}
{{- define "berth.upstream.chart" }}{{ .Chart.Name }}-{{ .Chart.Version }}{{ end }}
{{- define "berth.upstream.secret" }}{{ tpl (.Values.runners.secret | default .Values.fullname) . }}{{ end }}
{{- define "berth.upstream.serviceAccountName" }}{{ .Values.account.name }}{{ end }}

{{/* berth.variables returns the JSON of envVars, extraEnv and extraEnvFrom, as one list of a container's variables. */}}
{{- define "berth.variables" -}}
{{- $all := list -}}
{{- range .envVars -}}
  {{- $all = append $all (empty .valueFrom | ternary (dict "name" .name "value" (include "berth.text" (list .value))) (pick . "name" "valueFrom")) -}}
{{- end -}}
{{- range $name, $value := .extraEnv }}{{ $all = append $all (dict "name" $name "value" (include "berth.text" (list $value))) }}{{ end -}}
{{- range $name, $from := .extraEnvFrom }}{{ $all = append $all (dict "name" $name "valueFrom" $from) }}{{ end -}}
{{- toJson $all -}}
{{- end }}
