{{- if .Values.retrain.enabled }}
{{- $args := list "retrain" (print "--every=" .Values.retrain.every) "--metrics-host=0.0.0.0" "--metrics-port=9465" }}
{{- include "ranwatch.deployment" (dict
  "root" .
  "component" "retrain"
  "needsTorch" true
  "args" (concat $args (include "ranwatch.modelArgs" . | fromYamlArray))
  "extraArgs" .Values.retrain.extraArgs
  "resources" .Values.retrain.resources
  "port" (dict "name" "metrics" "containerPort" 9465 "protocol" "TCP")
  "models" "write"
) }}
{{- end }}
