# See docs/kubernetes.md. A Secret is only named here: the chart never holds its content.

image:
  repository: "" # required: where you have pushed the images that the Dockerfile builds
  tag: "" # by default, the chart's appVersion
  trainTag: "" # of the image with torch, for retrain; by default TAG-train
  pullSecrets: [] # their names

kafka:
  broker: "" # required: HOST:PORT, or several with commas
  topic: ranwatch.kpis
  outputPrefix: ranwatch
  partitions: 6 # for topics that ranwatch creates
  tls: false # caSecret and clientSecret imply it
  caSecret: { name: "", key: ca.crt }
  clientSecret: { name: "" } # for mutual TLS, with the keys tls.crt and tls.key
  saslMechanism: SCRAM-SHA-512
  saslUser: ""
  passwordSecret: { name: "", key: password }
  properties: {} # further client properties, such as client.rack
  configSecret: { name: "", key: client.properties } # a file of them, which may hold secrets
  extraArgs: [] # for every command, such as --replicas=2

# Scores are divided by these, in the worker and in retrain's comparison.
line: 1
cellLines: {}

# The live bundle is in the folder "live", and retrain's sample and earlier bundles in "live.history".
models:
  existingClaim: ""
  storageClass: ""
  size: 2Gi
  accessMode: ReadWriteOnce # which keeps the workers and retrain on one node; or ReadWriteMany

worker:
  replicas: 1 # each uses up to one core, and needs at least one partition
  extraArgs: []
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { cpu: "2", memory: 2Gi }

retrain:
  enabled: true
  every: 24h
  extraArgs: [] # such as --timezone=Europe/Berlin
  resources:
    requests: { cpu: 250m, memory: 2Gi }
    limits: { cpu: "2", memory: 4Gi }

console:
  enabled: true
  passwordSecret: { name: "", key: password } # required
  storageClass: ""
  size: 5Gi
  extraArgs: []
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { cpu: "1", memory: 1Gi }

bridge:
  # One bridge for each site. Its cells are named SITE/PCI.
  #   north: { source: "ws://gnb-north:8001" }
  #   south: { source: "udp://0.0.0.0:55555", serviceType: LoadBalancer }
  sites: {}
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { cpu: "1", memory: 512Mi }

monitoring:
  prometheusOperator: false # adds PodMonitors and a PrometheusRule
  dashboards: false # adds a ConfigMap for the dashboard sidecar of Grafana's chart
  labels: {} # for all of these, such as the one by which your Prometheus selects them
  job: ranwatch # give each release that one Prometheus scrapes its own
  # The links in alerts and dashboards, as their readers reach them.
  consoleUrl: http://127.0.0.1:8480
  grafanaUrl: http://127.0.0.1:3000
  runbookUrl: docs/runbook.md # your copy of it

# For every pod.
nodeSelector: {}
tolerations: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
