# A site's agent. SITE_DIR holds site.yaml, the token and the apps, and STUDIES_DIR the data. See docs/agent.md.
#   SITE_DIR=/etc/fedmill STUDIES_DIR=/srv/studies docker compose -f deploy/docker-compose.site.yml up --build --wait
name: fedmill-site

services:
  agent:
    build:
      context: ..
      args:
        EXTRAS: tables,privacy
    command: [agent, run, /etc/fedmill/site.yaml]
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/tmp]
    volumes:
      - type: bind
        source: ${SITE_DIR:?name the folder that holds site.yaml}
        target: /etc/fedmill
        read_only: true
      - type: bind
        source: ${STUDIES_DIR:?name the folder that holds the data}
        target: /srv/studies
        read_only: true
      # The audit, the site's key, its privacy account and its own layers. Back it up.
      - state:/var/lib/fedmill
    healthcheck:
      test: [CMD, fedmill, agent, status, /etc/fedmill/site.yaml, --check]
      interval: 30s
      timeout: 20s
      retries: 3
      start_period: 60s
    stop_grace_period: 45s
    restart: unless-stopped

volumes:
  state:
