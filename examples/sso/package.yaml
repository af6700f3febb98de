# The single-sign-on settings of one cluster. The identity team may place them, from its own namespace.
apiVersion: sower.dev/v1alpha1
kind: Package
metadata:
  name: sso
spec:
  namespace: sso
  assignableFrom: [identity]
  source:
    manifests: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: sso
      data:
        issuer: https://login.example.com
        clientID: ${seed.name}
        redirectURI: https://oauth.${seed.claims.domain:-example.com}/callback/${seed.name}
