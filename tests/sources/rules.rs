//! DemandRules: objects of any kind ask for extensions, on the hub and on the seeds.

use serde_json::{Value, json};
use sower::sandbox::User;

use crate::rig::{Fault, Kube, Proxy, Rig, config_map, define, eventually, mentions, offline, succeeded};

/// Offers the extension `name`, which provides `kind` of that type. It is the ConfigMap of that name, and `more`.
async fn offer(rig: &Rig, kind: &str, name: &str, more: &str) {
    rig.package(name, &(config_map(name, "1") + more)).await;
    rig.hub
        .put(
            "Registration",
            name,
            json!({"resources": [{"kind": kind, "type": name}], "install": {"package": name}}),
        )
        .await;
}

fn group(rig: &Rig) -> String {
    format!("{}.example.com", rig.ns)
}

async fn define_databases(rig: &Rig) {
    let spec = json!({"cluster": {"type": "string"}, "engine": {"type": "string"}});
    define(&rig.hub, &group(rig), "Database", true, &[("v1", spec, json!({}))]).await;
}

async fn grant_databases(rig: &Rig) {
    rig.grant(&[&format!("demand={}", json!([{"apiGroups": [group(rig)], "resources": ["databases"]}]))])
        .await;
}

fn database_rule(rig: &Rig) -> Value {
    json!({
        "watch": {"apiVersion": format!("{}/v1", group(rig)), "kind": "Database"},
        "seedNames": "[self.spec.cluster]",
        "requires": "[{'kind': 'Database', 'type': self.spec.engine}]",
    })
}

fn database(rig: &Rig, key: &str, spec: &Value) -> String {
    let (namespace, name) = key.split_once('/').unwrap_or((&rig.ns, key));
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": format!("{}/v1", group(rig)), "kind": "Database", "metadata": metadata, "spec": spec}).to_string()
}

fn postgres_on(seed: &str) -> Value {
    json!({"cluster": seed, "engine": "postgres"})
}

/// The seeds are shared, so it reads only this test's Ingresses.
fn ingress_rule(rig: &Rig) -> Value {
    json!({
        "watch": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "selector": {"matchLabels": {"test": rig.ns}}},
        "where": "Seeds",
        "requires": "[{'kind': 'IngressClass', 'type': self.spec.ingressClassName}]",
    })
}

fn ingress(rig: &Rig, name: &str, class: Option<&str>) -> String {
    rig.seeds.iter().for_each(|seed| seed.know("networking.k8s.io/v1", "Ingress", true));
    let spec = json!({"ingressClassName": class, "defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}});
    let metadata = json!({"name": name, "labels": {"test": rig.ns}});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec})
    )
}

/// Waits until `cluster` has answered `count` more lists of `resource`, as for the checks before a delete.
async fn is_listed(cluster: &Kube, resource: &str, count: usize) {
    let lists =
        || cluster.requests().iter().filter(|it| it.verb == "list" && it.uri.contains(resource)).count();
    let before = lists();
    eventually(async || (lists() >= before + count).then_some(()).ok_or(resource)).await;
}

#[tokio::test]
async fn objects_on_the_hub_bring_an_extension_where_they_may_and_are_never_written_to() {
    let mut rig = Rig::with_seeds(2).await;
    define_databases(&rig).await;
    grant_databases(&rig).await;
    offer(&rig, "Database", "postgres", "").await;
    rig.hub.put("DemandRule", "databases", database_rule(&rig)).await;
    let team = format!("{}-team", rig.ns);
    rig.hub.create_namespace(&team).await;
    for (key, seed) in [("one", "a"), ("two", "a"), (&format!("{team}/shop"), "b")] {
        rig.hub.apply(&database(&rig, key, &postgres_on(seed))).await;
    }
    rig.seeds[0].holds("postgres", "1").await;
    eventually(async || {
        let said = rig.hub.ready("DemandRule", "databases").await;
        said.contains(&format!("Database {team}/shop: Seed b takes nothing from namespace"))
            .then_some(())
            .ok_or(said)
    })
    .await;
    rig.extensions_are(&["postgres on a"]).await;
    let why = succeeded(rig.cli(&["why", "a", "postgres"], "").await);
    mentions(
        &why,
        &[
            "DemandRule databases",
            &format!("Database {0}/one, Database {0}/two require Database/postgres", rig.ns),
        ],
    );
    assert_eq!(rig.json(&["status", "--wait"], "").await["demandRules"][0]["kind"], "Database");
    let planned = succeeded(rig.cli(&["plan", "-f", "-"], &database(&rig, "new", &postgres_on("b"))).await);
    mentions(&planned, &["create", "postgres"]);
    rig.assert_at_rest(&[]).await;

    rig.hub.patch("Database", "one", json!({"spec": {"size": 2}, "metadata": {"labels": {"a": "b"}}})).await;
    rig.hub.patch("Seed", "b", json!({"spec": {"shootsFrom": [team]}})).await;
    rig.seeds[1].holds("postgres", "1").await;
    rig.hub.delete("Database", "two").await;
    rig.passed("seed", "a", "two was deleted").await;
    assert!(
        rig.passes("seed").iter().all(|(_, causes)| !causes.contains("/one changed")),
        "{:?}",
        rig.passes("seed")
    );

    // It may have been meant for any seed that its namespace may use.
    rig.hub.apply(&database(&rig, "lost", &json!({"engine": "postgres"}))).await;
    rig.hub
        .says("DemandRule", "databases", "ExpressionFailed", "/lost: seedNames reads the field cluster")
        .await;
    rig.hub.delete("Database", "one").await;
    rig.passed("seed", "a", "one was deleted").await;
    assert_eq!(
        rig.hub.get("Installation", &rig.installation("a", "postgres")).await["spec"]["reasons"][1]["kind"],
        "DemandRule"
    );
    rig.hub.ready("Seed", "a").await;
    rig.hub.delete("Database", "lost").await;
    rig.extensions_are(&["postgres on b"]).await;
    assert_eq!(rig.seeds[0].find("ConfigMap", "postgres").await, None);
    assert!(rig.hub.writes().iter().all(|request| !request.uri.contains(&group(&rig))));
}

