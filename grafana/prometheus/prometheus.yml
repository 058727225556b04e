global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # Dashboards and alerts read this job alone. Scrape a candidate worker under another name.
  - job_name: ranwatch
    dns_sd_configs: # finds every worker of `docker compose up --scale worker=N`
      - names: [worker]
        type: A
        port: 9464
        refresh_interval: 5s
  - job_name: ranwatch-retrain
    dns_sd_configs: # finds nothing unless the profile `live` runs
      - names: [retrain]
        type: A
        port: 9465
