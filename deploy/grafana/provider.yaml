apiVersion: 1
providers:
  - {name: segeval, type: file, options: {path: /etc/grafana/dashboards}}
