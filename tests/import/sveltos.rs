//! Sveltos's objects.

use serde_json::json;

use super::peers::{Imported, objects_in};
use crate::rig::mentions;

const FLEET: &str = r#"
{apiVersion: lib.projectsveltos.io/v1beta1, kind: SveltosCluster, metadata: {name: eu, namespace: a, labels: {env: prod, big: "yes"}}}
---
{apiVersion: lib.projectsveltos.io/v1beta1, kind: SveltosCluster, metadata: {name: us, namespace: b, labels: {env: prod}}, spec: {paused: false}}
---
{apiVersion: v1, kind: Secret, metadata: {name: eu-sveltos-kubeconfig, namespace: a}, stringData: {kubeconfig: MARKER}}
---
apiVersion: config.projectsveltos.io/v1alpha1
kind: ClusterProfile
metadata: {name: web}
spec:
  clusterSelector: env=prod
  stopMatchingBehavior: LeavePolicies
  dependsOn: [base]
  helmCharts:
  - &web
    repositoryURL: https://charts.example
    repositoryName: ours
    chartName: ours/web
    chartVersion: v1.0.0
    releaseName: web
    releaseNamespace: web
    values: |
      host: {{ .Cluster.metadata.name }}.{{ index .Cluster.metadata.labels "env" }}
      size: 1
    valuesFrom: [{kind: ConfigMap, namespace: a, name: more}]
  - {repositoryURL: "oci://registry.example/charts", repositoryName: r, chartName: last, chartVersion: 2.0.0, releaseName: last, releaseNamespace: web}
---
apiVersion: config.projectsveltos.io/v1beta1
kind: ClusterProfile
metadata: {name: big}
spec:
  clusterSelector: {matchLabels: {big: "yes"}}
  tier: 50
  helmCharts: [{repositoryURL: "https://charts.example", repositoryName: ours, chartName: ours/web, chartVersion: 3.0.0, releaseName: web, releaseNamespace: web}]
---
{apiVersion: config.projectsveltos.io/v1beta1, kind: ClusterProfile, metadata: {name: base}, spec: {policyRefs: [{kind: ConfigMap, namespace: a, name: policy}]}}
---
apiVersion: config.projectsveltos.io/v1beta1
kind: Profile
metadata: {name: own, namespace: a}
spec: {clusterSelector: {matchLabels: {env: prod}}, policyRefs: [{kind: ConfigMap, name: policy}]}
---
apiVersion: config.projectsveltos.io/v1beta1
kind: ClusterProfile
metadata: {name: live}
spec:
  clusterSelector: env=prod
  helmCharts: [{repositoryURL: "https://charts.example", chartName: live, chartVersion: 1.0.0, releaseName: live, releaseNamespace: a, values: "a: {{ .Cluster.spec.x }}"}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: more, namespace: a}, data: {any: "size: 2"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: policy, namespace: a, annotations: {projectsveltos.io/template: ok}}
data: {any.yaml: "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Cluster.metadata.namespace }}'}}"}
"#;

#[tokio::test]
async fn profiles_go_by_tier_namespace_and_dependency_and_their_clusters_become_seeds() {
    let imported = Imported::of(&[("fleet.yaml", FLEET)]).await;
    imported.has_carried(4, 5);
    mentions(&imported.notes, &["left out: a template reads spec", "make the Secret us in sower-system"]);
    let all = imported.on(&[]).await;
    assert_eq!(
        all.keys().collect::<Vec<_>>(),
        [
            "eu/default/base",
            "eu/default/own",
            "eu/web/last",
            "eu/web/web",
            "us/default/base",
            "us/web/last",
            "us/web/web"
        ]
    );
    let helm = |version: &str| json!({"helm": {"repository": "https://charts.example", "chart": "web", "version": version}});
    assert_eq!(all["eu/web/web"], json!({"source": helm("3.0.0"), "values": {}}));
    assert_eq!(
        all["us/web/web"],
        json!({"source": helm("v1.0.0"), "values": {"host": "us.prod", "size": 2}})
    );
    assert_eq!(
        objects_in(all["us/default/base"]["source"]["manifests"].as_str().unwrap())[0]["metadata"]["name"],
        "b"
    );
    let last = imported.spec("Package", "last");
    assert_eq!(
        json!([last["dependsOn"], last["removal"]["policy"], last["source"]["helm"]["oci"]]),
        json!([["web", "base"], "Orphan", "oci://registry.example/charts/last"])
    );
    assert_eq!(objects_in(&imported.credentials())[0]["data"], json!({"kubeconfig": "TUFSS0VS"}));
}

#[tokio::test]
async fn a_kustomization_stays_in_git() {
    let fleet = "
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet, namespace: a}
spec: {url: 'https://git.example/fleet.git', ref: {name: refs/tags/v1}}
---
apiVersion: config.projectsveltos.io/v1beta1
kind: ClusterProfile
metadata: {name: web}
spec:
  clusterSelector: env=prod
  kustomizationRefs: [{kind: GitRepository, namespace: a, name: fleet, path: ./web, targetNamespace: shop}]
";
    let map = crate::rig::config_map("web", "1");
    let imported = Imported::of(&[
        ("fleet.yaml", fleet),
        ("web/kustomization.yaml", "resources: [map.yaml]"),
        ("web/map.yaml", &map),
    ])
    .await;
    let source = json!({"git": {"repository": "fleet", "path": "web"}});
    assert_eq!(
        imported.spec("Package", "web"),
        json!({"adopt": "IfUnchanged", "namespace": "shop", "source": source})
    );
    assert_eq!(imported.spec("Repository", "fleet")["ref"], json!({"tag": "v1"}));
}
