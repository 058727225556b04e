apiVersion: 1
providers:
  - name: ranwatch
    type: file
    options:
      path: /etc/grafana/dashboards
