//! Waves, rollback, windows, and the commands that steer them.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use jiff::{Timestamp, ToSpan};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams, WatchEvent, WatchParams},
};
use serde_json::{Value, json};
use sower::{
    proto::Installation,
    sandbox::{Signal, User, free_port},
};

use crate::rig::{
    Flow, Relay, Rig, canary, config_map, eventually, failed, hook, mentions, succeeded, widget_crd, workload,
};

fn three_waves() -> Value {
    let wave = |n| json!({"seedSelector": {"matchLabels": {"wave": n}}});
    json!({"rollout": {"waves": [wave("1"), wave("2")]}})
}

#[tokio::test]
async fn a_wave_does_not_pass_on_health_at_the_release_before() {
    let mut rig = Rig::in_waves(3).await;
    rig.release("1", &three_waves()).await;
    rig.install(&["app"]).await;

    // The first wave's seed now has a worker that does not run, so its status stays Ready at 1.
    rig.hub.label("Seed", "a", json!({"sower.dev/worker-name": "slow"})).await;
    rig.release("2", &three_waves()).await;
    rig.hub.waits_for("Package", "app", "wave 1: Seed a: waiting for its seed to be planned").await;
    let waiting = rig.hub.get("Installation", &rig.installation("b", "app")).await;
    let own = rig.installation("a", "app");
    let pending = eventually(async || {
        Some(rig.hub.get("Installation", &rig.installation("b", "app")).await["spec"]["pending"].take())
            .filter(Value::is_object)
            .ok_or(&waiting)
    })
    .await;
    rig.hub.patch("Installation", &own, json!({"spec": {"pending": pending}})).await;
    rig.hub.shows("Installation", &own, "/spec/release/revision", pending["revision"].clone()).await;
    rig.hub.waits_for("Package", "app", "wave 1: 0 of 1 seed done; updating 1").await;
    assert_eq!(rig.hub.get("Installation", &own).await["status"]["conditions"][0]["status"], "True");
    rig.stop().await;
    rig.start(&[]).await;
    rig.passed("package", "app", "").await;
    assert_eq!(rig.versions().await, "1 1 1");

    rig.hub.label("Seed", "a", json!({"sower.dev/worker-name": null})).await;
    rig.rollout_says("RolledOut").await;
    assert_eq!(rig.versions().await, "2 2 2");
}

#[tokio::test]
async fn an_installation_that_the_hub_refuses_to_change_stops_no_other() {
    let rig = Rig::in_waves(3).await;
    let policy = json!({"rollout": {"waves": [{"seedSelector": {}, "maxConcurrent": 1}]}});
    rig.release("1", &policy).await;
    rig.install(&["app"]).await;
    rig.steer(&["pause"]).await;
    rig.release("2", &policy).await;
    let frozen = rig.installation("a", "app");
    eventually(async || {
        let pending = rig.hub.get("Installation", &frozen).await["spec"]["pending"].take();
        pending.is_object().then_some(()).ok_or("nothing is pending")
    })
    .await;

    let kind = "ValidatingWebhookConfiguration";
    rig.hub.know("admissionregistration.k8s.io/v1", kind, false);
    let webhook = json!({
        "name": "freeze.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port().unwrap())},
        "rules": [{"apiGroups": ["sower.dev"], "apiVersions": ["*"], "resources": ["installations"], "operations": ["UPDATE"]}],
        "matchConditions": [{"name": "frozen", "expression": format!("request.name == '{frozen}'")}],
    });
    let metadata = json!({"name": rig.ns});
    let all = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": [webhook]});
    rig.hub.apply(&all.to_string()).await;
    let (installations, touch) =
        (Api::<Installation>::all(rig.hub.cluster.client(User::Admin).unwrap()), Patch::Merge(json!({})));
    eventually(async || {
        installations.patch(&frozen, &PatchParams::default(), &touch).await.err().ok_or("admitted")
    })
    .await;

    rig.steer(&["resume"]).await;
    eventually(async || Some(rig.versions().await).filter(|now| now == "1 2 2").ok_or("not yet")).await;
    mentions(&rig.hub.stalled("Package", "app", "HubRequestFailed").await, &["Seed a", "freeze.example.com"]);
    rig.hub.delete(kind, &rig.ns).await;
    rig.rollout_says("RolledOut").await;
    assert_eq!(rig.versions().await, "2 2 2");
}

#[tokio::test]
async fn a_bad_release_rolls_back_is_remembered_and_the_next_proceeds() {
    let mut rig = Rig::in_waves(3).await;
    let mut policy = three_waves();
    // The first wave takes it well, and the second never becomes healthy.
    rig.hub.label("Seed", "b", json!({"tag": "broken"})).await;
    let bad = config_map("app", "2")
        + &config_map("new", "")
        + &workload("Deployment", "app", "app:${seed.labels.tag:-2}");
    rig.release("1", &policy).await;
    rig.install(&["app"]).await;
    let (uid, untouched) = (rig.seeds[0].uid("Deployment", "app").await, rig.seeds[2].writes().len());

    rig.package_with("app", &bad, policy.clone()).await;
    rig.hub.condition("Installation", &rig.installation("b", "app"), "Reconciling", "Progressing").await;
    rig.sower().signal(Signal::KILL).unwrap();
    policy["rollout"]["progressDeadline"] = "1s".into();
    rig.package_with("app", &bad, policy.clone()).await;
    rig.start(&[]).await;
    let message = rig.hub.stalled("Package", "app", "RolledBack").await;
    mentions(&message, &["Seed b: not healthy within 1s", "Deployment", "--retry"]);
    rig.hub.stalled("Configuration", "base", "ReleaseRejected").await;
    rig.seeds[0].gone("ConfigMap", "new").await;
    rig.seeds[1].gone("ConfigMap", "new").await;
    for seed in ["a", "b", "c"] {
        rig.hub.ready("Installation", &rig.installation(seed, "app")).await;
        rig.hub.ready("Seed", seed).await;
    }
    assert_eq!((&*rig.versions().await, rig.seeds[0].uid("Deployment", "app").await), ("1 1 1", uid));
    mentions(&rig.hub.event(&rig.hub.uid("Package", "app").await, "RolledBack").await, &["Warning"]);
    mentions(&failed(rig.cli(&["rollout", "status", "app", "--wait"], "").await, 1), &["RolledBack"]);

    let before = rig.writes().split_off(1);
    rig.release("1", &policy).await;
    rig.hub.ready("Package", "app").await;
    rig.package_with("app", &bad, policy).await;
    rig.hub.stalled("Package", "app", "RolledBack").await;
    rig.stop().await;
    rig.start(&[]).await;
    rig.all_passed().await;
    rig.hub.stalled("Package", "app", "RolledBack").await;
    assert_eq!((rig.writes().split_off(1), rig.seeds[2].writes().len()), (before, untouched));

    rig.release("3", &three_waves()).await;
    mentions(&rig.steer(&["status", "--wait"]).await, &["Ready (RolledOut)", "wave=2", "REJECTED"]);
    assert_eq!(rig.versions().await, "3 3 3");
    rig.settled().await;
    rig.assert_at_rest(&[]).await;
}

#[tokio::test]
async fn thirty_seeds_killed_midway_resume_without_passing_max_concurrent() {
    let mut rig = Rig::with_seeds(0).await;
    let (count, policy) = (30, json!({"rollout": {"waves": [{"maxConcurrent": "10%"}]}}));
    rig.add_many_seeds(count, &[]).await;
    rig.release("1", &policy).await;
    rig.install(&["app"]).await;

    // Every state that the hub goes through is seen here, in order.
    let api = Api::<Installation>::all(rig.hub.client.clone());
    let from = api.list(&ListParams::default()).await.unwrap().metadata.resource_version.unwrap();
    let mut changes = api.watch(&WatchParams::default(), &from).await.unwrap().boxed();
    rig.release("2", &policy).await;
    let (mut changing, mut done, mut most, mut kills) =
        (BTreeSet::new(), BTreeSet::new(), 0, vec![22, 13, 4]);
    while done.len() < count {
        let next = tokio::time::timeout(std::time::Duration::from_mins(3), changes.try_next()).await;
        let WatchEvent::Modified(it) = next.unwrap().unwrap().unwrap() else { continue };
        if it.spec.trial.is_some() {
            let is_healthy = it.healthy_since().is_some();
            changing.remove(&it.name_any());
            if is_healthy { &mut done } else { &mut changing }.insert(it.name_any());
        }
        most = most.max(changing.len());
        if !changing.is_empty() && kills.pop_if(|at| done.len() >= *at).is_some() {
            rig.sower().signal(Signal::KILL).unwrap();
            rig.start(&[]).await;
        }
    }
    assert_eq!((most, kills), (3, vec![]));
    rig.rollout_says("RolledOut").await;
    rig.many_hold(count, "app", "2").await;
}

#[tokio::test]
async fn a_rollout_soaks_waits_for_orders_and_can_be_paused_undone_and_tried_again() {
    let rig = Rig::in_waves(2).await;
    let policy = canary(json!({"soak": "1h"}));
    rig.release("1", &json!({})).await;
    rig.install(&["app"]).await;
    mentions(&failed(rig.cli(&["rollout", "undo", "app"], "").await, 1), &["no earlier release"]);
    mentions(&failed(rig.cli(&["rollout", "status", "typo"], "").await, 1), &["no Package typo"]);
    let revision = rig.hub.get("Package", "app").await["status"]["revision"].take();
    rig.release("1", &policy).await;
    rig.hub.ready("Package", "app").await;
    assert_eq!(rig.hub.get("Package", "app").await["status"]["revision"], revision);

    rig.steer(&["pause"]).await;
    rig.release("2", &policy).await;
    rig.rollout_says("Paused").await;
    assert_eq!(rig.versions().await, "1 1");
    rig.steer(&["resume"]).await;
    mentions(
        &rig.hub.condition("Package", "app", "Reconciling", "Soaking").await,
        &["wave 1", "soaks until"],
    );
    rig.hub.condition("Configuration", "base", "Reconciling", "WaitingForRollout").await;
    let status: Value = serde_json::from_str(&rig.steer(&["status", "-o=json"]).await).unwrap();
    assert_eq!(
        (&status["rollout"]["waves"][0]["done"], &status["rollout"]["waves"][1]["waiting"]),
        (&json!(1), &json!(1))
    );

    // A seed that joins now gets the last good release.
    rig.add_seed("c", &rig.seeds[2].cluster.kubeconfig(User::Sower)).await;
    rig.seeds[2].holds("app", "1").await;
    rig.release("2", &canary(json!({"soak": "1s", "manual": true}))).await;
    rig.rollout_says("WaitingForPromotion").await;
    assert_eq!(rig.versions().await, "2 1 1");
    let generation = rig.hub.get("Package", "app").await["metadata"]["generation"].take();
    rig.steer(&["promote"]).await;
    rig.rollout_says("RolledOut").await;
    assert_eq!(rig.versions().await, "2 2 2");
    mentions(&failed(rig.cli(&["rollout", "promote", "app"], "").await, 1), &["no rollout is under way"]);

    rig.steer(&["undo"]).await;
    mentions(&rig.rollout_says("RolledBack").await, &["undone by hand"]);
    eventually(async || {
        Some(rig.versions().await).filter(|versions| versions != "1 1 1").map_or(Ok(()), Err)
    })
    .await;
    mentions(&rig.steer(&["resume"]).await, &["add --retry"]);
    rig.steer(&["resume", "--retry"]).await;
    rig.rollout_says("WaitingForPromotion").await;
    assert_eq!(
        (&*rig.versions().await, rig.hub.get("Package", "app").await["metadata"]["generation"].take()),
        ("2 1 1", generation)
    );
}

