apiVersion: 1
providers:
  - name: gridcls
    folder: gridcls
    type: file
    options:
      path: /etc/grafana/dashboards