#[tokio::test]
async fn a_missing_right_and_a_deleted_crd_of_either_kind_remove_nothing() {
    let rig = Rig::with_seeds(1).await;
    offer(&rig, "Database", "postgres", "").await;
    rig.hub.put("DemandRule", "databases", database_rule(&rig)).await;
    rig.hub.says("DemandRule", "databases", "CRDMissing", "Database is not served").await;
    define_databases(&rig).await;
    rig.hub.apply(&database(&rig, "one", &postgres_on("a"))).await;
    rig.hub.says("DemandRule", "databases", "Forbidden", "rbac.demand").await;
    grant_databases(&rig).await;
    rig.seeds[0].holds("postgres", "1").await;

    // One that asks for nothing keeps the CRD from going, while the others go with it.
    rig.hub.apply(&database(&rig, "slow", &postgres_on(""))).await;
    rig.hub.patch("Database", "slow", json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;
    rig.hub.delete("CustomResourceDefinition", &format!("databases.{}", group(&rig))).await;
    rig.hub.says("DemandRule", "databases", "CRDMissing", "is being deleted").await;
    rig.hub.wipe("Database", "slow").await;
    rig.hub.says("DemandRule", "databases", "CRDMissing", "is not served").await;
    let spec = &rig.hub.get("Installation", &rig.installation("a", "postgres")).await["spec"];
    assert_eq!(json!([spec["reasons"][1]["name"], spec["unwantedSince"]]), json!(["databases", null]));

    rig.hub.delete("CustomResourceDefinition", "demandrules.sower.dev").await;
    rig.hub.shows("Installation", &rig.installation("a", "postgres"), "/spec/lostKind", "DemandRule").await;
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
    succeeded(rig.cli(&["confirm", "postgres"], "").await);
    rig.no_installations().await;
}

#[tokio::test]
async fn the_check_before_a_delete_finds_an_object_that_no_watch_has_told_of() {
    let (mut rig, proxy) = (Rig::idle().await, Proxy::new(0));
    define_databases(&rig).await;
    rig.start_against(&proxy.to(&rig.hub.cluster).await).await;
    rig.add_seed("a", &proxy.to(&rig.seeds[0].cluster).await).await;
    rig.hub.put("DemandRule", "databases", database_rule(&rig)).await;
    rig.hub.put("DemandRule", "ingresses", ingress_rule(&rig)).await;
    for (kind, name, resource, cluster, object) in [
        ("Database", "postgres", "databases", &rig.hub, database(&rig, "one", &postgres_on("a"))),
        ("IngressClass", "nginx", "ingresses", &rig.seeds[0], ingress(&rig, "shop", Some("nginx"))),
    ] {
        offer(&rig, kind, name, "").await;
        rig.hub.put("Shoot", "s", json!({"seedName": "a", "requires": [{"kind": kind, "type": name}]})).await;
        rig.seeds[0].holds(name, "1").await;
        rig.hub.ready("DemandRule", resource).await;
        let installation = rig.installation("a", name);
        let uid = rig.hub.uid("Installation", &installation).await;

        proxy.begin(Fault::DelayWatch(resource));
        cluster.apply(&object).await;
        rig.hub.delete("Shoot", "s").await;
        rig.hub.shows("Installation", &installation, "/spec/removal", "Approved").await;
        is_listed(cluster, &format!("/{resource}?"), 2).await;
        assert!(proxy.end());
        rig.hub.shows("Installation", &installation, "/spec/reasons/1/name", resource).await;
        assert_eq!(rig.hub.uid("Installation", &installation).await, uid);
    }
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
}

#[tokio::test]
async fn a_seed_s_own_objects_bring_an_extension_to_it_alone_also_by_agent() {
    let mut rig = Rig::for_agents(&[]).await;
    rig.add_seed("a", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    let _agent = rig.join(&rig.seeds[1]).await;
    offer(&rig, "IngressClass", "nginx", &ingress(&rig, "its-own", Some("nginx"))).await;
    rig.hub.put("DemandRule", "ingresses", ingress_rule(&rig)).await;
    assert_eq!(rig.hub.ready("DemandRule", "ingresses").await, "no seed has an extension for it");
    for (place, name) in ["a", "b"].into_iter().enumerate() {
        let seed = &rig.seeds[place];
        seed.apply(&ingress(&rig, "shop", Some("nginx"))).await;
        seed.holds("nginx", "1").await;
        rig.extensions_are(&[&format!("nginx on {name}")]).await;
        rig.hub.shows("Seed", name, "/status/demand/0/requires/1/objects/0", "of the add-on nginx").await;
        mentions(
            &succeeded(rig.cli(&["why", name, "nginx"], "").await),
            &[&format!("Ingress {}/shop", rig.ns)],
        );

        seed.apply(&ingress(&rig, "classless", None)).await;
        let fault =
            format!("Seed {name}: Ingress {}/classless: requires reads the field ingressClassName", rig.ns);
        rig.hub.says("DemandRule", "ingresses", "ExpressionFailed", &fault).await;
        seed.delete("Ingress", "shop").await;
        rig.hub.shows("Seed", name, "/status/demand/0/requires/1", Value::Null).await;
        rig.hub.ready("Seed", name).await;
        if name == "b" {
            rig.assert_at_rest(&[]).await;
        }
        assert_eq!(rig.seeds[place].deletes(), [""; 0]);
        rig.seeds[place].delete("Ingress", "classless").await;
        rig.no_installations().await;
        assert_eq!(rig.seeds[place].find("Ingress", "its-own").await, None);
    }
}

#[tokio::test]
async fn an_offline_plan_takes_clusters_and_the_objects_that_ask_from_files() {
    let files = r#"
{apiVersion: sower.dev/v1alpha1, kind: Discovery, metadata: {name: capi}, spec: {from: ClusterAPI, namespaces: [fleet]}}
---
{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: eu, namespace: fleet, annotations: {home: gpus}}}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: us, namespace: fleet, annotations: {home: other}}}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: stranger, namespace: team}}
---
{apiVersion: sower.dev/v1alpha1, kind: Package, metadata: {name: gpu}, spec: {source: {manifests: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}}}
---
{apiVersion: sower.dev/v1alpha1, kind: Registration, metadata: {name: gpu}, spec: {
  resources: [{kind: GPU, type: nvidia}], install: {package: gpu, namespace: "${seed.claims.home}"}}}
