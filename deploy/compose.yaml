# gridcls on a simulated fleet, with Kafka, Prometheus, Alertmanager and Grafana:
#   export GRAFANA_PASSWORD=...
#   docker compose -f deploy/compose.yaml up --build
# compose.workers.yaml splits it into a hub and workers. Every port is published on loopback only.
name: gridcls

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  logging:
    driver: local # rotates, unlike the default

x-gridcls: &gridcls
  <<: *service
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 60s
  environment:
    GRIDCLS_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
  volumes:
    - ./gridcls.toml:/etc/gridcls/gridcls.toml:ro
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    <<: *service
    image: apache/kafka:4.3.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 24
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 30s
      start_period: 60s

  gridcls:
    <<: *gridcls
    command: [run]
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./gridcls.toml:/etc/gridcls/gridcls.toml:ro
      - state:/var/lib/gridcls

  web:
    <<: *gridcls
    command: [web]
    environment:
      GRIDCLS_WEB__HOST: 0.0.0.0 # a container's own loopback cannot be published
    ports: ["127.0.0.1:9480:9480"]
    volumes:
      - ./gridcls.toml:/etc/gridcls/gridcls.toml:ro
      - state:/var/lib/gridcls:ro
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9480/static/page.css')"]
    depends_on:
      gridcls:
        condition: service_healthy

  # Started by compose.workers.yaml.
  worker:
    <<: *gridcls
    command: [run, --role, worker]
    scale: 0

  simulator:
    <<: *gridcls
    command: [produce, --simulate, --realtime, --partitions, "6"]
    healthcheck:
      disable: true

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:11.6.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  kafka:
  state:
  prometheus:
  alertmanager:
  grafana:
