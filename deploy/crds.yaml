---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 901ff34dd7754c7070b37f810cb2847a
    sower.dev/version: "0.2.0"
  name: seeds.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Seed
    plural: seeds
    singular: seed
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .status.replica
      name: Replica
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster on which sower keeps add-ons.
        properties:
          spec:
            description: How to reach the cluster, and facts about it.
            properties:
              agent:
                description: The cluster's agent dials the hub, and the hub has no credential for it.
                nullable: true
                type: object
              assignableFrom:
                description: The hub's namespaces, besides sower's own, whose Placements see it; `*` for all.
                items:
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                  type: string
                type: array
              claims:
                additionalProperties:
                  type: string
                description: Facts about the cluster, for `${seed.claims.KEY}`. Keys under `sower.dev/` are discovered.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - message: claims under sower.dev/ are discovered, and cannot be set
                  rule: self.all(key, !key.startsWith('sower.dev/'))
              deletionPolicy:
                default: Delete
                description: What deleting the Seed does to its add-ons. It may be changed during the deletion.
                enum:
                - Delete
                - Orphan
                type: string
              hostedOn:
                description: The Seed that runs its control plane. Assignments install for it there.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              hub:
                description: Whether the cluster is the hub itself.
                type: boolean
              kubeconfig:
                description: |-
                  The Secret, in sower's namespace on the hub, that holds the cluster's kubeconfig.
                  A Seed has one of this, `agent` and `hub`.
                nullable: true
                properties:
                  key:
                    default: kubeconfig
                    description: The key in its data.
                    type: string
                  secretName:
                    description: The Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - secretName
                type: object
              maintenance:
                description: "When Packages with `requiresDowntime` may be upgraded on it. Default: at any time."
                items:
                  description: A time of the week in which a seed may be disrupted.
                  properties:
                    begin:
                      description: When it opens, as HH:MM.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    days:
                      description: "The days on which it begins. Default: all."
                      items:
                        description: A day of the week.
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      type: array
                    end:
                      description: When it closes, as HH:MM. Unless that is later than `begin`, it is on the next day.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timeZone:
                      description: "A name such as Europe/Berlin. Default: UTC."
                      nullable: true
                      type: string
                  required:
                  - begin
                  - end
                  type: object
                type: array
              namespace:
                default: sower-system
                description: |-
                  The namespace on the cluster that holds sower's records, and the default target of an install.
                  It cannot change.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: namespace is immutable
                  rule: self == oldSelf
              observe:
                default: Watch
                description: "How sower learns of changes on the cluster: Watch, or Push, with which sower keeps no watch open there. An agent always watches."
                enum:
                - Watch
                - Push
                type: string
              overrides:
                description: Exceptions for single add-ons. Of several for one add-on, the last that fits counts.
                items:
                  description: Pins, changes or skips one add-on on one seed. It takes effect at once, whatever the gate says.
                  properties:
                    inputs:
                      description: "With `revision`: the install's values and the Secrets to stay at. `sower pin` writes them."
                      nullable: true
                      properties:
                        secrets:
                          description: Those of its copied Secrets.
                          items:
                            description: What one entry of `valuesFrom` or `secrets` gave.
                            properties:
                              entry:
                                description: Which entry, from 0.
                                format: int64
                                type: integer
                              perSeed:
                                description: Whether the entry names another Secret for each seed.
                                type: boolean
                              snapshot:
                                description: The immutable Secret, in sower's namespace on the hub, that has the values.
                                type: string
                            required:
                            - entry
                            - snapshot
                            type: object
                          type: array
                        values:
                          description: The Helm values of the install, with their placeholders.
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFrom:
                          description: The snapshots of its Secret values.
                          items:
                            description: What one entry of `valuesFrom` or `secrets` gave.
                            properties:
                              entry:
                                description: Which entry, from 0.
                                format: int64
                                type: integer
                              perSeed:
                                description: Whether the entry names another Secret for each seed.
                                type: boolean
                              snapshot:
                                description: The immutable Secret, in sower's namespace on the hub, that has the values.
                                type: string
                            required:
                            - entry
                            - snapshot
                            type: object
                          type: array
                      type: object
                    name:
                      description: The add-on's name on the seed.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: "Its namespace, where several have that name. Default: any."
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    package:
                      description: A Package to run in place of the one that is asked for.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    reason:
                      description: Why it is there, for people.
                      maxLength: 500
                      type: string
                    revision:
                      description: A PackageRevision to stay at.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    skip:
                      description: Whether the seed does without it. If it is installed, it is removed like anything else that is unwanted.
                      type: boolean
                    values:
                      description: Helm values, over all others. Strings may hold `${seed...}` placeholders.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
              requires:
                description: What the seed itself needs of Registrations.
                items:
                  description: A kind and a type of it, such as a Cluster of postgres.
                  properties:
                    kind:
                      description: The kind, such as Cluster.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    type:
                      description: The type, such as postgres. Types compare without regard to case.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - type
                  type: object
                type: array
              shootsFrom:
                description: The hub's namespaces, besides sower's own, whose Shoots and BackupEntries may be on it; `*` for all.
                items:
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                  type: string
                type: array
              shootsRequire:
                description: What every Shoot on it needs, besides its own list.
                items:
                  description: A kind and a type of it, such as a Cluster of postgres.
                  properties:
                    kind:
                      description: The kind, such as Cluster.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    type:
                      description: The type, such as postgres. Types compare without regard to case.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - type
                  type: object
                type: array
              taints:
                description: They keep Placements off it.
                items:
                  description: Keeps Placements off a seed.
                  properties:
                    effect:
                      default: NoSelect
                      description: NoSelect; NoSelectIfNew, which spares Placements that have chosen the seed; or PreferNoSelect.
                      enum:
                      - NoSelect
                      - NoSelectIfNew
                      - PreferNoSelect
                      type: string
                    key:
                      description: What it is about.
                      maxLength: 316
                      minLength: 1
                      type: string
                    timeAdded:
                      description: "From when `tolerationSeconds` counts. Default: when sower first saw the taint."
                      format: date-time
                      nullable: true
                      type: string
                    value:
                      description: Its value.
                      type: string
                  required:
                  - key
                  type: object
                maxItems: 64
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: What sower last saw of the cluster.
            nullable: true
            properties:
              agent:
                description: Its agent, if it has `spec.agent`.
                nullable: true
                properties:
                  version:
                    description: The version of sower that it ran when it was last connected.
                    nullable: true
                    type: string
                type: object
              claims:
                additionalProperties:
                  type: string
                description: The claims of the spec, and those discovered on the cluster, which are under `sower.dev/`.
                type: object
              clusterId:
                description: The UID of the cluster's kube-system namespace. sower acts on no other cluster under this name.
                nullable: true
                type: string
              conditions:
                description: Ready, Reconciling, Stalled and Reachable.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              demand:
                description: What the cluster's own objects ask for, under each DemandRule that reads them.
                items:
                  description: What the objects on one cluster ask for under one DemandRule.
                  properties:
                    digest:
                      description: The digest of the rule's `watch` and `requires`, as they were read with.
                      type: string
                    requires:
                      description: What is asked for.
                      items:
                        description: One kind and type, and who asks for it.
                        properties:
                          deliveredBy:
                            description: "If sower has delivered those objects: the field managers of their add-ons."
                            items:
                              type: string
                            type: array
                          kind:
                            description: The kind, such as Cluster.
                            maxLength: 63
                            pattern: ^[A-Za-z][A-Za-z0-9]*$
                            type: string
                          more:
                            description: Whether there are others.
                            type: boolean
                          objects:
                            description: The first three objects that ask, as NAME or NAMESPACE/NAME. One that sower has delivered goes by its add-on.
                            items:
                              type: string
                            type: array
                          type:
                            description: The type, such as postgres. Types compare without regard to case.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - kind
                        - objects
                        - type
                        type: object
                      type: array
                    rule:
                      description: The rule's name.
                      type: string
                    unknown:
                      description: Why more may be asked for than that.
                      nullable: true
                      properties:
                        message:
                          description: The cause, with an object if it is one's.
                          type: string
                        reason:
                          description: One word for programs.
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                  required:
                  - digest
                  - rule
                  type: object
                type: array
              departures:
                description: The last 20 add-ons that have left it, newest first.
                items:
                  description: An add-on that has left a seed, with the last release that it ran there.
                  properties:
                    appliedAt:
                      description: Since when.
                      format: date-time
                      type: string
                    at:
                      description: When its Installation was deleted.
                      format: date-time
                      type: string
                    orphan:
                      description: Whether its objects were left on the cluster.
                      type: boolean
                    package:
                      description: The Package's name.
                      type: string
                    place:
                      description: Its NAMESPACE/NAME.
                      type: string
                    revision:
                      description: The PackageRevision's name.
                      type: string
                    version:
                      description: Its chart version or commit. Plain manifests have neither.
                      nullable: true
                      type: string
                  required:
                  - appliedAt
                  - at
                  - package
                  - place
                  - revision
                  type: object
                type: array
              detached:
                description: The UID of the Seed's copy, which was deleted on the cluster. `sower confirm --seed` attaches it again.
                nullable: true
                type: string
              foundClusterId:
                description: The ID of another cluster that the kubeconfig now leads to. `sower confirm --seed` accepts it.
                nullable: true
                type: string
              installations:
                description: The cluster's Installations.
                nullable: true
                properties:
                  ready:
                    description: Those that are ready.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
              kubernetesVersion:
                description: The version of the cluster's API server.
                nullable: true
                type: string
              namespaceLabels:
                description: The keys of the labels that this hub has given the sower namespace. It removes no others.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              orphans:
                description: The first 50 records on the cluster for which the hub has no Installation. `sower confirm --seed --uninstall` removes them.
                items:
                  description: A record on a seed for which the hub has no Installation.
                  properties:
                    name:
                      description: The add-on's name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                    stays:
                      description: "Whether a confirmation leaves it in place: it is a tenant's object or a default resource, or one of those needs it."
                      type: boolean
                    token:
                      description: What a confirmation names, so that it releases no later record.
                      type: string
                  required:
                  - name
                  - namespace
                  - token
                  type: object
                type: array
              replica:
                description: The replica that serves it, or last did.
                nullable: true
                type: string
              taints:
                description: The taints of the spec, each with the time at which it was added.
                items:
                  description: Keeps Placements off a seed.
                  properties:
                    effect:
                      default: NoSelect
                      description: NoSelect; NoSelectIfNew, which spares Placements that have chosen the seed; or PreferNoSelect.
                      enum:
                      - NoSelect
                      - NoSelectIfNew
                      - PreferNoSelect
                      type: string
                    key:
                      description: What it is about.
                      maxLength: 316
                      minLength: 1
                      type: string
                    timeAdded:
                      description: "From when `tolerationSeconds` counts. Default: when sower first saw the taint."
                      format: date-time
                      nullable: true
                      type: string
                    value:
                      description: Its value.
                      type: string
                  required:
                  - key
                  type: object
                type: array
              traceparent:
                description: "While sower is traced: the span that wrote this status."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Seed
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
        - message: a seed cannot be hosted on itself
          rule: "!has(self.spec.hostedOn) || self.spec.hostedOn != self.metadata.name"
        - message: only a sower that knows agents may say which cluster this Seed is
          rule: "!has(self.spec.agent) || !has(self.status) || has(self.status.agent) || !has(self.status.clusterId) || (has(oldSelf.status) && has(oldSelf.status.clusterId) && self.status.clusterId == oldSelf.status.clusterId)"
    selectableFields:
    - jsonPath: .spec.hostedOn
    - jsonPath: .status.clusterId
    - jsonPath: .spec.kubeconfig.secretName
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 1e9a107554a886b46c5ce3bd7cccfc93
    sower.dev/version: "0.2.0"
  name: discoveries.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Discovery
    plural: discoveries
    singular: discovery
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.from
      name: From
      type: string
    - jsonPath: .status.clusters.total
      name: Clusters
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps a Seed for each cluster that another system knows.
        properties:
          spec:
            description: Where the clusters are listed, and what their Seeds get.
            properties:
              from:
                description: "The system that knows the clusters: ClusterAPI, ClusterProfile, ArgoCD or Gardener."
                enum:
                - ClusterAPI
                - ClusterProfile
                - ArgoCD
                - Gardener
                type: string
              namespaces:
                description: The hub's namespaces that are read. Whoever can write there can add a cluster to the fleet.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              providers:
                description: "For ClusterProfile: the credential plugin for each access provider. The first of these that a profile offers is used."
                items:
                  description: How to log in to the clusters of one access provider.
                  properties:
                    execConfig:
                      description: The `exec` entry of a kubeconfig's user. `--allow-exec` or `--cloud-identity` must serve it.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: Its name in a ClusterProfile's status.
                      type: string
                  required:
                  - execConfig
                  - name
                  type: object
                maxItems: 32
                type: array
              selector:
                default: {}
                description: "The labels of the objects that get a Seed. Default: any."
                properties:
                  matchExpressions:
                    description: Further requirements.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: At least one for In and NotIn; none for the other operators.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    type: object
                type: object
              template:
                default: {}
                description: Laid over what is found.
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels, over those that are copied.
                    type: object
                  spec:
                    description: The fields of a Seed's spec, but for `kubeconfig`, `hub` and `overrides`. Here `deletionPolicy` is Orphan by default.
                    properties:
                      agent:
                        description: The cluster's agent dials the hub, and the hub has no credential for it.
                        nullable: true
                        type: object
                      assignableFrom:
                        description: The hub's namespaces, besides sower's own, whose Placements see it; `*` for all.
                        items:
                          pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                          type: string
                        type: array
                      claims:
                        additionalProperties:
                          type: string
                        description: Facts about the cluster, for `${seed.claims.KEY}`. Keys under `sower.dev/` are discovered.
                        maxProperties: 256
                        type: object
                        x-kubernetes-validations:
                        - message: claims under sower.dev/ are discovered, and cannot be set
                          rule: self.all(key, !key.startsWith('sower.dev/'))
                      deletionPolicy:
                        description: What deleting the Seed does to its add-ons. It may be changed during the deletion.
                        enum:
                        - Delete
                        - Orphan
                        type: string
                      hostedOn:
                        description: The Seed that runs its control plane. Assignments install for it there.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      maintenance:
                        description: "When Packages with `requiresDowntime` may be upgraded on it. Default: at any time."
                        items:
                          description: A time of the week in which a seed may be disrupted.
                          properties:
                            begin:
                              description: When it opens, as HH:MM.
                              pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                              type: string
                            days:
                              description: "The days on which it begins. Default: all."
                              items:
                                description: A day of the week.
                                enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                                type: string
                              type: array
                            end:
                              description: When it closes, as HH:MM. Unless that is later than `begin`, it is on the next day.
                              pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                              type: string
                            timeZone:
                              description: "A name such as Europe/Berlin. Default: UTC."
                              nullable: true
                              type: string
                          required:
                          - begin
                          - end
                          type: object
                        type: array
                      namespace:
                        description: |-
                          The namespace on the cluster that holds sower's records, and the default target of an install.
                          It cannot change.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                        type: string
                      observe:
                        description: "How sower learns of changes on the cluster: Watch, or Push, with which sower keeps no watch open there. An agent always watches."
                        enum:
                        - Watch
                        - Push
                        type: string
                      requires:
                        description: What the seed itself needs of Registrations.
                        items:
                          description: A kind and a type of it, such as a Cluster of postgres.
                          properties:
                            kind:
                              description: The kind, such as Cluster.
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            type:
                              description: The type, such as postgres. Types compare without regard to case.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - kind
                          - type
                          type: object
                        type: array
                      shootsFrom:
                        description: The hub's namespaces, besides sower's own, whose Shoots and BackupEntries may be on it; `*` for all.
                        items:
                          pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                          type: string
                        type: array
                      shootsRequire:
                        description: What every Shoot on it needs, besides its own list.
                        items:
                          description: A kind and a type of it, such as a Cluster of postgres.
                          properties:
                            kind:
                              description: The kind, such as Cluster.
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            type:
                              description: The type, such as postgres. Types compare without regard to case.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - kind
                          - type
                          type: object
                        type: array
                      taints:
                        description: They keep Placements off it.
                        items:
                          description: Keeps Placements off a seed.
                          properties:
                            effect:
                              default: NoSelect
                              description: NoSelect; NoSelectIfNew, which spares Placements that have chosen the seed; or PreferNoSelect.
                              enum:
                              - NoSelect
                              - NoSelectIfNew
                              - PreferNoSelect
                              type: string
                            key:
                              description: What it is about.
                              maxLength: 316
                              minLength: 1
                              type: string
                            timeAdded:
                              description: "From when `tolerationSeconds` counts. Default: when sower first saw the taint."
                              format: date-time
                              nullable: true
                              type: string
                            value:
                              description: Its value.
                              type: string
                          required:
                          - key
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                type: object
            required:
            - from
            - namespaces
            type: object
          status:
            default:
              observedGeneration: -1
            description: How many clusters it has found, and whether each has a Seed.
            nullable: true
            properties:
              clusters:
                description: The clusters that it selects, and those of them that have a Seed.
                nullable: true
                properties:
                  ready:
                    description: Those that are ready.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
              conditions:
                description: Ready, Reconciling and Stalled. The message describes one cluster that has no Seed, and counts the rest.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Discovery
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 377db9d3231b91b121ac88e47dd017e1
    sower.dev/version: "0.2.0"
  name: repositories.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Repository
    plural: repositories
    singular: repository
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Git repository. It is polled once, however many Packages read it.
        properties:
          spec:
            description: Where a Git repository is, and which of its commits to follow. Secrets are in sower's namespace on the hub.
            properties:
              caSecret:
                description: A Secret whose `ca.crt` has signed the server's certificate.
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              interval:
                description: "How often to look. Default: 1m."
                nullable: true
                pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                type: string
              plainHttp:
                description: Allow an `http://` URL.
                type: boolean
              ref:
                default: {}
                description: "What to follow: one of `branch`, `tag`, `semver` and `commit`. Default: the remote's HEAD."
                maxProperties: 1
                properties:
                  branch:
                    description: The head of this branch.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  commit:
                    description: This commit, by its whole hash.
                    nullable: true
                    pattern: ^[0-9a-f]{40}([0-9a-f]{24})?$
                    type: string
                  semver:
                    description: The highest tag in this range, such as `>=1.2 <2`.
                    nullable: true
                    type: string
                  tag:
                    description: This tag.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              secretName:
                description: A Secret with `username` and `password`, or for SSH with `identity` and `known_hosts`.
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              sync:
                description: Applies the sower objects of one folder to the hub.
                nullable: true
                properties:
                  path:
                    description: The folder, from the top of the repository.
                    maxLength: 1024
                    minLength: 1
                    type: string
                  prune:
                    default: false
                    description: Whether to delete an object that it has applied, once the folder lacks it.
                    type: boolean
                required:
                - path
                type: object
              timeout:
                description: "How long one request to the server may take. Default: 1m."
                nullable: true
                pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                type: string
              url:
                description: "`https://HOST/PATH`, `ssh://USER@HOST/PATH` or `USER@HOST:PATH`. A login goes in `secretName`."
                maxLength: 1024
                pattern: ^(https?://[^@/?#]+/[^?#]*|ssh://([^@/:]+@)?[^@/]+/.*|[^@/:]+@[^@/:]+:[^@]+)$
                type: string
              verify:
                description: A Secret with SSH signers or OpenPGP keys. One of them must have signed the commit or the tag.
                nullable: true
                properties:
                  secretName:
                    description: Its name.
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - secretName
                type: object
              webhook:
                description: A Secret whose `token` lets the server's webhook ask for a look.
                nullable: true
                properties:
                  secretName:
                    description: Its name.
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - secretName
                type: object
            required:
            - url
            type: object
          status:
            default:
              observedGeneration: -1
            description: The commit that Packages read.
            nullable: true
            properties:
              acceptedUnder:
                description: The digest of the `url`, `ref` and `verify` under which it was accepted.
                nullable: true
                type: string
              applying:
                description: The commit whose objects `sync` is writing. Packages wait for it.
                nullable: true
                type: string
              commit:
                description: The last commit that was accepted.
                nullable: true
                type: string
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              recent:
                description: The last five commits that were accepted, newest first.
                items:
                  description: One commit, and who Git says has written it.
                  properties:
                    author:
                      description: Its author's name and address.
                      type: string
                    commit:
                      description: Its hash.
                      type: string
                  required:
                  - author
                  - commit
                  type: object
                type: array
              ref:
                description: The ref at which it was found, such as `refs/tags/v1.2.0`.
                nullable: true
                type: string
              requestedAt:
                description: The last value of the annotation `sower.dev/requested-at` that has led to a look.
                nullable: true
                type: string
              traceparent:
                description: "While sower is traced: the span that wrote this status."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Repository
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 818900b7f1ccd485203c662fc042c471
    sower.dev/version: "0.2.0"
  name: packages.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Package
    plural: packages
    singular: package
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.releases[0].version
      name: Wanted
      type: string
    - jsonPath: .status.releases[?(@.outcome=='Complete')].version
      name: Last good
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "An add-on: a Helm chart, a kustomization or plain manifests. It is installed where a Configuration, a Registration, a ModuleTemplate or an Assignment names it."
        properties:
          spec:
            description: What to install, and its defaults.
            properties:
              adopt:
                description: "Whether objects, or a Helm release, that are already there are taken over: Never, IfUnchanged or Always."
                enum:
                - Never
                - IfUnchanged
                - Always
                type: string
              assignableFrom:
                description: The hub's namespaces, besides sower's own, whose Assignments may use it; `*` for all.
                items:
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                  type: string
                type: array
              dependsOn:
                description: |-
                  Names of Installations on the same seed. They are healthy before this is installed or upgraded,
                  and are removed after it.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                type: array
              extraManifests:
                description: More objects as YAML documents, which come and go with the rest. Strings may hold `${seed...}` placeholders.
                nullable: true
                type: string
              health:
                description: Rules of health, in place of the built-in ones.
                items:
                  description: When objects of one kind are healthy, in CEL over `metadata`, `spec`, `status` and `self`.
                  properties:
                    failed:
                      description: True when one has failed.
                      maxLength: 1024
                      nullable: true
                      type: string
                    kind:
                      description: The kind of the objects.
                      type: string
                    ready:
                      description: True when one is healthy.
                      maxLength: 1024
                      type: string
                  required:
                  - kind
                  - ready
                  type: object
                type: array
              historyLimit:
                description: "How many releases and orders `sower history` keeps of it, also for each seed. Default: 20."
                format: int64
                maximum: 50.0
                minimum: 2.0
                nullable: true
                type: integer
              ignore:
                description: Fields that are set when their object is made, and then left as they are.
                items:
                  description: Fields that are left to others.
                  properties:
                    kind:
                      description: The kind of the objects.
                      type: string
                    name:
                      description: "The name of one of them. Default: all."
                      nullable: true
                      type: string
                    paths:
                      description: JSON pointers, such as `/spec/replicas`. `*` stands for every item of a list.
                      items:
                        pattern: ^/.+
                        type: string
                      minItems: 1
                      type: array
                  required:
                  - kind
                  - paths
                  type: object
                type: array
              namespace:
                description: The namespace to install into, unless the install names one. It may hold `${seed...}` placeholders.
                nullable: true
                type: string
              overlays:
                description: Values, patches or another source for the seeds that each selects. The last wins.
                items:
                  description: Values, patches or another source for some of the seeds.
                  properties:
                    patches:
                      description: Changes to the rendered objects, after the Package's own.
                      items:
                        description: A change to rendered objects, hooks included.
                        properties:
                          optional:
                            description: Whether there may be no such object.
                            type: boolean
                          patch:
                            description: A map, which is merged into each, or a list, which is a JSON patch. Strings may hold `${seed...}` placeholders.
                            x-kubernetes-preserve-unknown-fields: true
                          target:
                            description: The objects.
                            properties:
                              group:
                                description: "Its API group. Default: any."
                                nullable: true
                                type: string
                              kind:
                                description: Their kind. With `labelSelector`, it may be left out for any.
                                minLength: 1
                                type: string
                              labelSelector:
                                description: Their labels, as for `kubectl -l`, such as `app=web,tier!=cache`.
                                maxLength: 1024
                                minLength: 1
                                nullable: true
                                type: string
                              name:
                                description: "Their name. Default: any."
                                nullable: true
                                type: string
                              namespace:
                                description: "Their namespace. Default: any."
                                nullable: true
                                type: string
                            type: object
                        required:
                        - patch
                        - target
                        type: object
                      type: array
                    seedSelector:
                      default: {}
                      description: "The seeds. Default: all."
                      properties:
                        matchExpressions:
                          description: Further requirements.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: At least one for In and NotIn; none for the other operators.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have these values.
                          type: object
                      type: object
                    source:
                      description: Fields that are laid over the Package's source. Of the overlays that select a seed, the last with one counts.
                      maxProperties: 1
                      minProperties: 1
                      nullable: true
                      properties:
                        git:
                          description: Over `source.git`.
                          nullable: true
                          properties:
                            path:
                              description: Another path.
                              maxLength: 1024
                              nullable: true
                              type: string
                            repository:
                              description: Another Repository, as for another branch.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          type: object
                        helm:
                          description: Over `source.helm`.
                          nullable: true
                          properties:
                            chart:
                              description: Another chart of the chart repository.
                              nullable: true
                              type: string
                            oci:
                              description: Another reference in a registry.
                              nullable: true
                              pattern: ^oci://
                              type: string
                            repository:
                              description: Another chart repository.
                              nullable: true
                              pattern: ^https?://[^@/]+(/|$)
                              type: string
                            version:
                              description: Another version or range.
                              nullable: true
                              type: string
                          type: object
                        oci:
                          description: Over `source.oci`.
                          nullable: true
                          properties:
                            ref:
                              description: Its reference.
                              type: string
                          required:
                          - ref
                          type: object
                      type: object
                    values:
                      default: {}
                      description: Helm values. Strings may hold `${seed...}` placeholders.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              overridable:
                description: JSON pointers to the values that those Assignments may set, with all below them.
                items:
                  pattern: ^/.+
                  type: string
                type: array
              patches:
                description: Changes to the rendered objects and hooks, in order.
                items:
                  description: A change to rendered objects, hooks included.
                  properties:
                    optional:
                      description: Whether there may be no such object.
                      type: boolean
                    patch:
                      description: A map, which is merged into each, or a list, which is a JSON patch. Strings may hold `${seed...}` placeholders.
                      x-kubernetes-preserve-unknown-fields: true
                    target:
                      description: The objects.
                      properties:
                        group:
                          description: "Its API group. Default: any."
                          nullable: true
                          type: string
                        kind:
                          description: Their kind. With `labelSelector`, it may be left out for any.
                          minLength: 1
                          type: string
                        labelSelector:
                          description: Their labels, as for `kubectl -l`, such as `app=web,tier!=cache`.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        name:
                          description: "Their name. Default: any."
                          nullable: true
                          type: string
                        namespace:
                          description: "Their namespace. Default: any."
                          nullable: true
                          type: string
                      type: object
                  required:
                  - patch
                  - target
                  type: object
                type: array
              prune:
                description: "With false, none of its objects is ever deleted: neither one that a release drops, nor at an uninstall. Default: true."
                nullable: true
                type: boolean
              removal:
                description: What happens where nothing wants it any more.
                nullable: true
                properties:
                  holdAbove:
                    default: 10
                    description: |-
                      When more seeds than this would lose it within ten minutes, none does until `sower confirm`: a number, or a
                      share of the seeds that have it, such as 25%.
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[1-9]?[0-9])%$
                    x-kubernetes-int-or-string: true
                  policy:
                    default: Delete
                    description: Delete; Confirm, to wait for `sower confirm` each time; or Orphan, to leave the objects in place.
                    enum:
                    - Delete
                    - Confirm
                    - Orphan
                    type: string
                type: object
              requiresDowntime:
                description: Whether a seed that has maintenance windows is upgraded only inside them.
                type: boolean
              rollout:
                description: "How a change goes through the fleet. Default: to all seeds at once, without rollback."
                nullable: true
                properties:
                  maxFailures:
                    description: "How many seeds may fail without the rollout failing: a number, or a share such as 10%. Default: 0."
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[1-9]?[0-9])%$
                    x-kubernetes-int-or-string: true
                  onFailure:
                    default: Rollback
                    description: Rollback, or Pause to leave every seed as it is.
                    enum:
                    - Rollback
                    - Pause
                    type: string
                  progressDeadline:
                    default: 10m
                    description: How long a seed may be unhealthy at the new release before it has failed.
                    pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                    type: string
                  waves:
                    description: In order. A seed is in the first wave that selects it, and the rest come last.
                    items:
                      description: Seeds that take a change together.
                      properties:
                        manual:
                          default: false
                          description: Whether the rollout then waits for `sower rollout promote`.
                          type: boolean
                        maxConcurrent:
                          description: "How many of them may be changing at once: a number, or a share such as 25%. Default: all."
                          minimum: 1.0
                          nullable: true
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        seedSelector:
                          default: {}
                          description: "Its seeds. Default: all that are in no earlier wave."
                          properties:
                            matchExpressions:
                              description: Further requirements.
                              items:
                                description: A requirement on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: At least one for In and NotIn; none for the other operators.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must have these values.
                              type: object
                          type: object
                        soak:
                          description: How long they must all stay healthy before the rollout goes on.
                          nullable: true
                          pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                          type: string
                      type: object
                    maxItems: 20
                    type: array
                type: object
              secrets:
                description: Secrets that are copied from sower's namespace on the hub into the target namespace.
                items:
                  description: A Secret in sower's namespace on the hub, of which the target namespace gets a copy.
                  properties:
                    from:
                      description: Its name on the hub. It may hold `${seed...}` placeholders.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    name:
                      description: "The name of the copy. Default: the same."
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                    optional:
                      description: Whether the Secret may be missing.
                      type: boolean
                  required:
                  - from
                  type: object
                maxItems: 16
                type: array
              skipCrds:
                description: Whether to leave out the CRDs of a chart's `crds/`.
                type: boolean
              source:
                description: "Where the objects come from: exactly one of `git`, `helm`, `oci`, `manifests` and `chunks`."
                properties:
                  chunks:
                    description: A chart or manifests that are too large for a Package. `sower package` makes it, with its Secrets.
                    nullable: true
                    properties:
                      chart:
                        default: false
                        description: Whether it is a chart.
                        type: boolean
                      count:
                        description: How many Secrets they take.
                        format: int64
                        maximum: 16.0
                        minimum: 1.0
                        type: integer
                      digest:
                        description: The digest of all the bytes.
                        pattern: ^[0-9a-f]{32}$
                        type: string
                    required:
                    - count
                    - digest
                    type: object
                  git:
                    description: A folder in a Repository.
                    nullable: true
                    properties:
                      caSecret:
                        description: "For a chart's dependencies: a Secret whose `ca.crt` is trusted besides the system's authorities."
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      path:
                        description: "The folder, from the top of the repository. It may hold `${seed...}` placeholders. Default: the top."
                        maxLength: 1024
                        type: string
                      pullSecret:
                        description: "For a chart's dependencies: a Secret with `.dockerconfigjson`, whose logins each go to their own host."
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      repository:
                        description: The Repository's name.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - repository
                    type: object
                  helm:
                    description: A Helm chart.
                    nullable: true
                    properties:
                      archive:
                        description: The chart's .tgz file in base64. `sower package` makes it.
                        nullable: true
                        type: string
                      caSecret:
                        description: A Secret whose `ca.crt` is trusted besides the system's authorities.
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      chart:
                        description: The chart's name in that repository.
                        nullable: true
                        type: string
                      interval:
                        description: How often to look for something newer. By default that is every 10 minutes for a range, and else never.
                        nullable: true
                        pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                        type: string
                      oci:
                        description: "The chart in a registry: `oci://HOST/PATH:VERSION`, or with `@sha256:...`, or `oci://HOST/PATH` with `version`."
                        nullable: true
                        pattern: ^oci://
                        type: string
                      plainHttp:
                        description: Speak to the registry without TLS.
                        type: boolean
                      pullSecret:
                        description: A Secret with `.dockerconfigjson`, or with `username` and `password`.
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      repository:
                        description: The URL of a chart repository.
                        nullable: true
                        pattern: ^https?://[^@/]+(/|$)
                        type: string
                      verify:
                        description: Who must have signed it with cosign. Only for what is in a registry.
                        maxProperties: 1
                        minProperties: 1
                        nullable: true
                        properties:
                          keyless:
                            description: The holder of a certificate from Sigstore.
                            nullable: true
                            properties:
                              identity:
                                description: The signer's address or URL. `*` stands for any text.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              issuer:
                                description: The URL of the OIDC issuer.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              trustedRoot:
                                description: A Secret with Sigstore's `trusted_root.json`.
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - identity
                            - issuer
                            - trustedRoot
                            type: object
                          secretName:
                            description: A Secret with public keys in PEM. Any one will do.
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        type: object
                      version:
                        description: Its exact version, or a range by Helm's rules, such as `>=1.2 <2`. It may hold `${seed...}` placeholders.
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of archive, oci and repository
                      rule: "[has(self.archive), has(self.oci), has(self.repository)].exists_one(given, given)"
                    - message: repository, chart and version go together; oci may have a version too
                      rule: has(self.repository) == has(self.chart) && (has(self.oci) || has(self.repository) == has(self.version))
                  manifests:
                    description: Kubernetes objects as YAML documents. Strings may hold `${seed...}` placeholders.
                    nullable: true
                    type: string
                  oci:
                    description: Manifests in an OCI registry.
                    nullable: true
                    properties:
                      caSecret:
                        description: A Secret whose `ca.crt` is trusted besides the system's authorities.
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      interval:
                        description: How often to look for something newer. By default that is every 10 minutes for a range, and else never.
                        nullable: true
                        pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                        type: string
                      layer:
                        description: The digest of the layer with the manifests, if the artifact has several.
                        nullable: true
                        pattern: ^sha(256|512):[0-9a-f]+$
                        type: string
                      plainHttp:
                        description: Speak to the registry without TLS.
                        type: boolean
                      pullSecret:
                        description: A Secret with `.dockerconfigjson`, or with `username` and `password`.
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      ref:
                        description: "`HOST/PATH:TAG` or `HOST/PATH@sha256:...`."
                        type: string
                      verify:
                        description: Who must have signed it with cosign. Only for what is in a registry.
                        maxProperties: 1
                        minProperties: 1
                        nullable: true
                        properties:
                          keyless:
                            description: The holder of a certificate from Sigstore.
                            nullable: true
                            properties:
                              identity:
                                description: The signer's address or URL. `*` stands for any text.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              issuer:
                                description: The URL of the OIDC issuer.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              trustedRoot:
                                description: A Secret with Sigstore's `trusted_root.json`.
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - identity
                            - issuer
                            - trustedRoot
                            type: object
                          secretName:
                            description: A Secret with public keys in PEM. Any one will do.
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        type: object
                    required:
                    - ref
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give exactly one of manifests, helm, oci, git and chunks
                  rule: "[has(self.manifests), has(self.helm), has(self.oci), has(self.git), has(self.chunks)].exists_one(given, given)"
              test:
                description: Whether to run the chart's test hooks once a release is healthy. It is not ready until they pass.
                type: boolean
              values:
                description: Helm values, over the chart's own. Strings may hold `${seed...}` placeholders.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: Helm values from files in Git, or from Secrets in sower's namespace on the hub, over `overlays`. The last wins.
                items:
                  description: "Helm values as YAML: one key of a Secret, or one file in a Repository."
                  properties:
                    key:
                      default: values.yaml
                      description: The key in its data.
                      maxLength: 253
                      pattern: ^[-._a-zA-Z0-9]+$
                      type: string
                    optional:
                      default: false
                      description: Whether the file, the Secret or the key may be missing.
                      type: boolean
                    path:
                      description: The file, from the top of the repository. It may hold `${seed...}` placeholders.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    repository:
                      description: The Repository's name.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    secretName:
                      description: The Secret's name. It may hold `${seed...}` placeholders.
                      maxLength: 1024
                      minLength: 1
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: give secretName, or repository and path
                    rule: has(self.secretName) != has(self.repository) && has(self.repository) == has(self.path)
                maxItems: 16
                type: array
            required:
            - source
            type: object
          status:
            default:
              observedGeneration: -1
            description: The package's snapshots, and what the gate has done with it.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled and Snapshotted, and Polled while that is false. It is not Ready during a rollout, or after a rollback.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              heldRemovals:
                description: The seeds on which its removal waits for `sower confirm`.
                nullable: true
                properties:
                  count:
                    description: All of them.
                    format: int64
                    type: integer
                  seeds:
                    description: At most ten names.
                    items:
                      type: string
                    type: array
                required:
                - count
                - seeds
                type: object
              history:
                description: The last ten revisions, newest first. These are kept, with any others in use.
                items:
                  type: string
                type: array
              lastOrder:
                description: The last order of `sower rollout`, and what came of it.
                nullable: true
                properties:
                  order:
                    description: The digest of the annotation `sower.dev/order`.
                    type: string
                  refused:
                    description: Why it was not carried out.
                    nullable: true
                    type: string
                required:
                - order
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              recentRemovals:
                description: The seeds that lost it lately, by minute. They count towards `holdAbove` for ten minutes.
                items:
                  description: Seeds whose removal was approved within one minute.
                  properties:
                    at:
                      description: When the last of them was.
                      format: date-time
                      type: string
                    others:
                      default: 0
                      description: How many more.
                      format: int64
                      type: integer
                    seeds:
                      default: []
                      description: Some by name, so that one seed counts once.
                      items:
                        type: string
                      type: array
                  required:
                  - at
                  type: object
                type: array
              rejected:
                description: Releases that failed or were undone, newest first. They are not tried again.
                items:
                  description: Releases that were given up together.
                  properties:
                    at:
                      description: When.
                      format: date-time
                      type: string
                    cause:
                      description: Why.
                      type: string
                    goodRevision:
                      description: The one that the seeds returned to.
                      type: string
                    releases:
                      description: The digests of the releases, as in `rollout.releases`.
                      items:
                        type: string
                      type: array
                    revision:
                      description: The PackageRevision that was tried.
                      type: string
                  required:
                  - at
                  - cause
                  - goodRevision
                  - releases
                  - revision
                  type: object
                type: array
              releases:
                description: Its last releases, newest first. Their revisions are kept too.
                items:
                  description: "One release of a Package: its revision, with the values and Secrets that were asked for."
                  properties:
                    at:
                      description: When it was asked for.
                      format: date-time
                      type: string
                    author:
                      description: The author of that commit.
                      nullable: true
                      type: string
                    cause:
                      description: Why it failed, or was rolled back.
                      type: string
                    changes:
                      description: How it differs from the one before. Of values, only the keys are named.
                      items:
                        type: string
                      type: array
                    commit:
                      description: The commit at which sower first saw it.
                      nullable: true
                      type: string
                    endedAt:
                      description: When it came to that.
                      format: date-time
                      nullable: true
                      type: string
                    failedOn:
                      description: The first few seeds on which it failed.
                      items:
                        type: string
                      type: array
                    installs:
                      description: The Secret, in sower's namespace, that keeps the values of its installs.
                      nullable: true
                      type: string
                    manager:
                      description: The field manager that last wrote the changed object, such as `kubectl`.
                      nullable: true
                      type: string
                    number:
                      description: It counts from 1.
                      format: int64
                      type: integer
                    origins:
                      description: The digests by which its entries in Installations' histories know it.
                      items:
                        type: string
                      type: array
                    outcome:
                      description: Progressing, Complete, Failed, RolledBack, Superseded or Unused.
                      enum:
                      - Progressing
                      - Complete
                      - Failed
                      - RolledBack
                      - Superseded
                      - Unused
                      type: string
                    revision:
                      description: The PackageRevision's name.
                      type: string
                    snapshots:
                      description: The snapshots of the Secrets that all seeds share. They are kept as long as it is.
                      items:
                        type: string
                      type: array
                    traceId:
                      description: "While sower is traced: the trace that brought it."
                      nullable: true
                      type: string
                    version:
                      description: Its chart version or commit.
                      nullable: true
                      type: string
                  required:
                  - at
                  - number
                  - outcome
                  - revision
                  type: object
                type: array
              revision:
                description: The PackageRevision of the last spec that was sound.
                nullable: true
                type: string
              rollout:
                description: The present rollout, or else the last.
                nullable: true
                properties:
                  acceptedFailures:
                    default: 0
                    description: How many failed seeds `sower rollout resume` has accepted.
                    format: int64
                    type: integer
                  behind:
                    description: Seeds that missed the last complete rollout, at most 100. They catch up without a soak or a manual step.
                    items:
                      type: string
                    type: array
                  catchUp:
                    description: Whether it only brings seeds that missed a complete rollout up to date.
                    type: boolean
                  cause:
                    description: Why it failed.
                    type: string
                  failedOn:
                    description: The first few seeds on which it has failed.
                    items:
                      type: string
                    type: array
                  id:
                    description: The Installations that it has touched have this in `spec.trial.rollout`.
                    type: string
                  passed:
                    description: How many waves it has passed.
                    format: int64
                    type: integer
                  releases:
                    description: The digests of the releases that it brings, without what differs from seed to seed.
                    items:
                      type: string
                    type: array
                  revisions:
                    description: Their revisions, for those that have something for each seed. Its `releases` do not tell such changes apart.
                    items:
                      type: string
                    type: array
                  selectors:
                    description: The digest of the waves' selectors.
                    type: string
                  startedAt:
                    description: When it began, or last took on another release.
                    format: date-time
                    type: string
                  state:
                    description: Progressing, Failed, RollingBack, Undoing, RolledBack or Complete.
                    enum:
                    - Progressing
                    - Failed
                    - RollingBack
                    - Undoing
                    - RolledBack
                    - Complete
                    type: string
                  target:
                    description: The number of the release in `status.releases` that `sower rollout undo --to` takes the seeds to.
                    format: int64
                    nullable: true
                    type: integer
                  waves:
                    description: How each wave stands. The last has the seeds that no other selects.
                    items:
                      description: The seeds of one wave. Each is in one of the counts below `seeds`.
                      properties:
                        away:
                          description: Unreachable or paused. They catch up later.
                          format: int64
                          type: integer
                        done:
                          description: Healthy at the new release, or not affected.
                          format: int64
                          type: integer
                        failed:
                          description: They failed at it.
                          format: int64
                          type: integer
                        seeds:
                          description: All that have the package.
                          format: int64
                          type: integer
                        updating:
                          description: They have been given it, and are not healthy yet.
                          format: int64
                          type: integer
                        waiting:
                          description: They have not been given it.
                          format: int64
                          type: integer
                      required:
                      - away
                      - done
                      - failed
                      - seeds
                      - updating
                      - waiting
                      type: object
                    type: array
                required:
                - id
                - passed
                - selectors
                - startedAt
                - state
                type: object
              traceparent:
                description: "While sower is traced: the span that wrote this status."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Package
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: debac0430822a823c777e049347d5fc7
    sower.dev/version: "0.2.0"
  name: packagerevisions.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: PackageRevision
    plural: packagerevisions
    singular: packagerevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.package
      name: Package
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An immutable snapshot of a Package, written by sower.
        properties:
          spec:
            description: The snapshot. It cannot change.
            properties:
              chart:
                description: Its chart, unless `fetched.sources` says that of each.
                nullable: true
                properties:
                  name:
                    description: Its name.
                    type: string
                  version:
                    description: Its version.
                    type: string
                required:
                - name
                - version
                type: object
              content:
                description: The Package's spec, without its policies.
                properties:
                  adopt:
                    description: "Whether objects, or a Helm release, that are already there are taken over: Never, IfUnchanged or Always."
                    enum:
                    - Never
                    - IfUnchanged
                    - Always
                    type: string
                  assignableFrom:
                    description: The hub's namespaces, besides sower's own, whose Assignments may use it; `*` for all.
                    items:
                      pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                      type: string
                    type: array
                  dependsOn:
                    description: |-
                      Names of Installations on the same seed. They are healthy before this is installed or upgraded,
                      and are removed after it.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    type: array
                  extraManifests:
                    description: More objects as YAML documents, which come and go with the rest. Strings may hold `${seed...}` placeholders.
                    nullable: true
                    type: string
                  health:
                    description: Rules of health, in place of the built-in ones.
                    items:
                      description: When objects of one kind are healthy, in CEL over `metadata`, `spec`, `status` and `self`.
                      properties:
                        failed:
                          description: True when one has failed.
                          maxLength: 1024
                          nullable: true
                          type: string
                        kind:
                          description: The kind of the objects.
                          type: string
                        ready:
                          description: True when one is healthy.
                          maxLength: 1024
                          type: string
                      required:
                      - kind
                      - ready
                      type: object
                    type: array
                  historyLimit:
                    description: "How many releases and orders `sower history` keeps of it, also for each seed. Default: 20."
                    format: int64
                    maximum: 50.0
                    minimum: 2.0
                    nullable: true
                    type: integer
                  ignore:
                    description: Fields that are set when their object is made, and then left as they are.
                    items:
                      description: Fields that are left to others.
                      properties:
                        kind:
                          description: The kind of the objects.
                          type: string
                        name:
                          description: "The name of one of them. Default: all."
                          nullable: true
                          type: string
                        paths:
                          description: JSON pointers, such as `/spec/replicas`. `*` stands for every item of a list.
                          items:
                            pattern: ^/.+
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - kind
                      - paths
                      type: object
                    type: array
                  namespace:
                    description: The namespace to install into, unless the install names one. It may hold `${seed...}` placeholders.
                    nullable: true
                    type: string
                  overlays:
                    description: Values, patches or another source for the seeds that each selects. The last wins.
                    items:
                      description: Values, patches or another source for some of the seeds.
                      properties:
                        patches:
                          description: Changes to the rendered objects, after the Package's own.
                          items:
                            description: A change to rendered objects, hooks included.
                            properties:
                              optional:
                                description: Whether there may be no such object.
                                type: boolean
                              patch:
                                description: A map, which is merged into each, or a list, which is a JSON patch. Strings may hold `${seed...}` placeholders.
                                x-kubernetes-preserve-unknown-fields: true
                              target:
                                description: The objects.
                                properties:
                                  group:
                                    description: "Its API group. Default: any."
                                    nullable: true
                                    type: string
                                  kind:
                                    description: Their kind. With `labelSelector`, it may be left out for any.
                                    minLength: 1
                                    type: string
                                  labelSelector:
                                    description: Their labels, as for `kubectl -l`, such as `app=web,tier!=cache`.
                                    maxLength: 1024
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  name:
                                    description: "Their name. Default: any."
                                    nullable: true
                                    type: string
                                  namespace:
                                    description: "Their namespace. Default: any."
                                    nullable: true
                                    type: string
                                type: object
                            required:
                            - patch
                            - target
                            type: object
                          type: array
                        seedSelector:
                          default: {}
                          description: "The seeds. Default: all."
                          properties:
                            matchExpressions:
                              description: Further requirements.
                              items:
                                description: A requirement on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: At least one for In and NotIn; none for the other operators.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must have these values.
                              type: object
                          type: object
                        source:
                          description: Fields that are laid over the Package's source. Of the overlays that select a seed, the last with one counts.
                          maxProperties: 1
                          minProperties: 1
                          nullable: true
                          properties:
                            git:
                              description: Over `source.git`.
                              nullable: true
                              properties:
                                path:
                                  description: Another path.
                                  maxLength: 1024
                                  nullable: true
                                  type: string
                                repository:
                                  description: Another Repository, as for another branch.
                                  maxLength: 63
                                  nullable: true
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  type: string
                              type: object
                            helm:
                              description: Over `source.helm`.
                              nullable: true
                              properties:
                                chart:
                                  description: Another chart of the chart repository.
                                  nullable: true
                                  type: string
                                oci:
                                  description: Another reference in a registry.
                                  nullable: true
                                  pattern: ^oci://
                                  type: string
                                repository:
                                  description: Another chart repository.
                                  nullable: true
                                  pattern: ^https?://[^@/]+(/|$)
                                  type: string
                                version:
                                  description: Another version or range.
                                  nullable: true
                                  type: string
                              type: object
                            oci:
                              description: Over `source.oci`.
                              nullable: true
                              properties:
                                ref:
                                  description: Its reference.
                                  type: string
                              required:
                              - ref
                              type: object
                          type: object
                        values:
                          default: {}
                          description: Helm values. Strings may hold `${seed...}` placeholders.
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    type: array
                  overridable:
                    description: JSON pointers to the values that those Assignments may set, with all below them.
                    items:
                      pattern: ^/.+
                      type: string
                    type: array
                  patches:
                    description: Changes to the rendered objects and hooks, in order.
                    items:
                      description: A change to rendered objects, hooks included.
                      properties:
                        optional:
                          description: Whether there may be no such object.
                          type: boolean
                        patch:
                          description: A map, which is merged into each, or a list, which is a JSON patch. Strings may hold `${seed...}` placeholders.
                          x-kubernetes-preserve-unknown-fields: true
                        target:
                          description: The objects.
                          properties:
                            group:
                              description: "Its API group. Default: any."
                              nullable: true
                              type: string
                            kind:
                              description: Their kind. With `labelSelector`, it may be left out for any.
                              minLength: 1
                              type: string
                            labelSelector:
                              description: Their labels, as for `kubectl -l`, such as `app=web,tier!=cache`.
                              maxLength: 1024
                              minLength: 1
                              nullable: true
                              type: string
                            name:
                              description: "Their name. Default: any."
                              nullable: true
                              type: string
                            namespace:
                              description: "Their namespace. Default: any."
                              nullable: true
                              type: string
                          type: object
                      required:
                      - patch
                      - target
                      type: object
                    type: array
                  prune:
                    description: "With false, none of its objects is ever deleted: neither one that a release drops, nor at an uninstall. Default: true."
                    nullable: true
                    type: boolean
                  removal:
                    description: What happens where nothing wants it any more.
                    nullable: true
                    properties:
                      holdAbove:
                        default: 10
                        description: |-
                          When more seeds than this would lose it within ten minutes, none does until `sower confirm`: a number, or a
                          share of the seeds that have it, such as 25%.
                        minimum: 0.0
                        nullable: true
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                      policy:
                        default: Delete
                        description: Delete; Confirm, to wait for `sower confirm` each time; or Orphan, to leave the objects in place.
                        enum:
                        - Delete
                        - Confirm
                        - Orphan
                        type: string
                    type: object
                  requiresDowntime:
                    description: Whether a seed that has maintenance windows is upgraded only inside them.
                    type: boolean
                  rollout:
                    description: "How a change goes through the fleet. Default: to all seeds at once, without rollback."
                    nullable: true
                    properties:
                      maxFailures:
                        description: "How many seeds may fail without the rollout failing: a number, or a share such as 10%. Default: 0."
                        minimum: 0.0
                        nullable: true
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                      onFailure:
                        default: Rollback
                        description: Rollback, or Pause to leave every seed as it is.
                        enum:
                        - Rollback
                        - Pause
                        type: string
                      progressDeadline:
                        default: 10m
                        description: How long a seed may be unhealthy at the new release before it has failed.
                        pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                        type: string
                      waves:
                        description: In order. A seed is in the first wave that selects it, and the rest come last.
                        items:
                          description: Seeds that take a change together.
                          properties:
                            manual:
                              default: false
                              description: Whether the rollout then waits for `sower rollout promote`.
                              type: boolean
                            maxConcurrent:
                              description: "How many of them may be changing at once: a number, or a share such as 25%. Default: all."
                              minimum: 1.0
                              nullable: true
                              pattern: ^(100|[1-9][0-9]?)%$
                              x-kubernetes-int-or-string: true
                            seedSelector:
                              default: {}
                              description: "Its seeds. Default: all that are in no earlier wave."
                              properties:
                                matchExpressions:
                                  description: Further requirements.
                                  items:
                                    description: A requirement on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: In, NotIn, Exists or DoesNotExist.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: At least one for In and NotIn; none for the other operators.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must have these values.
                                  type: object
                              type: object
                            soak:
                              description: How long they must all stay healthy before the rollout goes on.
                              nullable: true
                              pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                              type: string
                          type: object
                        maxItems: 20
                        type: array
                    type: object
                  secrets:
                    description: Secrets that are copied from sower's namespace on the hub into the target namespace.
                    items:
                      description: A Secret in sower's namespace on the hub, of which the target namespace gets a copy.
                      properties:
                        from:
                          description: Its name on the hub. It may hold `${seed...}` placeholders.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        name:
                          description: "The name of the copy. Default: the same."
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        optional:
                          description: Whether the Secret may be missing.
                          type: boolean
                      required:
                      - from
                      type: object
                    maxItems: 16
                    type: array
                  skipCrds:
                    description: Whether to leave out the CRDs of a chart's `crds/`.
                    type: boolean
                  source:
                    description: "Where the objects come from: exactly one of `git`, `helm`, `oci`, `manifests` and `chunks`."
                    properties:
                      chunks:
                        description: A chart or manifests that are too large for a Package. `sower package` makes it, with its Secrets.
                        nullable: true
                        properties:
                          chart:
                            default: false
                            description: Whether it is a chart.
                            type: boolean
                          count:
                            description: How many Secrets they take.
                            format: int64
                            maximum: 16.0
                            minimum: 1.0
                            type: integer
                          digest:
                            description: The digest of all the bytes.
                            pattern: ^[0-9a-f]{32}$
                            type: string
                        required:
                        - count
                        - digest
                        type: object
                      git:
                        description: A folder in a Repository.
                        nullable: true
                        properties:
                          caSecret:
                            description: "For a chart's dependencies: a Secret whose `ca.crt` is trusted besides the system's authorities."
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          path:
                            description: "The folder, from the top of the repository. It may hold `${seed...}` placeholders. Default: the top."
                            maxLength: 1024
                            type: string
                          pullSecret:
                            description: "For a chart's dependencies: a Secret with `.dockerconfigjson`, whose logins each go to their own host."
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          repository:
                            description: The Repository's name.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - repository
                        type: object
                      helm:
                        description: A Helm chart.
                        nullable: true
                        properties:
                          archive:
                            description: The chart's .tgz file in base64. `sower package` makes it.
                            nullable: true
                            type: string
                          caSecret:
                            description: A Secret whose `ca.crt` is trusted besides the system's authorities.
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          chart:
                            description: The chart's name in that repository.
                            nullable: true
                            type: string
                          interval:
                            description: How often to look for something newer. By default that is every 10 minutes for a range, and else never.
                            nullable: true
                            pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                            type: string
                          oci:
                            description: "The chart in a registry: `oci://HOST/PATH:VERSION`, or with `@sha256:...`, or `oci://HOST/PATH` with `version`."
                            nullable: true
                            pattern: ^oci://
                            type: string
                          plainHttp:
                            description: Speak to the registry without TLS.
                            type: boolean
                          pullSecret:
                            description: A Secret with `.dockerconfigjson`, or with `username` and `password`.
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          repository:
                            description: The URL of a chart repository.
                            nullable: true
                            pattern: ^https?://[^@/]+(/|$)
                            type: string
                          verify:
                            description: Who must have signed it with cosign. Only for what is in a registry.
                            maxProperties: 1
                            minProperties: 1
                            nullable: true
                            properties:
                              keyless:
                                description: The holder of a certificate from Sigstore.
                                nullable: true
                                properties:
                                  identity:
                                    description: The signer's address or URL. `*` stands for any text.
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                  issuer:
                                    description: The URL of the OIDC issuer.
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                  trustedRoot:
                                    description: A Secret with Sigstore's `trusted_root.json`.
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - identity
                                - issuer
                                - trustedRoot
                                type: object
                              secretName:
                                description: A Secret with public keys in PEM. Any one will do.
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            type: object
                          version:
                            description: Its exact version, or a range by Helm's rules, such as `>=1.2 <2`. It may hold `${seed...}` placeholders.
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: give exactly one of archive, oci and repository
                          rule: "[has(self.archive), has(self.oci), has(self.repository)].exists_one(given, given)"
                        - message: repository, chart and version go together; oci may have a version too
                          rule: has(self.repository) == has(self.chart) && (has(self.oci) || has(self.repository) == has(self.version))
                      manifests:
                        description: Kubernetes objects as YAML documents. Strings may hold `${seed...}` placeholders.
                        nullable: true
                        type: string
                      oci:
                        description: Manifests in an OCI registry.
                        nullable: true
                        properties:
                          caSecret:
                            description: A Secret whose `ca.crt` is trusted besides the system's authorities.
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          interval:
                            description: How often to look for something newer. By default that is every 10 minutes for a range, and else never.
                            nullable: true
                            pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                            type: string
                          layer:
                            description: The digest of the layer with the manifests, if the artifact has several.
                            nullable: true
                            pattern: ^sha(256|512):[0-9a-f]+$
                            type: string
                          plainHttp:
                            description: Speak to the registry without TLS.
                            type: boolean
                          pullSecret:
                            description: A Secret with `.dockerconfigjson`, or with `username` and `password`.
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          ref:
                            description: "`HOST/PATH:TAG` or `HOST/PATH@sha256:...`."
                            type: string
                          verify:
                            description: Who must have signed it with cosign. Only for what is in a registry.
                            maxProperties: 1
                            minProperties: 1
                            nullable: true
                            properties:
                              keyless:
                                description: The holder of a certificate from Sigstore.
                                nullable: true
                                properties:
                                  identity:
                                    description: The signer's address or URL. `*` stands for any text.
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                  issuer:
                                    description: The URL of the OIDC issuer.
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                  trustedRoot:
                                    description: A Secret with Sigstore's `trusted_root.json`.
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - identity
                                - issuer
                                - trustedRoot
                                type: object
                              secretName:
                                description: A Secret with public keys in PEM. Any one will do.
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            type: object
                        required:
                        - ref
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of manifests, helm, oci, git and chunks
                      rule: "[has(self.manifests), has(self.helm), has(self.oci), has(self.git), has(self.chunks)].exists_one(given, given)"
                  test:
                    description: Whether to run the chart's test hooks once a release is healthy. It is not ready until they pass.
                    type: boolean
                  values:
                    description: Helm values, over the chart's own. Strings may hold `${seed...}` placeholders.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: Helm values from files in Git, or from Secrets in sower's namespace on the hub, over `overlays`. The last wins.
                    items:
                      description: "Helm values as YAML: one key of a Secret, or one file in a Repository."
                      properties:
                        key:
                          default: values.yaml
                          description: The key in its data.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        optional:
                          default: false
                          description: Whether the file, the Secret or the key may be missing.
                          type: boolean
                        path:
                          description: The file, from the top of the repository. It may hold `${seed...}` placeholders.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        repository:
                          description: The Repository's name.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        secretName:
                          description: The Secret's name. It may hold `${seed...}` placeholders.
                          maxLength: 1024
                          minLength: 1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: give secretName, or repository and path
                        rule: has(self.secretName) != has(self.repository) && has(self.repository) == has(self.path)
                    maxItems: 16
                    type: array
                required:
                - source
                type: object
              fetched:
                description: What its sources gave. With it, no delivery needs them.
                nullable: true
                properties:
                  commits:
                    additionalProperties:
                      type: string
                    description: The commit of each of its Repositories, when it was made.
                    type: object
                  content:
                    description: The chart's archive, or the manifests gzipped, in base64.
                    type: string
                  digest:
                    description: The digest of the OCI manifest or of the repository's archive; with `sources`, of all that it holds.
                    type: string
                  sources:
                    description: Each chart or set of manifests that some seed may get.
                    items:
                      description: One chart or set of manifests.
                      properties:
                        at:
                          description: The `git.path` or `helm.version` that it is for, without placeholders.
                          type: string
                        chart:
                          description: "If it is a chart: its name and version."
                          nullable: true
                          properties:
                            name:
                              description: Its name.
                              type: string
                            version:
                              description: Its version.
                              type: string
                          required:
                          - name
                          - version
                          type: object
                        chunks:
                          description: Where they are otherwise.
                          nullable: true
                          properties:
                            count:
                              description: How many Secrets they take.
                              format: int64
                              maximum: 16.0
                              minimum: 1.0
                              type: integer
                            digest:
                              description: The digest of all the bytes.
                              pattern: ^[0-9a-f]{32}$
                              type: string
                          required:
                          - count
                          - digest
                          type: object
                        data:
                          description: The bytes in base64, if they are few.
                          type: string
                        digest:
                          description: The digest of the bytes before they were gzipped.
                          type: string
                        fault:
                          description: Why there are none. The seeds that ask for them keep what they have.
                          nullable: true
                          type: string
                        from:
                          description: The digest of the OCI manifest, the archive or the files in Git that it was made from.
                          type: string
                        overlay:
                          description: The overlay whose source it is, from 0. Without one, it is the Package's own.
                          format: int64
                          nullable: true
                          type: integer
                        placeholders:
                          description: The `${seed...}` placeholders in them.
                          items:
                            type: string
                          type: array
                        readsCapabilities:
                          description: Whether that chart asks about the cluster's version or APIs.
                          type: boolean
                        resolved:
                          description: The version that a range was resolved to.
                          nullable: true
                          type: string
                      type: object
                    type: array
                  valuesFiles:
                    description: Each values file that some seed may get.
                    items:
                      description: One file of Helm values.
                      properties:
                        chunks:
                          description: Where they are otherwise.
                          nullable: true
                          properties:
                            count:
                              description: How many Secrets they take.
                              format: int64
                              maximum: 16.0
                              minimum: 1.0
                              type: integer
                            digest:
                              description: The digest of all the bytes.
                              pattern: ^[0-9a-f]{32}$
                              type: string
                          required:
                          - count
                          - digest
                          type: object
                        data:
                          description: The bytes in base64, if they are few.
                          type: string
                        digest:
                          description: The digest of the bytes before they were gzipped.
                          type: string
                        entry:
                          description: The entry of `valuesFrom` that it is for, from 0.
                          format: int64
                          type: integer
                        fault:
                          description: Why there are none. The seeds that ask for them keep what they have.
                          nullable: true
                          type: string
                        path:
                          description: Its path in the Repository.
                          type: string
                        placeholders:
                          description: The `${seed...}` placeholders in them.
                          items:
                            type: string
                          type: array
                      required:
                      - entry
                      - path
                      type: object
                    type: array
                  version:
                    description: The version that a range was resolved to.
                    nullable: true
                    type: string
                required:
                - digest
                type: object
              package:
                description: The Package's name.
                type: string
              placeholders:
                description: The `${seed...}` placeholders in its manifests, values, patches and the names of its copied Secrets.
                items:
                  type: string
                type: array
              readsCapabilities:
                description: Whether its chart asks about the cluster's version or APIs.
                type: boolean
            required:
            - content
            - package
            type: object
            x-kubernetes-validations:
            - message: a PackageRevision is immutable; change its Package
              rule: self == oldSelf
          status:
            default:
              observedGeneration: -1
            description: What the snapshot holds.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              version:
                description: Its chart version or commit.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: PackageRevision
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 785c45a7653b02461e4a854dcfef488c
    sower.dev/version: "0.2.0"
  name: installations.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Installation
    plural: installations
    singular: installation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.seedName
      name: Seed
      type: string
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.runs
      name: Runs
      type: string
    - jsonPath: .status.wanted
      name: Wanted
      type: string
    - jsonPath: .status.appliedRevision
      name: Revision
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One name in one namespace of one seed, written by sower.
        properties:
          spec:
            description: What the seed should run under this name, and why.
            properties:
              adopt:
                description: Whether it takes over what is already there, as its Package says.
                enum:
                - Never
                - IfUnchanged
                - Always
                type: string
              consumer:
                description: The Shoot, BackupBucket or BackupEntry whose object it delivers.
                nullable: true
                properties:
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: Its namespace, if it has one.
                    nullable: true
                    type: string
                required:
                - kind
                - name
                type: object
              earlier:
                description: The digests of its last releases. A record with one of these is not ahead of the hub.
                items:
                  type: string
                type: array
              extensions:
                description: The Registrations that it runs for, or did. It stays while what they provide is in use.
                items:
                  description: What an Installation is to one Registration.
                  properties:
                    hash:
                      description: The digest of the Seed's spec, the Registration's spec and the release.
                      type: string
                    registration:
                      description: The Registration's name.
                      type: string
                    resources:
                      description: What it provides.
                      items:
                        description: A kind and type that an extension looks after.
                        properties:
                          apiVersion:
                            description: The API of the kind. If a primary resource has one, each requirement becomes such an object on the seed.
                            maxLength: 317
                            nullable: true
                            pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
                            type: string
                          kind:
                            description: The kind, such as Cluster.
                            maxLength: 63
                            pattern: ^[A-Za-z][A-Za-z0-9]*$
                            type: string
                          primary:
                            default: true
                            description: Whether this extension is the one responsible for it. A seed has one such; others run beside it.
                            type: boolean
                          type:
                            description: The type, such as postgres. Types compare without regard to case.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - kind
                        - type
                        type: object
                      type: array
                  required:
                  - hash
                  - registration
                  type: object
                type: array
              guest:
                description: The hosted Seed that it is for. Placeholders, waves and windows are that Seed's.
                nullable: true
                type: string
              kindsSince:
                description: When the newest of the hub's CRDs was made, if that was after this Installation and has been taken into account.
                format: date-time
                nullable: true
                type: string
              lastGood:
                description: The release that a rollback returns to, or has.
                nullable: true
                properties:
                  content:
                    description: What it takes from that revision, if that has `fetched.sources`.
                    nullable: true
                    properties:
                      settings:
                        description: The Package's other fields, with the overlays that select the seed.
                        type: string
                      shared:
                        description: All that it has in common with the same change on other seeds. A rollout knows it by that.
                        type: string
                      source:
                        description: The chart or the manifests.
                        type: string
                      valuesFiles:
                        description: The values files.
                        items:
                          description: What one entry of `valuesFrom` has found in a Repository.
                          properties:
                            digest:
                              description: The digest of the values.
                              type: string
                            entry:
                              description: Which entry, from 0.
                              format: int64
                              type: integer
                            perSeed:
                              description: Whether the entry's path has a placeholder.
                              type: boolean
                          required:
                          - digest
                          - entry
                          type: object
                        type: array
                    required:
                    - settings
                    - shared
                    - source
                    type: object
                  dependsOn:
                    description: The names, on the same seed, that must be healthy first and are removed last.
                    items:
                      type: string
                    type: array
                  object:
                    description: "In place of a package: what a consumer has asked for, or a module's default resource."
                    nullable: true
                    properties:
                      anyScope:
                        description: Whether its kind may be cluster-scoped.
                        type: boolean
                      health:
                        description: The rule that its extension's Package has for that kind.
                        nullable: true
                        properties:
                          failed:
                            description: True when one has failed.
                            maxLength: 1024
                            nullable: true
                            type: string
                          kind:
                            description: The kind of the objects.
                            type: string
                          ready:
                            description: True when one is healthy.
                            maxLength: 1024
                            type: string
                        required:
                        - kind
                        - ready
                        type: object
                      manifest:
                        description: The object, without its namespace.
                        type: object
                        x-kubernetes-map-type: atomic
                        x-kubernetes-preserve-unknown-fields: true
                      once:
                        description: "Whether it is only created: never updated, repaired or made again."
                        type: boolean
                    required:
                    - manifest
                    type: object
                  overlays:
                    description: Which of the revision's overlays select the seed, from 0.
                    items:
                      format: int64
                      type: integer
                    type: array
                  package:
                    description: The Package's name, unless it has `object` or `reporter`.
                    type: string
                  pinned:
                    description: Whether the Seed's override chose it.
                    type: boolean
                  reporter:
                    description: "In place of a package: the seed's reporter."
                    nullable: true
                    properties:
                      authority:
                        description: The digest of the authority that issues its certificate.
                        type: string
                      image:
                        description: The image that runs `sower watch`.
                        type: string
                      url:
                        description: The listener's URL.
                        type: string
                      watches:
                        default: []
                        description: What it watches.
                        items:
                          description: Some objects on a seed.
                          properties:
                            field:
                              description: A part of an object.
                              enum:
                              - spec
                              - status
                              nullable: true
                              type: string
                            group:
                              default: ""
                              description: Its API group; empty for the core group.
                              pattern: ^[-.a-z0-9]*$
                              type: string
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels that they have.
                              type: object
                            manager:
                              description: "Who is told. Default: sower."
                              nullable: true
                              type: string
                            name:
                              description: The name of the only one.
                              nullable: true
                              type: string
                            namespace:
                              description: "Their namespace. Default: all."
                              nullable: true
                              type: string
                            resource:
                              description: Its plural.
                              pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                              type: string
                            version:
                              description: Its version, or `*` for the one that the seed prefers.
                              pattern: ^(\*|[a-z0-9]+)$
                              type: string
                          required:
                          - resource
                          - version
                          type: object
                        type: array
                    required:
                    - authority
                    - image
                    - url
                    type: object
                  revision:
                    description: The PackageRevision's name.
                    type: string
                  secrets:
                    description: The Secrets that are copied.
                    items:
                      description: What one entry of `valuesFrom` or `secrets` gave.
                      properties:
                        entry:
                          description: Which entry, from 0.
                          format: int64
                          type: integer
                        perSeed:
                          description: Whether the entry names another Secret for each seed.
                          type: boolean
                        snapshot:
                          description: The immutable Secret, in sower's namespace on the hub, that has the values.
                          type: string
                      required:
                      - entry
                      - snapshot
                      type: object
                    type: array
                  seedValues:
                    description: The Helm values of the Seed's override, over all others.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  substitutions:
                    description: What each placeholder of the revision stands for on this seed.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  values:
                    description: The Helm values of the install, over those of the Secrets.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: The Secret values, over those of the revision.
                    items:
                      description: What one entry of `valuesFrom` or `secrets` gave.
                      properties:
                        entry:
                          description: Which entry, from 0.
                          format: int64
                          type: integer
                        perSeed:
                          description: Whether the entry names another Secret for each seed.
                          type: boolean
                        snapshot:
                          description: The immutable Secret, in sower's namespace on the hub, that has the values.
                          type: string
                      required:
                      - entry
                      - snapshot
                      type: object
                    type: array
                  version:
                    description: The version of the module that it is.
                    nullable: true
                    type: string
                  writtenValues:
                    description: Its values as their source has them, if there are placeholders in them.
                    nullable: true
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              lostKind:
                description: Its removal is held because the hub's CRD of this kind was deleted, and with it all objects of the kind.
                nullable: true
                type: string
              module:
                description: The module that it is, or whose default resource it delivers.
                nullable: true
                properties:
                  channel:
                    description: The channel that led to that template.
                    nullable: true
                    type: string
                  defaultResource:
                    description: Whether this Installation delivers the default resource, and not the module itself.
                    type: boolean
                  mandatory:
                    description: Whether the template is mandatory.
                    type: boolean
                  name:
                    description: The module's name.
                    type: string
                  purge:
                    description: Set while the ModuleSet is being deleted, if it has a purge.
                    nullable: true
                    properties:
                      at:
                        description: From when.
                        format: date-time
                        type: string
                      skip:
                        description: The CRDs whose objects keep theirs.
                        items:
                          type: string
                        type: array
                    required:
                    - at
                    type: object
                  set:
                    description: The ModuleSet's name.
                    type: string
                  template:
                    description: The ModuleTemplate's name.
                    type: string
                required:
                - name
                - set
                - template
                type: object
              movedTo:
                description: The NAMESPACE/NAME under which it is now wanted instead.
                nullable: true
                type: string
              name:
                description: The name on the seed, and of the Helm release.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              namespace:
                description: The namespace of objects that name none.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
              orphan:
                description: Whether it goes without uninstalling anything. Only one without reasons does.
                type: boolean
              pending:
                description: The release that is asked for, while it waits at the gate or is rejected.
                nullable: true
                properties:
                  content:
                    description: What it takes from that revision, if that has `fetched.sources`.
                    nullable: true
                    properties:
                      settings:
                        description: The Package's other fields, with the overlays that select the seed.
                        type: string
                      shared:
                        description: All that it has in common with the same change on other seeds. A rollout knows it by that.
                        type: string
                      source:
                        description: The chart or the manifests.
                        type: string
                      valuesFiles:
                        description: The values files.
                        items:
                          description: What one entry of `valuesFrom` has found in a Repository.
                          properties:
                            digest:
                              description: The digest of the values.
                              type: string
                            entry:
                              description: Which entry, from 0.
                              format: int64
                              type: integer
                            perSeed:
                              description: Whether the entry's path has a placeholder.
                              type: boolean
                          required:
                          - digest
                          - entry
                          type: object
                        type: array
                    required:
                    - settings
                    - shared
                    - source
                    type: object
                  dependsOn:
                    description: The names, on the same seed, that must be healthy first and are removed last.
                    items:
                      type: string
                    type: array
                  object:
                    description: "In place of a package: what a consumer has asked for, or a module's default resource."
                    nullable: true
                    properties:
                      anyScope:
                        description: Whether its kind may be cluster-scoped.
                        type: boolean
                      health:
                        description: The rule that its extension's Package has for that kind.
                        nullable: true
                        properties:
                          failed:
                            description: True when one has failed.
                            maxLength: 1024
                            nullable: true
                            type: string
                          kind:
                            description: The kind of the objects.
                            type: string
                          ready:
                            description: True when one is healthy.
                            maxLength: 1024
                            type: string
                        required:
                        - kind
                        - ready
                        type: object
                      manifest:
                        description: The object, without its namespace.
                        type: object
                        x-kubernetes-map-type: atomic
                        x-kubernetes-preserve-unknown-fields: true
                      once:
                        description: "Whether it is only created: never updated, repaired or made again."
                        type: boolean
                    required:
                    - manifest
                    type: object
                  overlays:
                    description: Which of the revision's overlays select the seed, from 0.
                    items:
                      format: int64
                      type: integer
                    type: array
                  package:
                    description: The Package's name, unless it has `object` or `reporter`.
                    type: string
                  pinned:
                    description: Whether the Seed's override chose it.
                    type: boolean
                  reporter:
                    description: "In place of a package: the seed's reporter."
                    nullable: true
                    properties:
                      authority:
                        description: The digest of the authority that issues its certificate.
                        type: string
                      image:
                        description: The image that runs `sower watch`.
                        type: string
                      url:
                        description: The listener's URL.
                        type: string
                      watches:
                        default: []
                        description: What it watches.
                        items:
                          description: Some objects on a seed.
                          properties:
                            field:
                              description: A part of an object.
                              enum:
                              - spec
                              - status
                              nullable: true
                              type: string
                            group:
                              default: ""
                              description: Its API group; empty for the core group.
                              pattern: ^[-.a-z0-9]*$
                              type: string
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels that they have.
                              type: object
                            manager:
                              description: "Who is told. Default: sower."
                              nullable: true
                              type: string
                            name:
                              description: The name of the only one.
                              nullable: true
                              type: string
                            namespace:
                              description: "Their namespace. Default: all."
                              nullable: true
                              type: string
                            resource:
                              description: Its plural.
                              pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                              type: string
                            version:
                              description: Its version, or `*` for the one that the seed prefers.
                              pattern: ^(\*|[a-z0-9]+)$
                              type: string
                          required:
                          - resource
                          - version
                          type: object
                        type: array
                    required:
                    - authority
                    - image
                    - url
                    type: object
                  revision:
                    description: The PackageRevision's name.
                    type: string
                  secrets:
                    description: The Secrets that are copied.
                    items:
                      description: What one entry of `valuesFrom` or `secrets` gave.
                      properties:
                        entry:
                          description: Which entry, from 0.
                          format: int64
                          type: integer
                        perSeed:
                          description: Whether the entry names another Secret for each seed.
                          type: boolean
                        snapshot:
                          description: The immutable Secret, in sower's namespace on the hub, that has the values.
                          type: string
                      required:
                      - entry
                      - snapshot
                      type: object
                    type: array
                  seedValues:
                    description: The Helm values of the Seed's override, over all others.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  substitutions:
                    description: What each placeholder of the revision stands for on this seed.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  values:
                    description: The Helm values of the install, over those of the Secrets.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: The Secret values, over those of the revision.
                    items:
                      description: What one entry of `valuesFrom` or `secrets` gave.
                      properties:
                        entry:
                          description: Which entry, from 0.
                          format: int64
                          type: integer
                        perSeed:
                          description: Whether the entry names another Secret for each seed.
                          type: boolean
                        snapshot:
                          description: The immutable Secret, in sower's namespace on the hub, that has the values.
                          type: string
                      required:
                      - entry
                      - snapshot
                      type: object
                    type: array
                  version:
                    description: The version of the module that it is.
                    nullable: true
                    type: string
                  writtenValues:
                    description: Its values as their source has them, if there are placeholders in them.
                    nullable: true
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              pinned:
                description: Whether the Seed's override chose that release. Then it proves nothing to a rollout.
                type: boolean
              reasons:
                default: []
                description: Each object that wants it. With none left, it is removed after a grace period.
                items:
                  description: An object that wants an Installation.
                  properties:
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace, if it has one.
                      nullable: true
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              rejected:
                description: The digests of the last releases that were given up for it alone. It is not given them again.
                items:
                  type: string
                type: array
              release:
                description: What the seed should run now.
                nullable: true
                properties:
                  content:
                    description: What it takes from that revision, if that has `fetched.sources`.
                    nullable: true
                    properties:
                      settings:
                        description: The Package's other fields, with the overlays that select the seed.
                        type: string
                      shared:
                        description: All that it has in common with the same change on other seeds. A rollout knows it by that.
                        type: string
                      source:
                        description: The chart or the manifests.
                        type: string
                      valuesFiles:
                        description: The values files.
                        items:
                          description: What one entry of `valuesFrom` has found in a Repository.
                          properties:
                            digest:
                              description: The digest of the values.
                              type: string
                            entry:
                              description: Which entry, from 0.
                              format: int64
                              type: integer
                            perSeed:
                              description: Whether the entry's path has a placeholder.
                              type: boolean
                          required:
                          - digest
                          - entry
                          type: object
                        type: array
                    required:
                    - settings
                    - shared
                    - source
                    type: object
                  dependsOn:
                    description: The names, on the same seed, that must be healthy first and are removed last.
                    items:
                      type: string
                    type: array
                  object:
                    description: "In place of a package: what a consumer has asked for, or a module's default resource."
                    nullable: true
                    properties:
                      anyScope:
                        description: Whether its kind may be cluster-scoped.
                        type: boolean
                      health:
                        description: The rule that its extension's Package has for that kind.
                        nullable: true
                        properties:
                          failed:
                            description: True when one has failed.
                            maxLength: 1024
                            nullable: true
                            type: string
                          kind:
                            description: The kind of the objects.
                            type: string
                          ready:
                            description: True when one is healthy.
                            maxLength: 1024
                            type: string
                        required:
                        - kind
                        - ready
                        type: object
                      manifest:
                        description: The object, without its namespace.
                        type: object
                        x-kubernetes-map-type: atomic
                        x-kubernetes-preserve-unknown-fields: true
                      once:
                        description: "Whether it is only created: never updated, repaired or made again."
                        type: boolean
                    required:
                    - manifest
                    type: object
                  overlays:
                    description: Which of the revision's overlays select the seed, from 0.
                    items:
                      format: int64
                      type: integer
                    type: array
                  package:
                    description: The Package's name, unless it has `object` or `reporter`.
                    type: string
                  reporter:
                    description: "In place of a package: the seed's reporter."
                    nullable: true
                    properties:
                      authority:
                        description: The digest of the authority that issues its certificate.
                        type: string
                      image:
                        description: The image that runs `sower watch`.
                        type: string
                      url:
                        description: The listener's URL.
                        type: string
                      watches:
                        default: []
                        description: What it watches.
                        items:
                          description: Some objects on a seed.
                          properties:
                            field:
                              description: A part of an object.
                              enum:
                              - spec
                              - status
                              nullable: true
                              type: string
                            group:
                              default: ""
                              description: Its API group; empty for the core group.
                              pattern: ^[-.a-z0-9]*$
                              type: string
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels that they have.
                              type: object
                            manager:
                              description: "Who is told. Default: sower."
                              nullable: true
                              type: string
                            name:
                              description: The name of the only one.
                              nullable: true
                              type: string
                            namespace:
                              description: "Their namespace. Default: all."
                              nullable: true
                              type: string
                            resource:
                              description: Its plural.
                              pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                              type: string
                            version:
                              description: Its version, or `*` for the one that the seed prefers.
                              pattern: ^(\*|[a-z0-9]+)$
                              type: string
                          required:
                          - resource
                          - version
                          type: object
                        type: array
                    required:
                    - authority
                    - image
                    - url
                    type: object
                  revision:
                    description: The PackageRevision's name.
                    type: string
                  secrets:
                    description: The Secrets that are copied.
                    items:
                      description: What one entry of `valuesFrom` or `secrets` gave.
                      properties:
                        entry:
                          description: Which entry, from 0.
                          format: int64
                          type: integer
                        perSeed:
                          description: Whether the entry names another Secret for each seed.
                          type: boolean
                        snapshot:
                          description: The immutable Secret, in sower's namespace on the hub, that has the values.
                          type: string
                      required:
                      - entry
                      - snapshot
                      type: object
                    type: array
                  seedValues:
                    description: The Helm values of the Seed's override, over all others.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  substitutions:
                    description: What each placeholder of the revision stands for on this seed.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  values:
                    description: The Helm values of the install, over those of the Secrets.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: The Secret values, over those of the revision.
                    items:
                      description: What one entry of `valuesFrom` or `secrets` gave.
                      properties:
                        entry:
                          description: Which entry, from 0.
                          format: int64
                          type: integer
                        perSeed:
                          description: Whether the entry names another Secret for each seed.
                          type: boolean
                        snapshot:
                          description: The immutable Secret, in sower's namespace on the hub, that has the values.
                          type: string
                      required:
                      - entry
                      - snapshot
                      type: object
                    type: array
                  version:
                    description: The version of the module that it is.
                    nullable: true
                    type: string
                type: object
              removal:
                description: What the gate says of a removal.
                enum:
                - Approved
                - Held
                nullable: true
                type: string
              retain:
                description: Whether its objects stay on the seed when it and its record go.
                type: boolean
              seedName:
                description: The Seed's name.
                maxLength: 63
                minLength: 1
                type: string
              trial:
                description: The rollout that gave it its release.
                nullable: true
                properties:
                  rollout:
                    description: The `status.rollout.id` of the release's Package. The trial lasts while that rollout is open.
                    type: string
                  since:
                    description: When.
                    format: date-time
                    type: string
                required:
                - rollout
                - since
                type: object
              unwantedSince:
                description: When it lost its last reason.
                format: date-time
                nullable: true
                type: string
              writtenValues:
                description: The values of that release as their source has them, if there are placeholders in them.
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
            required:
            - name
            - namespace
            - seedName
            type: object
            x-kubernetes-validations:
            - message: seedName, name and namespace are immutable
              rule: self.seedName == oldSelf.seedName && self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__
          status:
            default:
              observedGeneration: -1
            description: What the seed runs.
            nullable: true
            properties:
              announced:
                additionalProperties:
                  type: string
                description: "By Registration: the hash at which it was last healthy, and its consumers were told so."
                type: object
              appliedRevision:
                description: The last PackageRevision that was applied in full.
                nullable: true
                type: string
              clusterId:
                description: The cluster that this status describes.
                nullable: true
                type: string
              conditions:
                description: Ready, Reconciling, Stalled, Applied and Healthy; for an extension, and a module that is going, also Required.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              delivered:
                description: "On a seed with `observe: Push`: what the reporter must watch for it."
                items:
                  description: Some objects on a seed.
                  properties:
                    field:
                      description: A part of an object.
                      enum:
                      - spec
                      - status
                      nullable: true
                      type: string
                    group:
                      default: ""
                      description: Its API group; empty for the core group.
                      pattern: ^[-.a-z0-9]*$
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels that they have.
                      type: object
                    manager:
                      description: "Who is told. Default: sower."
                      nullable: true
                      type: string
                    name:
                      description: The name of the only one.
                      nullable: true
                      type: string
                    namespace:
                      description: "Their namespace. Default: all."
                      nullable: true
                      type: string
                    resource:
                      description: Its plural.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    version:
                      description: Its version, or `*` for the one that the seed prefers.
                      pattern: ^(\*|[a-z0-9]+)$
                      type: string
                  required:
                  - resource
                  - version
                  type: object
                type: array
              dependsOn:
                description: What the objects on the seed depend on. It differs from the release's until that is applied in full.
                items:
                  type: string
                type: array
              healthy:
                description: Set while it is Ready. A rollout counts no other health.
                nullable: true
                properties:
                  release:
                    description: The release's digest.
                    type: string
                  since:
                    description: Since when.
                    format: date-time
                    type: string
                required:
                - release
                - since
                type: object
              history:
                description: The last releases of a Package that it was given, newest first.
                items:
                  description: One release that an Installation was given.
                  properties:
                    appliedAt:
                      description: When it was first applied in full.
                      format: date-time
                      nullable: true
                      type: string
                    at:
                      description: When its delivery began.
                      format: date-time
                      type: string
                    cause:
                      description: Why it failed, or was rolled back.
                      type: string
                    changes:
                      description: How it differs from what the seed had. Of values, only the keys are named.
                      items:
                        type: string
                      type: array
                    endedAt:
                      description: When it came to that.
                      format: date-time
                      nullable: true
                      type: string
                    origin:
                      description: Likewise without what differs from seed to seed.
                      type: string
                    outcome:
                      description: Progressing, Complete, Failed, RolledBack, Superseded or Unused.
                      enum:
                      - Progressing
                      - Complete
                      - Failed
                      - RolledBack
                      - Superseded
                      - Unused
                      type: string
                    package:
                      description: The Package's name.
                      type: string
                    pinned:
                      description: Whether the Seed's override chose it.
                      type: boolean
                    release:
                      description: The start of its digest.
                      type: string
                    revision:
                      description: The PackageRevision's name.
                      type: string
                    rollback:
                      description: Whether the seed went back to it.
                      type: boolean
                    secrets:
                      description: Likewise of its own copied Secrets.
                      items:
                        description: What one entry of `valuesFrom` or `secrets` gave.
                        properties:
                          entry:
                            description: Which entry, from 0.
                            format: int64
                            type: integer
                          perSeed:
                            description: Whether the entry names another Secret for each seed.
                            type: boolean
                          snapshot:
                            description: The immutable Secret, in sower's namespace on the hub, that has the values.
                            type: string
                        required:
                        - entry
                        - snapshot
                        type: object
                      type: array
                    traceId:
                      description: "While sower is traced: the trace that brought it."
                      nullable: true
                      type: string
                    valuesFrom:
                      description: The snapshots of the seed's own Secret values. They are kept as long as it is.
                      items:
                        description: What one entry of `valuesFrom` or `secrets` gave.
                        properties:
                          entry:
                            description: Which entry, from 0.
                            format: int64
                            type: integer
                          perSeed:
                            description: Whether the entry names another Secret for each seed.
                            type: boolean
                          snapshot:
                            description: The immutable Secret, in sower's namespace on the hub, that has the values.
                            type: string
                        required:
                        - entry
                        - snapshot
                        type: object
                      type: array
                    version:
                      description: Its chart version or commit.
                      nullable: true
                      type: string
                  required:
                  - at
                  - outcome
                  - package
                  - release
                  - revision
                  type: object
                type: array
              intents:
                description: Digests of the changes to shared objects that it was refused. One is made once all who ship the object ask for it.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              recorded:
                description: The digest of the release that its record was last seen to hold.
                nullable: true
                type: string
              runs:
                description: The chart version or the commit of that release.
                nullable: true
                type: string
              standstill:
                description: Set while it is ejected, or the hub is behind its record.
                nullable: true
                properties:
                  ejected:
                    description: Whether it was ejected. If not, the hub is behind it.
                    type: boolean
                  release:
                    description: The digest of the release in the record.
                    type: string
                  token:
                    description: What a confirmation names, so that it releases no later record.
                    type: string
                required:
                - release
                - token
                type: object
              traceId:
                description: "While sower is traced: the trace that brought, or tried to bring, its last release to the seed."
                nullable: true
                type: string
              traceparent:
                description: "While sower is traced: the span that wrote this status."
                nullable: true
                type: string
              unwantedAt:
                description: The first generation at which it was seen without reasons.
                format: int64
                nullable: true
                type: integer
              version:
                description: The version of the module that has been applied, in whole or in part.
                nullable: true
                type: string
              wanted:
                description: That of the release that its sources ask for.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Installation
        type: object
    selectableFields:
    - jsonPath: .spec.seedName
    - jsonPath: .spec.release.package
    - jsonPath: .spec.pending.package
    - jsonPath: .spec.lastGood.package
    - jsonPath: .spec.guest
    - jsonPath: .spec.consumer.name
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: bb63dd9d37df1025b858ff8b4ce44c11
    sower.dev/version: "0.2.0"
  name: configurations.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Configuration
    plural: configurations
    singular: configuration
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.seeds.total
      name: Seeds
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A baseline of add-ons for every seed that it selects. A hub may have any number.
        properties:
          spec:
            description: Which seeds get which packages.
            properties:
              components:
                description: The packages to install.
                items:
                  description: One package of a baseline.
                  properties:
                    featureGate:
                      description: |-
                        Install only while this key of `featureGates` is true. A key that is not listed there is an
                        error, and neither installs nor removes the component.
                      nullable: true
                      type: string
                    name:
                      description: "The name on the seed, and of the Helm release. Default: the Package's name."
                      nullable: true
                      type: string
                    namespace:
                      description: "The namespace on the seed. Default: the Package's, else the Seed's."
                      nullable: true
                      type: string
                    package:
                      description: The name of a Package.
                      maxLength: 63
                      minLength: 1
                      type: string
                    values:
                      description: Helm values, over those of the Package.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - package
                  type: object
                type: array
              featureGates:
                additionalProperties:
                  type: boolean
                description: Switches for components. Turning one off removes its components.
                type: object
              namespaceLabels:
                additionalProperties:
                  type: string
                description: Labels to keep on each seed's sower namespace. Values may hold `${seed...}` placeholders.
                type: object
              seedSelector:
                default: {}
                description: "The Seeds that get this baseline. Default: all."
                properties:
                  matchExpressions:
                    description: Further requirements.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: At least one for In and NotIn; none for the other operators.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    type: object
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: How far the baseline has got.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled. The message describes one seed that is not ready, and counts the rest.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              seeds:
                description: The selected seeds. One is ready when all of this baseline is applied and healthy there.
                nullable: true
                properties:
                  ready:
                    description: Those that are ready.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
            type: object
        required:
        - spec
        title: Configuration
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 57762a24cb3f9e69ce9248b3c50a25af
    sower.dev/version: "0.2.0"
  name: registrations.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Registration
    plural: registrations
    singular: registration
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.policy
      name: Policy
      type: string
    - jsonPath: .status.seeds.total
      name: Seeds
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An extension, which is installed on the seeds where something needs what it provides.
        properties:
          spec:
            description: What the extension provides, and how to install it.
            properties:
              install:
                description: What to install. Without it, the Installations have no release.
                nullable: true
                properties:
                  name:
                    description: "The name on the seed, and of the Helm release. Default: the Package's name."
                    nullable: true
                    type: string
                  namespace:
                    description: "The namespace on the seed. Default: the Package's, else the Seed's."
                    nullable: true
                    type: string
                  package:
                    description: The name of a Package.
                    maxLength: 63
                    minLength: 1
                    type: string
                  values:
                    description: Helm values, over those of the Package.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - package
                type: object
              policy:
                default: OnDemand
                description: "Where it is installed besides the seeds that need it: OnDemand, Always or AlwaysExceptNoShoots."
                enum:
                - OnDemand
                - Always
                - AlwaysExceptNoShoots
                type: string
              resources:
                description: What it provides.
                items:
                  description: One thing that an extension provides.
                  properties:
                    apiVersion:
                      description: The API of the kind. If a primary resource has one, each requirement becomes such an object on the seed.
                      maxLength: 317
                      nullable: true
                      pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
                      type: string
                    autoEnable:
                      description: "The Shoots that match require it without listing it. Default: none."
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Further requirements.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: At least one for In and NotIn; none for the other operators.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have these values.
                          type: object
                      type: object
                    kind:
                      description: The kind, such as Cluster.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    primary:
                      default: true
                      description: Whether this extension is the one responsible for it. A seed has one such; others run beside it.
                      type: boolean
                    retain:
                      description: Whether its objects stay on the seed when nothing asks for them any more.
                      type: boolean
                    type:
                      description: The type, such as postgres. Types compare without regard to case.
                      maxLength: 253
                      minLength: 1
                      type: string
                    validate:
                      description: Rules for what may be asked for. All must be true.
                      items:
                        description: A rule for what may be asked for.
                        properties:
                          message:
                            description: "What the asker is told if it is false. Default: the rule."
                            nullable: true
                            type: string
                          rule:
                            description: CEL over the `spec` and `metadata` of the object to be. A missing field makes it false.
                            maxLength: 1024
                            type: string
                        required:
                        - rule
                        type: object
                      maxItems: 32
                      type: array
                  required:
                  - kind
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: validate and retain are for a primary resource with an apiVersion
                    rule: (has(self.apiVersion) && self.primary) || !(has(self.validate) || (has(self.retain) && self.retain))
                maxItems: 64
                type: array
              seedSelector:
                default: {}
                description: "The Seeds that may get it. Default: all."
                properties:
                  matchExpressions:
                    description: Further requirements.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: At least one for In and NotIn; none for the other operators.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    type: object
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: Where the extension is.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled. The message describes one seed that is not ready, and counts the rest.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              seeds:
                description: The seeds that have an Installation of it.
                nullable: true
                properties:
                  ready:
                    description: Those that are ready.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
            type: object
        required:
        - spec
        title: Registration
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: db6d7520a714570930f17a025398e339
    sower.dev/version: "0.2.0"
  name: shoots.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Shoot
    plural: shoots
    singular: shoot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.seedName
      name: Seed
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A tenant on a seed, with a namespace of its own there.
        properties:
          spec:
            description: Where the tenant is, and what it needs there.
            properties:
              disabled:
                description: What it does not want, though a Registration's `autoEnable` matches it.
                items:
                  description: A kind and a type of it, such as a Cluster of postgres.
                  properties:
                    kind:
                      description: The kind, such as Cluster.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    type:
                      description: The type, such as postgres. Types compare without regard to case.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - type
                  type: object
                maxItems: 128
                type: array
              requires:
                description: What it needs.
                items:
                  description: One thing that a Shoot needs.
                  properties:
                    kind:
                      description: The kind, such as Cluster.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    name:
                      description: "The name of its object on the seed, if it has one. Default: the type, in lower case."
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    spec:
                      description: The spec of that object. Placeholders in it are not replaced.
                      nullable: true
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: The type, such as postgres. Types compare without regard to case.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - type
                  type: object
                maxItems: 128
                type: array
              seedName:
                description: The Seed that it is on. Changing it begins a move.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          status:
            default:
              observedGeneration: -1
            description: What it has on its seed.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled and ExtensionsReady.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              namespace:
                description: The namespace of its objects on the Seed that the spec names. It is made with the first of them.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              seedName:
                description: The Seed where it is. During a move, that is still the old one.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Shoot
        type: object
    selectableFields:
    - jsonPath: .spec.seedName
    - jsonPath: .status.seedName
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 9d786b4bd84d60b6590a0121958e5377
    sower.dev/version: "0.2.0"
  name: backupbuckets.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: BackupBucket
    plural: backupbuckets
    singular: backupbucket
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.seedName
      name: Seed
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A store for backups. It requires BackupBucket of its type.
        properties:
          spec:
            description: Where the bucket is looked after, and by what.
            properties:
              seedName:
                description: The Seed that it is on. Changing it begins a move.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              spec:
                description: The spec of its object on the seed, if it has one.
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              type:
                description: Its type, such as aws.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - type
            type: object
          status:
            default:
              observedGeneration: -1
            description: What it has on its seed.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled and ExtensionsReady.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              namespace:
                description: The namespace of its objects on the Seed that the spec names. It is made with the first of them.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              seedName:
                description: The Seed where it is. During a move, that is still the old one.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: BackupBucket
        type: object
    selectableFields:
    - jsonPath: .spec.seedName
    - jsonPath: .status.seedName
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: e45a2643a12881ce5b23c858a1c9709e
    sower.dev/version: "0.2.0"
  name: backupentries.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: BackupEntry
    plural: backupentries
    singular: backupentry
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.seedName
      name: Seed
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A part of a BackupBucket. It requires BackupEntry of its bucket's type.
        properties:
          spec:
            description: Where the entry is looked after, and which bucket holds it.
            properties:
              bucketName:
                description: The name of its BackupBucket, which may be on any seed.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              seedName:
                description: The Seed that it is on. Changing it begins a move.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              spec:
                description: The spec of its object on the seed, if it has one. `bucketName` is added.
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
            required:
            - bucketName
            type: object
          status:
            default:
              observedGeneration: -1
            description: What it has on its seed.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled and ExtensionsReady.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              namespace:
                description: The namespace of its objects on the Seed that the spec names. It is made with the first of them.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              seedName:
                description: The Seed where it is. During a move, that is still the old one.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: BackupEntry
        type: object
    selectableFields:
    - jsonPath: .spec.seedName
    - jsonPath: .status.seedName
    - jsonPath: .spec.bucketName
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 447546ef41d8d664d0b1644667c3526b
    sower.dev/version: "0.2.0"
  name: demandrules.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: DemandRule
    plural: demandrules
    singular: demandrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.watch.kind
      name: Kind
      type: string
    - jsonPath: .spec.where
      name: Where
      type: string
    - jsonPath: .status.seeds.total
      name: Seeds
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets the objects of any kind ask for extensions, as Shoots do.
        properties:
          spec:
            description: Which objects ask, for which seeds, and for what.
            properties:
              asShoot:
                description: "Given: each object counts as a Shoot for `shootsRequire`, `autoEnable` and AlwaysExceptNoShoots. For Hub only."
                nullable: true
                properties:
                  disabled:
                    description: "CEL: a list of the kinds and types that it does not want, though an `autoEnable` matches it."
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  labels:
                    description: "CEL: the map of labels that `autoEnable` selectors see. Default: the object's own."
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              requires:
                description: "CEL over the object: a list of maps, each with a `kind` and a `type` that a Registration provides."
                maxLength: 4096
                minLength: 1
                type: string
              seedNames:
                description: "CEL over the object, as `self`: a list of the names of the Seeds that it asks on. For Hub only."
                maxLength: 4096
                minLength: 1
                nullable: true
                type: string
              seedSelector:
                default: {}
                description: "The Seeds on which it may raise demand. Default: all."
                properties:
                  matchExpressions:
                    description: Further requirements.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: At least one for In and NotIn; none for the other operators.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    type: object
                type: object
              watch:
                description: The objects that ask.
                properties:
                  apiVersion:
                    description: The group and the version in which they are read.
                    maxLength: 317
                    pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
                    type: string
                  kind:
                    description: Their kind.
                    maxLength: 63
                    pattern: ^[A-Za-z][A-Za-z0-9]*$
                    type: string
                  selector:
                    default: {}
                    description: "Their labels. Default: any."
                    properties:
                      matchExpressions:
                        description: Further requirements.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: At least one for In and NotIn; none for the other operators.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have these values.
                        type: object
                    type: object
                required:
                - apiVersion
                - kind
                type: object
              where:
                default: Hub
                description: "Where they are: Hub, or Seeds, with which each seed's own objects ask for that seed."
                enum:
                - Hub
                - Seeds
                type: string
            required:
            - requires
            - watch
            type: object
          status:
            default:
              observedGeneration: -1
            description: Whether all of its objects could be read, and got what they ask for.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled, and Served, which is false while an object asks for what it cannot have.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              seeds:
                description: The seeds on which it has an extension, or cannot say what it wants.
                nullable: true
                properties:
                  ready:
                    description: Those that are ready.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
            type: object
        required:
        - spec
        title: DemandRule
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
        - message: a rule for the Hub needs seedNames
          rule: self.spec.where != 'Hub' || has(self.spec.seedNames)
        - message: seedNames and asShoot are for the Hub; a seed's objects ask for that seed
          rule: self.spec.where == 'Hub' || !(has(self.spec.seedNames) || has(self.spec.asShoot))
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 89fe854975a3ec133d1ea271deb224ae
    sower.dev/version: "0.2.0"
  name: moduletemplates.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: ModuleTemplate
    plural: moduletemplates
    singular: moduletemplate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.module
      name: Module
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.channels
      name: Channels
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One version of a module, which ModuleSets get by channel or by version.
        properties:
          spec:
            description: Which version it is, who gets it, and how to install it.
            properties:
              audience:
                default: General
                description: General, or Beta or Internal for only the ModuleSets that list that audience.
                enum:
                - General
                - Beta
                - Internal
                type: string
              channels:
                description: A channel serves the highest version that lists it.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                type: array
              defaultResource:
                description: |-
                  An object that is created once the module is healthy, and is never updated. Its name and namespace
                  default to the module's.
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              install:
                description: What to install.
                properties:
                  name:
                    description: "The name on the seed, and of the Helm release. Default: the Package's name."
                    nullable: true
                    type: string
                  namespace:
                    description: "The namespace on the seed. Default: the Package's, else the Seed's."
                    nullable: true
                    type: string
                  package:
                    description: The name of a Package.
                    maxLength: 63
                    minLength: 1
                    type: string
                  values:
                    description: Helm values, over those of the Package.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - package
                type: object
              mandatory:
                default: false
                description: Whether every seed with a ModuleSet gets the module, whatever its channel and audiences.
                type: boolean
              module:
                description: The module's name, and that of its Installations. It cannot change.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              version:
                description: Its semantic version.
                maxLength: 128
                pattern: ^v?(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[-.0-9A-Za-z]+)?(\+[-.0-9A-Za-z]+)?$
                type: string
            required:
            - install
            - module
            - version
            type: object
            x-kubernetes-validations:
            - message: a module is installed under its own name; remove install.name
              rule: "!has(self.install.name)"
            - message: module is immutable
              rule: self.module == oldSelf.module
          status:
            default:
              observedGeneration: -1
            description: Where this version is.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              seeds:
                description: The seeds that have it.
                nullable: true
                properties:
                  ready:
                    description: Those that are ready.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
            type: object
        required:
        - spec
        title: ModuleTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: c0f6fb74b845d1d42c007f99fd2f48f4
    sower.dev/version: "0.2.0"
  name: modulesets.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: ModuleSet
    plural: modulesets
    singular: moduleset
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.seedName
      name: Seed
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.activeChannel
      name: Channel
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The modules that one seed subscribes to, by channel. A seed has at most one.
        properties:
          spec:
            description: Which modules the seed gets.
            properties:
              audiences:
                description: The audiences, besides General, whose versions it may have.
                items:
                  description: Who may have a version.
                  enum:
                  - General
                  - Beta
                  - Internal
                  type: string
                type: array
              channel:
                default: regular
                description: The channel of the modules that name neither a channel nor a version.
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
              modules:
                description: The modules.
                items:
                  description: One module of a set.
                  properties:
                    channel:
                      description: "Its channel. Default: the set's."
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    customResourcePolicy:
                      default: CreateAndDelete
                      description: CreateAndDelete, or Ignore to neither create nor delete its default resource.
                      enum:
                      - CreateAndDelete
                      - Ignore
                      type: string
                    managed:
                      default: true
                      description: With false, sower lets go of the module and leaves it on the seed.
                      type: boolean
                    name:
                      description: The module's name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    version:
                      description: Exactly this version, in place of a channel.
                      maxLength: 128
                      nullable: true
                      pattern: ^v?(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[-.0-9A-Za-z]+)?(\+[-.0-9A-Za-z]+)?$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give a channel or a version, not both
                    rule: "!(has(self.channel) && has(self.version))"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              purge:
                description: "Ends a deletion that finalizers on the seed block. Default: they are never stripped."
                nullable: true
                properties:
                  after:
                    default: 5m
                    description: How long after the set's deletion began, such as `5m` or `1h30m`.
                    pattern: ^([0-9]{1,5}(ms|s|m|h|d)){1,5}$
                    type: string
                  skip:
                    description: CRDs whose objects keep their finalizers, each as `NAME.GROUP`. NAME is the plural, the kind or `*`.
                    items:
                      pattern: ^[^.]+\..+$
                      type: string
                    type: array
                type: object
              seedName:
                description: The Seed's name. It cannot change.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: seedName is immutable
                  rule: self == oldSelf
              selfService:
                default: false
                description: Whether a copy named `default`, in the seed's sower namespace, owns the channel and the modules.
                type: boolean
            required:
            - seedName
            type: object
          status:
            default:
              observedGeneration: -1
            description: How its modules are doing.
            nullable: true
            properties:
              activeChannel:
                description: The channel, as of when the state was last Ready or Warning.
                nullable: true
                type: string
              choice:
                description: "With `selfService`: what the copy on the seed last chose. The seed is planned from this."
                nullable: true
                properties:
                  channel:
                    default: regular
                    description: The channel of the modules that name neither a channel nor a version.
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  modules:
                    description: The modules.
                    items:
                      description: One module of a set.
                      properties:
                        channel:
                          description: "Its channel. Default: the set's."
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                          type: string
                        customResourcePolicy:
                          default: CreateAndDelete
                          description: CreateAndDelete, or Ignore to neither create nor delete its default resource.
                          enum:
                          - CreateAndDelete
                          - Ignore
                          type: string
                        managed:
                          default: true
                          description: With false, sower lets go of the module and leaves it on the seed.
                          type: boolean
                        name:
                          description: The module's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        version:
                          description: Exactly this version, in place of a channel.
                          maxLength: 128
                          nullable: true
                          pattern: ^v?(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[-.0-9A-Za-z]+)?(\+[-.0-9A-Za-z]+)?$
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give a channel or a version, not both
                        rule: "!(has(self.channel) && has(self.version))"
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              modules:
                description: The modules that it lists or is still removing, by name.
                items:
                  description: How one module is doing.
                  properties:
                    channel:
                      description: The channel that this version came from.
                      nullable: true
                      type: string
                    message:
                      description: Why.
                      type: string
                    name:
                      description: The module's name.
                      type: string
                    state:
                      description: Ready, Unmanaged, Deleting, Processing, Warning or Error.
                      enum:
                      - Ready
                      - Unmanaged
                      - Deleting
                      - Processing
                      - Warning
                      - Error
                      type: string
                    version:
                      description: The version on the seed, or on its way there.
                      nullable: true
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              state:
                description: How a module or a set is doing. Worse sorts later.
                enum:
                - Ready
                - Unmanaged
                - Deleting
                - Processing
                - Warning
                - Error
                nullable: true
                type: string
              traceparent:
                description: "While sower is traced: the span that wrote this status."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ModuleSet
        type: object
    selectableFields:
    - jsonPath: .spec.seedName
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 9c1fda2c4412439bb422918618f8d0c0
    sower.dev/version: "0.2.0"
  name: watchers.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Watcher
    plural: watchers
    singular: watcher
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.manager
      name: Manager
      type: string
    - jsonPath: .spec.resourceToWatch.resource
      name: Resource
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Objects whose changes seeds report, and the route that leads the reports to their manager.
        properties:
          spec:
            description: What to report, and to whom.
            properties:
              field:
                default: spec
                description: "The part whose changes are reported: spec or status."
                enum:
                - spec
                - status
                type: string
              gateway:
                description: The gateways that the route is for. Without it, there is no route.
                nullable: true
                properties:
                  kind:
                    default: Istio
                    description: Istio for a VirtualService, GatewayAPI for an HTTPRoute.
                    enum:
                    - Istio
                    - GatewayAPI
                    type: string
                  selector:
                    default: {}
                    description: "Chooses them by their labels, in all namespaces. Default: all."
                    properties:
                      matchExpressions:
                        description: Further requirements.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: At least one for In and NotIn; none for the other operators.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have these values.
                        type: object
                    type: object
                type: object
              labelsToWatch:
                additionalProperties:
                  type: string
                description: Labels that they must have.
                type: object
              manager:
                default: sower
                description: Reports go to `/v2/MANAGER/event`.
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
              resourceToWatch:
                description: The kind of the objects.
                properties:
                  group:
                    default: ""
                    description: Its API group; empty for the core group.
                    pattern: ^[-.a-z0-9]*$
                    type: string
                  resource:
                    description: Its plural.
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  version:
                    description: Its version, or `*` for the one that the seed prefers.
                    pattern: ^(\*|[a-z0-9]+)$
                    type: string
                required:
                - resource
                - version
                type: object
              serviceInfo:
                description: The Service on the hub that the route leads to.
                nullable: true
                properties:
                  name:
                    description: The Service's name.
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  namespace:
                    description: Its namespace, and that of the route.
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  port:
                    description: The port's number.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                required:
                - name
                - namespace
                - port
                type: object
            required:
            - resourceToWatch
            type: object
            x-kubernetes-validations:
            - message: a gateway needs serviceInfo
              rule: "!has(self.gateway) || has(self.serviceInfo)"
          status:
            default:
              observedGeneration: -1
            description: Whether its route is in place.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Watcher
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 21f88878aba4656adfe65f7418312c5d
    sower.dev/version: "0.2.0"
  name: placements.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Placement
    plural: placements
    singular: placement
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.numberOfSeeds
      name: Seeds
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A choice among the seeds that grant its namespace. Assignments install where it decides.
        properties:
          spec:
            description: Which seeds to choose.
            properties:
              numberOfSeeds:
                description: "How many to choose. Default: all."
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              predicates:
                default: []
                description: "A seed must match one of them. Default: all seeds do."
                items:
                  description: Two selectors, which must both match.
                  properties:
                    claimSelector:
                      description: On its claims.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Further requirements.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: At least one for In and NotIn; none for the other operators.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have these values.
                          type: object
                      type: object
                    labelSelector:
                      description: On the Seed's labels.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Further requirements.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: At least one for In and NotIn; none for the other operators.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have these values.
                          type: object
                      type: object
                  type: object
                type: array
              tolerations:
                description: The taints that do not keep a seed from being chosen.
                items:
                  description: Lets a Placement choose seeds with some taints.
                  properties:
                    effect:
                      description: What a taint does to a Placement that does not tolerate it.
                      enum:
                      - NoSelect
                      - NoSelectIfNew
                      - PreferNoSelect
                      nullable: true
                      type: string
                    key:
                      description: The taint's key. Without one, the operator must be Exists, and every taint matches.
                      type: string
                    operator:
                      default: Equal
                      description: Equal, or Exists for any value.
                      enum:
                      - Equal
                      - Exists
                      type: string
                    tolerationSeconds:
                      description: "For how long after the taint was added. Default: for good."
                      format: int64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    value:
                      description: The taint's value.
                      type: string
                  type: object
                type: array
              within:
                description: Choose only among the decisions of this Placement, in the same namespace.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          status:
            default:
              observedGeneration: -1
            description: What it has chosen.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              decisions:
                description: The names of the chosen seeds, sorted. While the Placement is broken, they stay as they were.
                items:
                  type: string
                nullable: true
                type: array
              numberOfSeeds:
                description: How many those are.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              traceparent:
                description: "While sower is traced: the span that wrote this status."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Placement
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 1b4d2b14792ce79940c33f7c82bdad54
    sower.dev/version: "0.2.0"
  name: assignments.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Assignment
    plural: assignments
    singular: assignment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.placement
      name: Placement
      type: string
    - jsonPath: .spec.install.package
      name: Package
      type: string
    - jsonPath: .status.seeds.total
      name: Seeds
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Installs a Package where a Placement decides.
        properties:
          spec:
            description: What to install, and where.
            properties:
              install:
                description: |-
                  What to install. Outside sower's namespace, it may have only `package` and that Package's
                  `overridable` values.
                properties:
                  name:
                    description: "The name on the seed, and of the Helm release. Default: the Package's name."
                    nullable: true
                    type: string
                  namespace:
                    description: "The namespace on the seed. Default: the Package's, else the Seed's."
                    nullable: true
                    type: string
                  package:
                    description: The name of a Package.
                    maxLength: 63
                    minLength: 1
                    type: string
                  values:
                    description: Helm values, over those of the Package.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - package
                type: object
              placement:
                description: The name of a Placement in the same namespace.
                maxLength: 240
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              strategies:
                default:
                - Direct
                - Hosted
                description: Direct installs on the chosen seeds that are not hosted. Hosted installs for the others, on their hosts.
                items:
                  description: A way to reach a chosen seed.
                  enum:
                  - Direct
                  - Hosted
                  type: string
                maxItems: 2
                minItems: 1
                type: array
                x-kubernetes-list-type: set
            required:
            - install
            - placement
            type: object
          status:
            default:
              observedGeneration: -1
            description: How far it has got.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled, and Applied, which is true when that of every Strategy is.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              seeds:
                description: The chosen seeds. One is ready when the package is applied and healthy for it.
                nullable: true
                properties:
                  ready:
                    description: Those that are ready.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
              strategies:
                description: What each of its Strategies says.
                items:
                  description: One Strategy, as its Assignment shows it.
                  properties:
                    applied:
                      description: Whether its `Applied` is true.
                      type: boolean
                    message:
                      description: That condition's message.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    reason:
                      description: That condition's reason.
                      type: string
                  required:
                  - applied
                  - message
                  - name
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Assignment
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 240 characters
          rule: size(self.metadata.name) <= 240
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 4cfaa207c530307802832408ad8c38fc
    sower.dev/version: "0.2.0"
  name: strategies.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Strategy
    plural: strategies
    singular: strategy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.placement
      name: Placement
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One way to reach the seeds of an Assignment, written by sower.
        properties:
          spec:
            description: Which of an Assignment's seeds it is for.
            properties:
              type:
                description: Direct or Hosted.
                enum:
                - Direct
                - Hosted
                type: string
            required:
            - type
            type: object
          status:
            default:
              observedGeneration: -1
            description: What it has derived.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled and Applied.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              placement:
                description: The derived Placement, which it shares with all Strategies that need the same one.
                nullable: true
                type: string
              traceparent:
                description: "While sower is traced: the span that wrote this status."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Strategy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 3bd466a0a0c7ccd8aa8397556cf939e4
    sower.dev/version: "0.2.0"
  name: inquiries.sower.dev
