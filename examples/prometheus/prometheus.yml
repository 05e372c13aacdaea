# Scrapes one cluster. docs/guides/monitor-with-prometheus.md says where the two files come from.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: starling
    scheme: https
    authorization:
      credentials_file: token
    # Leave this out for a cluster on AWS, whose certificate the system trusts.
    tls_config:
      ca_file: ca.pem
    static_configs:
      - targets: [starling.example.com:2378]
