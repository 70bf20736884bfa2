{{- define "berth.fullname" -}}
{{- $name := default .Chart.Name .Values.nameOverride -}}
{{- .Values.fullnameOverride | default (contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name)) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* berth.namespace is that of the managers or the operator. */}}
{{- define "berth.namespace" }}{{ .Values.namespace | default .Release.Namespace }}{{ end }}

{{/* These take a dict with the root, and a name. */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name | quote }}
{{- end }}

{{/* With "namespace" too, the object is in that one, or in none if that is empty. It may have labels and annotations. */}}
{{- define "berth.metadata" -}}
{{- $own := dict "app.kubernetes.io/name" "berth" "app.kubernetes.io/instance" .root.Release.Name "app.kubernetes.io/managed-by" .root.Release.Service -}}
metadata:
  name: {{ .name | quote }}
  {{- with hasKey . "namespace" | ternary .namespace (include "berth.namespace" .root) }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ mergeOverwrite $own (include "berth.strings" .labels | fromJson) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ include "berth.strings" . | fromJson | toYaml | nindent 4 }}
  {{- end }}
{{- end }}

{{/* This takes the root and `values`, whose image is a table or a whole reference. */}}
{{- define "berth.image" -}}
{{- $image := .values.image -}}
{{- if kindIs "map" $image -}}
  {{- $name := required "image.image is required: copy a release's image to your registry, and name it here (see docs/install.md)" $image.image -}}
  {{- $image = printf "%s:%s" (list $image.registry $name | compact | join "/") (include "berth.text" (list ($image.tag | default .root.Chart.AppVersion))) -}}
{{- end -}}
{{- $image = include "berth.render" (dict "root" .root "values" .values "text" $image) -}}
{{- if regexMatch "(^|/)gitlab-runner($|[:@][^/]*$)" $image }}{{ fail (printf "the image is %s; name a build of Berth in image.registry, image.image and image.tag" $image) }}{{ end -}}
{{- $image -}}
{{- end }}
