{{- $known := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $accounts := dict }}
{{- range $shard := include "berth.shards" . | fromJsonArray }}
{{- if and .account.create (not (hasKey $accounts .account.name)) }}
{{- $_ := set $accounts .account.name true }}
---
{{ include "berth.serviceAccount" (dict "root" $ "values" $shard) }}
{{- end }}

{{- /* Rules are by namespace, where "" is the whole cluster. */}}
{{- $rules := dict }}{{ $home := include "berth.namespace" $ }}
{{- if .rbac.create }}
  {{- range $namespace, $needs := .namespaces | default (dict $home list) }}
    {{- $wanted := list }}
    {{- range $needs }}{{ $wanted = concat $wanted (get $known .) }}{{ end }}
    {{- range $shard.rbac.rules }}
      {{- $wanted = append $wanted (merge (deepCopy .) (dict "apiGroups" (list "") "resources" (list "*") "verbs" (list "*"))) }}
    {{- end }}
    {{- $where := empty $shard.rbac.clusterWideAccess | ternary $namespace "" }}
    {{- $_ := set $rules $where (concat (get $rules $where | default list) $wanted | uniq) }}
  {{- end }}
  {{- if .needsJournal }}{{ $_ := set $rules $home (concat (get $rules $home | default list) $known.journal | uniq) }}{{ end }}
  {{- if not (get $rules "") }}{{ $_ := set $rules $home (concat (get $rules $home | default list) $known.pausing | uniq) }}{{ end }}
{{- end }}
{{- range $namespace, $granted := $rules }}{{ if $granted }}
---
{{ include "berth.grant" (dict "root" $ "namespace" $namespace "rules" $granted "account" $shard.account
  "name" (eq $namespace $home | ternary $shard.fullname $shard.globalName)) }}
{{- end }}{{ end }}
{{- end }}
