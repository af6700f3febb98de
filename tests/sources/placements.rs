//! Placements, Assignments and their Strategies.

use serde_json::{Value, json};
use sower::{proto::names::guest_namespace, sandbox::User};

use crate::rig::{Flow, Relay, Rig, config_map, eventually, mentions, succeeded};

impl Rig {
    async fn decides(&self, placement: &str, seeds: &[&str]) {
        self.hub.shows("Placement", placement, "/status/decisions", json!(seeds)).await;
    }

    async fn assign(&self, name: &str, placement: &str) {
        self.hub
            .put("Assignment", name, json!({"placement": placement, "install": {"package": "app"}}))
            .await;
    }

    /// Waits until exactly these Strategies own the Placement.
    async fn owned_by(&self, placement: &str, strategies: &[&str]) {
        eventually(async || {
            let found = self.hub.find("Placement", placement).await.unwrap_or_default();
            let owners = found["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            let mut owners: Vec<_> = owners.map(|owner| owner["name"].as_str().unwrap().to_owned()).collect();
            owners.sort();
            (owners == strategies).then_some(()).ok_or(owners)
        })
        .await;
    }

    async fn edit_seed(&self, name: &str, spec: Value) {
        self.hub.patch("Seed", name, json!({"spec": spec})).await;
    }
}

#[tokio::test]
async fn a_placement_is_steady_balanced_and_keeps_its_decisions_when_broken() {
    let mut rig = Rig::with_seeds(3).await;
    rig.package("app", &config_map("app", "${seed.name}")).await;
    rig.hub.put("Placement", "one", json!({"numberOfSeeds": 1})).await;
    rig.decides("one", &["a"]).await;
    rig.hub.put("Placement", "two", json!({"numberOfSeeds": 2})).await;
    rig.decides("two", &["b", "c"]).await;
    rig.assign("app", "two").await;
    rig.hub.ready("Assignment", "app").await;
    assert_eq!(rig.versions().await, "b c");

    rig.hub.put("Placement", "two", json!({"predicates": [{"labelSelector": {"matchExpressions": [{"key": "env", "operator": "In"}]}}]})).await;
    mentions(
        &rig.hub.stalled("Assignment", "app", "InvalidPlacement").await,
        &["predicates[0]", "last decisions stand"],
    );
    rig.decides("two", &["b", "c"]).await;
    assert_eq!(rig.hub.deletes(), [""; 0]);

    let toleration = json!({"key": "drain", "operator": "Exists", "tolerationSeconds": 1});
    rig.hub.put("Placement", "two", json!({"numberOfSeeds": 2, "tolerations": [toleration]})).await;
    rig.edit_seed("b", json!({"taints": [{"key": "drain"}]})).await;
    rig.decides("two", &["a", "c"]).await;
    rig.seeds[1].gone("ConfigMap", "app").await;
    rig.edit_seed("b", json!({"taints": null})).await;
    rig.hub.ready("Assignment", "app").await;
    rig.settled().await;
    rig.assert_at_rest(&[]).await;
    assert_eq!(rig.versions().await, "a c");
    mentions(&succeeded(rig.cli(&["status"], "").await), &["ASSIGNMENT", "2/2", "2 seeds chosen"]);
}

#[tokio::test]
async fn an_unreachable_seed_is_evicted_only_where_a_toleration_says_so() {
    let rig = Rig::with_seeds(0).await;
    let relay = Relay::to(&rig.seeds[0].cluster).await;
    rig.add_seed("a", &relay.kubeconfig).await;
    let failover = json!([{"key": "sower.dev/unreachable", "operator": "Exists", "tolerationSeconds": 1}]);
    for (name, tolerations) in [("steady", json!([])), ("failover", failover)] {
        rig.hub.put("Placement", name, json!({"numberOfSeeds": 1, "tolerations": tolerations})).await;
        rig.decides(name, &["a"]).await;
    }
    rig.add_seed("b", &rig.seeds[1].cluster.kubeconfig(User::Sower)).await;
    rig.settled().await;
    relay.set(Flow::Cut);
    rig.decides("failover", &["b"]).await;
    assert_eq!(rig.hub.get("Placement", "steady").await["status"]["decisions"], json!(["a"]));
}

#[tokio::test]
async fn strategies_share_a_derived_placement_follow_every_edit_and_the_last_deletes_it() {
    let rig = Rig::with_seeds(2).await;
    rig.package("app", &config_map("app", "${seed.name}")).await;
    rig.assign("x", "p").await;
    rig.hub.stalled("Strategy", "x-direct", "PlacementMissing").await;
    rig.hub.put("Placement", "p", json!({"numberOfSeeds": 1})).await;
    rig.assign("y", "p").await;
    rig.owned_by("p-direct", &["x-direct", "y-direct"]).await;
    rig.hub.condition("Assignment", "x", "Applied", "").await;
    rig.hub.shows("Strategy", "x-hosted", "/status/placement", "p-hosted").await;
    rig.hub.put("Placement", "p", json!({"numberOfSeeds": 2})).await;
    rig.seeds[1].holds("app", "b").await;

    // None of this reaches a seed.
    let spec = rig.hub.get("Placement", "p-direct").await["spec"].take();
    rig.hub
        .patch("Placement", "p-direct", json!({"spec": {"numberOfSeeds": 0}, "metadata": {"labels": null}}))
        .await;
    rig.hub.shows("Placement", "p-direct", "/spec", spec).await;
    for (kind, name) in [("Placement", "p-direct"), ("Strategy", "x-direct")] {
        let uid = rig.hub.uid(kind, name).await;
        rig.hub.delete(kind, name).await;
        eventually(async || {
            rig.hub.find(kind, name).await.filter(|object| object["metadata"]["uid"] != uid).ok_or(name)
        })
        .await;
        rig.owned_by("p-direct", &["x-direct", "y-direct"]).await;
    }
    rig.hub.put("Placement", "q", json!({})).await;
    rig.assign("y", "q").await;
    rig.owned_by("q-hosted", &["y-hosted"]).await;
    rig.owned_by("p-direct", &["x-direct"]).await;
    rig.hub.patch("Assignment", "y", json!({"spec": {"strategies": ["Direct"]}})).await;
    rig.hub.gone("Strategy", "y-hosted").await;
    assert_eq!(rig.hub.find("Placement", "q-hosted").await, None);
    rig.hub.ready("Assignment", "y").await;
    rig.hub.delete("Assignment", "x").await;
    rig.hub.gone("Assignment", "x").await;
    assert_eq!(
        rig.hub.list("Placement").await.iter().map(|object| &object["metadata"]["name"]).collect::<Vec<_>>(),
        ["p", "q", "q-direct"]
    );

    rig.hub.delete("Placement", "q").await;
    rig.hub.gone("Placement", "q-direct").await;
    rig.hub.stalled("Assignment", "y", "PlacementMissing").await;
    rig.hub.shows("Assignment", "y", "/status/strategies/0/applied", false).await;
    // A Configuration has each seed plan again.
    rig.install(&[]).await;
    for seed in rig.hub.list("Seed").await {
        rig.passed("seed", seed["metadata"]["name"].as_str().unwrap(), "Configuration base").await;
    }
    assert!(
        rig.hub
            .list("Installation")
            .await
            .iter()
            .all(|installation| installation["spec"]["reasons"] != json!([]))
    );
    assert!(rig.seeds.iter().all(|it| it.deletes().is_empty()));
    rig.hub.delete("Assignment", "y").await;
    rig.no_installations().await;
    assert_eq!(rig.versions().await, "");
}

#[tokio::test]
async fn a_users_own_placement_or_strategy_of_that_name_is_never_taken_over() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.hub.put("Placement", "p", json!({"numberOfSeeds": 0})).await;
    rig.hub.put("Placement", "p-direct", json!({})).await;
    rig.hub.put("Strategy", "x-hosted", json!({"type": "Hosted"})).await;
    rig.assign("x", "p").await;
    mentions(&rig.hub.stalled("Assignment", "x", "PlacementExists").await, &["p-direct", "1 more"]);
    rig.hub.stalled("Strategy", "x-hosted", "NoAssignment").await;
    rig.hub.delete("Assignment", "x").await;
    rig.hub.gone("Assignment", "x").await;
    for (kind, name) in [("Placement", "p-direct"), ("Strategy", "x-hosted")] {
        let metadata = rig.hub.get(kind, name).await["metadata"].take();
        assert_eq!(
            (&metadata["generation"], &metadata["ownerReferences"], &metadata["labels"]),
            (&json!(1), &Value::Null, &Value::Null)
        );
    }
    assert_eq!(rig.hub.list("Installation").await.len(), 0);
}

