apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fedmill.metadata" (list . "server") | nindent 2 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