spec:
  group: sower.dev
  names:
    categories:
    - sower
    kind: Inquiry
    plural: inquiries
    singular: inquiry
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A question to the running replicas, from `sower tree`, `sower requeue` or `sower plan`. It is answered once, if it is in sower's namespace, and deleted a minute later.
        properties:
          spec:
            description: What is asked. Exactly one field is set.
            properties:
              preview:
                description: Has an agent try a release. The Inquiry's name ends in that of the Seed, after its first dot.
                nullable: true
                properties:
                  trial:
                    description: The Secrets of this Inquiry that say so.
                    properties:
                      count:
                        description: How many Secrets they take.
                        format: int64
                        maximum: 16.0
                        minimum: 1.0
                        type: integer
                      digest:
                        description: The digest of all the bytes.
                        pattern: ^[0-9a-f]{32}$
                        type: string
                    required:
                    - count
                    - digest
                    type: object
                required:
                - trial
                type: object
              requeue:
                description: Wakes seeds.
                nullable: true
                properties:
                  repository:
                    description: A Repository's name. Then no seed is woken, and the answer comes once its Packages have taken its commit.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  seed:
                    description: "A Seed's name. Default: all."
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
              tree:
                description: Asks for the live actors.
                nullable: true
                properties:
                  key:
                    default: ""
                    description: Only those whose key has this in it, with all below them.
                    maxLength: 320
                    type: string
                  limit:
                    default: 10
                    description: The most of one type on one replica.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    type: integer
                type: object
            type: object
            x-kubernetes-validations:
            - message: give exactly one of tree, requeue and preview
              rule: "[has(self.tree), has(self.requeue), has(self.preview)].exists_one(given, given)"
            - message: the spec is immutable
              rule: self == oldSelf
          status:
            default:
              observedGeneration: -1
            description: The answer.
            nullable: true
            properties:
              conditions:
                description: Ready if every replica that was asked has answered, and otherwise Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              preview:
                description: What the agent has found, packed. Secret values are masked.
                nullable: true
                type: string
              replicas:
                description: The replicas that were asked.
                items:
                  description: What came of asking one replica.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    problem:
                      description: Why there is no answer.
                      nullable: true
                      type: string
                    role:
                      description: Waiting, Ready or Leaving.
                      type: string
                    tree:
                      description: Its actors.
                      nullable: true
                      properties:
                        droppedMessages:
                          description: How many messages on its mesh were unknown or corrupt.
                          format: int64
                          type: integer
                        nodes:
                          description: Each is followed by those below it.
                          items:
                            description: An actor, or the parent of all actors of one type.
                            properties:
                              busy:
                                description: Whether it is in a pass, or about to be.
                                type: boolean
                              count:
                                description: How many actors a parent has, or how many passes an actor has begun.
                                format: int64
                                type: integer
                              depth:
                                description: How many are above it. Parents have even depths.
                                format: int64
                                type: integer
                              name:
                                description: A parent's actor type, or an actor's key.
                                type: string
                              restarts:
                                description: How often an actor has panicked.
                                format: int64
                                type: integer
                            required:
                            - busy
                            - count
                            - depth
                            - name
                            - restarts
                            type: object
                          type: array
                        shards:
                          description: How many shards it holds, of 256.
                          format: int64
                          type: integer
                        version:
                          description: The version of sower.
                          type: string
                      required:
                      - droppedMessages
                      - nodes
                      - shards
                      - version
                      type: object
                    woken:
                      description: How many seeds it has woken.
                      format: int64
                      nullable: true
                      type: integer
                    worker:
                      description: Its worker's name.
                      type: string
                  required:
                  - name
                  - role
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Inquiry
        type: object
    served: true
    storage: true
    subresources:
      status: {}
