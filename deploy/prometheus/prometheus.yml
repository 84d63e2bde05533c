global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: segeval
    authorization:
      credentials_file: /run/secrets/segeval_token
    static_configs:
      - targets: [segeval:8470]
