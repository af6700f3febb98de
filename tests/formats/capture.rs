//! Has this version store a small fleet, and writes that down.

use std::{fs, path::Path};

use serde_json::{Value, json};
use sower::{proto, sandbox::User};

use super::schemas;
use crate::rig::{Git, Kube, Rig, config_map, eventually, hook, workload};

/// All but the Packages and the Repository.
const FLEET: &str = "
{apiVersion: sower.dev/v1alpha1, kind: Seed, metadata: {name: a, labels: {env: prod}}, spec: {
  kubeconfig: {secretName: a}, claims: {platform: aws}, assignableFrom: [team], shootsFrom: [team],
  taints: [{key: gpu, effect: NoSelect}], overrides: [{name: placed, values: {}}],
  maintenance: [{days: [Sat], begin: '22:00', end: '02:00', timeZone: Europe/Berlin}]}}
---
{apiVersion: sower.dev/v1alpha1, kind: Configuration, metadata: {name: base}, spec: {
  seedSelector: {matchLabels: {env: prod}}, namespaceLabels: {team: platform}, featureGates: {App: true},
  components: [{package: app, featureGate: App, values: {seed: '${seed.name}'}}]}}
---
{apiVersion: sower.dev/v1alpha1, kind: Registration, metadata: {name: backups}, spec: {
  resources: [{kind: BackupBucket, type: aws}, {kind: BackupEntry, type: aws}, {kind: DNSRecord, type: x}],
  install: {package: small, name: backups}}}
---
{apiVersion: sower.dev/v1alpha1, kind: Shoot, metadata: {name: shop}, spec: {
  seedName: a, requires: [{kind: DNSRecord, type: x}], disabled: [{kind: Extension, type: audit}]}}
---
{apiVersion: sower.dev/v1alpha1, kind: BackupBucket, metadata: {name: bucket}, spec: {seedName: a, type: aws}}
---
{apiVersion: sower.dev/v1alpha1, kind: BackupEntry, metadata: {name: shop}, spec: {seedName: a, bucketName: bucket}}
---
{apiVersion: sower.dev/v1alpha1, kind: DemandRule, metadata: {name: dns}, spec: {
  watch: {apiVersion: v1, kind: Namespace, selector: {matchLabels: {kubernetes.io/metadata.name: default}}},
  where: Seeds, requires: '[{''kind'': ''DNSRecord'', ''type'': ''x''}]'}}
---
{apiVersion: sower.dev/v1alpha1, kind: Discovery, metadata: {name: argo}, spec: {
  from: ArgoCD, namespaces: [default], template: {labels: {env: prod}, spec: {shootsFrom: [team]}}}}
---
{apiVersion: sower.dev/v1alpha1, kind: ModuleTemplate, metadata: {name: mesh}, spec: {
  module: mesh, version: 1.4.0, channels: [regular], install: {package: small}}}
---
{apiVersion: sower.dev/v1alpha1, kind: ModuleSet, metadata: {name: a}, spec: {
  seedName: a, modules: [{name: mesh}], purge: {after: 5m}}}
---
{apiVersion: sower.dev/v1alpha1, kind: Watcher, metadata: {name: sets}, spec: {
  manager: sower, resourceToWatch: {group: sower.dev, version: v1alpha1, resource: modulesets}, field: spec,
  serviceInfo: {name: sower, namespace: sower-system, port: 8082}}}
---
{apiVersion: sower.dev/v1alpha1, kind: Placement, metadata: {name: prod}, spec: {
  predicates: [{claimSelector: {matchLabels: {platform: aws}}}], numberOfSeeds: 1, tolerations: [{key: gpu, operator: Exists}]}}
---
{apiVersion: sower.dev/v1alpha1, kind: Assignment, metadata: {name: placed}, spec: {
  placement: prod, install: {package: small, name: placed}}}
";

/// Gives the rig sower's usual namespace, and the Secret of the Seed `a`.
pub(super) async fn prepare(rig: &mut Rig, seed: &Kube) {
    proto::names::DEFAULT_NAMESPACE.clone_into(&mut rig.ns);
    rig.hub = rig.hub.within(&rig.ns);
    rig.hub.create_namespace(&rig.ns).await;
    rig.hub.secret("a", "kubeconfig", &seed.cluster.kubeconfig(User::Sower)).await;
}

pub(super) async fn write(folder: &Path) {
    let mut rig = Rig::idle().await;
    let seed = rig.own_cluster("stored").await;
    rig.hub = rig.own_cluster("hub").await;
    prepare(&mut rig, &seed).await;
    rig.start_against(&rig.hub.cluster.kubeconfig(User::Sower)).await;
    let small = config_map("{{ .Release.Name }}", "1");
    rig.chart_package("small", &small).await;
    rig.hub.apply(FLEET).await;
    let policies = json!({"spec": {
        "rollout": {"waves": [{"maxConcurrent": "25%"}]}, "removal": {"holdAbove": 5},
        "ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}],
    }});
    for version in ["1", "2"] {
        let deployment = workload("Deployment", "app", &format!("app:{version}"));
        let migration = hook(&config_map("migrated", ""), "pre-upgrade", "");
        rig.chart_package("app", &(config_map("random", "{{ randAlpha 12 }}") + &deployment + &migration))
            .await;
        rig.hub.patch("Package", "app", policies.clone()).await;
        eventually(async || {
            let status = rig.cli(&["status", "--wait", "--timeout=5s"], "").await;
            status
                .status
                .success()
                .then_some(())
                .ok_or_else(|| String::from_utf8_lossy(&status.stdout).into_owned())
        })
        .await;
    }
    let git = Git::new(&rig, &[("web/map.yaml", &config_map("web", "1"))]).await;
    rig.follow(&git, json!({})).await;
    rig.git_package("web", "web", json!({})).await;
    rig.hub.ready("Package", "web").await;
    rig.all_ready().await;
    rig.hub.put("Inquiry", "tree", json!({"tree": {"key": "base"}})).await;
    rig.hub.ready("Inquiry", "tree").await;
    rig.stop().await;

    let (crds, mut on_hub, mut on_seed) = (proto::crds(), Vec::new(), Vec::new());
    for crd in &crds {
        on_hub.extend(typed(&rig.hub, &crd.spec.names.kind, "sower.dev/v1alpha1", &rig.ns).await);
    }
    for object in &mut on_hub {
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
    }
    for (kind, api_version) in [("Secret", "v1"), ("ConfigMap", "v1"), ("Deployment", "apps/v1")] {
        on_seed.extend(typed(&seed, kind, api_version, &rig.ns).await);
    }
    fs::create_dir(folder).expect("a format that has been stored is never written again");
    let crds = crds.iter().map(|crd| schemas::without_descriptions(json!(crd.spec))).collect();
    for (file, all) in [("crds.jsonl", crds), ("hub.jsonl", on_hub), ("seed.jsonl", on_seed)] {
        fs::write(folder.join(file), all.iter().map(|object| object.to_string() + "\n").collect::<String>())
            .unwrap();
    }
}

/// The items of a list may lack their kind.
async fn typed(cluster: &Kube, kind: &str, api_version: &str, namespace: &str) -> Vec<Value> {
    let mut all = cluster.list_in(kind, namespace).await;
    for object in &mut all {
        (object["kind"], object["apiVersion"]) = (kind.into(), api_version.into());
    }
    all
}
