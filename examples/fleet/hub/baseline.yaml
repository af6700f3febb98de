apiVersion: sower.dev/v1alpha1
kind: Configuration
metadata:
  name: baseline
spec:
  namespaceLabels:
    team: platform
  featureGates:
    NodeAgent: false
  components:
  - package: hello
    namespace: hello
  - package: node-agent
    namespace: kube-system
    featureGate: NodeAgent
