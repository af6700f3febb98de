{{- if .Values.webhooks.enabled }}
# Route only /webhooks/ to it from outside: the same port has /metrics.
apiVersion: v1
kind: Service
metadata:
  {{- include "sower.metadata" (list . "-webhooks") | nindent 2 }}
spec:
  selector:
    {{- include "sower.selector" . | nindent 4 }}
  ports:
  - {name: http, port: 8080, targetPort: http}
{{- end }}
