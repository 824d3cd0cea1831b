{{/* The stem of every name, short enough to leave room for a pool's. */}}
{{- define "fedmill.name" -}}
{{- contains "fedmill" .Release.Name | ternary .Release.Name (printf "%s-fedmill" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* What picks out one component's pods. Takes (list $ component). */}}
{{- define "fedmill.selector" -}}
app.kubernetes.io/name: fedmill
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* An object's name and labels. Takes (list $ component). */}}
{{- define "fedmill.metadata" -}}
{{- $root := first . -}}
name: {{ include "fedmill.name" $root }}-{{ last . }}
labels:
  {{- include "fedmill.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}
