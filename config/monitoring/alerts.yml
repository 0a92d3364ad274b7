# SPDX-License-Identifier: BSD-3-Clause
# Prometheus rules for sonded's default metrics. alerting.md in Sonde's manual explains them.
# Each fleet must be scraped by a job of its own.
groups:
  - name: sonde
    rules:
      # A daemon that crashes leaves its file behind, and node_exporter goes on serving that.
      - record: sonde:stale_seconds
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?sonde[^/]*\\.prom"} > 300
      - record: sonde:open_fault
        expr: sonde_fault unless on (job, instance) sonde:stale_seconds

      # Only the reference lists faults. `max by` drops its name, so an alert is the same under the next.
      - alert: SondeFabricFault
        expr: max by (job, id, kind, scope, place) (sonde:open_fault{kind=~"dead|lossy|mtu|slow|miswired"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.kind }}: {{ $labels.scope }} {{ $labels.place }}"
          description: "`sonde diagnose` gives the evidence."

      # Sonde has already waited for several drops.
      - alert: SondeFlapping
        expr: max by (job, id, scope, place) (sonde:open_fault{kind="flapping"})
        labels:
          severity: critical
        annotations:
          summary: "flapping: {{ $labels.scope }} {{ $labels.place }}"
          description: "`sonde diagnose` counts its drops. After the repair, run `sonde clear`."

      - alert: SondeHostFault
        expr: max by (job, kind, host) (sonde:open_fault{kind=~"stalled|unreachable|overloaded"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }}: host {{ $labels.host }}"
          description: "The fabric is not to blame. `sonde diagnose` gives the evidence."

      # One bad switch degrades many ports, so this keeps quiet while a fault of the fabric is named.
      - alert: SondePortUnhealthy
        expr: |
          max by (job, node, port) (sonde_port_health{health=~"degraded|down"})
            unless on (job) sonde:open_fault{kind!~"stalled|unreachable|overloaded"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} {{ $labels.port }} is not healthy, and no fault explains it"
          description: "`sonde fleet` gives the reason."

      - alert: SondeTailLatency
        expr: |
          max by (job, node, port) (quantile_over_time(0.5, sonde_port_rtt_p99_seconds[10m])) > 0.0001
            > on (job) group_left 10 * quantile by (job) (0.5, sonde_port_rtt_p99_seconds)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} {{ $labels.port }} has ten times the usual tail latency"
          description: "A queue keeps forming on one of its paths. `sonde top` shows each edge."

      - alert: SondeNoDiagnosis
        expr: |
          count by (job) (sonde_uptime_seconds)
            unless on (job) (sonde_faults unless on (job, instance) sonde:stale_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "no host lists the fleet's faults"
          description: "There is no reference, or it is not scraped. `sonde status` names it."

      - alert: SondeNoClusterTime
        expr: max by (job, node) (sonde_time_state{state!="in_sync"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} is not in sync"
          description: "`sonde now` on that host says why."

      - alert: SondeJournalLosing
        expr: sum by (job, node) (increase(sonde_journal_records_total{outcome!="written"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} cannot store its records"
          description: "Its disk is full, slow or failing."

      - alert: SondeMetricsStale
        expr: sonde:stale_seconds
        labels:
          severity: warning
        annotations:
          summary: "Sonde's metrics on {{ $labels.instance }} stand still"
          description: "sonded has crashed or hangs, or cannot write the file."

      - alert: SondeDaemonGone
        expr: |
          (max by (job, instance, node) (max_over_time(sonde_uptime_seconds[6h]))
            unless on (job, instance, node) sonde_uptime_seconds)
            and on (job, instance) up == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} is up, but its sonded has stopped"
          description: "Nobody watches its ports."
