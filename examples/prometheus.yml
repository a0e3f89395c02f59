# Scrapes the services of docker-compose.yml from inside its network. See docs/monitoring.md.
global:
  scrape_interval: 15s

rule_files: [prometheus_alerts.yml]

scrape_configs:
  - job_name: rerail-worker
    dns_sd_configs: [{names: [worker], type: A, port: 9464}] # finds each replica
  - job_name: rerail-archiver
    dns_sd_configs: [{names: [archiver], type: A, port: 9464}]
  - job_name: rerail-server
    static_configs: [{targets: ["server:8747"]}]
    authorization: {credentials_file: /run/secrets/rerail_agent_token}
