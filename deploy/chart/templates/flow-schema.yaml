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
      verbs: [get, list, watch, create, update, delete]
---
# A large fleet's writes wait in a queue of their own, and take no more than this share of the API server.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ .Release.Namespace }}.{{ include "sower.name" . }}
  labels:
    {{- include "sower.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.flowSchema.shares }}
    lendablePercent: 50
    limitResponse:
      type: Queue
      # All replicas are one user, so one queue serves. It has room for all that they have in flight.
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 1000}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ .Release.Namespace }}.{{ include "sower.name" . }}.fleet
  labels:
    {{- include "sower.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ .Release.Namespace }}.{{ include "sower.name" . }}}
  matchingPrecedence: 1000
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: {{ include "sower.name" . }}, namespace: {{ quote .Release.Namespace }}}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
