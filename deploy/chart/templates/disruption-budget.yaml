apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sower.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sower.selector" . | nindent 6 }}
