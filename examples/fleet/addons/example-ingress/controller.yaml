# It stands in for a controller, and routes nothing.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: example
spec:
  controller: example.com/ingress
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
spec:
  selector:
    matchLabels: {app: example-ingress}
  template:
    metadata:
      labels: {app: example-ingress}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: controller
        image: busybox:stable
        command: [sleep, infinity]
