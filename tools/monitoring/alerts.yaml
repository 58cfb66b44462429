# SPDX-License-Identifier: BSD-2-Clause
# Prometheus alerts for netbreaker. Name this file under rule_files.
#
# The last step of each expression joins an _info series, which gives the alert the rule's runbook.
groups:
  - name: netbreaker-circuits
    rules:
      - alert: NetbreakerCircuitOpened
        expr: |
          (increase(netbreaker_rule_transitions_total{to="open"}[5m]) > 0)
          * on (job, instance, workload, rule) group_left (mode, runbook) netbreaker_rule_info
        labels:
          severity: info
        annotations:
          summary: A circuit of {{ $labels.workload }}/{{ $labels.rule }} opened
          runbook_url: "{{ $labels.runbook }}"

      # An address that nobody calls any more is never probed, so it never closes: that is no outage.
      - alert: NetbreakerCircuitOpenTooLong
        expr: |
          (
            netbreaker_circuit_open_seconds > 600
            and
            sum without (reason) (increase(netbreaker_circuit_rejections_total[10m])) > 0
          )
          * on (job, instance, workload, rule) group_left (runbook) netbreaker_rule_info
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.workload }} has been cut off from {{ $labels.destination }} for over ten minutes
          runbook_url: "{{ $labels.runbook }}"

      # By circuit: ten addresses that each recover once are not flapping.
      - alert: NetbreakerCircuitFlapping
        expr: |
          (increase(netbreaker_circuit_transitions_total{to="closed"}[30m]) > 3.5)
          * on (job, instance, workload, rule) group_left (mode, runbook) netbreaker_rule_info
        labels:
          severity: warning
        annotations:
          summary: >-
            The circuit from {{ $labels.workload }} to {{ $labels.destination }} keeps opening and closing
          runbook_url: "{{ $labels.runbook }}"

      - alert: NetbreakerBulkheadRejecting
        expr: |
          (
            sum without (reason) (rate(netbreaker_rule_rejections_total{reason=~"max_.+"}[5m]))
            / (
              sum without (reason) (rate(netbreaker_rule_rejections_total[5m]))
              + sum without (outcome, reason) (rate(netbreaker_rule_calls_total[5m]))
            ) > 0.01
          )
          * on (job, instance, workload, rule) group_left (runbook) netbreaker_rule_info
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A bulkhead of {{ $labels.workload }}/{{ $labels.rule }} rejects over 1% of calls
          runbook_url: "{{ $labels.runbook }}"

      - alert: NetbreakerLongOnFallback
        expr: |
          (max_over_time(netbreaker_rule_degraded[2m]) > 0)
          * on (job, instance, workload, rule) group_left (runbook) netbreaker_rule_info
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }}/{{ $labels.rule }} has been on its fallback for 15 minutes"
          runbook_url: "{{ $labels.runbook }}"

  - name: netbreaker-health
    rules:
      - alert: NetbreakerWorkloadUnprotected
        expr: |
          (netbreaker_workload_unprotected == 1)
          * on (job, instance, workload) group_left (runbook) netbreaker_workload_info
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Workload {{ $labels.workload }} is not protected
          runbook_url: "{{ $labels.runbook }}"

      - alert: NetbreakerNotEnforcing
        expr: netbreaker_lease_held == 0 or netbreaker_off == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: netbreaker is switched off or not deciding, and lets every call through

      - alert: NetbreakerReloadFailed
        expr: netbreaker_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: netbreaker refused its policy file, and would not start with it

      - alert: NetbreakerFaults
        expr: increase(netbreaker_faults_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: netbreaker could not watch or stop some calls ({{ $labels.fault }})
