//! Which cluster a Seed stands for, with which credentials, and its copy there.

use std::fs;

use serde_json::{Value, json};
use sower::sandbox::User;

use crate::rig::{Flow, Relay, Rig, config_map, eventually, mentions, succeeded, write_program};

pub(super) fn with_user(kubeconfig: &str, user: Value) -> String {
    let mut kubeconfig: Value = serde_json::from_str(kubeconfig).unwrap();
    kubeconfig["users"][0]["user"] = user;
    kubeconfig.to_string()
}

async fn set_kubeconfig(rig: &Rig, seed: &str, kubeconfig: &str) {
    rig.hub.patch("Secret", seed, json!({"stringData": {"kubeconfig": kubeconfig}})).await;
}

/// The token of a new administrator of the first cluster. Deleting its account revokes it.
async fn new_token(rig: &Rig, account: &str) -> String {
    let (seed, ns) = (&rig.seeds[0], &rig.ns);
    seed.create_namespace(ns).await;
    succeeded(seed.kubectl(&["create", "serviceaccount", account], "").await);
    let (binding, subject) = (format!("{ns}-{account}"), format!("--serviceaccount={ns}:{account}"));
    succeeded(
        seed.kubectl(
            &["create", "clusterrolebinding", &binding, "--clusterrole=cluster-admin", &subject],
            "",
        )
        .await,
    );
    succeeded(seed.kubectl(&["create", "token", account], "").await).trim().to_owned()
}

#[tokio::test]
async fn discovered_claims_are_in_the_status_and_can_be_used() {
    let rig = Rig::with_seeds(0).await;
    let seed = &rig.seeds[2];
    let node = "{apiVersion: v1, kind: Node, metadata: {name: n1, labels: {topology.kubernetes.io/region: eu-1}}, spec: {providerID: 'aws:///i-1'}}";
    succeeded(seed.kubectl(&["apply", "-f", "-"], node).await);
    rig.package(
        "app",
        &config_map("app", "${seed.claims.sower.dev/platform:-none} ${seed.claims.sower.dev/region}"),
    )
    .await;
    rig.want(&["app"]).await;
    rig.add_seed("c", &seed.cluster.kubeconfig(User::Sower)).await;
    seed.holds("app", "aws eu-1").await;
    rig.hub.patch("Seed", "c", json!({"spec": {"claims": {"tier": "gold"}}})).await;
    let claims = json!({
        "tier": "gold",
        "sower.dev/cluster-id": seed.uid("Namespace", "kube-system").await,
        "sower.dev/kubernetes-version": rig.hub.get("Seed", "c").await["status"]["kubernetesVersion"],
        "sower.dev/platform": "aws",
        "sower.dev/region": "eu-1",
    });
    rig.hub.shows("Seed", "c", "/status/claims", claims).await;
}

#[tokio::test]
async fn a_rotated_kubeconfig_is_picked_up_by_the_watches_too() {
    let rig = Rig::with_seeds(0).await;
    let (seed, relay) = (&rig.seeds[0], Relay::to(&rig.seeds[0].cluster).await);
    rig.add_seed("a", &with_user(&relay.kubeconfig, json!({"token": new_token(&rig, "old").await}))).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;

    set_kubeconfig(&rig, "a", &with_user(&relay.kubeconfig, json!({"token": new_token(&rig, "new").await})))
        .await;
    seed.delete("ServiceAccount", "old").await;
    // The old connection goes, and the watches with it.
    eventually(async || {
        Some((relay.connections(), relay.open())).filter(|counts| *counts == (2, 1)).ok_or("not rotated")
    })
    .await;
    seed.patch("ConfigMap", "app", json!({"data": {"key": "drift"}})).await;
    seed.holds("app", "1").await;

    relay.set(Flow::Cut);
    rig.hub.stalled("Seed", "a", "Unreachable").await;
    relay.set(Flow::Open);
    seed.delete("ConfigMap", "app").await;
    seed.holds("app", "1").await;
}

#[tokio::test]
async fn a_plugin_runs_only_if_it_is_allowed_and_again_when_its_token_expires() {
    let mut rig = Rig::with_seeds(0).await;
    let (plugin, runs, answer) =
        (rig.folder.join("plugin"), rig.folder.join("runs"), rig.folder.join("answer"));
    let script =
        format!("echo \"$1 $AWS_PROFILE\" >> '{}'\n/bin/cat '{}'\n", runs.display(), answer.display());
    write_program(&plugin, &script);
    let give = |token: String, expires: &str| {
        let next = answer.with_extension("next");
        fs::write(&next, json!({"status": {"token": token, "expirationTimestamp": expires}}).to_string())
            .unwrap();
        fs::rename(next, &answer).unwrap();
    };
    give(new_token(&rig, "old").await, "2000-01-01T00:00:00Z");
    let exec =
        json!({"command": plugin, "args": ["get-token"], "env": [{"name": "AWS_PROFILE", "value": "prod"}]});
    rig.add_seed("a", &with_user(&rig.seeds[0].cluster.kubeconfig(User::Sower), json!({"exec": exec}))).await;
    rig.hub.stalled("Seed", "a", "KubeconfigInvalid").await;
    assert!(!runs.exists());

    rig.start(&["--allow-exec", plugin.to_str().unwrap()]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.seeds[0].holds("app", "1").await;
    let count = || fs::read_to_string(&runs).unwrap().matches("get-token prod").count();
    assert!(count() > 1);

    give(new_token(&rig, "new").await, "2999-01-01T00:00:00Z");
    let mut counts = Vec::new();
    for version in ["2", "3"] {
        rig.package("app", &config_map("app", version)).await;
        rig.seeds[0].holds("app", version).await;
        counts.push(count());
    }
    assert_eq!(counts[0], counts[1]);
}

#[tokio::test]
async fn a_kubeconfig_that_leads_elsewhere_is_reported_and_not_acted_on_until_confirmed() {
    let rig = Rig::with_seeds(1).await;
    let [old, new, _] = &rig.seeds;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    mentions(&succeeded(rig.cli(&["confirm", "--seed", "a"], "").await), &["nothing to confirm"]);

    set_kubeconfig(&rig, "a", &new.cluster.kubeconfig(User::Sower)).await;
    mentions(&rig.hub.stalled("Seed", "a", "ClusterChanged").await, &["sower confirm --seed a"]);
    rig.package("app", &config_map("app", "2")).await;
    rig.hub.shows("Installation", &rig.installation("a", "app"), "/metadata/generation", 2).await;
    assert_eq!(new.writes(), []);

    succeeded(rig.cli(&["confirm", "--seed", "a"], "").await);
    new.holds("app", "2").await;
    assert_eq!(old.get("ConfigMap", "app").await["data"]["key"], "1");
}

#[tokio::test]
async fn a_new_cluster_under_the_name_of_one_that_was_deleted_midway_gets_a_full_install() {
    let rig = Rig::with_seeds(1).await;
    let [old, new, _] = &rig.seeds;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    old.patch("ConfigMap", "app", json!({"metadata": {"finalizers": ["example.com/never"]}})).await;
    rig.hub.delete("Seed", "a").await;
    rig.hub.condition("Installation", &rig.installation("a", "app"), "Reconciling", "Removing").await;
    succeeded(rig.cli(&["seed", "remove", "a", "--orphan"], "").await);
    rig.hub.gone("Secret", "a").await;

    rig.add_seed("a", &new.cluster.kubeconfig(User::Sower)).await;
    new.holds("app", "1").await;
    rig.settled().await;
    assert_eq!(new.deletes(), [""; 0]);
}

#[tokio::test]
async fn deleting_the_copy_detaches_the_seed_as_its_policy_says_until_that_is_confirmed() {
    let mut rig = Rig::with_seeds(2).await;
    rig.hub.patch("Seed", "b", json!({"spec": {"deletionPolicy": "Orphan"}})).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    for (place, name) in ["a", "b"].into_iter().enumerate() {
        let copy = rig.copy(place).await.unwrap();
        assert_eq!(
            (&copy["metadata"]["finalizers"], copy["spec"].get("kubeconfig")),
            (&json!(["sower.dev/cleanup"]), None)
        );
        succeeded(
            rig.seeds[place]
                .kubectl(&["delete", "seed", copy["metadata"]["name"].as_str().unwrap()], "")
                .await,
        );
        mentions(&rig.hub.stalled("Seed", name, "Detached").await, &["sower confirm --seed"]);
    }
    assert_eq!(
        (rig.seeds[0].list("ConfigMap").await.len(), rig.seeds[1].list("ConfigMap").await.len()),
        (0, 1)
    );
    rig.hub.shows("Configuration", "base", "/status/seeds/total", 0).await;
    rig.assert_at_rest(&[]).await;

    for name in ["a", "b"] {
        mentions(&succeeded(rig.cli(&["confirm", "--seed", name], "").await), &["attached again"]);
    }
    rig.seeds[0].holds("app", "1").await;
    rig.settled().await;
    assert!(rig.copy(0).await.is_some() && rig.seeds[1].deletes().is_empty());
}

#[tokio::test]
async fn the_copy_follows_the_seed_hears_of_failures_and_outlives_its_crd() {
    let rig = Rig::with_seeds(1).await;
    let seed = &rig.seeds[0];
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let copy = rig.copy(0).await.unwrap()["metadata"].take();
    let name = copy["name"].as_str().unwrap();
    rig.hub.label("Seed", "a", json!({"env": "prod"})).await;
    seed.shows("Seed", name, "/metadata/labels/env", "prod").await;
    seed.patch("Seed", name, json!({"metadata": {"finalizers": null}, "spec": {"deletionPolicy": "Orphan"}}))
        .await;
    seed.shows("Seed", name, "/spec/deletionPolicy", "Delete").await;

    rig.want(&["app", "missing"]).await;
    for (cluster, uid) in [
        (seed, &copy["uid"]),
        (&rig.hub, &rig.hub.uid("Seed", "a").await),
        (&rig.hub, &rig.hub.uid("Configuration", "base").await),
    ] {
        mentions(&cluster.event(uid, "PackageMissing").await, &["Warning"]);
    }

    // Earlier tests have left copies that nobody would release.
    for other in seed.list("Seed").await.iter().filter(|object| object["metadata"]["name"] != name) {
        seed.patch(
            "Seed",
            other["metadata"]["name"].as_str().unwrap(),
            json!({"metadata": {"finalizers": null}}),
        )
        .await;
    }
    seed.delete("CustomResourceDefinition", "seeds.sower.dev").await;
    eventually(async || {
        rig.copy(0).await.filter(|object| object["metadata"]["uid"] != copy["uid"]).ok_or("no new copy")
    })
    .await;
    assert_eq!(seed.deletes(), [""; 0]);
}
