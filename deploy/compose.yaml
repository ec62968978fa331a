# Modelyard with PostgreSQL and SeaweedFS as its S3 server. Set the three secrets, then:
#   docker compose -f deploy/compose.yaml up --build
x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: modelyard
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}

services:
  modelyard:
    build: ..
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    environment:
      <<: *s3-credentials
      AWS_DEFAULT_REGION: us-east-1
      AWS_ENDPOINT_URL: http://s3:8333
      # A proxy on this host arrives from the gateway of Docker's network, not from loopback.
      FORWARDED_ALLOW_IPS: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
      MODELYARD_ADMIN_TOKEN: ${MODELYARD_ADMIN_TOKEN:?}
      MODELYARD_DATABASE_URL: postgresql://modelyard@postgres/modelyard
      MODELYARD_OIDC_ADMIN_GROUP: ${MODELYARD_OIDC_ADMIN_GROUP:-}
      MODELYARD_OIDC_CLIENT_ID: ${MODELYARD_OIDC_CLIENT_ID:-}
      MODELYARD_OIDC_CLIENT_SECRET: ${MODELYARD_OIDC_CLIENT_SECRET:-}
      MODELYARD_OIDC_ISSUER: ${MODELYARD_OIDC_ISSUER:-}
      MODELYARD_ROOT_PATH: ${MODELYARD_ROOT_PATH:-}
      MODELYARD_STORAGE_URL: s3://modelyard/registry
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    stop_grace_period: 10m
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  bucket:
    build: ..
    entrypoint:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if not s3.list_buckets().get("Buckets"):
            s3.create_bucket(Bucket="modelyard")
    environment:
      <<: *s3-credentials
      AWS_DEFAULT_REGION: us-east-1
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_MAX_ATTEMPTS: "10"
    healthcheck: {disable: true}
    depends_on: [s3]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: modelyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, modelyard]
      interval: 3s
      retries: 20

  s3:
    image: chrislusf/seaweedfs
    command: [server, -s3, -dir=/data, -volume.max=0, -master.telemetry=false]
    environment: *s3-credentials
    volumes: ["s3:/data"]
    restart: unless-stopped

volumes:
  data:
  postgres:
  s3:
