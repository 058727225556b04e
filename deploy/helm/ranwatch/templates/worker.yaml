{{- $args := list "run" "--metrics-host=0.0.0.0" "--metrics-port=9464" }}
{{- include "ranwatch.deployment" (dict
  "root" .
  "component" "worker"
  "replicas" .Values.worker.replicas
  "args" (concat $args (include "ranwatch.modelArgs" . | fromYamlArray))
  "extraArgs" .Values.worker.extraArgs
  "resources" .Values.worker.resources
  "port" (dict "name" "metrics" "containerPort" 9464 "protocol" "TCP")
  "readyPath" "/readyz"
  "models" "read"
) }}
{{- if not .Values.models.existingClaim }}
---
{{ include "ranwatch.claim" (dict "root" . "component" "models" "values" .Values.models) }}
{{- end }}
