# Needs two Packages:
#   sower package hello hello/ | kubectl apply --server-side -f -
#   sower package node-agent node-agent.yaml | kubectl apply --server-side -f -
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
    values:
      greeting: Hello from ${seed.name}
      tag: ${seed.labels.hello-tag:-stable}
  - package: node-agent
    namespace: kube-system
    featureGate: NodeAgent
