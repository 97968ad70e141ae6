# An OpenTelemetry Collector in front of `toolscope serve`. It holds spans on disk while toolscope is away.
# Needs the contrib distribution, 0.144 or later. docs/server.md says how far this file has been verified.
#
#   toolscope serve --port 14318
#   otelcol-contrib --config otel-collector.yaml

extensions:
  # The queue holds spans as they were sent, content included, until toolscope has taken them.
  file_storage:
    directory: ${env:TOOLSCOPE_QUEUE:-./.toolscope-queue}
    create_directory: true

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:TOOLSCOPE_COLLECTOR_GRPC:-localhost:4317}
      http:
        endpoint: ${env:TOOLSCOPE_COLLECTOR_HTTP:-localhost:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 512
    spike_limit_mib: 128
  # Spans that carry results are large, and a batch over toolscope's 64 MiB is never retried.
  batch:
    send_batch_size: 64
    send_batch_max_size: 128
    timeout: 200ms

exporters:
  otlp_http/toolscope:
    endpoint: ${env:TOOLSCOPE_ENDPOINT:-http://127.0.0.1:14318}
    headers:
      Authorization: Bearer ${env:TOOLSCOPE_TOKEN:-none}
    retry_on_failure:
      initial_interval: 1s
      max_elapsed_time: 0s # never give up
    sending_queue:
      storage: file_storage
      queue_size: 10000
      num_consumers: 4

  # To keep your present backend, fill this in and add it to the pipelines' exporters.
  # otlp_http/backend:
  #   endpoint: https://otlp.example.com
  #   headers:
  #     Authorization: Bearer ${env:BACKEND_TOKEN}

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http/toolscope]
    logs:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http/toolscope]
