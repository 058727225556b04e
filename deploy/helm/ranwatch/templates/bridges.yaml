{{- range $site, $values := .Values.bridge.sites }}
{{- $bridge := dict
  "root" $
  "component" (print "bridge-" $site)
  "args" (list "bridge" $values.source (print "--site=" $site) "--frames")
  "resources" $.Values.bridge.resources
  "serviceType" $values.serviceType
}}
{{- if hasPrefix "udp://" $values.source }}
{{- $number := splitList ":" $values.source | last | int }}
{{- $_ := set $bridge "port" (dict "name" "gnb" "containerPort" $number "protocol" "UDP") }}
---
{{ include "ranwatch.service" $bridge }}
{{- end }}
---
{{ include "ranwatch.deployment" $bridge }}
{{- end }}
