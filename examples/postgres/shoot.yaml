apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
# A team asks for a database on one seed.
apiVersion: sower.dev/v1alpha1
kind: Shoot
metadata:
  name: shop
  namespace: team-a
spec:
  seedName: seed-1
  requires:
  - kind: Cluster
    type: postgres
    name: db
    spec:
      instances: 3
      storage: {size: 1Gi}