#[tokio::test]
async fn hosted_seeds_get_it_on_their_host_each_in_a_namespace_of_its_own() {
    let rig = Rig::with_seeds(3).await;
    rig.package_with("app", &config_map("app", "${seed.name}"), json!({"removal": {"policy": "Confirm"}}))
        .await;
    let (host, on_host) = (&rig.seeds[0], |guest| format!("{}/app", guest_namespace(&rig.ns, guest)));
    for guest in ["b", "c"] {
        rig.edit_seed(guest, json!({"hostedOn": "a"})).await;
    }
    rig.hub.put("Placement", "p", json!({"numberOfSeeds": 2})).await;
    rig.assign("x", "p").await;
    rig.hub.ready("Assignment", "x").await;
    rig.decides("p-direct", &["a"]).await;
    rig.decides("p-hosted", &["b"]).await;
    rig.hub.put("Placement", "p", json!({})).await;
    for guest in ["b", "c"] {
        host.holds(&on_host(guest), guest).await;
    }
    assert_eq!(rig.versions().await, "a");
    rig.hub.shows("Assignment", "x", "/status/seeds", json!({"total": 3, "ready": 3})).await;

    // Deleting a guest is not held, and its own policy counts on its host.
    succeeded(rig.cli(&["seed", "remove", "b"], "").await);
    succeeded(rig.cli(&["seed", "remove", "c", "--orphan"], "").await);
    eventually(async || {
        Some(rig.hub.list("Installation").await).filter(|all_left| all_left.len() != 1).map_or(Ok(()), Err)
    })
    .await;
    assert_eq!(host.find("ConfigMap", &on_host("b")).await, None);
    host.holds(&on_host("c"), "c").await;
}

