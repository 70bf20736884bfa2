{{/* berth.grant takes the root, a name, rules, an account, and a namespace, which is empty for the whole cluster. */}}
{{- define "berth.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "berth.metadata" . }}
rules: {{ toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "berth.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects: [{kind: ServiceAccount, name: {{ quote .account.name }}, namespace: {{ include "berth.namespace" .root | quote }}}]
{{- end }}
