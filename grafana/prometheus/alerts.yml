# Written by `make generate` from grafana/alerts.py.
groups:
- name: ranwatch
  rules:
  - alert: RanwatchCellIncident
    expr: sum by (cell) (ranwatch_open_incidents{job="ranwatch", scope="cell"}) > 0 or sum by (cell)
      (increase(ranwatch_incidents_total{job="ranwatch", scope="cell"}[1m])) > 0
    for: 5s
    labels:
      severity: critical
    annotations:
      summary: Cell {{ $labels.cell }} has an incident.
      description: '{{ range query (printf `max by (kpi) (ranwatch_blamed_kpi_expected{job="ranwatch",
        cell=%q})` $labels.cell) | sortByLabel "kpi" }}{{ .Labels.kpi }} {{ range query (printf `max(ranwatch_blamed_kpi_observed{job="ranwatch",
        cell=%q, kpi=%q})` $labels.cell .Labels.kpi) }}{{ .Value }}{{ end }}, expected {{ .Value }}.
        {{ end }}'
      dashboard: http://127.0.0.1:3000/d/ranwatch-cell?var-cell={{ $labels.cell | urlquery }}
      runbook: docs/runbook.md#ranwatchcellincident
  - alert: RanwatchCellSilent
    expr: time() - max by (cell) (max_over_time(ranwatch_last_seen_timestamp_seconds{job="ranwatch"}[30m]))
      > 120 and on () max(ranwatch_ready{job="ranwatch"}) == 1 unless on () sum(ranwatch_lag_messages{job="ranwatch"})
      > 10000
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Cell {{ $labels.cell }} has sent nothing for {{ $value | humanizeDuration }}.
      dashboard: http://127.0.0.1:3000/d/ranwatch-cell?var-cell={{ $labels.cell | urlquery }}
      runbook: docs/runbook.md#ranwatchcellsilent
  - alert: RanwatchWorkerDown
    expr: up{job="ranwatch"} == 0 or absent(up{job="ranwatch"})
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: '{{ with $labels.instance }}Worker {{ . }} does not answer.{{ else }}No worker can be
        found.{{ end }}'
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchworkerdown
  - alert: RanwatchWorkerNotReady
    expr: ranwatch_ready{job="ranwatch"} == 0 or ranwatch_healthy{job="ranwatch"} == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Worker {{ $labels.instance }} is running but not working.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchworkernotready
  - alert: RanwatchLagGrowing
    expr: sum(ranwatch_lag_messages{job="ranwatch"}) > 1000 > sum(ranwatch_lag_messages{job="ranwatch"}
      offset 2m)
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The workers are {{ $value | humanize }} messages behind, and losing ground.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchlaggrowing
  - alert: RanwatchDeadLetters
    expr: sum by (cause) (rate(ranwatch_dead_letters_total{job="ranwatch"}[2m])) > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: 'Messages keep being refused: {{ $labels.cause }}.'
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchdeadletters
  - alert: RanwatchDrift
    expr: max by (kpi) (ranwatch_drift_ratio{job="ranwatch"}) > 0.2
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of {{ $labels.kpi }} is outside its training range.'
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchdrift
  - alert: RanwatchModelRefused
    expr: ranwatch_model_refused{job="ranwatch"} == 1
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: Worker {{ $labels.instance }} refuses the new bundle, and runs the old one.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchmodelrefused
