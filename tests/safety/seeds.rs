//! Deleting, detaching and misspelling Seeds.

use serde_json::{Value, json};
use sower::proto::names;

use crate::rig::{Kube, Rig, config_map, eventually, failed, mentions, succeeded};

fn deletes(rig: &Rig) -> usize {
    rig.seeds.iter().flat_map(Kube::deletes).filter(|path| path.contains("/configmaps/")).count()
}

#[tokio::test]
async fn pruned_seeds_pass_the_grace_period_and_the_brake_and_can_be_restored() {
    let mut rig = Rig::with_seeds(0).await;
    rig.start(&["--removal-grace=1h"]).await;
    rig.add_many_seeds(12, &[]).await;
    rig.package("net", &config_map("net", "1")).await;
    rig.install(&["net"]).await;
    for n in 0..12 {
        for kind in ["Seed", "Secret"] {
            rig.hub.delete(kind, &format!("s{n}")).await;
        }
    }
    rig.hub.waits_for("Seed", "s11", "after the grace period").await;
    rig.start(&[]).await;
    rig.hub.shows("Package", "net", "/status/heldRemovals/count", 12).await;
    rig.hub.waits_for("Seed", "s0", "`sower confirm net`").await;
    rig.hub.waits_for("Seed", "s0", "`sower restore seed s0`").await;
    assert_eq!(deletes(&rig), 0);

    succeeded(rig.cli(&["seed", "remove", "s0"], "").await);
    let others: Vec<_> = (1..12).map(|n| format!("s{n}")).collect();
    let restore: Vec<_> = ["restore", "seed"].into_iter().chain(others.iter().map(String::as_str)).collect();
    succeeded(rig.cli(&restore, "").await);
    rig.settled().await;
    assert_eq!((deletes(&rig), rig.hub.list("Seed").await.len()), (1, 11));
    assert_eq!(rig.hub.get("Secret", "s1").await["metadata"]["deletionTimestamp"], Value::Null);
}

#[tokio::test]
async fn a_share_holds_a_small_fleet() {
    let rig = Rig::with_seeds(3).await;
    rig.package_with("app", &config_map("app", "1"), json!({"removal": {"holdAbove": "50%"}})).await;
    rig.install(&["app"]).await;
    rig.hub.delete("Seed", "a").await;
    rig.hub.gone("Seed", "a").await;
    rig.hub.delete("Seed", "b").await;
    rig.hub.says("Package", "app", "RemovalHeld", "more than 50%").await;
    assert_eq!(deletes(&rig), 1);
    rig.confirm(&["app"]).await;
    rig.hub.gone("Seed", "b").await;
}

#[tokio::test]
async fn a_detached_seed_passes_the_policy_and_attaching_it_twice_confirms_no_uninstall() {
    let rig = Rig::with_seeds(1).await;
    for name in ["app", "old"] {
        rig.package_with(name, &config_map(name, "1"), json!({"removal": {"policy": "Confirm"}})).await;
    }
    rig.install(&["app", "old"]).await;
    rig.want(&["app"]).await;
    rig.hub.stalled("Package", "old", "RemovalHeld").await;
    rig.seeds[0].delete("Seed", rig.copy(0).await.unwrap()["metadata"]["name"].as_str().unwrap()).await;
    rig.hub.says("Package", "app", "RemovalHeld", "policy is Confirm").await;
    rig.hub.waits_for("Seed", "a", "to attach it again").await;

    mentions(&rig.confirm(&["--seed", "a"]).await, &["attached again"]);
    rig.hub.ready("Package", "app").await;
    mentions(
        &failed(rig.cli(&["confirm", "--seed", "a"], "").await, 1),
        &["nothing was confirmed", "--uninstall"],
    );
    assert_eq!(deletes(&rig), 0);
    rig.confirm(&["--seed", "a", "--uninstall"]).await;
    rig.settled().await;
    assert_eq!((rig.versions().await, deletes(&rig)), ("1".into(), 1));
}

#[tokio::test]
async fn the_hub_must_be_asked_for_and_a_seed_that_is_bound_to_it_goes_on() {
    let rig = Rig::with_seeds(1).await;
    rig.grant(&["hubIsSeed"]).await;
    let sower_ns = format!("{}-hub", rig.ns);
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let hotfix = json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Seed", "metadata": {"name": "typo"}, "spec": {"namespace": sower_ns}}).to_string();
    let plan = rig.json(&["plan", "-f", "-"], &hotfix).await;
    assert_eq!(
        (&plan["problems"][0]["reason"], plan["installations"].as_array().unwrap().len()),
        (&json!("NoCluster"), 1)
    );
    rig.hub.apply(&hotfix).await;
    rig.hub.says("Seed", "typo", "NoCluster", "hub: true").await;
    assert_eq!(
        (rig.hub.list("Installation").await.len(), rig.hub.find("Namespace", &sower_ns).await),
        (1, None)
    );

    rig.hub.put("Seed", "typo", json!({"namespace": sower_ns, "hub": true})).await;
    rig.settled().await;
    rig.hub.apply(&hotfix).await;
    rig.package("app", &config_map("app", "2")).await;
    rig.hub.holds(&format!("{sower_ns}/app"), "2").await;
    rig.hub.ready("Installation", &names::installation("typo", &sower_ns, "app")).await;

    // One that loses its kubeconfig is not led to the hub, even by a confirmation.
    rig.hub.patch("Seed", "a", json!({"spec": {"kubeconfig": null}})).await;
    rig.hub.stalled("Seed", "a", "NoCluster").await;
    mentions(&rig.confirm(&["--seed", "a"]).await, &["nothing to confirm"]);
    rig.hub.patch("Seed", "a", json!({"spec": {"kubeconfig": {"secretName": "a"}, "hub": true}})).await;
    eventually(async || {
        Some(rig.hub.stalled("Seed", "a", "NoCluster").await)
            .filter(|message| message.contains("more than one"))
            .ok_or("not yet")
    })
    .await;
}
