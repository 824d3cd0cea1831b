{{- $values := .Values.coordinator }}
{{- $component := list . "coordinator" }}
{{- $tls := $values.tls }}
{{- if and $tls.clientCertificates (not $tls.secretName) }}
{{- fail "coordinator.tls.clientCertificates needs coordinator.tls.secretName." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "fedmill.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "fedmill.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fedmill.selector" $component | nindent 8 }}
      annotations: {{- toYaml $values.podAnnotations | nindent 8 }}
    spec:
      {{- include "fedmill.pod" (list . $values) | nindent 6 }}
        {{- with $tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
      serviceAccountName: {{ include "fedmill.name" . }}-server
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "fedmill.selector" $component | nindent 14 }}
      containers:
        - name: coordinator
          args:
            - serve
            - --host=0.0.0.0
            - --port=8000
            {{- if $tls.secretName }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if $tls.clientCertificates }}
            - --tls-client-ca=/tls/ca.crt
            {{- end }}
          {{- include "fedmill.container" (list . $values "FEDMILL_DATABASE_URL" "FEDMILL_BROKER_URL" "FEDMILL_ADMIN_TOKEN") | nindent 10 }}
            {{- if $tls.secretName }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
          ports:
            - {name: api, containerPort: 8000}
          {{- range $probe, $check := dict "startup" (list "/healthz" 2 60) "liveness" (list "/healthz" 10 6) "readiness" (list "/readyz" 5 3) }}
          {{ $probe }}Probe:
            {{- /* The kubelet has no client certificate to show. */}}
            {{- if $tls.clientCertificates }}
            tcpSocket: {port: api}
            {{- else }}
            httpGet: {path: {{ index $check 0 }}, port: api, scheme: {{ empty $tls.secretName | ternary "HTTP" "HTTPS" }}}
            {{- end }}
            periodSeconds: {{ index $check 1 }}
            failureThreshold: {{ index $check 2 }}
            timeoutSeconds: 5
          {{- end }}
          # Keeps serving until the Service has stopped sending it requests.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fedmill.metadata" $component | nindent 2 }}
  annotations: {{- toYaml $values.service.annotations | nindent 4 }}
spec:
  type: {{ $values.service.type }}
  selector: {{- include "fedmill.selector" $component | nindent 4 }}
  ports:
    - {name: api, port: {{ $values.service.port }}, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "fedmill.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "fedmill.selector" $component | nindent 6 }}
