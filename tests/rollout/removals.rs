//! The grace period, the removal policies and the brake.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, failed, mentions, succeeded};

#[tokio::test]
async fn an_add_on_that_passes_from_one_source_to_another_keeps_its_objects() {
    let mut rig = Rig::with_seeds(1).await;
    rig.start(&["--removal-grace=1h"]).await;
    let (name, on) = (rig.installation("a", "app"), |key: &str| json!({"matchLabels": {key: "yes"}}));
    rig.package("app", &config_map("app", "1")).await;
    rig.hub.label("Seed", "a", json!({"first": "yes"})).await;
    rig.configure(json!({"seedSelector": on("first"), "components": [{"package": "app"}]})).await;
    for key in ["second", "third"] {
        rig.hub.put("Placement", key, json!({"predicates": [{"labelSelector": on(key)}]})).await;
        rig.hub.put("Assignment", key, json!({"placement": key, "install": {"package": "app"}})).await;
    }
    rig.settled().await;
    let uids = (rig.seeds[0].uid("ConfigMap", "app").await, rig.hub.uid("Installation", &name).await);

    for (old, new) in [("first", "second"), ("second", "third")] {
        rig.hub.label("Seed", "a", json!({old: null})).await;
        rig.hub.shows("Installation", &name, "/spec/reasons", json!([])).await;
        rig.hub.label("Seed", "a", json!({new: "yes"})).await;
        rig.hub
            .shows(
                "Installation",
                &name,
                "/spec/reasons",
                json!([{"kind": "Assignment", "namespace": rig.ns, "name": new}]),
            )
            .await;
        rig.hub.ready("Assignment", new).await;
    }
    assert_eq!((rig.seeds[0].uid("ConfigMap", "app").await, rig.hub.uid("Installation", &name).await), uids);
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
}