#[tokio::test]
async fn a_tenant_gets_only_what_seeds_hosts_and_packages_grant() {
    let rig = Rig::with_seeds(2).await;
    let (team, seed) = (format!("{}-team", rig.ns), &rig.seeds[0]);
    let (name, ask) = (format!("{team}/x"), |install: Value| json!({"placement": "p", "install": install}));
    rig.hub.create_namespace(&team).await;
    rig.chart_package("app", &config_map("app", "{{ .Values.size }}")).await;
    rig.hub.put("Placement", &format!("{team}/p"), json!({})).await;
    mentions(&rig.hub.ready("Placement", &format!("{team}/p")).await, &["0 seeds", "assignableFrom"]);
    rig.edit_seed("b", json!({"assignableFrom": [team], "hostedOn": "a"})).await;
    rig.hub.put("Assignment", &name, ask(json!({"package": "app", "values": {"size": 1}}))).await;
    mentions(&rig.hub.stalled("Assignment", &name, "NotGranted").await, &["Package app"]);
    rig.hub.patch("Package", "app", json!({"spec": {"assignableFrom": [team]}})).await;
    mentions(&rig.hub.stalled("Assignment", &name, "NotOverridable").await, &["/size"]);
    rig.hub.patch("Package", "app", json!({"spec": {"overridable": ["/size"]}})).await;
    mentions(&rig.hub.stalled("Assignment", &name, "NotGranted").await, &["its host, Seed a"]);
    assert_eq!(rig.hub.list("Installation").await.len(), 0);

    rig.edit_seed("a", json!({"assignableFrom": ["*"]})).await;
    seed.holds("app", "1").await;
    rig.hub.put("Assignment", &name, ask(json!({"package": "app", "namespace": "kube-system"}))).await;
    mentions(&rig.hub.stalled("Assignment", &name, "NotOverridable").await, &["install.namespace"]);
    rig.hub.put("Assignment", &name, ask(json!({"package": "app", "values": {"size": 2}}))).await;
    seed.holds("app", "2").await;
    rig.configure(json!({"components": [{"package": "app", "values": {"size": 9}}]})).await;
    mentions(&rig.hub.stalled("Assignment", &name, "Overruled").await, &["Configuration base"]);
    rig.hub.ready("Configuration", "base").await;
    assert_eq!((&*rig.versions().await, seed.deletes()), ("9 9", vec![]));

    rig.edit_seed("a", json!({"assignableFrom": null})).await;
    seed.gone("ConfigMap", &format!("{}/app", guest_namespace(&rig.ns, "b"))).await;
}
