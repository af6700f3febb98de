apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-agent
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-agent
spec:
  selector:
    matchLabels: {app: node-agent}
  template:
    metadata:
      labels: {app: node-agent}
    spec:
      serviceAccountName: node-agent
      containers:
      - name: agent
        image: busybox:stable
        command: [sleep, infinity]
        env:
        - name: CLUSTER
          value: ${seed.name}
        - name: STAGE
          value: ${seed.labels.env:-dev}
