{{/*
berth.notes takes the root, and returns a line for each value that files/keys.yaml has a note on.
It follows internal/helmvalues/review.go, which does the same for `berth check`.
*/}}
{{- define "berth.notes" -}}
{{- $known := .Files.Get "files/keys.yaml" | fromYaml -}}
{{- $review := dict "known" $known "variables" (.Files.Get "files/variables.json" | fromJson) "text" (toRawJson .Values) "prefix" "" -}}
{{- $scopes := list -}}
{{- range .Values.shards }}{{ $scopes = append $scopes (mergeOverwrite (toJson $.Values | fromJson) (deepCopy .)) }}{{ end -}}
{{- $_ := set $review "scopes" ($scopes | default (list (toJson .Values | fromJson))) -}}
{{- include "berth.notes.all" (dict "review" $review "values" .Values) -}}
{{- range .Values.shards -}}
  {{- $_ = set $review "prefix" (printf "shards.%s." .name) -}}
  {{- $_ = set $review "scopes" (list (include "berth.inherit" (dict "root" $ "own" .) | fromJson)) -}}
  {{- include "berth.notes.all" (dict "review" $review "values" .) -}}
{{- end -}}
{{- end }}

{{- define "berth.notes.all" -}}
{{- $review := .review -}}
{{- include "berth.notes.table" (dict "review" $review "path" "" "key" $review.known "values" .values "inherited" list) -}}
{{- range $from := list "envVars" "extraEnv" "extraEnvFrom" -}}
  {{- range include "berth.variables" (pick $.values $from) | fromJsonArray -}}
    {{- if and (hasKey $review.variables .name) (not (regexMatch (printf `\$\{?%s\b` .name) $review.text)) -}}
      {{- include "berth.notes.first" (dict "review" $review "path" (print $from "." .name) "notes" (concat $review.known.variableNotes (get $review.variables .name))) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "berth.notes.table" -}}
{{- $review := .review }}{{ $keys := get .key "keys" | default dict -}}
{{- range $name, $value := .values -}}
  {{- $path := print $.path $name -}}
  {{- $key := get $keys $name | default (dict "notes" (list $review.known.unknown)) -}}
  {{- $inherited := and (hasKey $keys $name) (ne $name "enabled") | ternary $.inherited list -}}
  {{- $notes := concat $inherited ($key.notes | default list) -}}
  {{- $reference := print `\.Values\.` (regexQuoteMeta $path) -}}
  {{- if and (kindIs "map" $value) (hasKey $key "keys") -}}
    {{- include "berth.notes.table" (dict "review" $review "path" (print $path ".") "key" $key "values" $value "inherited" $notes) -}}
  {{- else if or (not $notes) (has (toJson $value) (list "null" "{}" "[]" `""` (toJson $key.default))) (regexMatch (print $reference `[^.\w]`) $review.text) -}}
  {{- else if and (kindIs "map" $value) (not $key.type) (regexMatch (print $reference `\.`) $review.text) -}}
    {{- include "berth.notes.table" (dict "review" $review "path" (print $path ".") "key" $key "values" $value "inherited" list) -}}
  {{- else -}}
    {{- include "berth.notes.first" (dict "review" $review "path" $path "notes" $notes) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* This returns the first note that applies in the first scope, unless there is a scope in which none does. */}}
{{- define "berth.notes.first" -}}
{{- $chosen := list -}}
{{- range $scope := .review.scopes -}}
  {{- $applying := list -}}
  {{- range $note := $.notes -}}
    {{- range $note.when | default (list dict) -}}
      {{- if not (include "berth.notes.unmet" (dict "condition" . "scope" $scope "inShard" $.review.prefix)) }}{{ $applying = append $applying $note }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- $chosen = append $chosen (first $applying) -}}
{{- end -}}
{{- if eq (len (compact $chosen)) (len $chosen) -}}
  {{- $note := first $chosen -}}
  {{- printf "  %s%s: %s%s\n" .review.prefix .path (eq $note.code "chart-difference" | ternary "" "ignored: ") $note.message -}}
{{- end -}}
{{- end }}

{{/* This returns nothing if the condition holds. */}}
{{- define "berth.notes.unmet" -}}
{{- $c := .condition }}{{ $scope := .scope }}{{ $empty := list "" "{}" "[]" "false" "0" -}}
{{- if and $c.inShard (not .inShard) }}unmet{{ end -}}
{{- range $c.set }}{{ if has (include "berth.notes.get" (list $scope .)) $empty }}unmet{{ end }}{{ end -}}
{{- range $c.unset }}{{ if not (has (include "berth.notes.get" (list $scope .)) $empty) }}unmet{{ end }}{{ end -}}
{{- range $c.isFalse }}{{ if ne (include "berth.notes.get" (list $scope .)) "false" }}unmet{{ end }}{{ end -}}
{{- range $path, $pattern := $c.matches }}{{ if not (regexMatch $pattern (include "berth.notes.get" (list $scope $path))) }}unmet{{ end }}{{ end -}}
{{- range $path, $pattern := $c.lacks }}{{ if regexMatch $pattern (include "berth.notes.get" (list $scope $path)) }}unmet{{ end }}{{ end -}}
{{- end }}

{{/* This takes values and a dotted path, and returns the text of what is there. */}}
{{- define "berth.notes.get" -}}
{{- $value := first . -}}
{{- range splitList "." (last .) }}{{ $value = get (kindIs "map" $value | ternary $value dict) . }}{{ end -}}
{{- include "berth.text" (list $value) -}}
{{- end }}
