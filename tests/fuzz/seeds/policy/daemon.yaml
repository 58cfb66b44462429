version: 1
limits: {circuits: 4096}
defaults:
  open_for: 10s
  failure_rate: 12.5%
workloads:
  - name: checkout
    unit: checkout.service
    rules:
      - name: payments
        to: [10.0.4.0/24:8080, payments.internal:8080]
        slow_call: 2s
        fallback: 10.0.9.1:8080
      - name: rest
        to: any
        mode: observe
  - name: shop
    container: shop-web-*
    window: 100 calls
    max_connections: 200
  - name: batch
    cgroup: /batch.slice/*
    rate_limit: 100/s
