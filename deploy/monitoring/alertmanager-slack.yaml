# Alertmanager: sower's alerts go to Slack. Those about a Package have all that a person needs to act.
route:
  receiver: slack
  group_by: [alertname, package]
  group_wait: 10s
receivers:
- name: slack
  slack_configs:
  - api_url: https://hooks.slack.com/services/YOUR/WEBHOOK
    channel: '#platform'
    send_resolved: true
    title: '{{ if eq .Status "resolved" }}Over: {{ end }}{{ .CommonLabels.alertname }} {{ .CommonLabels.package }}'
    fallback: '{{ .CommonLabels.alertname }} {{ .CommonLabels.package }}'
    # A cause quotes seeds and charts. Escaped, it can neither notify a channel nor pass for a link.
    text: |-
      {{ range .Alerts -}}
      {{ printf "%s\n%s" .Annotations.summary .Annotations.description | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
      {{ end }}
    link_names: false
    mrkdwn_in: [pretext]
