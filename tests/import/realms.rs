//! Single sign-on: the example, and what comes from identitatem and Open Cluster Management.

use serde_json::{Value, json};
use sower::proto::names::guest_namespace;

use crate::rig::{Rig, data, failed, mentions, offline, succeeded};

const FLEET: &str = r"
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata: {name: east, namespace: auth}
spec: {clusterSet: east}
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: p, namespace: auth}
spec:
  clusterSets: [east]
  predicates:
  - requiredClusterSelector: {labelSelector: {matchLabels: {sso: 'yes'}}}
  - requiredClusterSelector: {claimSelector: {matchExpressions: [{key: hostedcluster.hypershift.openshift.io, operator: Exists}]}}
---
apiVersion: identityconfig.identitatem.io/v1alpha1
kind: AuthRealm
metadata: {name: staff, namespace: auth}
spec: {placementRef: {name: p}, routeSubDomain: '${seed.labels.none}', identityProviders: [{name: github}]}
---
apiVersion: identityconfig.identitatem.io/v1alpha1
kind: Strategy
metadata: {name: staff-hypershift, namespace: auth}
spec: {type: hypershift}
";

fn cluster(name: &str, set: &str, sso: &str, host: Option<&str>) -> String {
    let claims = Vec::from_iter(
        host.map(|_| json!({"name": "hostedcluster.hypershift.openshift.io", "value": "true"})),
    );
    let cluster = json!({
        "apiVersion": "cluster.open-cluster-management.io/v1",
        "kind": "ManagedCluster",
        "metadata": {
            "name": name,
            "labels": {"cluster.open-cluster-management.io/clusterset": set, "sso": sso},
            "annotations": {"import.open-cluster-management.io/hosting-cluster-name": host},
        },
        "status": {"clusterClaims": claims},
    });
    format!("---\n{cluster}\n")
}

#[tokio::test]
async fn an_imported_realm_is_planned_on_plain_clusters_and_on_the_hosts_of_hosted_ones() {
    let clusters = [
        ("plain", "east", "yes", None),
        ("host", "east", "no", None),
        ("guest", "east", "no", Some("host")),
        ("far", "west", "yes", None),
    ];
    let input = FLEET.to_owned() + &clusters.map(|row| cluster(row.0, row.1, row.2, row.3)).concat();
    let imported = succeeded(offline(&["import", "-"], &input).await);
    let plan: Value =
        serde_json::from_str(&succeeded(offline(&["plan", "--offline", "-f-", "-o=json"], &imported).await))
            .unwrap();
    let places: Vec<_> = plan["installations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|installation| json!([installation["seedName"], installation["guest"]]))
        .collect();
    assert_eq!((json!(places), &plan["problems"]), (json!([["host", "guest"], ["plain", null]]), &json!([])));

    let by_cel =
        input.replace("labelSelector: {matchLabels: {sso: 'yes'}}", "celSelector: {celExpressions: [x]}");
    mentions(&failed(offline(&["import", "-"], &by_cel).await, 1), &["Placement auth/p", "celSelector"]);
}

#[tokio::test]
async fn the_example_delivers_settings_to_plain_and_hosted_clusters() {
    let rig = Rig::with_seeds(2).await;
    for (seed, host) in [("a", None), ("b", Some("a"))] {
        let patch = json!({"metadata": {"labels": {"sso": "on"}}, "spec": {"assignableFrom": ["identity"], "hostedOn": host}});
        rig.hub.patch("Seed", seed, patch).await;
    }
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sso");
    succeeded(rig.hub.kubectl(&["apply", "--namespace=identity", "-f", example], "").await);
    rig.hub.ready("Assignment", "identity/sso").await;
    for (namespace, seed) in [("sso".to_owned(), "a"), (guest_namespace(&rig.ns, "b"), "b")] {
        assert_eq!(
            rig.seeds[0].get("ConfigMap", &format!("{namespace}/sso")).await["data"]["clientID"],
            seed
        );
    }
    rig.hub.delete("Assignment", "identity/sso").await;
    rig.no_installations().await;
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn identitatems_samples_import_to_objects_that_the_hub_accepts() {
    let rig = Rig::with_seeds(1).await;
    rig.hub.create_namespace("kueue-system").await;
    let mut accepted = 0;
    for file in std::fs::read_dir(data("samples/strategy")).unwrap().map(|it| it.unwrap().path()) {
        let imported = offline(&["import", file.to_str().unwrap()], "").await;
        if file.ends_with("strategy-grc.yaml") {
            mentions(&failed(imported, 1), &["strategy-grc.yaml", "\"grc\" is not supported"]);
            continue;
        }
        succeeded(rig.hub.kubectl(&["apply", "--namespace=", "-f", "-"], &succeeded(imported)).await);
        accepted += 1;
    }
    assert_eq!(accepted, 6);
    let patch = json!({"metadata": {"labels": {"authdeployment": "east"}}, "spec": {"assignableFrom": ["my-authrealm"]}});
    rig.hub.patch("Seed", "a", patch).await;
    rig.seeds[0].shows("ConfigMap", "authrealm-sample", "/data/routeSubDomain", "testdomain").await;
}
