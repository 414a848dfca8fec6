global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Each instance counts its own events, so list every one, never a load balancer.
  - job_name: tallybit
    static_configs:
      - targets: ["tallybit:8080"]
