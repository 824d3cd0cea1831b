# fedmill on one machine: copy .env.example to .env, fill it in, then `docker compose up --build --wait`.
name: fedmill

x-fedmill: &fedmill
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes: ["data:/data"]
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
    bucket: {condition: service_completed_successfully, required: false}

x-database: &database
  FEDMILL_DATABASE_URL: postgresql://fedmill@postgres:5432/fedmill
  # Kept out of the URL, so that no character of it needs escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env; see .env.example}

x-settings: &settings
  <<: *database
  FEDMILL_BROKER_URL: redis://redis:6379/0
  # These have no value here, and are passed on only when .env or the shell sets them.
  FEDMILL_STORAGE_URL:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_ENDPOINT_URL:
  AWS_ALLOW_HTTP:

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 60s

services:
  coordinator:
    <<: *fedmill
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      FEDMILL_ADMIN_TOKEN: ${FEDMILL_ADMIN_TOKEN:?set it in .env; see .env.example}
    ports: ["${COORDINATOR_ADDRESS:-127.0.0.1:8000}:8000"]
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/readyz")
    stop_grace_period: 40s

  worker:
    <<: *fedmill
    command: [worker, --device, auto]
    environment: *settings
    healthcheck:
      <<: *health
      interval: 30s
      test: [CMD, fedmill, worker, --check]
    # Time to finish its job. One that is cut short is done again by the next worker.
    stop_grace_period: 5m

  migrate:
    <<: *fedmill
    command: [migrate]
    environment: *database
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17-bookworm
    environment:
      POSTGRES_USER: fedmill
      POSTGRES_DB: fedmill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env; see .env.example}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      interval: 5s
      # Over TCP, because the server that first sets the database up answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, fedmill]
    restart: unless-stopped

  # It only wakes workers, so it keeps nothing on disk.
  redis:
    image: redis:7-bookworm
    command: [redis-server, --port, "6379", --save, "", --appendonly, "no"]
    healthcheck:
      <<: *health
      interval: 5s
      test: [CMD, redis-cli, -p, "6379", ping]
    restart: unless-stopped

  seaweedfs:
    profiles: [s3]
    image: &seaweedfs chrislusf/seaweedfs:4.46
    # Without keys it would let anyone in. Compose's own check would demand them outside this profile too.
    entrypoint:
      - sh
      - -c
      - ': "$${AWS_ACCESS_KEY_ID:?set it in .env}" "$${AWS_SECRET_ACCESS_KEY:?set it in .env}"; exec weed "$$@"'
      - sh
    # Only the S3 gateway checks keys, so the other parts stay on loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
    volumes: ["seaweedfs:/data"]
    healthcheck:
      <<: *health
      interval: 5s
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
    stop_grace_period: 45s
    restart: unless-stopped

  bucket:
    profiles: [s3]
    image: *seaweedfs
    network_mode: service:seaweedfs
    entrypoint: [sh, -c]
    command:
      - >-
        printf 's3.bucket.create -name fedmill\ns3.bucket.list\n' | weed shell -master=127.0.0.1:9333 |
        grep 'fedmill.*size'
    depends_on:
      seaweedfs: {condition: service_healthy}

volumes:
  data:
  postgres:
  seaweedfs:
