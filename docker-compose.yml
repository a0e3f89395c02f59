# One machine's rerail. Every published port is on loopback. See docs/deploy.md.
name: rerail

x-rerail: &rerail
  build: .
  restart: unless-stopped
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

x-addresses: &addresses
  RERAIL_KAFKA: kafka:19092
  RERAIL_REDIS: redis://redis:6379/0

x-metrics-answer: &metrics-answer
  test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/metrics', timeout=4)"]
  interval: 10s
  start_period: 30s

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,INSIDE://0.0.0.0:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 60s

  worker:
    <<: *rerail
    command: [worker]
    environment:
      <<: *addresses
      RERAIL_METRICS: 0.0.0.0:9464
    healthcheck: *metrics-answer

  archiver:
    <<: *rerail
    command: [archiver]
    volumes: ["archive:/archive"]
    environment:
      <<: *addresses
      RERAIL_ARCHIVE: /archive
      RERAIL_METRICS: 0.0.0.0:9464
    healthcheck: *metrics-answer

  server:
    <<: *rerail
    command: [serve, --host, 0.0.0.0, --port, "8747"]
    ports: ["127.0.0.1:8747:8747"]
    environment:
      <<: *addresses
      RERAIL_OPERATOR_TOKEN: ${RERAIL_OPERATOR_TOKEN:-}
      RERAIL_AGENT_TOKEN: ${RERAIL_AGENT_TOKEN:-}
      RERAIL_WEBHOOK_URL: ${RERAIL_WEBHOOK_URL:-}
      RERAIL_PUBLIC_URL: ${RERAIL_PUBLIC_URL:-}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8747/healthz', timeout=8)"]
      interval: 10s
      start_period: 30s

volumes:
  kafka:
  redis:
  archive:
