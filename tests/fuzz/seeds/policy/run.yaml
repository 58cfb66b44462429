rules:
  - &api
    to: ["[fd00::/8]:443", "[::1]:80"]
    failure_status: [429, 5xx]
    failure_grpc: [UNAVAILABLE, 8]
    response_timeout: 1m30s
    fallback: {status: 200, body: "[]\n"}
    runbook: https://wiki.example/api
  - <<: *api
    to: db.internal, 10.0.0.7
    fallback: siblings
    max_open_endpoints: 50%
    consecutive_failures: off
    retry_budget: 20%
    inspect_tls: true
