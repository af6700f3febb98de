{{- if .Values.listener.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "sower.metadata" (list . "-listener") | nindent 2 }}
  {{- with .Values.listener.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.listener.service.type }}
  selector:
    {{- include "sower.selector" . | nindent 4 }}
  ports:
  - name: listener
    port: {{ .Values.listener.service.port }}
    targetPort: listener
    {{- with .Values.listener.service.nodePort }}
    nodePort: {{ . }}
    {{- end }}
{{- end }}
