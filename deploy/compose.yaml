# The whole service on one machine. `make-env` writes the passwords; docs/deploying.md says the rest.
name: segeval

x-segeval: &segeval
  image: segeval
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-campaigns: &campaigns
  - ${CAMPAIGNS:?set it to the folder of your campaign files}:/campaigns:ro

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ACCESS_KEY_ID: segeval
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?run make-env}
  AWS_DEFAULT_REGION: us-east-1

x-history: &history
  SEGEVAL_DATABASE_URL: postgresql://segeval:${POSTGRES_PASSWORD:?run make-env}@postgres/segeval

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: segeval
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make-env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, segeval]
      interval: 5s
      retries: 20

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only its S3 port checks keys, so the others stay inside the container.
    command:
      - server
      - -ip=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=9000
      - -s3.port.iceberg=0
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment:
      AWS_ACCESS_KEY_ID: segeval
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?run make-env}
    volumes: [s3:/data]
    ports: [127.0.0.1:9000:9000]

  prefect-server:
    <<: *segeval
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://segeval:${POSTGRES_PASSWORD:?run make-env}@postgres/segeval
      PREFECT_SERVER_API_AUTH_STRING: segeval:${PREFECT_PASSWORD:?run make-env}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      # So that a killed run's place in its deployment is freed after a restart too.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    volumes: [prefect:/state]
    ports: [127.0.0.1:4200:4200]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 10s
      retries: 30

  prefect-worker:
    <<: *segeval
    command: [prefect, worker, start, --pool, segeval, --type, process]
    environment:
      <<: [*s3, *history]
      PREFECT_API_URL: http://prefect-server:4200/api
      PREFECT_API_AUTH_STRING: segeval:${PREFECT_PASSWORD:?run make-env}
      SEGEVAL_CHECKPOINTS: s3://checkpoints
    env_file: [{path: worker.env, required: false}]
    volumes: *campaigns
    depends_on:
      prefect-server: {condition: service_healthy}

  # Whoever reaches the scheduler can run code, so it has no port on the host.
  dask-scheduler:
    <<: *segeval
    command: [dask, scheduler, --no-dashboard]

  dask-worker:
    <<: *segeval
    command: [dask, worker, "tcp://dask-scheduler:8786", --no-dashboard]
    environment: *s3
    volumes: *campaigns
    deploy:
      replicas: ${DASK_WORKERS:-2}

  segeval:
    <<: *segeval
    command: [segeval, serve, --host, 0.0.0.0]
    environment:
      <<: [*s3, *history]
      SEGEVAL_TOKEN: ${SEGEVAL_TOKEN:?run make-env}
    volumes: *campaigns
    ports: [127.0.0.1:8470:8470]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/health')"]
      interval: 30s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, --storage.tsdb.retention.time=2y]
    secrets: [segeval_token]
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: [127.0.0.1:9090:9090]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make-env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/segeval.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/segeval.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/segeval.json:ro
      - grafana:/var/lib/grafana
    ports: [127.0.0.1:3000:3000]

secrets:
  segeval_token:
    environment: SEGEVAL_TOKEN

volumes:
  postgres:
  s3:
  prefect:
  prometheus:
  grafana:
