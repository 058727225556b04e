# The whole pipeline on one machine, with the console at http://127.0.0.1:8480 and Grafana at
# http://127.0.0.1:3000. See docs/compose.md.
#   CAPTURE=path       a file or folder to train on and replay, in place of the simulator
#   ALERT_WEBHOOK=url  where Alertmanager sends alerts
# With --profile live, it learns from a live gNB, and replays nothing.
#   GNB=ws://host:port     the gNB's metrics socket, if it does not send UDP to port 55555
#   BRIDGE_ADDRESS=a.b.c.d an address of this machine, if the gNB sends from another one
name: ranwatch

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # which rotates its files

x-ranwatch: &ranwatch
  <<: *service
  build: .
  init: true
  environment:
    CAPTURE: ${CAPTURE:-} # here so that another capture gets new containers
  volumes: ["work:/work:ro"]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 90s

services:
  kafka:
    <<: *service
    image: apache/kafka:4.3.1
    environment:
      # Given any such variable, the image uses none of its own server.properties.
      CLUSTER_ID: cmFud2F0Y2gtY29tcG9zZQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,COMPOSE://0.0.0.0:19092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,COMPOSE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,COMPOSE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: COMPOSE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # For each partition, so that a replay left looping does not fill the disk.
      KAFKA_LOG_RETENTION_BYTES: 536870912
      KAFKA_LOG_SEGMENT_BYTES: 134217728
      KAFKA_HEAP_OPTS: -Xms256m -Xmx1g
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"] # Kafka opens its ports once it is ready

  # Leaves /work/capture and /work/model for the services below, and exits.
  prepare:
    <<: *ranwatch
    profiles: &not-live ["", replay] # "" is active when no profile is named
    restart: "no"
    # Two names, so that the image with torch is built when a capture first needs it.
    image: ranwatch-prepare${CAPTURE:+-train}
    pull_policy: never
    build: { context: ., args: { EXTRA: "${CAPTURE:+train}" } }
    environment:
      CAPTURE: ${CAPTURE:-}
      # Passed on if they are set, for a capture whose columns are ambiguous.
      RANWATCH_TIME:
      RANWATCH_CELL:
      RANWATCH_UE:
      RANWATCH_KPIS:
      RANWATCH_PERIOD:
      RANWATCH_LABEL:
    entrypoint: [sh, -euc]
    command:
      - |
        # Every `up` runs this again, and must not disturb a worker and a replay that are running.
        wanted=$$({ env | grep -E '^(CAPTURE|RANWATCH_)'; find -L /input -type f -exec cksum {} +; } | sort)
        if [ -f prepared ] && [ "$$(cat prepared)" = "$$wanted" ]; then exit; fi
        if [ -d capture ]; then chmod -R u+w capture; fi
        rm -rf capture prepared
        mkdir capture
        if [ -z "$$CAPTURE" ]; then
          ranwatch simulate --out capture/simulated.csv --seconds 400
          rm -rf model
          cp -RL /input model
        elif [ -d /input ]; then
          cp -RL /input/. capture
        else
          cp /input "capture/$${CAPTURE##*[/\\]}" # its name tells its format
        fi
        if [ -n "$$CAPTURE" ]; then ranwatch train capture --out model; fi
        printf '%s\n' "$$wanted" >prepared
    volumes:
      - work:/work
      - type: bind
        source: ${CAPTURE:-onnx_models/demo}
        target: /input
        read_only: true
        bind: { create_host_path: false } # a mistyped path is an error, not a new empty folder

  worker:
    <<: *ranwatch
    command: run --broker kafka:19092 --model model --metrics-host 0.0.0.0 --metrics-port 9464
    environment:
      CAPTURE: ${CAPTURE:-}
      RANWATCH_WORST_UES: # passed on if it is set: it puts UE ids into Prometheus
    depends_on: &ready-to-stream
      kafka: { condition: service_healthy }
      # The profile decides which of these two makes /work/model.
      prepare: { condition: service_completed_successfully, required: false }
      retrain: { condition: service_healthy, required: false }
    stop_grace_period: 15s
    healthcheck:
      <<: *health
      start_period: 180s # a new container compiles the engine first, and caches it in its home
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1:9464"); c.request("GET", "/metrics"); page = c.getresponse().read(); exit(not any(b"\nranwatch_%s 1" % it in page for it in (b"ready", b"waiting_for_model")))

  console:
    <<: *ranwatch
    # It asks for no password, so its port must stay on the host's loopback.
    command: >-
      console --broker kafka:19092 --host 0.0.0.0 --port 8480 --published-on-loopback
      --store /var/lib/ranwatch/console.sqlite --model model
    ports: ["127.0.0.1:8480:8480"]
    volumes: ["work:/work:ro", "console:/var/lib/ranwatch"]
    depends_on: *ready-to-stream
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1:8480"); c.request("GET", "/healthz"); exit(c.getresponse().status != 200)

  replay:
    <<: *ranwatch
    command: replay capture --broker kafka:19092 --model model --loop --frames
    profiles: *not-live
    depends_on:
      kafka: { condition: service_healthy }
      prepare: { condition: service_completed_successfully }

  bridge:
    <<: *ranwatch
    profiles: [live]
    command: [bridge, "${GNB:-udp://0.0.0.0:55555}", --broker, "kafka:19092", --frames]
    environment:
      RANWATCH_SITE:
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["${BRIDGE_ADDRESS:-127.0.0.1}:55555:55555/udp"]
    depends_on:
      kafka: { condition: service_healthy }

  # Keeps the model in /work/model, and its sample and earlier bundles in /work/model.history.
  retrain:
    <<: *ranwatch
    profiles: [live]
    image: ranwatch-retrain
    pull_policy: never
    build: { context: ., args: { EXTRA: train } }
    command: >-
      retrain --broker kafka:19092 --model model --every ${RETRAIN_EVERY:-24h}
      --metrics-host 0.0.0.0 --metrics-port 9465
    environment:
      # Passed on if they are set, for the first model.
      RANWATCH_TIMEZONE:
      RANWATCH_KPIS:
      RANWATCH_EXCLUDE:
    volumes: ["work:/work"]
    depends_on:
      kafka: { condition: service_healthy }
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1:9465"); c.request("GET", "/healthz"); exit(c.getresponse().status != 200)

  prometheus:
    <<: *service
    image: prom/prometheus:v3.14.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
      - --web.external-url=http://127.0.0.1:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./grafana/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.34.1
    command:
      - --config.file=/etc/alertmanager/ranwatch.yml
      - --storage.path=/alertmanager
      - --web.listen-address=0.0.0.0:9093
      - --web.external-url=http://127.0.0.1:9093
      - --cluster.listen-address=
    environment:
      ALERT_WEBHOOK: ${ALERT_WEBHOOK:-} # here so that another address gets a new container
    configs: [{ source: routing, target: /etc/alertmanager/ranwatch.yml }]
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["alertmanager:/alertmanager"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  # Its Prometheus data source is a plugin that this image holds, and the -slim image does not.
  grafana:
    <<: *service
    image: grafana/grafana:13.2.3
    environment:
      # Anyone who can reach the port may look, and nobody can log in as admin/admin.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      # Each of these would call a server on the internet.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/network.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      prometheus: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

configs:
  routing:
    content: |
      route:
        receiver: webhook
        group_by: [alertname]
        group_wait: 5s
        group_interval: 30s
        repeat_interval: 4h
      receivers:
        - name: webhook
          webhook_configs:
            ${ALERT_WEBHOOK:+- url: "${ALERT_WEBHOOK}"}

volumes:
  kafka:
  work:
  console:
  prometheus:
  alertmanager:
