image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: a Secret that exists already. It holds FEDMILL_DATABASE_URL, FEDMILL_BROKER_URL and
# FEDMILL_ADMIN_TOKEN, and may hold PGPASSWORD, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN.
existingSecret: ""

# Required: s3://bucket/prefix. Pods share no disk.
storageUrl: ""

# More variables for every pod, such as AWS_REGION and AWS_ENDPOINT_URL.
env: {}

# More volumes for every pod, such as the certificate of your database's CA.
volumes: []
volumeMounts: []

serviceAccount:
  # For a cloud identity that may use the bucket, in place of keys.
  annotations: {}

coordinator:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  # Room for uploads in flight.
  scratchSize: 20Gi
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  service:
    type: ClusterIP
    port: 8000
    annotations: {}
  # TLS in the coordinator itself, from a Secret with tls.crt and tls.key, and ca.crt for client certificates.
  tls:
    secretName: ""
    clientCertificates: false
  # There is an Ingress when it has a host.
  ingress:
    host: ""
    className: ""
    tlsSecretName: ""
    # For ingress-nginx, the settings of deploy/nginx.conf. Other controllers ignore these, and need their like.
    annotations:
      nginx.ingress.kubernetes.io/proxy-body-size: "0"
      nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
      nginx.ingress.kubernetes.io/proxy-buffering: "off"
      nginx.ingress.kubernetes.io/proxy-read-timeout: "330"
      nginx.ingress.kubernetes.io/proxy-send-timeout: "330"

# What a pool of workers has, unless it says otherwise.
workerDefaults:
  replicas: 1
  device: cpu
  # A pod sees all its node's cores, so this says how many to use. Keep it at the CPU request.
  threads: 2
  # Added to the image's tag.
  tagSuffix: ""
  resources:
    requests: {cpu: "2", memory: 2Gi}
  # Room for a job's output: a model and its optimizer's state.
  scratchSize: 20Gi
  # Time to finish its job. One that is cut short is done again by another worker.
  terminationGracePeriodSeconds: 300
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# The pools, by name. Add your own, or set one to null.
workers:
  cpu:
    replicas: 2
  gpu:
    replicas: 0
    device: cuda:0
    tagSuffix: -cuda
    resources:
      requests: {cpu: "2", memory: 8Gi}
      limits: {nvidia.com/gpu: 1}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
