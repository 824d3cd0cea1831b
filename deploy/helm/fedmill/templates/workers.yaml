{{- range $name, $pool := .Values.workers }}
{{- /* A pool's key replaces the default whole. Merging would lose `replicas: 0` and empty lists. */}}
{{- $values := deepCopy $.Values.workerDefaults }}
{{- range $key, $value := $pool }}
{{- $_ := set $values $key $value }}
{{- end }}
{{- $component := list $ (printf "worker-%s" $name) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "fedmill.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  # The old pod goes first, since a new one may be waiting for its GPU.
  strategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels: {{- include "fedmill.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fedmill.selector" $component | nindent 8 }}
      annotations: {{- toYaml $values.podAnnotations | nindent 8 }}
    spec:
      {{- include "fedmill.pod" (list $ $values) | nindent 6 }}
      serviceAccountName: {{ include "fedmill.name" $ }}-server
      terminationGracePeriodSeconds: {{ $values.terminationGracePeriodSeconds }}
      containers:
        - name: worker
          args:
            - worker
            - --device={{ $values.device }}
            - --threads={{ $values.threads }}
            - --metrics-host=0.0.0.0
            - --metrics-port=9100
          {{- include "fedmill.container" (list $ $values "FEDMILL_DATABASE_URL" "FEDMILL_BROKER_URL") | nindent 10 }}
          ports:
            - {name: metrics, containerPort: 9100}
          # Ready means heard from through the database. An outage of the database is no reason for a restart.
          readinessProbe:
            exec: {command: [fedmill, worker, --check]}
            periodSeconds: 30
            timeoutSeconds: 15
          startupProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 30
            timeoutSeconds: 15
{{- end }}
