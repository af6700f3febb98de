# Alertmanager: sower's alerts go to a webhook, as JSON. One about a Package has the labels package, version, runs,
# seeds, cause and command, and the same in words in its annotations.
route:
  receiver: webhook
  group_by: [alertname, package]
  group_wait: 10s
receivers:
- name: webhook
  webhook_configs:
  - url: https://hooks.example.com/sower
    send_resolved: true
