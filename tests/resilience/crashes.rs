//! Restarts at the worst moments, and records that are not as sower left them.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower::sandbox::Signal;

use crate::rig::{Fault, Proxy, Rig, config_map, eventually, hook, mentions, record_in, succeeded, workload};

#[tokio::test]
async fn taking_back_and_ejecting_go_on_after_a_kill_at_any_of_their_writes() {
    let mut rig = Rig::idle().await;
    // The hub is its own seed, so this sees every write.
    let proxy = Proxy::new(0);
    let kubeconfig = proxy.to(&rig.hub.cluster).await;
    rig.grant(&["hubIsSeed"]).await;
    rig.start(&[]).await;
    rig.hub.put("Seed", "hub", json!({"hub": true, "namespace": rig.ns})).await;
    rig.chart_package("app", &config_map("app", "{{ randAlphaNum 8 }}")).await;
    rig.install(&["app"]).await;
    let (name, first) = (rig.installation("hub", "app"), rig.hub.get("ConfigMap", "app").await);
    for n in 1.. {
        let mut killed = false;
        for (command, reason, manager, releases) in [
            (&["eject", "hub", "app", "--timeout=0s"][..], "Ejected", "helm", 1),
            (&["confirm", "--seed", "hub"], "Installed", "sower:", 0),
        ] {
            rig.stop().await;
            rig.cli(command, "").await;
            proxy.begin(Fault::KillAfter(n));
            rig.start_against(&kubeconfig).await;
            tokio::select! {
                () = proxy.struck() => killed = true,
                _ = rig.hub.condition("Installation", &name, "Ready", reason) => {}
            }
            rig.sower().signal(Signal::KILL).unwrap();
            rig.start(&[]).await;
            rig.hub.condition("Installation", &name, "Ready", reason).await;
            let now = rig.hub.get("ConfigMap", "app").await;
            assert_eq!((&now["data"], &now["metadata"]["uid"]), (&first["data"], &first["metadata"]["uid"]));
            let owners = now["metadata"]["managedFields"].as_array().unwrap();
            assert!(
                owners.iter().all(|owner| owner["manager"].as_str().unwrap().starts_with(manager)),
                "{n}: {owners:?}"
            );
            let secrets = rig.hub.list("Secret").await;
            assert_eq!(
                secrets.iter().filter(|secret| secret["type"] == "helm.sh/release.v1").count(),
                releases,
                "{n}"
            );
        }
        if !killed {
            return assert!(n > 6, "only {n} writes were tried");
        }
    }
}

#[tokio::test]
async fn an_upgrade_that_is_killed_after_any_of_its_writes_converges_and_leaks_nothing() {
    let mut rig = Rig::idle().await;
    // The hub is its own seed, so this sees every write.
    let proxy = Proxy::new(0);
    let kubeconfig = proxy.to(&rig.hub.cluster).await;
    rig.start_against(&kubeconfig).await;
    rig.grant(&["hubIsSeed"]).await;
    rig.hub.put("Seed", "hub", json!({"hub": true, "namespace": rig.ns})).await;
    let chart = |n: usize| {
        let cleanup = r#", "helm.sh/hook-delete-policy": "hook-succeeded""#;
        let migrate = hook(&workload("Job", "migrate", "job:1"), "pre-upgrade", cleanup);
        config_map("stays", &n.to_string()) + &config_map(&format!("only-{n}"), "") + &migrate
    };
    rig.chart_package("app", &chart(0)).await;
    rig.install(&["app"]).await;
    let uid = rig.hub.uid("ConfigMap", "stays").await;

    for n in 1.. {
        rig.stop().await;
        rig.chart_package("app", &chart(n)).await;
        proxy.begin(Fault::KillAfter(n));
        rig.start_against(&kubeconfig).await;
        let killed = tokio::select! {
            () = proxy.struck() => true,
            () = rig.settled() => false,
        };
        rig.sower().signal(Signal::KILL).unwrap();
        rig.start(&[]).await;
        rig.settled().await;

        let maps = rig.hub.list("ConfigMap").await;
        let names: Vec<_> =
            maps.iter().map(|config_map| config_map["metadata"]["name"].as_str().unwrap()).collect();
        assert_eq!((names, rig.hub.list("Job").await), (vec![&*format!("only-{n}"), "stays"], vec![]));
        assert_eq!((&maps[1]["data"]["key"], &maps[1]["metadata"]["uid"]), (&n.to_string().into(), &uid));
        let migrations = rig
            .hub
            .writes()
            .iter()
            .filter(|request| request.verb == "patch" && request.uri.contains("/jobs/"))
            .count();
        assert_eq!(migrations, n);
        if !killed {
            return assert!(n > 12, "only {n} writes were tried");
        }
    }
}