#[tokio::test]
async fn an_unreachable_seed_holds_no_slot_but_a_canary_wave_cannot_pass_without_one() {
    let rig = Rig::with_seeds(0).await;
    let (relay, policy) = (Relay::to(&rig.seeds[0].cluster).await, canary(json!({"maxConcurrent": 1})));
    rig.add_seed("a", &relay.kubeconfig).await;
    for (name, seed) in ["b", "c"].iter().zip(&rig.seeds[1..]) {
        rig.add_seed(name, &seed.cluster.kubeconfig(User::Sower)).await;
    }
    rig.release("1", &policy).await;
    rig.install(&["app"]).await;
    rig.release("2", &policy).await;
    mentions(&rig.hub.stalled("Package", "app", "WaveEmpty").await, &["wave 1", "sower rollout promote app"]);

    relay.set(Flow::Cut);
    rig.hub.stalled("Seed", "a", "Unreachable").await;
    rig.hub.label("Seed", "a", json!({"wave": "1"})).await;
    rig.hub.stalled("Package", "app", "WaveUnreachable").await;
    assert_eq!(rig.versions().await, "1 1 1");

    rig.hub.label("Seed", "b", json!({"wave": "1"})).await;
    mentions(&rig.rollout_says("RolledOut").await, &["1 seed to catch up"]);
    assert_eq!(rig.versions().await, "1 2 2");
    relay.set(Flow::Open);
    rig.seeds[0].holds("app", "2").await;
    rig.settled().await;
}

#[tokio::test]
async fn values_that_do_not_render_stop_at_the_canary_and_a_rollback_runs_its_own_hooks() {
    let rig = Rig::in_waves(2).await;
    let job = |name, event| hook(&workload("Job", name, "job:1"), event, "");
    let template = config_map("app", "{{ required `v is needed` .Values.v }}")
        + &job("up", "post-upgrade")
        + &job("back", "pre-rollback");
    rig.chart_package("app", &template).await;
    let mut policy = canary(json!({"manual": true}));
    policy["rollout"]["onFailure"] = "Pause".into();
    rig.hub.patch("Package", "app", json!({"spec": policy})).await;
    let set = async |values: Value| {
        rig.configure(json!({"components": [{"package": "app", "values": values}]})).await;
    };
    set(json!({"v": "1"})).await;
    rig.settled().await;

    set(json!({"w": "typo"})).await;
    mentions(&rig.hub.stalled("Package", "app", "RolloutFailed").await, &["Seed a", "v is needed"]);
    set(json!({"v": "2"})).await;
    rig.rollout_says("WaitingForPromotion").await;
    rig.seeds[0].delete("Job", "up").await;
    rig.steer(&["undo"]).await;
    rig.seeds[0].holds("app", "1").await;
    rig.hub.ready("Installation", &rig.installation("a", "app")).await;
    let jobs = rig.seeds[0].list("Job").await;
    assert_eq!(jobs.iter().map(|job| &job["metadata"]["name"]).collect::<Vec<_>>(), ["back"]);
    assert_eq!((&*rig.versions().await, rig.seeds[1].list("Job").await), ("1 1", vec![]));
}

#[tokio::test]
async fn a_module_rolls_back_to_its_earlier_version_and_its_package_is_kept_meanwhile() {
    let rig = Rig::in_waves(2).await;
    rig.publish("m", "1.0.0", json!({})).await;
    for seed in ["a", "b"] {
        rig.subscribe(seed, json!({"modules": [{"name": "m"}]})).await;
        rig.set_shows(seed, "Ready: m 1.0.0 Ready").await;
    }
    rig.package_with(
        "app",
        &(config_map("m", "2.0.0") + &workload("Deployment", "m", "m:broken")),
        canary(json!({})),
    )
    .await;
    rig.hub.ready("Package", "app").await;
    rig.template("m", "2.0.0", json!({"install": {"package": "app"}})).await;
    rig.seeds[0].holds("m", "2.0.0").await;
    rig.hub.delete("Package", "m-1.0.0").await;
    rig.hub.waits_for("Package", "m-1.0.0", "2 in all").await;

    rig.hub.patch("Package", "app", json!({"spec": {"rollout": {"progressDeadline": "1s"}}})).await;
    rig.hub.stalled("Package", "app", "RolledBack").await;
    rig.seeds[0].gone("Deployment", "m").await;
    for (name, seed) in ["a", "b"].iter().zip(&rig.seeds) {
        rig.set_shows(name, "Error: m 1.0.0 Error").await;
        seed.holds("m", "1.0.0").await;
    }
}

