{{- if .Values.console.enabled }}
{{- $secret := .Values.console.passwordSecret }}
{{- $_ := required "Set console.passwordSecret.name: the console shows UE ids, and can silence a cell." $secret.name }}
{{- $console := dict
  "root" .
  "component" "console"
  "args" (list "console" "--host=0.0.0.0" "--port=8480" "--store=/store/console.sqlite")
  "extraArgs" .Values.console.extraArgs
  "env" (list (dict "name" "RANWATCH_CONSOLE_PASSWORD" "valueFrom" (dict "secretKeyRef" $secret)))
  "resources" .Values.console.resources
  "port" (dict "name" "http" "containerPort" 8480 "protocol" "TCP")
  "values" .Values.console
}}
{{- include "ranwatch.deployment" (set $console "store" (include "ranwatch.name" $console)) }}
---
{{ include "ranwatch.service" $console }}
---
{{ include "ranwatch.claim" $console }}
{{- end }}
