global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # One job for each installation, with its hub, workers and bridges. The name must start with "gridcls".
  - job_name: gridcls
    static_configs:
      - targets: ["gridcls:9464"]
    # Compose gives this name an address for every worker.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
