# Written by `make generate` from grafana/alerts.py.
groups:
- name: ranwatch
  rules:
  - alert: RanwatchCellIncident
    expr: (max by (cell, severity) (ALERTS{alertname="RanwatchCellIncident"}) and on (cell) (topk by
      (cell) (1, max by (cell, severity) (ranwatch_open_cell_incidents{job="ranwatch"})) or on (cell)
      time() - max by (cell, severity) (topk by (cell) (1, ranwatch_cell_incident_timestamp_seconds{job="ranwatch"}))
      < 150 or last_over_time(ranwatch_open_cell_incidents{job="ranwatch"}[2m]) unless on (cell) ranwatch_open_incidents{job="ranwatch"})
      or on (cell) (topk by (cell) (1, max by (cell, severity) (ranwatch_open_cell_incidents{job="ranwatch"}))
      or on (cell) time() - max by (cell, severity) (topk by (cell) (1, ranwatch_cell_incident_timestamp_seconds{job="ranwatch"}))
      < 150)) unless on (cell) ranwatch_in_maintenance{job="ranwatch"} == 1
    for: 0s
    annotations:
      summary: Cell {{ $labels.cell }} has an incident. {{ range query (printf `ranwatch_incident_text{job="ranwatch",
        cell=%[1]q} and on (cell, instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch",
        cell=%[1]q})` $labels.cell) | sortByLabel "part" }}{{ .Labels.text }}{{ if eq .Value .Value
        }}{{ printf "%.6g" .Value }}{{ end }}{{ end }}
      description: '{{ range query (printf `max by (kpi) (ranwatch_blamed_kpi_expected{job="ranwatch",
        cell=%q})` $labels.cell) | sortByLabel "kpi" }}{{ .Labels.kpi }} {{ range query (printf `max(ranwatch_blamed_kpi_observed{job="ranwatch",
        cell=%q, kpi=%q})` $labels.cell .Labels.kpi) }}{{ .Value }}{{ end }}, expected {{ .Value }}.
        {{ end }}'
      cause: '{{ range query (printf `ranwatch_incident_seen_timestamp_seconds{job="ranwatch", cell=%[1]q}
        and on (cell, instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch",
        cell=%[1]q})` $labels.cell) | sortByLabel "cell" }}{{ .Labels.cause }}{{ end }}'
      severity: '{{ range query (printf `ranwatch_incident_seen_timestamp_seconds{job="ranwatch", cell=%[1]q}
        and on (cell, instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch",
        cell=%[1]q})` $labels.cell) | sortByLabel "cell" }}{{ .Labels.severity }}{{ end }}'
      ues: '{{ range query (printf `ranwatch_incident_ues{job="ranwatch", cell=%[1]q} and on (cell,
        instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch", cell=%[1]q})`
        $labels.cell) | sortByLabel "cell" }}{{ printf "%.0f" .Value }}{{ end }}'
      incident: http://127.0.0.1:8480/incidents/{{ range query (printf `ranwatch_incident_id{job="ranwatch",
        cell=%[1]q} + 2^32 and on (cell, instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch",
        cell=%[1]q})` $labels.cell) | sortByLabel "half" }}{{ printf "%.8x" .Value | reReplaceAll "^0x1.|p.32$"
        "" }}{{ end }}
      dashboard: http://127.0.0.1:3000/d/ranwatch-cell?var-cell={{ $labels.cell | urlquery }}
      runbook: docs/runbook.md#ranwatchcellincident
  - alert: RanwatchCellSilent
    expr: min by (cell) (ranwatch_silent_seconds{job="ranwatch"}) and on (cell) ranwatch_open_incidents{job="ranwatch",
      scope="outage"} > 0 and on (cell) min by (cell) (ranwatch_silent_seconds{job="ranwatch"} / ranwatch_silence_limit_seconds{job="ranwatch"})
      > 1 unless on () min(min by (cell) (ranwatch_silent_seconds{job="ranwatch"} / ranwatch_silence_limit_seconds{job="ranwatch"})
      unless on (cell) ranwatch_silence_limit_seconds{job="ranwatch"} == Inf) > 0.6
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Cell {{ $labels.cell }} has sent nothing for {{ $value | humanizeDuration }}.
      description: '{{ range query (printf `ranwatch_incident_text{job="ranwatch", cell=%[1]q} and on
        (cell, instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch",
        cell=%[1]q})` $labels.cell) | sortByLabel "part" }}{{ .Labels.text }}{{ if eq .Value .Value
        }}{{ printf "%.6g" .Value }}{{ end }}{{ end }}'
      cause: '{{ range query (printf `ranwatch_incident_seen_timestamp_seconds{job="ranwatch", cell=%[1]q}
        and on (cell, instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch",
        cell=%[1]q})` $labels.cell) | sortByLabel "cell" }}{{ .Labels.cause }}{{ end }}'
      severity: '{{ range query (printf `ranwatch_incident_seen_timestamp_seconds{job="ranwatch", cell=%[1]q}
        and on (cell, instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch",
        cell=%[1]q})` $labels.cell) | sortByLabel "cell" }}{{ .Labels.severity }}{{ end }}'
      ues: '{{ range query (printf `ranwatch_incident_ues{job="ranwatch", cell=%[1]q} and on (cell,
        instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch", cell=%[1]q})`
        $labels.cell) | sortByLabel "cell" }}{{ printf "%.0f" .Value }}{{ end }}'
      incident: http://127.0.0.1:8480/incidents/{{ range query (printf `ranwatch_incident_id{job="ranwatch",
        cell=%[1]q} + 2^32 and on (cell, instance) topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{job="ranwatch",
        cell=%[1]q})` $labels.cell) | sortByLabel "half" }}{{ printf "%.8x" .Value | reReplaceAll "^0x1.|p.32$"
        "" }}{{ end }}
      dashboard: http://127.0.0.1:3000/d/ranwatch-cell?var-cell={{ $labels.cell | urlquery }}
      runbook: docs/runbook.md#ranwatchcellsilent
    keep_firing_for: 2m
  - alert: RanwatchFeedSilent
    expr: min(ranwatch_silent_seconds{job="ranwatch"}) and min(min by (cell) (ranwatch_silent_seconds{job="ranwatch"}
      / ranwatch_silence_limit_seconds{job="ranwatch"}) unless on (cell) ranwatch_silence_limit_seconds{job="ranwatch"}
      == Inf) > 0.6 and max(min by (cell) (ranwatch_silent_seconds{job="ranwatch"} / ranwatch_silence_limit_seconds{job="ranwatch"}))
      > 1
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: No cell has sent anything for {{ $value | humanizeDuration }}.
      dashboard: http://127.0.0.1:3000/d/ranwatch-network
      runbook: docs/runbook.md#ranwatchfeedsilent
    keep_firing_for: 2m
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
    expr: ranwatch_ready{job="ranwatch"} == 0 unless ranwatch_waiting_for_model{job="ranwatch"} or ranwatch_healthy{job="ranwatch"}
      == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Worker {{ $labels.instance }} is running but not working.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchworkernotready
  - alert: RanwatchWorkerRestarting
    expr: changes(process_start_time_seconds{job="ranwatch"}[15m]) >= 3
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: Worker {{ $labels.instance }} has restarted {{ $value }} times in 15 minutes.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchworkerrestarting
  - alert: RanwatchInputDeleted
    expr: sum(((ranwatch_fresh_starts_total{job="ranwatch", cause="input_deleted"} and on (instance)
      time() - process_start_time_seconds{job="ranwatch"} < 900 or (ranwatch_fresh_starts_total{job="ranwatch",
      cause="input_deleted"} unless ranwatch_fresh_starts_total{job="ranwatch", cause="input_deleted"}
      offset 15m) and on (instance) up{job="ranwatch"} offset 15m == 1) > increase(ranwatch_fresh_starts_total{job="ranwatch",
      cause="input_deleted"}[15m]) or increase(ranwatch_fresh_starts_total{job="ranwatch", cause="input_deleted"}[15m])
      or (ranwatch_fresh_starts_total{job="ranwatch", cause="input_deleted"} and on (instance) time()
      - process_start_time_seconds{job="ranwatch"} < 900 or (ranwatch_fresh_starts_total{job="ranwatch",
      cause="input_deleted"} unless ranwatch_fresh_starts_total{job="ranwatch", cause="input_deleted"}
      offset 15m) and on (instance) up{job="ranwatch"} offset 15m == 1))) > 0
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: Kafka deleted input before it was read.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchinputdeleted
  - alert: RanwatchLagGrowing
    expr: sum(ranwatch_lag_messages{job="ranwatch"}) > 1000 > sum(ranwatch_lag_messages{job="ranwatch"}
      offset 2m)
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The workers are {{ $value | humanize }} messages behind, and the lag is growing.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchlaggrowing
  - alert: RanwatchDeadLetters
    expr: sum by (cause) (((ranwatch_dead_letters_total{job="ranwatch"} and on (instance) time() - process_start_time_seconds{job="ranwatch"}
      < 300 or (ranwatch_dead_letters_total{job="ranwatch"} unless ranwatch_dead_letters_total{job="ranwatch"}
      offset 5m) and on (instance) up{job="ranwatch"} offset 5m == 1) > increase(ranwatch_dead_letters_total{job="ranwatch"}[5m])
      or increase(ranwatch_dead_letters_total{job="ranwatch"}[5m]) or (ranwatch_dead_letters_total{job="ranwatch"}
      and on (instance) time() - process_start_time_seconds{job="ranwatch"} < 300 or (ranwatch_dead_letters_total{job="ranwatch"}
      unless ranwatch_dead_letters_total{job="ranwatch"} offset 5m) and on (instance) up{job="ranwatch"}
      offset 5m == 1))) > 0
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: 'Messages were refused: {{ $labels.cause }}.'
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchdeadletters
  - alert: RanwatchDrift
    expr: avg by (kpi) (ranwatch_drift_ratio{job="ranwatch"} unless on (cell) ranwatch_in_maintenance{job="ranwatch"}
      == 1) > 0.2
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of {{ $labels.kpi }} is outside its training range.'
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchdrift
  - alert: RanwatchTopicUnusable
    expr: max by (topic) (ranwatch_topic_unusable{job="ranwatch"}) == 1
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: 'The workers run without topic {{ $labels.topic }}: the topic or its ACL is missing.'
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchtopicunusable
  - alert: RanwatchModelRefused
    expr: ranwatch_model_refused{job="ranwatch"} == 1
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: Worker {{ $labels.instance }} refuses the new bundle, and runs the old one.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchmodelrefused
  - alert: RanwatchNoModel
    expr: max(ranwatch_waiting_for_model{job="ranwatch"}) == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A worker has no model yet, so it watches nothing.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchnomodel
  - alert: RanwatchRetrainRejected
    expr: max by (reason) (ranwatch_retrain_rejected{job="ranwatch-retrain"}) == 1
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: 'The last candidate was worse than the live model, which stays: {{ $labels.reason }}.'
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchretrainrejected
  - alert: RanwatchRetrainFailing
    expr: min(up{job="ranwatch-retrain"}) == 0 or max(ranwatch_retrain_failed{job="ranwatch-retrain"})
      == 1 or min(ranwatch_retrain_connected{job="ranwatch-retrain"}) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: ranwatch retrain is down, cannot read the feed, or failed in its last training.
      dashboard: http://127.0.0.1:3000/d/ranwatch-pipeline
      runbook: docs/runbook.md#ranwatchretrainfailing
