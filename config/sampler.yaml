# The second of two tiers: takes whole traces from the sidecars (sidecar.yaml), then does as `production` does.
# Needs SPANMILL_CLICKHOUSE_URL, SPANMILL_MONGODB_URL, and the sidecars' SPANMILL_PII_KEY.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:SPANMILL_GRPC_ENDPOINT:-0.0.0.0:4317}

processors:
  schema_check:
  normalize:
  # It leaves the sidecars' tokens as they are. With it, `forget` and `--user` take plain ids,
  # and an agent that sends here directly leaks nothing.
  pii_hash:
    key: ${env:SPANMILL_PII_KEY:?give every sidecar and sampler the same key}
  accounting:
  tail_sampling:
    policies:
      - name: error
        type: error
      - name: slow
        type: latency_percentile
        latency_percentile: {percentile: 95}
      - name: share
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:SPANMILL_SAMPLE_PERCENT:-1}
  causal_edges:

exporters:
  clickhouse:
    endpoint: ${env:SPANMILL_CLICKHOUSE_URL:?the samplers share one ClickHouse server}
    cluster_name: ${env:SPANMILL_CLICKHOUSE_CLUSTER:-}
  mongodb:
    endpoint: ${env:SPANMILL_MONGODB_URL}

service:
  admin:
    endpoint: ${env:SPANMILL_ADMIN_ENDPOINT:-127.0.0.1:4319}
    token: ${env:SPANMILL_ADMIN_TOKEN:-}  # both empty: open, on loopback only
    totals_token: ${env:SPANMILL_ADMIN_TOTALS_TOKEN:-}
    allowed_hosts: ${env:SPANMILL_ADMIN_HOSTS:-}
  retention:
    payloads: 7d
    spans: 30d
    totals: 400d
  encryption:
    key: ${env:SPANMILL_PAYLOAD_KEY:-}  # empty: payloads are not encrypted
    retired_keys: ${env:SPANMILL_RETIRED_PAYLOAD_KEYS:-}
  pipelines:
    traces:
      receivers: [otlp]
      processors: [schema_check, normalize, pii_hash, accounting, tail_sampling, causal_edges]
      exporters: [clickhouse, mongodb]
    logs:
      receivers: [otlp]
      processors: [schema_check, normalize, pii_hash]
      exporters: [clickhouse, mongodb]
