# SPDX-License-Identifier: BSD-2-Clause
# promtool test rules alerts_test.yaml. Each story has a series that must fire and one that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: an opening is announced for five minutes, with or without a runbook
    interval: 1m
    input_series:
      - &pay {series: 'netbreaker_rule_info{workload="shop",rule="pay",mode="enforce",runbook="https://wiki.example/pay"}', values: 1x40}
      - &rest {series: 'netbreaker_rule_info{workload="shop",rule="rest",mode="enforce"}', values: 1x40}
      - {series: 'netbreaker_rule_transitions_total{workload="shop",rule="pay",to="open"}', values: 0x4 1x30}
      - {series: 'netbreaker_rule_transitions_total{workload="shop",rule="rest",to="open"}', values: 7x19 8x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: NetbreakerCircuitOpened}
      - eval_time: 6m
        alertname: NetbreakerCircuitOpened
        exp_alerts:
          - exp_labels: {severity: info, workload: shop, rule: pay, to: open, mode: enforce, runbook: &link "https://wiki.example/pay"}
            exp_annotations: {summary: A circuit of shop/pay opened, runbook_url: *link}
      - {eval_time: 12m, alertname: NetbreakerCircuitOpened}
      - eval_time: 21m
        alertname: NetbreakerCircuitOpened
        exp_alerts:
          - exp_labels: {severity: info, workload: shop, rule: rest, to: open, mode: enforce}
            exp_annotations: {summary: A circuit of shop/rest opened, runbook_url: ""}

  - name: ten minutes open pages only while callers are being rejected
    interval: 1m
    input_series:
      - *pay
      - {series: 'netbreaker_circuit_open_seconds{workload="shop",rule="pay",destination="10.0.0.1:80"}', values: 0+60x20}
      - {series: 'netbreaker_circuit_rejections_total{workload="shop",rule="pay",destination="10.0.0.1:80",reason="open"}', values: 0+100x20}
      - {series: 'netbreaker_circuit_open_seconds{workload="shop",rule="pay",destination="10.0.0.2:80"}', values: 9000+60x20}
      - {series: 'netbreaker_circuit_rejections_total{workload="shop",rule="pay",destination="10.0.0.2:80",reason="open"}', values: 55x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: NetbreakerCircuitOpenTooLong}
      - eval_time: 11m
        alertname: NetbreakerCircuitOpenTooLong
        exp_alerts:
          - exp_labels: {severity: critical, workload: shop, rule: pay, destination: "10.0.0.1:80", runbook: *link}
            exp_annotations: {summary: "shop has been cut off from 10.0.0.1:80 for over ten minutes", runbook_url: *link}

  - name: four recoveries in half an hour are flapping, and three are not
    interval: 1m
    input_series:
      - *pay
      - {series: 'netbreaker_circuit_transitions_total{workload="shop",rule="pay",destination="10.0.0.1:80",to="closed"}', values: 0x9 1x4 2x4 3x4 4x9}
      - {series: 'netbreaker_circuit_transitions_total{workload="shop",rule="pay",destination="10.0.0.2:80",to="closed"}', values: 0x9 1x4 2x4 3x14}
    alert_rule_test:
      - eval_time: 30m
        alertname: NetbreakerCircuitFlapping
        exp_alerts:
          - exp_labels: {severity: warning, workload: shop, rule: pay, destination: "10.0.0.1:80", to: closed, mode: enforce, runbook: *link}
            exp_annotations: {summary: "The circuit from shop to 10.0.0.1:80 keeps opening and closing", runbook_url: *link}

  - name: a bulkhead fires at 2% and not at 0.5%, whatever an open circuit rejects
    interval: 1m
    input_series:
      - *pay
      - *rest
      - {series: 'netbreaker_rule_calls_total{workload="shop",rule="pay",outcome="success"}', values: 0+980x20}
      - {series: 'netbreaker_rule_rejections_total{workload="shop",rule="pay",reason="max_in_flight"}', values: 0+20x20}
      - {series: 'netbreaker_rule_calls_total{workload="shop",rule="rest",outcome="success"}', values: 0+495x20}
      - {series: 'netbreaker_rule_rejections_total{workload="shop",rule="rest",reason="max_connections"}', values: 0+5x20}
      - {series: 'netbreaker_rule_rejections_total{workload="shop",rule="rest",reason="open"}', values: 0+500x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: NetbreakerBulkheadRejecting}
      - eval_time: 10m
        alertname: NetbreakerBulkheadRejecting
        exp_alerts:
          - exp_labels: {severity: warning, workload: shop, rule: pay, runbook: *link}
            exp_annotations: {summary: A bulkhead of shop/pay rejects over 1% of calls, runbook_url: *link}

  - name: a quarter of an hour on a fallback fires, through a lull, and five minutes do not
    interval: 1m
    input_series:
      - *pay
      - *rest
      - {series: 'netbreaker_rule_degraded{workload="shop",rule="pay"}', values: 1x7 0 1x12}
      - {series: 'netbreaker_rule_degraded{workload="shop",rule="rest"}', values: 1x4 0x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: NetbreakerLongOnFallback}
      - eval_time: 16m
        alertname: NetbreakerLongOnFallback
        exp_alerts:
          - exp_labels: {severity: warning, workload: shop, rule: pay, runbook: *link}
            exp_annotations: {summary: shop/pay has been on its fallback for 15 minutes, runbook_url: *link}

  - name: a workload that stays unprotected fires, and one that restarts does not
    interval: 1m
    input_series:
      - {series: 'netbreaker_workload_info{workload="shop",runbook="https://wiki.example/pay"}', values: 1x10}
      - {series: 'netbreaker_workload_info{workload="mail"}', values: 1x10}
      - {series: 'netbreaker_workload_unprotected{workload="shop"}', values: 1x10}
      - {series: 'netbreaker_workload_unprotected{workload="mail"}', values: 0x4 1 1 0x3}
    alert_rule_test:
      - eval_time: 6m
        alertname: NetbreakerWorkloadUnprotected
        exp_alerts:
          - exp_labels: {severity: warning, workload: shop, runbook: *link}
            exp_annotations: {summary: Workload shop is not protected, runbook_url: *link}

  - name: our own troubles fire on the host that has them
    interval: 1m
    input_series:
      - {series: 'netbreaker_lease_held{instance="hung"}', values: 0x10}
      - {series: 'netbreaker_lease_held{instance="well"}', values: 1x10}
      - {series: 'netbreaker_off{instance="off"}', values: 1x10}
      - {series: 'netbreaker_off{instance="well"}', values: 0x10}
      - {series: 'netbreaker_last_reload_successful{instance="typo"}', values: 0x10}
      - {series: 'netbreaker_last_reload_successful{instance="well"}', values: 1x10}
      - {series: 'netbreaker_faults_total{instance="full",fault="circuits_full"}', values: 0+9x10}
      - {series: 'netbreaker_faults_total{instance="well",fault="circuits_full"}', values: 3x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: NetbreakerNotEnforcing
        exp_alerts:
          - exp_labels: {severity: warning, instance: hung}
            exp_annotations: &idle {summary: "netbreaker is switched off or not deciding, and lets every call through"}
          - exp_labels: {severity: warning, instance: "off"}
            exp_annotations: *idle
      - eval_time: 6m
        alertname: NetbreakerReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: typo}
            exp_annotations: {summary: "netbreaker refused its policy file, and would not start with it"}
      - eval_time: 6m
        alertname: NetbreakerFaults
        exp_alerts:
          - exp_labels: {severity: warning, instance: full, fault: circuits_full}
            exp_annotations: {summary: netbreaker could not watch or stop some calls (circuits_full)}
