# The server, PostgreSQL and SeaweedFS. See docs/compose.md.
name: onnx-registry

x-checked: &checked
  interval: 5s
  timeout: 5s
  start_period: 3m

services:
  server:
    build: .
    command:
      - sh
      - -c
      - python /app/deploy/prepare.py bucket && exec registry serve --host 0.0.0.0 --port 8000
    environment:
      ONNX_REGISTRY_DATABASE: postgresql://registry@postgres:5432/registry
      ONNX_REGISTRY_STORAGE: s3://models/registry
      PGPASSFILE: /secrets/pgpass
      AWS_SHARED_CREDENTIALS_FILE: /secrets/aws
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_DEFAULT_REGION: us-east-1
      AWS_EC2_METADATA_DISABLED: "true"
      # Passed on if they are set.
      ONNX_REGISTRY_PUBLIC_URL:
      ONNX_REGISTRY_ALLOWED_HOSTS:
      ONNX_REGISTRY_ANONYMOUS_READ:
      ONNX_REGISTRY_WORKERS:
      ONNX_REGISTRY_WEBHOOK_HOSTS:
    ports: ["${ONNX_REGISTRY_LISTEN:-127.0.0.1:8000}:8000"]
    networks: [default, storage]
    volumes: ["secrets:/secrets:ro"]
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_healthy }
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
    init: true
    stop_grace_period: 35s # requests get 30 s to finish
    restart: unless-stopped

  secrets:
    build: .
    command: [python, /app/deploy/prepare.py, secrets, /secrets]
    network_mode: none
    volumes: ["secrets:/secrets"]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: registry
      POSTGRES_PASSWORD_FILE: /secrets/postgres
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --no-locale
    networks: [storage]
    volumes: ["secrets:/secrets:ro", "database:/var/lib/postgresql/data"]
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *checked
      # Over TCP, since the image's first-run set-up already answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=registry]
    shm_size: 256mb # parallel queries outgrow the default
    restart: unless-stopped

  # Only its S3 port asks for a key, and opening that port opens a gRPC port that does not.
  # So it has no network, and `s3` relays to its S3 socket.
  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -disableHttp
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -volume.preStopSeconds=0
      - -s3
      - -s3.config=/secrets/seaweedfs.json
      - -s3.localSocket=/data/s3.sock
      - -s3.port.iceberg=0
    network_mode: none
    volumes: ["secrets:/secrets:ro", "objects:/data"]
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck: &s3-answers
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
    stop_grace_period: 1m
    restart: unless-stopped

  s3:
    image: alpine/socat:1.8.0.3
    command: [-b262144, "TCP4-LISTEN:8333,bind=0.0.0.0,fork,reuseaddr,nodelay,backlog=128", "UNIX-CONNECT:/data/s3.sock"]
    networks: [storage]
    volumes: ["objects:/data:ro"]
    depends_on:
      seaweedfs: { condition: service_healthy }
    healthcheck: *s3-answers
    init: true
    restart: unless-stopped

networks:
  storage: { internal: true }

volumes:
  secrets:
  database:
  objects:
