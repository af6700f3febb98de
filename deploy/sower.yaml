# Generated from the chart by deploy/generate.
apiVersion: v1
kind: Namespace
metadata:
  name: sower-system
---
# Source: sower/templates/network-policy.yaml
# Egress is left open: sower connects to every seed and to the registries and Git servers that are named.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sower
  namespace: "sower-system"
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sower
      app.kubernetes.io/instance: "sower"
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: mesh}]
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: sower
  - ports: [{port: http}]
  - ports: [{port: listener}]

---
# Source: sower/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sower
  namespace: "sower-system"
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sower
      app.kubernetes.io/instance: "sower"

---
# Source: sower/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sower
  namespace: "sower-system"
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
---
# Source: sower/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sower-system:sower
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
rules:
- apiGroups: [sower.dev]
  resources: [assignments, backupbuckets, backupentries, configurations, demandrules, discoveries, installations, modulesets, moduletemplates, packagerevisions, packages, placements, registrations, repositories, seeds, shoots, strategies, watchers]
  verbs: [get, list, watch]
- apiGroups: [sower.dev]
  resources: [assignments/status, backupbuckets/status, backupentries/status, configurations/status, demandrules/status, discoveries/status, installations/status, modulesets/status, moduletemplates/status, packages/status, placements/status, registrations/status, repositories/status, seeds/status, shoots/status, strategies/status, watchers/status]
  verbs: [patch]
# For finalizers.
- apiGroups: [sower.dev]
  resources: [assignments, backupbuckets, backupentries, moduletemplates, modulesets, packages, registrations, repositories, seeds, shoots, watchers, installations, strategies]
  verbs: [patch]
- apiGroups: [sower.dev]
  resources: [installations, placements, strategies]
  verbs: [create, update, delete]
- apiGroups: [sower.dev]
  resources: [packagerevisions]
  verbs: [create, delete]
# For a Repository's `sync`, and for the Seeds of Discoveries.
- apiGroups: [sower.dev]
  resources: [assignments, backupbuckets, backupentries, moduletemplates, modulesets, packages, registrations, repositories, seeds, shoots, watchers, configurations, demandrules, discoveries, placements]
  verbs: [create, patch, delete]
# sower installs its own CRDs, so uninstalling this chart deletes none of their objects.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [assignments.sower.dev, backupbuckets.sower.dev, backupentries.sower.dev, configurations.sower.dev, demandrules.sower.dev, discoveries.sower.dev, installations.sower.dev, modulesets.sower.dev, moduletemplates.sower.dev, packagerevisions.sower.dev, packages.sower.dev, placements.sower.dev, registrations.sower.dev, repositories.sower.dev, seeds.sower.dev, shoots.sower.dev, strategies.sower.dev, watchers.sower.dev, inquiries.sower.dev]
  verbs: [get, create, patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
# To adopt nothing that one of these would fight for.
- {apiGroups: [argoproj.io], resources: [applications], verbs: [list]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [list]}
- {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list]}
- {apiGroups: [config.projectsveltos.io], resources: [clustersummaries], verbs: [list]}
---
# Source: sower/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sower-system:sower
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sower-system:sower"}
subjects:
- {kind: ServiceAccount, name: sower, namespace: "sower-system"}

---
# Source: sower/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sower
  namespace: "sower-system"
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
# Kubeconfigs and values to read; snapshots of values, chunks and two authorities to keep.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [sower-listener-ca, sower-mesh-ca]
  verbs: [update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [sower.dev]
  resources: [inquiries]
  verbs: [get, list, watch, delete]
- apiGroups: [sower.dev]
  resources: [inquiries/status]
  verbs: [patch]
---
# Source: sower/templates/rbac.yaml
# Bind it to those who may run `sower tree` and `sower requeue`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sower-inquirer
  namespace: "sower-system"
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
rules:
- apiGroups: [sower.dev]
  resources: [inquiries]
  verbs: [get, list, watch, create, delete]
---
# Source: sower/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sower
  namespace: "sower-system"
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sower}
subjects:
- {kind: ServiceAccount, name: sower, namespace: "sower-system"}
---
# Source: sower/templates/listener.yaml
apiVersion: v1
kind: Service
metadata:
  name: sower-listener
  namespace: "sower-system"
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
  ports:
  - name: listener
    port: 8082
    targetPort: listener

---
# Source: sower/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sower
  namespace: "sower-system"
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: sower
      app.kubernetes.io/instance: "sower"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: sower
        app.kubernetes.io/name: sower
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: sower
      # A Service's variables could be taken for sower's own, which begin with SOWER_ too.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: sower
            app.kubernetes.io/instance: "sower"
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: sower
            app.kubernetes.io/instance: "sower"
      containers:
      - name: sower
        image: "sower:0.2.0"
        imagePullPolicy: IfNotPresent
        command: [sower]
        args:
        - run
        - --namespace=sower-system
        - --replica-name=$(POD_NAME)
        - --http=$(POD_IP):8080
        - --mesh=$(POD_IP):8081
        - --removal-grace=30s
        - --lease-duration=10s
        - --log-level=info
        - --listen=$(POD_IP):8082
        - "--listen-url=https://sower-listener.sower-system.svc:8082"
        - "--reporter-image=sower:0.2.0"
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: http, containerPort: 8080}
        - {name: mesh, containerPort: 8081}
        - {name: listener, containerPort: 8082}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 3
          timeoutSeconds: 3
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 100m
            memory: 256Mi
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      # helm and git work here. In memory, so that logins and values from Secrets reach no disk.
      - name: tmp
        emptyDir: {medium: Memory, sizeLimit: 768Mi}

---
# Source: sower/templates/flow-schema.yaml
# A renewal must not queue behind sower's other requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sower-system.sower
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 300
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: sower, namespace: "sower-system"}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: ["sower-system"]
      verbs: [get, list, watch, create, update, delete]
---
# Source: sower/templates/flow-schema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sower-system.sower.fleet
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
spec:
  priorityLevelConfiguration: {name: sower-system.sower}
  matchingPrecedence: 1000
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: sower, namespace: "sower-system"}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}

---
# Source: sower/templates/flow-schema.yaml
# A large fleet's writes wait in a queue of their own, and take no more than this share of the API server.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: sower-system.sower
  labels:
    app.kubernetes.io/name: sower
    app.kubernetes.io/instance: "sower"
    app.kubernetes.io/version: "0.2.0"
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 50
    lendablePercent: 50
    limitResponse:
      type: Queue
      # All replicas are one user, so one queue serves. It has room for all that they have in flight.
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 1000}
