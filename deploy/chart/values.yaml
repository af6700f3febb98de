# Every replica is active, and they share the seeds.
replicas: 3

# `sower image` makes it. Seeds with `observe: Push` run it too.
image:
  repository: sower
  tag: ""  # the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# These set the flags of `sower run` of the same names.
workerName: ""
removalGrace: 30s
leaseDuration: 10s
logLevel: info
cloudIdentity: []
allowExec: []
allowProxy: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
# Such as the OTEL_* variables.
env: []

# Takes the events that seeds push.
listener:
  enabled: true
  # Where seeds reach it. The default is the Service's name, which only the hub can resolve.
  url: ""
  # The networks of proxies that end TLS for it.
  proxies: []
  service:
    type: ClusterIP
    port: 8082
    nodePort: 0  # for NodePort and LoadBalancer; 0 lets the cluster choose
    annotations: {}

# A Service for the webhooks of Git servers.
webhooks:
  enabled: false

rbac:
  # A Seed with `hub: true` is the hub itself. Delivering there takes cluster-admin.
  hubIsSeed: false
  # Lets Watchers have routes through Istio or the Gateway API.
  gateways: false
  # The namespaces that Discoveries may read, by system. For clusterAPI and argoCD, that includes all Secrets there.
  discovery:
    argoCD: []
    clusterAPI: []
    clusterProfile: []
    gardener: []
  # The hub's kinds that DemandRules may list and watch, such as {apiGroups: [example.com], resources: [databases]}.
  demand: []

serviceAccount:
  annotations: {}

# Gives the Leases the API server's priority for leader election, and all other requests a priority level of their own.
flowSchema:
  enabled: true
  # That level's nominalConcurrencyShares. Kubernetes' own levels have 245 between them.
  shares: 50

networkPolicy:
  enabled: true
  # Who may reach each port, as the `from` of a NetworkPolicy. Empty means anyone.
  # The mesh is open to sower's own pods alone.
  httpFrom: []
  listenerFrom: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 2Gi

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
