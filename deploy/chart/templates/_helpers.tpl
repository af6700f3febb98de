{{- define "sower.name" -}}
{{ ternary .Release.Name (printf "%s-sower" .Release.Name) (contains "sower" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "sower.selector" -}}
app.kubernetes.io/name: sower
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sower.labels" -}}
{{ include "sower.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of a namespaced object. Takes the context and a suffix for the name. */}}
{{- define "sower.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "sower.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "sower.labels" $root | nindent 2 }}
{{- end }}

{{- define "sower.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}
