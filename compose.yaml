# Two replicas behind nginx and two workers, on one machine. See docs/scaling.md.

x-vagus: &vagus
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s # longer than gateway.drainSeconds
  environment:
    POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?Set it to a long text of letters and digits.}
    VAGUS_VAULT_KEY: ${VAGUS_VAULT_KEY:-} # if it is empty, a key is made in the shared volume
  volumes:
    - ./deploy/vagus.json:/etc/vagus/vagus.json:ro
    - vagus:/data
  depends_on:
    postgres: { condition: service_healthy }
    valkey: { condition: service_started }
    temporal: { condition: service_healthy }

services:
  nginx:
    image: nginx:stable
    restart: unless-stopped
    ports: ["127.0.0.1:8765:8765"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    depends_on:
      gateway: { condition: service_healthy }

  gateway:
    <<: *vagus
    deploy: { replicas: 2 }

  worker:
    <<: *vagus
    command: [worker]
    healthcheck: { disable: true } # it has no port
    deploy: { replicas: 2 }

  postgres:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    environment:
      POSTGRES_USER: vagus
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, vagus]
      interval: 3s
      retries: 20

  valkey:
    image: valkey/valkey:8
    restart: unless-stopped

  # Temporal's development server. For production, name a real one in deploy/vagus.json.
  temporal:
    image: temporalio/temporal
    restart: unless-stopped
    command: [server, start-dev, --ip, 0.0.0.0, --headless, -f, /home/temporal/temporal.db]
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, -n, default]
      interval: 3s
      retries: 20

volumes:
  vagus:
  postgres:
  temporal:
