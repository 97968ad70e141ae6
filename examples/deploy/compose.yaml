# A server, a Collector in front of it, and the dashboard. docs/server.md explains the set-up.
#   TOOLSCOPE_TOKEN=... docker compose -f examples/deploy/compose.yaml up
# Every port is published on loopback only. Put a proxy with TLS and a login in front before you open one up.

x-toolscope: &toolscope
  build:
    context: ../..
    dockerfile: examples/deploy/Dockerfile
  volumes: [data:/data]
  restart: unless-stopped

services:
  server:
    <<: *toolscope
    command: [serve, --host, 0.0.0.0, --port, "14318"]
    environment:
      TOOLSCOPE_TOKEN: ${TOOLSCOPE_TOKEN:?Set TOOLSCOPE_TOKEN to a long random text}
      TOOLSCOPE_ALERTS: ${TOOLSCOPE_ALERTS:-}
    ports: ["127.0.0.1:14318:14318"] # for /metrics
    stop_grace_period: 30s

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config, /etc/otel-collector.yaml]
    environment:
      TOOLSCOPE_TOKEN: ${TOOLSCOPE_TOKEN}
      TOOLSCOPE_ENDPOINT: http://server:14318
      TOOLSCOPE_COLLECTOR_GRPC: 0.0.0.0:4317
      TOOLSCOPE_COLLECTOR_HTTP: 0.0.0.0:4318
      TOOLSCOPE_QUEUE: /data/queue
    volumes:
      - ../../otel-collector.yaml:/etc/otel-collector.yaml:ro
      - data:/data
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on: [server] # whose image gives the new volume its owner
    restart: unless-stopped

  dashboard:
    <<: *toolscope
    command: [dashboard, --host, 0.0.0.0, --port, "8501", --proxy-login]
    environment:
      # Add the name under which your proxy serves it.
      STREAMLIT_SERVER_ALLOWED_HOSTS: localhost 127.0.0.1
    ports: ["127.0.0.1:8501:8501"]

volumes:
  data:
