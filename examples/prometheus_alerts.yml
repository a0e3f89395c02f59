# Alert rules for the jobs in prometheus.yml. See docs/monitoring.md.
#
# A counter with labels does not exist until its first count, which increase() would miss. Where one count matters,
# `x > 0 unless x == x offset 15m` is used: x is new or has changed.
groups:
  - name: rerail-worker
    rules:
      - alert: RerailNoWorker
        expr: absent(up{job="rerail-worker"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No worker is up. Agents run on, unwatched."}
      - alert: RerailWorkerBehind
        expr: sum(rerail_lag_events{job="rerail-worker"}) > 10000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Workers are far behind the steps topic. Add workers, up to one for each partition."}
      - alert: RerailDecisionsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(rerail_latency_seconds_bucket{job="rerail-worker"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Decisions take more than a second, so hints may reach agents a turn late."}
      - alert: RerailDeadLetters
        expr: increase(rerail_dead_letters_total{job="rerail-worker"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Some events cannot be read. The dead-letter topic has each with its reason."}
      - alert: RerailSettingsDiffer
        expr: max(rerail_settings_version{job="rerail-worker"}) != min(rerail_settings_version{job="rerail-worker"})
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A worker has not taken up the latest settings. Its log says why."}
      - alert: RerailManyPauses
        expr: sum(increase(rerail_decisions_total{action="pause"}[15m])) > 20
        labels: {severity: warning}
        annotations: {summary: "Many runs are being paused. Look for a broken tool, or a change of settings to roll back."}

  - name: rerail-consumers
    rules:
      - alert: RerailEventsLost
        expr: rerail_lost_events_total > 0 unless rerail_lost_events_total == rerail_lost_events_total offset 15m
        labels: {severity: critical}
        annotations: {summary: "Kafka dropped events before they were read. Raise the topic's retention."}
      - alert: RerailCannotReachStore
        expr: increase(rerail_retries_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Kafka or Redis does not answer. Events wait in Kafka until it does."}

  - name: rerail-archiver
    rules:
      - alert: RerailNoArchiver
        expr: absent(up{job="rerail-archiver"} == 1)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "No archiver is up. It must be back before Kafka's retention runs out."}
      - alert: RerailArchiveDiskLow
        expr: rerail_archive_free_bytes{job="rerail-archiver"} < 5e9
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The archive's disk has less than 5 GB left."}
      - alert: RerailArchiveDropsFailures
        expr: increase(rerail_archive_capped_total{reason=~"failed|flagged|mutation"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "A ceiling dropped failed runs or mutations. See archive.max_failures and max_mutations."}
      - alert: RerailArchiveUnjudged
        expr: increase(rerail_archive_runs_total{kept="unjudged"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "Runs were archived whole because no worker judged them in time."}

  - name: rerail-server
    rules:
      - alert: RerailNoServer
        expr: absent(up{job="rerail-server"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No server is up: no console, webhook, or steps by HTTP."}
      - alert: RerailServerErrors
        expr: >-
          sum(rate(rerail_server_requests_total{status=~"5.."}[5m])) / sum(rate(rerail_server_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "More than 5% of requests fail. /healthz says whether Kafka or Redis is down."}
      - alert: RerailWebhookUnsent
        expr: >-
          rerail_server_webhooks_total{outcome!="sent"} > 0
          unless rerail_server_webhooks_total == rerail_server_webhooks_total offset 15m
        labels: {severity: warning}
        annotations: {summary: "Notices were not sent, so a paused run may be waiting unseen."}
