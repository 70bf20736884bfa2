{{- $values := include "berth.release" . | fromJson }}
{{- range $object := $values.extraObjects }}
---
{{ include "berth.render" (dict "root" $ "values" $values "text" (kindIs "string" $object | ternary $object (toYaml $object))) }}
{{- end }}
