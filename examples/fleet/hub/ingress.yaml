# An ingress controller, on each seed that has an Ingress of its class.
apiVersion: sower.dev/v1alpha1
kind: Package
metadata:
  name: example-ingress
spec:
  source:
    git: {repository: example, path: addons/example-ingress}
---
apiVersion: sower.dev/v1alpha1
kind: Registration
metadata:
  name: example-ingress
spec:
  resources:
  - {kind: IngressClass, type: example}
  install: {package: example-ingress, namespace: example-ingress}
---
apiVersion: sower.dev/v1alpha1
kind: DemandRule
metadata:
  name: ingresses
spec:
  watch: {apiVersion: networking.k8s.io/v1, kind: Ingress}
  where: Seeds
  requires: "[?self.spec.?ingressClassName].map(class, {'kind': 'IngressClass', 'type': class})"
