{{- $values := dict "scratchSize" "100Mi" "resources" .Values.coordinator.resources "nodeSelector" .Values.coordinator.nodeSelector "tolerations" .Values.coordinator.tolerations }}
# It runs before anything else of the release exists, so it relies on none of it.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "fedmill.metadata" (list . "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "fedmill.selector" (list . "migrate") | nindent 8 }}
    spec:
      {{- include "fedmill.pod" (list . $values) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          args: [migrate]
          {{- include "fedmill.container" (list . $values "FEDMILL_DATABASE_URL") | nindent 10 }}
