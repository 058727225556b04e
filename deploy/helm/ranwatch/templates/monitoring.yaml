{{- /*
files/ links to what `make generate` writes in grafana/. This gives such a file, as JSON, the job
name and the addresses of this release. values.schema.json keeps quotes and braces out of them.
*/}}
{{- define "ranwatch.localized" -}}
{{- .json
  | replace `job=\"ranwatch` (print `job=\"` .job)
  | replace "http://127.0.0.1:3000" "<grafana>"
  | replace "http://127.0.0.1:8480" (trimSuffix "/" .consoleUrl)
  | replace "<grafana>" (trimSuffix "/" .grafanaUrl)
  | replace "docs/runbook.md" .runbookUrl
}}
{{- end }}

{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.prometheusOperator }}
{{- $jobs := dict "worker" $monitoring.job }}
{{- if .Values.retrain.enabled }}{{ $_ := set $jobs "retrain" (print $monitoring.job "-retrain") }}{{ end }}
{{- range $component, $job := $jobs }}
{{- $pods := dict "root" $ "component" $component "labels" $monitoring.labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "ranwatch.metadata" $pods | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ranwatch.selector" $pods | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ quote $job }} }
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "ranwatch.metadata" (dict "root" . "component" "alerts" "labels" $monitoring.labels) | nindent 2 }}
spec: {{ include "ranwatch.localized" (merge (dict "json" (.Files.Get "files/alerts.yml" | fromYaml | toJson)) $monitoring) }}
{{- end }}

{{- if $monitoring.dashboards }}
{{- $labels := merge (dict) $monitoring.labels (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ranwatch.metadata" (dict "root" . "component" "dashboards" "labels" $labels) | nindent 2 }}
data:
  {{- range $path, $content := .Files.Glob "files/dashboards/*.json" }}
  ranwatch-{{ base $path }}: {{ include "ranwatch.localized" (merge (dict "json" (toString $content | fromJson | toJson)) $monitoring) | toJson }}
  {{- end }}
{{- end }}
