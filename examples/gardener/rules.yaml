# What the objects of a Gardener landscape need of its extensions. docs/gardener.md says how to use these.
apiVersion: sower.dev/v1alpha1
kind: DemandRule
metadata:
  name: gardener-shoots
spec:
  watch: {apiVersion: core.gardener.cloud/v1beta1, kind: Shoot}
  # During a migration it counts on both seeds.
  seedNames: "[?self.spec.?seedName, ?self.?status.?seedName]"
  requires: |
    [
      self.spec.provider.?workers.orValue([]).map(pool, [
        ['ControlPlane', 'Infrastructure', 'Worker'].map(kind, {'kind': kind, 'type': self.spec.provider.type}),
        [?self.spec.?networking.?type].map(it, {'kind': 'Network', 'type': it}),
        [?pool.?machine.?image.?name].map(it, {'kind': 'OperatingSystemConfig', 'type': it}),
        pool.?cri.?containerRuntimes.orValue([]).map(it, {'kind': 'ContainerRuntime', 'type': it.type})
      ]),
      self.spec.?extensions.orValue([])
        .filter(it, !it.?disabled.orValue(false))
        .map(it, {'kind': 'Extension', 'type': it.type}),
      self.spec.?dns.?providers.orValue([])
        .filter(it, it.?primary.orValue(false) && it.?type.orValue('unmanaged') != 'unmanaged')
        .map(it, {'kind': 'DNSRecord', 'type': it.type})
    ]
  asShoot:
    # The Registrations of `sower import` enable an extension for such a Shoot only if it is workerlessSupported.
    labels: "size(self.spec.provider.?workers.orValue([])) == 0 ? {'sower.dev/workerless': 'true'} : {}"
    disabled: |
      self.spec.?extensions.orValue([])
        .filter(it, it.?disabled.orValue(false))
        .map(it, {'kind': 'Extension', 'type': it.type})
---
apiVersion: sower.dev/v1alpha1
kind: DemandRule
metadata:
  name: gardener-seeds
spec:
  watch: {apiVersion: core.gardener.cloud/v1beta1, kind: Seed}
  seedNames: "has(self.metadata.deletionTimestamp) ? [] : [self.metadata.name]"
  requires: |
    [
      ['ControlPlane', 'Infrastructure', 'Worker'].map(kind, {'kind': kind, 'type': self.spec.provider.type}),
      [?self.spec.?dns.?provider.?type].map(it, {'kind': 'DNSRecord', 'type': it}),
      self.spec.?extensions.orValue([])
        .filter(it, !it.?disabled.orValue(false))
        .map(it, {'kind': 'Extension', 'type': it.type})
    ]
---
apiVersion: sower.dev/v1alpha1
kind: DemandRule
metadata:
  name: gardener-buckets
spec:
  watch: {apiVersion: core.gardener.cloud/v1beta1, kind: BackupBucket}
  # One on no seed still gives its entries their type.
  seedNames: "[?self.spec.?seedName]"
  requires: "[{'kind': 'BackupBucket', 'type': self.spec.provider.type}]"
---
apiVersion: sower.dev/v1alpha1
kind: DemandRule
metadata:
  name: gardener-entries
spec:
  watch: {apiVersion: core.gardener.cloud/v1beta1, kind: BackupEntry}
  seedNames: "[?self.spec.?seedName]"
  requires: "[{'kind': 'BackupEntry', 'typeFrom': 'gardener-buckets/' + self.spec.bucketName}]"
