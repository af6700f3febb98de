//! `undo --to` against Git, pins, and stopping the fleet.

use serde_json::{Value, json};

use super::{TEMPLATE, chart_file};
use crate::rig::{Git, Rig, canary, config_map, eventually, mentions};

fn object(kind: &str, name: &str, spec: &Value) -> String {
    json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

#[tokio::test]
async fn going_back_and_a_pin_hold_against_git_and_the_advice_ends_that() {
    let rig = Rig::with_seeds(2).await;
    let package = json!({"source": {"git": {"repository": "platform", "path": "app"}}, "valuesFrom": [{"repository": "platform", "path": "values/app.yaml"}]});
    let base = |install: &str| {
        object(
            "Configuration",
            "base",
            &json!({"components": [{"package": "app", "values": {"install": install}}]}),
        )
    };
    let mut seed = rig.hub.get("Seed", "b").await["spec"].take();
    seed["overrides"] = json!([{"name": "app", "values": {"secret": "b"}}]);
    let files = [
        ("app/Chart.yaml", &*chart_file("1.0.0")),
        ("app/templates/all.yaml", TEMPLATE),
        ("values/app.yaml", "own: p1"),
        ("hub/app.yaml", &object("Package", "app", &package)),
        ("hub/base.yaml", &base("i1")),
        ("hub/b.yaml", &object("Seed", "b", &seed)),
    ];
    let git = Git::new(&rig, &files).await;
    rig.follow(&git, json!({"sync": {"path": "hub"}})).await;
    rig.newest_is(1, "Complete").await;
    let good = rig.push(&git, &[("hub/base.yaml", &base("i2"))]).await;
    rig.newest_is(2, "Complete").await;
    let bad =
        rig.push(&git, &[("app/Chart.yaml", &chart_file("2.0.0")), ("values/app.yaml", "own: p2")]).await;
    rig.newest_is(3, "Complete").await;
    let by = |commit: &str| format!("by Test <test@example.com>, in commit {commit}");
    for command in ["history app", "history app --seed a"] {
        mentions(
            &rig.says(command).await,
            &[&by(&good), &by(&bad), "chart 1.0.0 -> 2.0.0", "values in values/app.yaml: own"],
        );
    }

    let said = rig.says(&format!("rollout undo app --to {good}")).await;
    rig.versions_become("1.0.0-p1-i2- 1.0.0-p1-i2-b").await;
    rig.push(&git, &[("README.md", "something else")]).await;
    mentions(&rig.refuses("status --wait", 1).await, &["stalled for good", "was rolled back"]);
    assert_eq!(rig.versions().await, "1.0.0-p1-i2- 1.0.0-p1-i2-b");
    let (_, restore) = said.lines().find_map(|line| line.split_once("the result of: git ")).unwrap();
    git.run(&restore.split(' ').collect::<Vec<_>>());
    let restored = rig.push(&git, &[]).await;
    rig.says("status --wait").await;
    rig.newest_is(4, "Complete").await;
    assert_eq!(
        rig.json(&["history", "app"], "").await["events"][0]["commit"].as_str().unwrap()[..10],
        restored
    );

    rig.says("pin b app --to 1 --reason=audit").await;
    rig.versions_become("1.0.0-p1-i2- 1.0.0-p1-i1-b").await;
    seed["overrides"][0]["values"]["secret"] = "c".into();
    rig.push(&git, &[("hub/b.yaml", &object("Seed", "b", &seed)), ("values/app.yaml", "own: p3")]).await;
    rig.versions_become("1.0.0-p3-i2- 1.0.0-p1-i1-c").await;
    seed.as_object_mut().unwrap().remove("overrides");
    rig.push(&git, &[("hub/b.yaml", &object("Seed", "b", &seed))]).await;
    rig.versions_become("1.0.0-p3-i2- 1.0.0-p1-i1-").await;
    rig.says("unpin b app").await;
    rig.look().await.unwrap();
    rig.versions_become("1.0.0-p3-i2- 1.0.0-p3-i2-").await;
}

#[tokio::test]
async fn a_pin_changes_one_override_on_many_seeds_and_pausing_all_stops_the_fleet() {
    let rig = Rig::in_waves(3).await;
    let others = json!([{"name": "other", "skip": true}, {"name": "app", "values": {"own": "fix"}}]);
    rig.hub.patch("Seed", "b", json!({"spec": {"overrides": others}})).await;
    rig.ship("1.0.0", canary(json!({}))).await;
    rig.package("other", &config_map("other", "1")).await;
    rig.install(&["app", "other"]).await;
    let overrides = async |seed: &str| rig.hub.get("Seed", seed).await["spec"]["overrides"].take();

    mentions(&rig.refuses("pin b ap", 1).await, &["did you mean app?"]);
    mentions(&rig.refuses("pin -l wave app --to 9.9.9", 1).await, &["nothing is pinned", "no release 9.9.9"]);
    rig.says("pin -l wave!=1 app --dry-run").await;
    assert_eq!(overrides("b").await, others);
    mentions(&rig.says("pin -l wave!=1 app --reason=audit").await, &["Seed b is pinned to 1.0.0", "Seed c"]);
    let pinned = overrides("b").await;
    assert_eq!(
        [&pinned[0], &pinned[1]["values"], &pinned[1]["reason"]],
        [&others[0], &others[1]["values"], &json!("audit")]
    );
    rig.ship("1.1.0", canary(json!({}))).await;
    rig.configure(
        json!({"components": [{"package": "app", "values": {"install": "i2"}}, {"package": "other"}]}),
    )
    .await;
    rig.versions_become("1.1.0--i2- 1.0.0-fix-- 1.0.0---").await;
    rig.says("status --wait").await;
    mentions(&rig.says("versions").await, &["app 1.0.0 (2), 1.1.0 (1) 1.1.0 (1) - b, c -"]);
    mentions(&rig.says("status").await, &["pins it to 1.0.0 (app-", ": audit"]);
    mentions(&rig.says("history app").await, &["pin app on 2 seeds: b, c", "reason audit"]);

    // Unpinned while a release is rejected, it goes to the last good one.
    let mut broken = canary(json!({}));
    broken["values"] = json!({"broken": true});
    rig.ship("1.2.0", broken).await;
    rig.rollout_says("RolledBack").await;
    rig.says("unpin b app").await;
    assert_eq!(overrides("b").await, others);
    rig.versions_become("1.1.0--i2- 1.1.0-fix-i2- 1.0.0---").await;
    mentions(&rig.says("unpin b app").await, &["not pinned"]);

    let foreign = rig.hub.get("Package", "other").await["status"]["revision"].take();
    rig.hub.patch("Seed", "c", json!({"spec": {"overrides": [{"name": "app", "revision": foreign}]}})).await;
    rig.hub.says("Seed", "c", "InvalidOverride", "is a revision of other, not of app").await;
    assert_eq!(rig.json(&["status"], "").await["overrides"][0]["reason"], "InvalidOverride");
    rig.says("unpin c app").await;

    rig.says("rollout pause other").await;
    rig.says("rollout pause --all --reason=outage").await;
    // That must not let its removal go ahead.
    rig.says("rollout pause other").await;
    rig.ship("1.3.0", json!({})).await;
    rig.configure(json!({"components": [{"package": "app"}]})).await;
    rig.rollout_says("Paused").await;
    eventually(async || {
        Some(rig.says("why a other").await).filter(|it| it.contains("resume --all")).ok_or("not held")
    })
    .await;
    rig.no_backlog().await;
    assert!(
        !rig.versions().await.contains("1.3.0") && rig.seeds[0].find("ConfigMap", "other").await.is_some()
    );
    mentions(&rig.says("rollout resume --all").await, &["paused on its own: other"]);
    rig.versions_become("1.3.0--- 1.3.0-fix-- 1.3.0---").await;
    rig.seeds[0].gone("ConfigMap", "other").await;
    mentions(
        &rig.says("history app").await,
        &["pause app", "the whole fleet", "reason outage", "resume app"],
    );
}
