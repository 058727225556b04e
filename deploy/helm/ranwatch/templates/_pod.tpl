{{/* What the pods share. A template that is not given the root takes a dict with "root". */}}

{{- define "ranwatch.name" -}}
{{- $release := .root.Release.Name -}}
{{ ternary $release (print $release "-ranwatch") (contains "ranwatch" $release) }}-{{ .component }}
{{- end }}

{{- define "ranwatch.selector" -}}
app.kubernetes.io/name: ranwatch
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component | quote }}
{{- end }}

{{- define "ranwatch.metadata" -}}
name: {{ include "ranwatch.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- toYaml (merge (include "ranwatch.selector" . | fromYaml) (.labels | default dict)) | nindent 2 }}
{{- end }}

{{/* The flags that every command takes, as a YAML list. */}}
{{- define "ranwatch.kafkaArgs" -}}
{{- with .Values.kafka }}
- {{ print "--broker=" (required "Set kafka.broker to HOST:PORT." .broker) | toJson }}
- {{ print "--topic=" .topic | toJson }}
- {{ print "--output-prefix=" .outputPrefix | toJson }}
- --partitions={{ int .partitions }}
- --sasl-mechanism={{ .saslMechanism }}
{{- if .tls }}
- --tls
{{- end }}
{{- if .caSecret.name }}
- --tls-ca=/secrets/ca/{{ .caSecret.key }}
{{- end }}
{{- if .clientSecret.name }}
- --tls-cert=/secrets/client/tls.crt
- --tls-key=/secrets/client/tls.key
{{- end }}
{{- if ne (empty .saslUser) (empty .passwordSecret.name) }}
{{- fail "Set both kafka.saslUser and kafka.passwordSecret.name, or neither." }}
{{- else if .saslUser }}
- {{ print "--sasl-user=" .saslUser | toJson }}
- --sasl-password-file=/secrets/password/{{ .passwordSecret.key }}
{{- end }}
{{- if .configSecret.name }}
- --kafka-config=/secrets/config/{{ .configSecret.key }}
{{- end }}
{{- range $name, $value := .properties }}
{{- if regexMatch `\.(password|secret)$` $name }}
{{- fail (print "kafka.properties: " $name " is a secret. Put it in kafka.configSecret.") }}
{{- end }}
{{- /* toJson writes a large number with no exponent. */}}
- {{ print "--kafka-property=" $name "=" (ternary $value (toJson $value) (kindIs "string" $value)) | toJson }}
{{- end }}
{{- range .extraArgs }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The flags that the worker and retrain must agree on. */}}
{{- define "ranwatch.modelArgs" -}}
- --model=/models/live
- --line={{ .Values.line }}
{{- range $cell, $line := .Values.cellLines }}
- {{ print "--cell-line=" $cell "=" $line | toJson }}
{{- end }}
{{- end }}

{{/* A first start compiles the engine before its port opens. */}}
{{- define "ranwatch.probes" -}}
startupProbe:
  httpGet: { path: /healthz, port: {{ .port }} }
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 60
livenessProbe:
  httpGet: { path: /healthz, port: {{ .port }} }
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: {{ .readyPath | default "/healthz" }}, port: {{ .port }} }
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "ranwatch.containerBase" -}}
{{- $image := .root.Values.image }}
{{- $tag := $image.tag | default .root.Chart.AppVersion }}
{{- if .needsTorch }}{{ $tag = $image.trainTag | default (print $tag "-train") }}{{ end -}}
image: {{ print (required "Set image.repository to where you have pushed the image." $image.repository) ":" $tag | quote }}
resources: {{ toJson .resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/*
A Deployment of one container. Beside "component", "args" and "resources", it may be given:
  replicas    with it pods are replaced one by one; without it, there is never more than one
  port        {name, containerPort, protocol}; a TCP port is probed, at "readyPath" for readiness
  models      "read" or "write", to mount the models' volume
  store       the name of a claim to mount at /store
  env, needsTorch
*/}}
{{- define "ranwatch.deployment" -}}
{{- $values := .root.Values }}
{{- $secrets := dict }}
{{- range $name := list "ca" "client" "password" "config" }}
{{- $secret := get $values.kafka (print $name "Secret") }}
{{- if $secret.name }}{{ $_ := set $secrets $name $secret }}{{ end }}
{{- end }}
{{- $claim := $values.models.existingClaim | default (include "ranwatch.name" (dict "root" .root "component" "models")) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ranwatch.metadata" . | nindent 2 }}
spec:
  {{- if hasKey . "replicas" }}
  replicas: {{ int .replicas }}
  # The old worker goes on scoring while the new one compiles the engine.
  strategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
  {{- else }}
  replicas: 1
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels:
      {{- include "ranwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ranwatch.selector" . | nindent 8 }}
        {{- if .models }}
        ranwatch/models: {{ .root.Release.Name | quote }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30 # a last commit takes at most 7 s
      securityContext: {{ toJson $values.podSecurityContext }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      {{- with $values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- if .models }}
      {{- if eq $values.models.accessMode "ReadWriteOnce" }}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { ranwatch/models: {{ .root.Release.Name | quote }} }
      {{- end }}
      initContainers:
        # A new bundle replaces its whole folder, so that folder cannot be the volume's root.
        - name: model-folder
          {{- include "ranwatch.containerBase" . | nindent 10 }}
          command: [mkdir, -p, /models/live]
          volumeMounts: [{ name: models, mountPath: /models }]
      {{- end }}
      containers:
        - name: {{ first .args }}
          {{- include "ranwatch.containerBase" . | nindent 10 }}
          args:
            {{- /* Kubernetes expands $(NAME) in an argument, and reads $$ as $. */}}
            {{- range concat .args (include "ranwatch.kafkaArgs" .root | fromYamlArray) (.extraArgs | default list) }}
            - {{ replace "$" "$$" . | toJson }}
            {{- end }}
          env:
            - { name: HOME, value: /scratch }
            - { name: TMPDIR, value: /scratch }
            - { name: NUMBA_CACHE_DIR, value: /scratch/numba }
            {{- range .env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .port }}
          ports: [{{ toJson . }}]
          {{- if eq .protocol "TCP" }}
          {{- include "ranwatch.probes" (dict "port" .name "readyPath" $.readyPath) | nindent 10 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - { name: scratch, mountPath: /scratch }
            {{- if .models }}
            - { name: models, mountPath: /models, readOnly: {{ eq .models "read" }} }
            {{- end }}
            {{- if .store }}
            - { name: store, mountPath: /store }
            {{- end }}
            {{- range $name, $_ := $secrets }}
            - { name: {{ $name }}, mountPath: /secrets/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        - { name: scratch, emptyDir: { sizeLimit: 2Gi } }
        {{- if .models }}
        - { name: models, persistentVolumeClaim: { claimName: {{ quote $claim }} } }
        {{- end }}
        {{- with .store }}
        - { name: store, persistentVolumeClaim: { claimName: {{ . }} } }
        {{- end }}
        {{- range $name, $secret := $secrets }}
        - name: {{ $name }}
          secret:
            secretName: {{ quote $secret.name }}
            defaultMode: 288 # 0440
            items: # and no other key, such as an authority's private one
              {{- range empty $secret.key | ternary (list "tls.crt" "tls.key") (list $secret.key) }}
              - { key: {{ quote . }}, path: {{ quote . }} }
              {{- end }}
        {{- end }}
{{- end }}

{{- define "ranwatch.claim" -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "ranwatch.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep # it holds what Kafka no longer does
spec:
  accessModes: [{{ .values.accessMode | default "ReadWriteOnce" }}]
  {{- with .values.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote .values.size }} }
{{- end }}

{{- define "ranwatch.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "ranwatch.metadata" . | nindent 2 }}
spec:
  type: {{ .serviceType | default "ClusterIP" }}
  selector:
    {{- include "ranwatch.selector" . | nindent 4 }}
  ports:
    {{- with .port }}
    - { name: {{ .name }}, port: {{ .containerPort }}, targetPort: {{ .name }}, protocol: {{ .protocol }} }
    {{- end }}
{{- end }}
