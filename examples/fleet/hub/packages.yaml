apiVersion: sower.dev/v1alpha1
kind: Package
metadata:
  name: hello
spec:
  source:
    git: {repository: example, path: addons/hello}
  values:
    cluster: ${seed.name}
  valuesFrom:
  - {repository: example, path: "clusters/${seed.name}/hello.yaml", optional: true}
  rollout:
    progressDeadline: 10s
    waves:
    - seedSelector: {matchLabels: {env: canary}}
      soak: 5s
---
apiVersion: sower.dev/v1alpha1
kind: Package
metadata:
  name: node-agent
spec:
  source:
    git: {repository: example, path: addons/node-agent}
