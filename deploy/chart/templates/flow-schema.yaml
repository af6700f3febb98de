{{- if .Values.flowSchema.enabled }}
# A renewal must not queue behind sower's other requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ .Release.Namespace }}.{{ include "sower.name" . }}
  labels:
    {{- include "sower.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 300
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: {{ include "sower.name" . }}, namespace: {{ quote .Release.Namespace }}}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: [{{ quote .Release.Namespace }}]
      verbs: [get, list, create, update, delete]
{{- end }}
