{{- if .Values.networkPolicy.enabled }}
# Egress is left open: sower connects to every seed and to the registries and Git servers that are named.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sower.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sower.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: mesh}]
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: sower
  - ports: [{port: http}]
    {{- with .Values.networkPolicy.httpFrom }}
    from: {{ toJson . }}
    {{- end }}
  {{- if .Values.listener.enabled }}
  - ports: [{port: listener}]
    {{- with .Values.networkPolicy.listenerFrom }}
    from: {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
