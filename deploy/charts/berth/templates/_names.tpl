{{- define "berth.fullname" -}}
{{- $name := default .Chart.Name .Values.nameOverride -}}
{{- .Values.fullnameOverride | default (contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name)) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* These take a dict with the root, and a name. */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name | quote }}
{{- end }}

{{/* With "namespace" too, the object is in that one, or in none if that is empty. */}}
{{- define "berth.metadata" -}}
metadata:
  name: {{ .name | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .root.Release.Namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .annotations }}
  annotations: {{ toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* This takes the value `image`, and the root. */}}
{{- define "berth.image" -}}
{{- $name := required "image.image is required: no image of Berth is published yet, so push your own with `make image`" .image.image -}}
{{- if regexMatch "(^|/)gitlab-runner$" $name }}{{ fail (printf "image.image is %s; name a build of Berth" $name) }}{{ end -}}
{{- list .image.registry $name | compact | join "/" }}:{{ .image.tag | default .root.Chart.AppVersion | toJson | trimAll "\"" }}
{{- end }}
