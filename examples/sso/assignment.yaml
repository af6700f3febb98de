# Every seed that grants this namespace and has the label sso=on gets the settings: a plain one in its own
# namespace sso, a hosted one on its host, where its control plane reads them.
apiVersion: v1
kind: Namespace
metadata:
  name: identity
---
apiVersion: sower.dev/v1alpha1
kind: Placement
metadata:
  name: sso
  namespace: identity
spec:
  predicates:
  - labelSelector:
      matchLabels:
        sso: "on"
---
apiVersion: sower.dev/v1alpha1
kind: Assignment
metadata:
  name: sso
  namespace: identity
spec:
  placement: sso
  install:
    package: sso
  strategies: [Direct, Hosted]
