{{/* What the spec of every pod starts with. Takes (list $ the-component's-values). */}}
{{- define "fedmill.pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: false
{{- /* A Service named fedmill-… would otherwise add variables that look like settings. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{ pick (last .) "nodeSelector" "tolerations" "affinity" | toYaml }}
volumes:
  - name: data
    emptyDir:
      sizeLimit: {{ (last .).scratchSize | quote }}
  - name: tmp
    emptyDir: {}
  {{- with $values.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* What every container has, ending in its mounts. Takes (list $ the-component's-values secret-keys…). */}}
{{- define "fedmill.container" -}}
{{- $values := (first .).Values -}}
{{- $component := index . 1 -}}
{{- $repository := required "Set image.repository to where you pushed the image." $values.image.repository -}}
{{- $secret := required "Set existingSecret to the Secret that holds the FEDMILL_* settings." $values.existingSecret -}}
{{- $tag := default (first .).Chart.AppVersion $values.image.tag -}}
image: {{ printf "%s:%s%s" $repository $tag (default "" $component.tagSuffix) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml $component.resources | nindent 2 }}
env:
  - name: FEDMILL_STORAGE_URL
    value: {{ required "Set storageUrl to s3://bucket/prefix." $values.storageUrl | quote }}
  {{- /* Named one by one, so that a pod does not start without them and fall back on a database of its own. */}}
  {{- range slice . 2 }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}
  {{- end }}
  {{- range list "PGPASSWORD" "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" "AWS_SESSION_TOKEN" }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}, optional: true}
  {{- end }}
  {{- range $name, $value := $values.env }}
  - name: {{ quote $name }}
    value: {{ quote $value }}
  {{- end }}
volumeMounts:
  - {name: data, mountPath: /data}
  - {name: tmp, mountPath: /tmp}
  {{- with $values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
