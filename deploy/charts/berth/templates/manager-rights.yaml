{{- $known := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $accounts := dict }}
{{- range $shard := include "berth.shards" . | fromJsonArray }}
{{- if and .account.create (not (hasKey $accounts .account.name)) }}
{{- $_ := set $accounts .account.name true }}
---
{{ include "berth.serviceAccount" (dict "root" $ "account" .account) }}
{{- end }}

{{- /* Rules are by namespace, where "" is the whole cluster. */}}
{{- $rules := dict }}
{{- range $namespace, $needs := .rbac.create | ternary .namespaces dict }}
  {{- $wanted := list }}
  {{- range $needs }}{{ $wanted = concat $wanted (get $known .) }}{{ end }}
  {{- range $shard.rbac.rules }}
    {{- $wanted = append $wanted (merge (deepCopy .) (dict "apiGroups" (list "") "resources" (list "*") "verbs" (list "*"))) }}
  {{- end }}
  {{- $where := $shard.rbac.clusterWideAccess | ternary "" $namespace }}
  {{- $_ := set $rules $where (concat (get $rules $where | default list) $wanted | uniq) }}
{{- end }}
{{- range $namespace, $granted := $rules }}
---
{{ include "berth.grant" (dict "root" $ "namespace" $namespace "rules" $granted "account" $shard.account
  "name" (eq $namespace $.Release.Namespace | ternary $shard.fullname $shard.globalName)) }}
{{- end }}
{{- end }}
