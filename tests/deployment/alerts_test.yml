# For `promtool test rules`.
rule_files: [../../grafana/prometheus/alerts.yml]
evaluation_interval: 15s

tests:
  - name: a cell's incident pages with its KPIs, and neither a UE's nor a candidate's does
    interval: 1m
    input_series:
      - { series: 'ranwatch_open_incidents{job="ranwatch", cell="a \"b\" & c", scope="cell"}', values: 0 1 0 }
      - { series: 'ranwatch_blamed_kpi_observed{job="ranwatch", cell="a \"b\" & c", kpi="sinr"}', values: _ 3.1 }
      - { series: 'ranwatch_blamed_kpi_expected{job="ranwatch", cell="a \"b\" & c", kpi="sinr"}', values: _ 18.4 }
      - { series: 'ranwatch_open_incidents{job="ranwatch", cell="c2", scope="ue"}', values: 0 1 1 }
      - { series: 'ranwatch_open_incidents{job="candidate", cell="c3", scope="cell"}', values: 0 1 1 }
    alert_rule_test:
      - { alertname: RanwatchCellIncident, eval_time: 2m }
      - alertname: RanwatchCellIncident
        eval_time: 1m15s
        exp_alerts:
          - exp_labels: { cell: 'a "b" & c', severity: critical }
            exp_annotations:
              summary: Cell a "b" & c has an incident.
              description: "sinr 3.1, expected 18.4. "
              dashboard: http://127.0.0.1:3000/d/ranwatch-cell?var-cell=a+%22b%22+%26+c
              runbook: docs/runbook.md#ranwatchcellincident

  - name: an incident that falls between two scrapes pages too
    interval: 15s
    input_series:
      - { series: 'ranwatch_open_incidents{job="ranwatch", cell="c1", scope="cell"}', values: 0x20 }
      - { series: 'ranwatch_incidents_total{job="ranwatch", cell="c1", scope="cell"}', values: 0 0 0 1x20 }
    promql_expr_test:
      - { expr: 'ALERTS{alertname="RanwatchCellIncident"}', eval_time: 3m }
      - expr: count by (alertname, cell) (ALERTS{alertstate="firing", cell!=""})
        eval_time: 1m
        exp_samples: [{ labels: '{alertname="RanwatchCellIncident", cell="c1"}', value: 1 }]

  - name: a silent cell pages, even after a restart, and one with only heartbeats does not
    interval: 1m
    input_series:
      - { series: 'ranwatch_ready{job="ranwatch"}', values: 1x10 }
      - { series: 'ranwatch_last_seen_timestamp_seconds{job="ranwatch", cell="dead"}', values: 0 60 60 stale }
      - { series: 'ranwatch_last_seen_timestamp_seconds{job="ranwatch", cell="empty"}', values: 0+60x10 }
      - { series: 'ranwatch_records_total{job="ranwatch", cell="empty"}', values: 0x10 }
    alert_rule_test:
      - { alertname: RanwatchCellSilent, eval_time: 3m }
      - alertname: RanwatchCellSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: { cell: dead, severity: critical }
            exp_annotations:
              summary: Cell dead has sent nothing for 5m 0s.
              dashboard: http://127.0.0.1:3000/d/ranwatch-cell?var-cell=dead
              runbook: docs/runbook.md#ranwatchcellsilent

  - name: with Kafka away the worker pages, and its cells do not
    interval: 1m
    input_series:
      - { series: 'ranwatch_ready{job="ranwatch", instance="w"}', values: 1 0x10 }
      - { series: 'ranwatch_last_seen_timestamp_seconds{job="ranwatch", cell="c1"}', values: 0x10 }
    alert_rule_test:
      - { alertname: RanwatchCellSilent, eval_time: 8m }
      - { alertname: RanwatchWorkerNotReady, eval_time: 2m }
      - alertname: RanwatchWorkerNotReady
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: ranwatch, instance: w, severity: critical }
            exp_annotations:
              summary: Worker w is running but not working.
              dashboard: &pipeline http://127.0.0.1:3000/d/ranwatch-pipeline
              runbook: docs/runbook.md#ranwatchworkernotready

  - name: a worker that does not answer pages, and so does having none
    interval: 1m
    input_series:
      - { series: 'up{job="ranwatch", instance="w"}', values: 1 0 0 stale }
      - { series: 'up{job="candidate", instance="c"}', values: 0 0 0 1 1 1 }
    alert_rule_test:
      - { alertname: RanwatchWorkerDown, eval_time: 1m }
      - alertname: RanwatchWorkerDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: ranwatch, instance: w, severity: critical }
            exp_annotations:
              summary: Worker w does not answer.
              dashboard: *pipeline
              runbook: docs/runbook.md#ranwatchworkerdown
      - alertname: RanwatchWorkerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: ranwatch, severity: critical }
            exp_annotations:
              summary: No worker can be found.
              dashboard: *pipeline
              runbook: docs/runbook.md#ranwatchworkerdown

  - name: lag warns while it grows and not while it drains, and no cell is blamed for it
    interval: 1m
    input_series:
      - { series: 'ranwatch_lag_messages{job="ranwatch", partition="0"}', values: 0+9000x10 80000-5000x10 }
      - { series: 'ranwatch_ready{job="ranwatch"}', values: 1x20 }
      - { series: 'ranwatch_last_seen_timestamp_seconds{job="ranwatch", cell="c1"}', values: 0x20 }
    alert_rule_test:
      - { alertname: RanwatchCellSilent, eval_time: 8m }
      - { alertname: RanwatchLagGrowing, eval_time: 15m }
      - alertname: RanwatchLagGrowing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The workers are 72k messages behind, and losing ground.
              dashboard: *pipeline
              runbook: docs/runbook.md#ranwatchlaggrowing

  - name: dead letters warn when they keep coming, and one burst does not
    interval: 30s
    input_series:
      - { series: 'ranwatch_dead_letters_total{job="ranwatch", cause="no_key"}', values: 0+1x20 }
      - { series: 'ranwatch_dead_letters_total{job="ranwatch", cause="late"}', values: 0 0 500x20 }
    alert_rule_test:
      - alertname: RanwatchDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: { cause: no_key, severity: warning }
            exp_annotations:
              summary: "Messages keep being refused: no_key."
              dashboard: *pipeline
              runbook: docs/runbook.md#ranwatchdeadletters

  - name: lasting drift warns and names its KPI, and a passing one does not
    interval: 1m
    input_series:
      - { series: 'ranwatch_drift_ratio{job="ranwatch", kpi="sinr"}', values: 0.4x20 }
      - { series: 'ranwatch_drift_ratio{job="ranwatch", kpi="delay"}', values: 0.01x9 0.4x10 }
    alert_rule_test:
      - alertname: RanwatchDrift
        eval_time: 16m
        exp_alerts:
          - exp_labels: { kpi: sinr, severity: warning }
            exp_annotations:
              summary: 40% of sinr is outside its training range.
              dashboard: *pipeline
              runbook: docs/runbook.md#ranwatchdrift

  - name: a refused bundle warns
    interval: 1m
    input_series:
      - { series: 'ranwatch_model_refused{job="ranwatch", instance="w"}', values: 0 1 1 }
    alert_rule_test:
      - { alertname: RanwatchModelRefused, eval_time: 1m }
      - alertname: RanwatchModelRefused
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: ranwatch, instance: w, severity: warning }
            exp_annotations:
              summary: Worker w refuses the new bundle, and runs the old one.
              dashboard: *pipeline
              runbook: docs/runbook.md#ranwatchmodelrefused
