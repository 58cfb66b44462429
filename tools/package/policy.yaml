# An example to copy to /etc/netbreaker/policy.yaml. The keys are in netbreaker-policy(5), and
# `netbreaker check FILE` prints what a file means.

defaults:
  # Count what would be rejected, and reject nothing. Change to "enforce" once `netbreaker status`
  # and `netbreaker events` show only the trips that you would want.
  mode: observe

workloads:
  # With no rules, every destination gets a circuit of its own.
  - name: web
    container: shop-web-*

  - name: checkout
    unit: checkout.service
    rules:
      - name: payments
        to: 192.0.2.0/24:8080
        slow_call: 2s
        max_in_flight: 50

      # Each query and its reply is a call, so a database that hangs is noticed.
      - name: database
        to: 198.51.100.5:5432
        calls: turns
        slow_call: 10s

      - name: rest
        to: any