#[tokio::test]
async fn an_extension_waits_at_the_gate_while_its_consumers_go_on_changing() {
    let rig = Rig::with_seeds(1).await;
    rig.offer_widgets(json!({})).await;
    rig.ask_for_widget("shop", "a", 1).await;
    rig.all_ready().await;
    let package = rig.hub.list("Package").await[0]["metadata"]["name"].as_str().unwrap().to_owned();
    rig.package_with(&package, &(widget_crd(&rig.ns) + &config_map("app", "2")), canary(json!({}))).await;
    rig.hub.stalled("Package", &package, "WaveEmpty").await;
    rig.ask_for_widget("shop", "a", 2).await;
    eventually(async || {
        let widgets = rig.seeds[0].list_in("Widget", &rig.tenant("shop")).await;
        (widgets[0]["spec"]["size"] == 2).then_some(()).ok_or(widgets)
    })
    .await;
    assert_eq!(rig.versions().await, "");
    succeeded(rig.cli(&["rollout", "promote", &package], "").await);
    rig.seeds[0].holds("app", "2").await;
    rig.all_ready().await;
}

#[tokio::test]
async fn downtime_waits_for_each_seeds_window_and_a_dependents_upgrade_waits_with_it() {
    let rig = Rig::with_seeds(2).await;
    let clock = |hours: i64| (Timestamp::now() + hours.hours()).strftime("%H:%M").to_string();
    let window = async |begin, end, zone: &str| {
        let maintenance = json!([{"begin": clock(begin), "end": clock(end), "timeZone": zone}]);
        rig.hub.patch("Seed", "a", json!({"spec": {"maintenance": maintenance}})).await;
    };
    let publish = async |version| {
        rig.release(version, &json!({"requiresDowntime": true})).await;
        rig.hub.condition("Package", "app", "Snapshotted", "").await;
        rig.package_with("user", &config_map("user", version), json!({"dependsOn": ["app"]})).await;
    };
    window(2, 3, "UTC").await;
    publish("1").await;
    rig.install(&["app", "user"]).await;
    publish("2").await;
    rig.seeds[1].holds("user", "2").await;
    mentions(&rig.rollout_says("WaitingForWindow").await, &["Seed a", "maintenance window"]);
    rig.hub.waits_for("Installation", &rig.installation("a", "user"), "waiting for app to be upgraded").await;

    window(-1, 1, "Mars/Olympus").await;
    mentions(&rig.hub.stalled("Seed", "a", "InvalidWindow").await, &["Mars/Olympus"]);
    assert_eq!(rig.versions().await, "1 2");
    window(-1, 1, "UTC").await;
    rig.seeds[0].holds("user", "2").await;
    assert_eq!(rig.versions().await, "2 2");
}

#[tokio::test]
async fn the_hub_refuses_a_policy_that_means_nothing_and_a_broken_wave_moves_no_seed() {
    let rig = Rig::in_waves(1).await;
    rig.release("1", &json!({})).await;
    rig.install(&["app"]).await;
    for (wave, field) in [
        (json!({"maxConcurrent": 0}), "maxConcurrent"),
        (json!({"maxConcurrent": "3"}), "maxConcurrent"),
        (json!({"soak": "10 minutes"}), "soak"),
    ] {
        let patch = json!({"spec": canary(wave)}).to_string();
        mentions(
            &failed(rig.hub.kubectl(&["patch", "package", "app", "--type=merge", "-p", &patch], "").await, 1),
            &[field],
        );
    }
    rig.release("2", &json!({"rollout": {"waves": [{"seedSelector": {"matchLabels": {"wave": "1,2"}}}]}}))
        .await;
    mentions(&rig.hub.stalled("Package", "app", "InvalidSelector").await, &["waves[0]"]);
    assert_eq!(rig.versions().await, "1");
}
