# SPDX-License-Identifier: BSD-3-Clause
# For `promtool test rules`.
rule_files: [../../config/monitoring/alerts.yml]
tests:
  - name: a fault is one alert, also after the reference has changed; a passing one is none
    interval: 1m
    input_series:
      - series: sonde_fault{job="gpu", node="a", id="1", kind="lossy", scope="link", place="leaf1 - spine2"}
        values: 1 1 stale
      - series: sonde_fault{job="gpu", node="b", id="1", kind="lossy", scope="link", place="leaf1 - spine2"}
        values: _ _ 1x10
      - series: sonde_fault{job="gpu", node="b", id="2", kind="dead", scope="port", place="c p"}
        values: _ _ 1 stale
      - series: sonde_fault{job="gpu", node="b", id="3", kind="flapping", scope="port", place="d p"}
        values: _ _ 1 stale
      - series: sonde_port_health{job="gpu", node="c", port="p", health="degraded"}
        values: 1x10
    alert_rule_test:
      - eval_time: 2m
        alertname: SondeFabricFault
        exp_alerts:
          - exp_labels: {severity: critical, job: gpu, id: 1, kind: lossy, scope: link, place: leaf1 - spine2}
            exp_annotations:
              summary: "lossy: link leaf1 - spine2"
              description: "`sonde diagnose` gives the evidence."
      - eval_time: 2m
        alertname: SondeFlapping
        exp_alerts:
          - exp_labels: {severity: critical, job: gpu, id: 3, scope: port, place: d p}
            exp_annotations:
              summary: "flapping: port d p"
              description: "`sonde diagnose` counts its drops. After the repair, run `sonde clear`."
      - {eval_time: 3m, alertname: SondeFlapping}
      - {eval_time: 9m, alertname: SondePortUnhealthy}

  - name: a stalled host is no fault of the fabric, and explains no port
    interval: 1m
    input_series:
      - series: sonde_fault{job="gpu", node="a", id="1", kind="stalled", scope="host", host="e"}
        values: 1x10
      - series: sonde_port_health{job="gpu", node="c", port="p", health="degraded"}
        values: 1 1 1 stale
      - series: sonde_port_health{job="gpu", node="c", port="p", health="down"}
        values: _ _ _ 1x10
      - series: sonde_port_health{job="gpu", node="c", port="q", health="unknown"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 6m, alertname: SondeFabricFault}
      - {eval_time: 4m, alertname: SondeHostFault}
      - eval_time: 6m
        alertname: SondeHostFault
        exp_alerts:
          - exp_labels: {severity: warning, job: gpu, kind: stalled, host: e}
            exp_annotations:
              summary: "stalled: host e"
              description: The fabric is not to blame. `sonde diagnose` gives the evidence.
      - eval_time: 6m
        alertname: SondePortUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning, job: gpu, node: c, port: p}
            exp_annotations:
              summary: c p is not healthy, and no fault explains it
              description: "`sonde fleet` gives the reason."

  - name: the faults in the file of a reference that has crashed end when it is stale
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{job="gpu", instance="a", file="sonde.prom"}', values: 0x20}
      - {series: 'sonde_uptime_seconds{job="gpu", instance="a"}', values: 5x20}
      - {series: 'sonde_faults{job="gpu", instance="a"}', values: 1x20}
      - {series: 'sonde_fault{job="gpu", instance="a", kind="dead"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 7m, alertname: SondeFabricFault}
      - eval_time: 12m
        alertname: SondeNoDiagnosis
        exp_alerts:
          - exp_labels: {severity: critical, job: gpu}
            exp_annotations:
              summary: no host lists the fleet's faults
              description: There is no reference, or it is not scraped. `sonde status` names it.

  - name: a long tail must last, and be long in itself
    interval: 1m
    input_series:
      - {series: 'sonde_port_rtt_p99_seconds{job="gpu", node="a", port="p"}', values: 0.000005x30}
      - {series: 'sonde_port_rtt_p99_seconds{job="gpu", node="b", port="p"}', values: 0.000005x30}
      - {series: 'sonde_port_rtt_p99_seconds{job="gpu", node="c", port="p"}', values: 0.000005x9 0.01 0.01 0.000005x20}
      - {series: 'sonde_port_rtt_p99_seconds{job="gpu", node="d", port="p"}', values: 0.00008x30}
      - {series: 'sonde_port_rtt_p99_seconds{job="gpu", node="e", port="p"}', values: 0.0005x30}
      - {series: 'sonde_port_rtt_p99_seconds{job="cloud", node="f", port="p"}', values: 0.0005x30}
    alert_rule_test:
      - eval_time: 22m
        alertname: SondeTailLatency
        exp_alerts:
          - exp_labels: {severity: warning, job: gpu, node: e, port: p}
            exp_annotations:
              summary: e p has ten times the usual tail latency
              description: A queue keeps forming on one of its paths. `sonde top` shows each edge.

  - name: a fleet loses its reference, and a host its disk
    interval: 1m
    input_series:
      - {series: 'sonde_uptime_seconds{job="gpu", node="b"}', values: 0+60x20}
      - {series: 'sonde_faults{job="gpu", node="a"}', values: 0x9 stale}
      - {series: 'sonde_time_state{job="gpu", node="b", state="in_sync"}', values: 1x9 stale}
      - {series: 'sonde_time_state{job="gpu", node="b", state="holdover"}', values: _x10 1 1 stale}
      - {series: 'sonde_time_state{job="gpu", node="b", state="no_time"}', values: _x12 1x10}
      - {series: 'sonde_journal_records_total{job="gpu", node="b", outcome="written"}', values: 0+100x20}
      - {series: 'sonde_journal_records_total{job="gpu", node="b", outcome="failed"}', values: 0x10 1+1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: SondeNoDiagnosis}
      - {eval_time: 9m, alertname: SondeNoClusterTime}
      - {eval_time: 9m, alertname: SondeJournalLosing}
      - eval_time: 16m
        alertname: SondeNoDiagnosis
        exp_alerts:
          - exp_labels: {severity: critical, job: gpu}
            exp_annotations:
              summary: no host lists the fleet's faults
              description: There is no reference, or it is not scraped. `sonde status` names it.
      - eval_time: 16m
        alertname: SondeNoClusterTime
        exp_alerts:
          - exp_labels: {severity: warning, job: gpu, node: b}
            exp_annotations: {summary: b is not in sync, description: "`sonde now` on that host says why."}
      - eval_time: 16m
        alertname: SondeJournalLosing
        exp_alerts:
          - exp_labels: {severity: warning, job: gpu, node: b}
            exp_annotations:
              summary: b cannot store its records
              description: Its disk is full, slow or failing.

  - name: the daemon on a crashes, that on b is stopped, and c is switched off
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="a", file="/var/lib/sonde.prom"}', values: 0x30}
      - {series: 'node_textfile_mtime_seconds{instance="a", file="/var/lib/apt.prom"}', values: 0x30}
      - {series: 'node_textfile_mtime_seconds{instance="d", file="sonde.prom"}', values: 0+60x30}
      - {series: 'sonde_uptime_seconds{job="gpu", instance="a", node="a"}', values: 5x30}
      - {series: 'sonde_uptime_seconds{job="gpu", instance="b", node="b"}', values: 5 stale}
      - {series: 'sonde_uptime_seconds{job="gpu", instance="c", node="c"}', values: 5 stale}
      - {series: 'up{job="gpu", instance="a"}', values: 1x30}
      - {series: 'up{job="gpu", instance="b"}', values: 1x30}
      - {series: 'up{job="gpu", instance="c"}', values: 1 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: SondeMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, file: /var/lib/sonde.prom}
            exp_annotations:
              summary: Sonde's metrics on a stand still
              description: sonded has crashed or hangs, or cannot write the file.
      - eval_time: 20m
        alertname: SondeDaemonGone
        exp_alerts:
          - exp_labels: {severity: warning, job: gpu, instance: b, node: b}
            exp_annotations:
              summary: b is up, but its sonded has stopped
              description: Nobody watches its ports.
