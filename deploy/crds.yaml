---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sower.dev/schema: 2c2d59cb375e2f6676eb2caf6b5b6527
    sower.dev/version: "0.1.0"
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
              claims:
                additionalProperties:
                  type: string
                description: Facts about the cluster, for `${seed.claims.KEY}`.
                type: object
              deletionPolicy:
                default: Delete
                description: What deleting the Seed does to its add-ons. It may be changed during the deletion.
                enum:
                - Delete
                - Orphan
                type: string
              kubeconfig:
                description: |-
                  The Secret, in sower's namespace on the hub, that holds the cluster's kubeconfig.
                  Leave it out for the hub itself.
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
            type: object
          status:
            default:
              observedGeneration: -1
            description: What sower last saw of the cluster.
            nullable: true
            properties:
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
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Seed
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
    sower.dev/schema: 4c0d1b54f1e0dbcdf0ccecbbb73a6fdc
    sower.dev/version: "0.1.0"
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
        description: "An add-on: a Helm chart or plain manifests. It is installed where a Configuration names it."
        properties:
          spec:
            description: What to install, and its defaults.
            properties:
              namespace:
                description: The namespace to install into, unless the install names one. It may hold `${seed...}` placeholders.
                nullable: true
                type: string
              source:
                description: "Where the objects come from: exactly one of `manifests` and `helm`."
                properties:
                  helm:
                    description: A Helm chart.
                    nullable: true
                    properties:
                      archive:
                        description: The chart's .tgz file in base64. `sower package` makes it.
                        type: string
                    required:
                    - archive
                    type: object
                  manifests:
                    description: Kubernetes objects as YAML documents. Strings may hold `${seed...}` placeholders.
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of manifests and helm
                  rule: has(self.manifests) != has(self.helm)
              values:
                description: Helm values, over the chart's own. Strings may hold `${seed...}` placeholders.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
            required:
            - source
            type: object
          status:
            default:
              observedGeneration: -1
            description: The package's snapshots.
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
              history:
                description: The last ten revisions, newest first. These are kept, with any others in use.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              revision:
                description: The PackageRevision of the last spec that was sound.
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
    sower.dev/schema: 9f9225be965534c7c2eb00ffe75e5998
    sower.dev/version: "0.1.0"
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
              content:
                description: The Package's spec.
                properties:
                  namespace:
                    description: The namespace to install into, unless the install names one. It may hold `${seed...}` placeholders.
                    nullable: true
                    type: string
                  source:
                    description: "Where the objects come from: exactly one of `manifests` and `helm`."
                    properties:
                      helm:
                        description: A Helm chart.
                        nullable: true
                        properties:
                          archive:
                            description: The chart's .tgz file in base64. `sower package` makes it.
                            type: string
                        required:
                        - archive
                        type: object
                      manifests:
                        description: Kubernetes objects as YAML documents. Strings may hold `${seed...}` placeholders.
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of manifests and helm
                      rule: has(self.manifests) != has(self.helm)
                  values:
                    description: Helm values, over the chart's own. Strings may hold `${seed...}` placeholders.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - source
                type: object
              package:
                description: The Package's name.
                type: string
              placeholders:
                description: The `${seed...}` placeholders in its manifests and values.
                items:
                  type: string
                type: array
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
            type: object
        required:
        - spec
        title: PackageRevision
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
    sower.dev/schema: 128e7dc65d740e51ab85437593656604
    sower.dev/version: "0.1.0"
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
                  required:
                  - kind
                  - name
                  type: object
                type: array
              release:
                description: What the seed should run now.
                nullable: true
                properties:
                  package:
                    description: The Package's name.
                    type: string
                  revision:
                    description: The PackageRevision's name.
                    type: string
                  substitutions:
                    description: What each placeholder of the revision stands for on this seed.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  values:
                    description: Helm values, over those of the revision.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - package
                - revision
                type: object
              seedName:
                description: The Seed's name.
                maxLength: 63
                minLength: 1
                type: string
              unwantedSince:
                description: When it lost its last reason.
                format: date-time
                nullable: true
                type: string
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
              appliedRevision:
                description: The last PackageRevision that was applied in full.
                nullable: true
                type: string
              conditions:
                description: Ready, Reconciling, Stalled, Applied and Healthy.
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
        title: Installation
        type: object
    selectableFields:
    - jsonPath: .spec.seedName
    - jsonPath: .spec.release.package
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
    sower.dev/version: "0.1.0"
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