---
{apiVersion: sower.dev/v1alpha1, kind: DemandRule, metadata: {name: gpus}, spec: {
  watch: {apiVersion: v1, kind: Node, selector: {matchLabels: {gpu: "true"}}}, where: Seeds, requires: "[{'kind': 'GPU', 'type': 'nvidia'}]"}}
---
{apiVersion: v1, kind: Node, metadata: {name: one, labels: {gpu: "true"}, annotations: {sower.dev/seed: eu}}}
---
{apiVersion: v1, kind: Node, metadata: {name: two}}
"#;
    let plan = async |files: &str| {
        let plan: Value =
            succeeded(offline(&["plan", "--offline", "-f", "-", "-o=json"], files).await).parse().unwrap();
        let each = |list: &str, fields: [&str; 2]| {
            plan[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!(fields.map(|key| &it[key])))
                .collect::<Value>()
        };
        json!([each("installations", ["seedName", "namespace"]), each("problems", ["seedName", "reason"])])
    };
    assert_eq!(plan(files).await, json!([[["eu", "gpus"]], []]));
    assert_eq!(
        plan(&files.replace("sower.dev/seed: eu", "")).await,
        json!([[["eu", "gpus"], ["us", "other"]], []])
    );
    assert_eq!(
        plan(&files.replace("'nvidia'}", "spec.vendor}")).await,
        json!([[], [["eu", "ExpressionFailed"]]])
    );
    assert_eq!(plan(&files.replace("'nvidia'}", "'amd'}")).await, json!([[], [["eu", "NoProvider"]]]));
    assert_eq!(
        plan(&files.replace("'nvidia'}", "}")).await,
        json!([[], [["eu", "InvalidRule"], ["us", "InvalidRule"]]])
    );
}