/// The Secret on the first seed that holds the record of the add-on whose name begins so.
async fn record_of(rig: &Rig, name: &str) -> Value {
    let is_it =
        |secret: &Value| secret["metadata"]["name"].as_str().unwrap().starts_with(&format!("sower.{name}"));
    rig.seeds[0].list("Secret").await.into_iter().find(is_it).unwrap()
}

async fn edit_record(rig: &Rig, name: &str, edit: impl FnOnce(&mut Value)) {
    let secret = record_of(rig, name).await;
    let mut record = record_in(&secret);
    edit(&mut record);
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(record.to_string().as_bytes()).unwrap();
    let data = json!({"record.json.gz": BASE64_STANDARD.encode(packer.finish().unwrap())});
    rig.seeds[0].patch("Secret", secret["metadata"]["name"].as_str().unwrap(), json!({"data": data})).await;
}

#[tokio::test]
async fn a_restart_with_altered_stored_hashes_changes_no_object() {
    let mut rig = Rig::with_seeds(1).await;
    let migrate = hook(&config_map("migrate", ""), "pre-upgrade", "");
    rig.chart_package("app", &(config_map("{{ .Release.Name }}", "{{ randAlpha 20 }}") + &migrate)).await;
    rig.configure(json!({"components": [{"package": "app", "name": "app-${seed.name}"}]})).await;
    rig.settled().await;
    let before = rig.seeds[0].list("ConfigMap").await;
    rig.stop().await;
    edit_record(&rig, "app", |record| {
        (record["inventory"][0]["content"], record["inventory"][0]["fields"]) =
            ("other".into(), "other".into());
    })
    .await;
    let status = r#"{"status": {"revision": "app-other"}}"#;
    succeeded(
        rig.hub
            .kubectl(&["patch", "package", "app", "--subresource=status", "--type=merge", "-p", status], "")
            .await,
    );

    rig.start(&[]).await;
    rig.all_passed().await;
    rig.settled().await;
    assert_eq!(
        (rig.seeds[0].list("ConfigMap").await, rig.seeds[0].deletes(), rig.hub.deletes()),
        (before, vec![], vec![])
    );
}

#[tokio::test]
async fn a_default_resource_that_was_made_just_before_a_crash_is_recorded_as_without_one() {
    let mut rig = Rig::with_seeds(1).await;
    rig.publish_widgets("1.0.0", 1).await;
    rig.subscribe("a", json!({"modules": [{"name": "widgets"}]})).await;
    rig.set_shows("a", "Ready: widgets 1.0.0 Ready").await;
    rig.stop().await;
    let inventory = async |rig: &Rig| record_in(&record_of(rig, "widgets-default").await)["inventory"].take();
    let clean = inventory(&rig).await;
    edit_record(&rig, "widgets-default", |record| {
        record["inventory"][0].as_object_mut().unwrap().retain(|key, _| key != "fields" && key != "uid");
    })
    .await;

    rig.start(&[]).await;
    eventually(async || {
        let found = inventory(&rig).await;
        (found == clean).then_some(()).ok_or(format!("{found}, not {clean}"))
    })
    .await;
}

#[tokio::test]
async fn a_record_that_is_ahead_stops_a_removal_until_that_is_confirmed() {
    let mut rig = Rig::with_seeds(1).await;
    let name = rig.installation("a", "app");
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.stop().await;
    edit_record(&rig, "app", |record| record["owner"]["generation"] = 9.into()).await;
    rig.want(&[]).await;
    rig.start(&[]).await;
    rig.hub
        .says("Installation", &name, "HubBehind", "`sower confirm --seed a --uninstall` to uninstall")
        .await;
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
    mentions(&rig.confirm(&["--seed", "a", "--uninstall"]).await, &["app on Seed a"]);
    rig.seeds[0].gone("ConfigMap", "app").await;
}

#[tokio::test]
async fn a_lost_record_does_not_make_someones_namespace_ours() {
    let mut rig = Rig::with_seeds(1).await;
    let theirs = format!("{}-theirs", rig.ns);
    rig.seeds[0].create_namespace(&theirs).await;
    rig.package("app", &format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {theirs}, annotations: {{sower.dev/delete: 'true'}}}}}}")).await;
    rig.install(&["app"]).await;
    rig.stop().await;
    succeeded(rig.seeds[0].kubectl(&["delete", "secrets", "--all"], "").await);
    rig.start(&[]).await;
    rig.all_passed().await;
    rig.install(&[]).await;
    assert!(rig.seeds[0].deletes().iter().all(|path| path.contains("/secrets/")));
}