#[tokio::test]
async fn a_typo_uninstalls_from_no_seed_until_that_is_confirmed() {
    let mut rig = Rig::with_seeds(0).await;
    let (count, deletes) = (12, |rig: &Rig| {
        rig.seeds
            .iter()
            .flat_map(crate::rig::Kube::deletes)
            .filter(|path| path.contains("/configmaps/"))
            .count()
    });
    rig.add_many_seeds(count, &[]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let typo = json!({"seedSelector": {"matchLabels": {"env": "prdo"}}, "components": [{"package": "app"}]});

    rig.configure(typo.clone()).await;
    rig.hub.shows("Package", "app", "/status/heldRemovals/count", count).await;
    mentions(
        &rig.hub.stalled("Package", "app", "RemovalHeld").await,
        &["12 seeds", "more than 10", "sower confirm app"],
    );
    rig.hub.waits_for("Seed", "s0", "sower confirm app").await;
    rig.install(&["app"]).await;
    mentions(&succeeded(rig.cli(&["confirm", "app"], "").await), &["nothing to confirm"]);

    rig.configure(typo).await;
    for n in 0..count {
        rig.hub.waits_for("Seed", &format!("s{n}"), "sower confirm app").await;
    }
    rig.start(&[]).await;
    rig.all_passed().await;
    assert_eq!(
        succeeded(rig.cli(&["confirm", "app", "--dry-run"], "").await)
            .matches("would be uninstalled")
            .count(),
        count
    );
    rig.seeds[0].delete("ConfigMap", &format!("{}-0/app", rig.ns)).await;
    rig.many_hold(count, "app", "1").await;
    assert_eq!(deletes(&rig), 0);

    succeeded(rig.cli(&["seed", "remove", "s0"], "").await);
    succeeded(rig.cli(&["confirm", "app", "--seed=s1"], "").await);
    rig.seeds[1].gone("ConfigMap", &format!("{}-1/app", rig.ns)).await;
    rig.hub.shows("Package", "app", "/status/heldRemovals/count", 10).await;
    assert_eq!(deletes(&rig), 2);
    let report: Value =
        serde_json::from_str(&succeeded(rig.cli(&["confirm", "app", "-o=json"], "").await)).unwrap();
    assert_eq!(report["removals"].as_array().unwrap().len(), 10);
    rig.no_installations().await;
    rig.hub.ready("Package", "app").await;
    assert_eq!(deletes(&rig), count);
    mentions(&failed(rig.cli(&["confirm", "typo"], "").await, 1), &["no Package typo"]);
}

#[tokio::test]
async fn confirm_waits_each_time_and_orphan_leaves_the_objects_even_when_the_seed_goes() {
    let rig = Rig::with_seeds(2).await;
    for policy in ["Confirm", "Orphan"] {
        let name = policy.to_lowercase();
        rig.package_with(&name, &config_map(&name, "1"), json!({"removal": {"policy": policy}})).await;
    }
    rig.install(&["confirm", "orphan"]).await;
    succeeded(rig.cli(&["seed", "remove", "b"], "").await);
    rig.want(&[]).await;
    rig.hub.gone("Installation", &rig.installation("a", "orphan")).await;
    mentions(&rig.hub.stalled("Package", "confirm", "RemovalHeld").await, &["policy is Confirm"]);
    rig.hub.delete("Package", "confirm").await;
    rig.hub.waits_for("Package", "confirm", "held until `sower confirm confirm`").await;
    rig.seeds[0].holds("confirm", "1").await;

    succeeded(rig.cli(&["confirm", "--seed=a", "--uninstall"], "").await);
    rig.hub.gone("Package", "confirm").await;
    for seed in &rig.seeds[..2] {
        assert_eq!(
            seed.list("ConfigMap").await.iter().map(|object| &object["metadata"]["name"]).collect::<Vec<_>>(),
            ["orphan"]
        );
    }
    let uid = rig.seeds[0].uid("ConfigMap", "orphan").await;
    rig.install(&["orphan"]).await;
    assert_eq!(rig.seeds[0].uid("ConfigMap", "orphan").await, uid);
}

#[tokio::test]
async fn an_add_on_is_not_orphaned_while_its_next_source_cannot_say_what_it_wants() {
    let rig = Rig::with_seeds(1).await;
    let name = rig.installation("a", "app");
    rig.package_with("app", &config_map("app", "1"), json!({"removal": {"policy": "Orphan"}})).await;
    rig.install(&["app"]).await;
    let unsure = json!({"components": [{"package": "app", "featureGate": "App"}]});
    rig.hub.put("Configuration", "next", unsure).await;
    rig.hub.delete("Configuration", "base").await;
    rig.hub.waits_for("Installation", &name, "it stays until Configuration next").await;
    let package = rig.hub.get("Package", "app").await.to_string();
    assert_eq!(rig.json(&["plan", "-f", "-"], &package).await["installations"][0]["action"], "keep");

    rig.hub.patch("Configuration", "next", json!({"spec": {"featureGates": {"App": true}}})).await;
    rig.settled().await;
    assert_eq!((rig.seeds[0].deletes(), rig.hub.deletes()), (vec![], vec![]));
}

#[tokio::test]
async fn a_held_module_keeps_its_default_resource() {
    let rig = Rig::with_seeds(1).await;
    rig.publish_widgets("1.0.0", 1).await;
    rig.hub.patch("Package", "widgets-1.0.0", json!({"spec": {"removal": {"holdAbove": 0}}})).await;
    rig.subscribe("a", json!({"modules": [{"name": "widgets"}]})).await;
    rig.set_shows("a", "Ready: widgets 1.0.0 Ready").await;
    rig.subscribe("a", json!({"modules": []})).await;
    rig.hub.waits_for("ModuleSet", "a", "sower confirm widgets-1.0.0").await;
    assert_eq!((rig.seeds[0].deletes(), rig.hub.deletes()), (vec![], vec![]));
    succeeded(rig.cli(&["confirm", "widgets-1.0.0"], "").await);
    rig.no_installations().await;
    assert!(rig.seeds[0].deletes()[0].ends_with("/widgets/default"));
}
