# For sower's chart: the right to read what rules.yaml names.
rbac:
  demand:
  - apiGroups: [core.gardener.cloud]
    resources: [backupbuckets, backupentries, seeds, shoots]
