# The platform team offers Postgres. Nothing is installed until a Shoot asks for it.
apiVersion: sower.dev/v1alpha1
kind: Registration
metadata:
  name: postgres
spec:
  install:
    package: cloudnative-pg
    namespace: cnpg-system
  resources:
  - kind: Cluster
    type: postgres
    apiVersion: postgresql.cnpg.io/v1
    validate:
    - rule: spec.instances <= 5
      message: at most five instances
    # Other fields choose images, accounts and Secrets, which is for the platform team to allow.
    - rule: spec.all(field, field in ['instances', 'storage'])
      message: only instances and storage may be set
