//! Losing the hub.

use std::{path::Path, process::Command};

use serde_json::{Value, json};
use sower::sandbox::User;

use crate::rig::{Kube, Rig, config_map, eventually, mentions, succeeded};

fn copy(from: &Path, to: &Path) {
    std::fs::remove_dir_all(to).ok();
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

/// sower's writes to `seed` since there were `earlier`, but for its own bookkeeping.
fn changes(seed: &Kube, earlier: usize) -> Vec<String> {
    let is_own = |uri: &str| {
        ["/secrets/sower.", "/sower.dev/", "/events"].iter().any(|part| uri.contains(part))
            || uri.matches('/').count() == 4
    };
    seed.writes()
        .into_iter()
        .skip(earlier)
        .filter(|request| {
            (request.verb == "delete" && !request.uri.contains("/moduletemplates/")) || !is_own(&request.uri)
        })
        .map(|request| format!("{} {}", request.verb, request.uri))
        .collect()
}

#[tokio::test]
async fn a_hub_that_is_restored_from_an_older_etcd_downgrades_and_deletes_nothing_until_that_is_confirmed() {
    let mut rig = Rig::idle().await;
    rig.hub = rig.own_cluster("restored").await;
    let (kubeconfig, snapshot) = (rig.hub.cluster.kubeconfig(User::Sower), rig.folder.join("snapshot"));
    rig.start_against(&kubeconfig).await;
    for seed in &rig.seeds[..2] {
        rig.add_seed(seed.cluster.name(), &seed.cluster.kubeconfig(User::Sower)).await;
    }
    let publish = async |rig: &Rig, name, version| {
        rig.package_with(name, &config_map(name, version), json!({"rollout": {}})).await;
    };
    for name in ["app", "same", "later"] {
        publish(&rig, name, "1").await;
    }
    rig.install(&["app", "same"]).await;
    rig.stop().await;
    rig.hub.cluster.restart(rig.binaries, |data| copy(data, &snapshot)).await.unwrap();
    rig.start_against(&kubeconfig).await;
    publish(&rig, "app", "2").await;
    rig.install(&["app", "same", "later"]).await;

    // sower goes on running.
    let earlier = [0, 1].map(|seed| rig.seeds[seed].writes().len());
    rig.hub.cluster.restart(rig.binaries, |data| copy(&snapshot, data)).await.unwrap();
    for (seed, name) in [(0, "a"), (1, "b")] {
        rig.hub.stalled("Installation", &rig.installation(name, "app"), "HubBehind").await;
        rig.hub.ready("Installation", &rig.installation(name, "same")).await;
        rig.hub.shows("Seed", name, "/status/orphans/0/name", "later").await;
        assert_eq!(changes(&rig.seeds[seed], earlier[seed]), [""; 0]);
    }
    // However far its generations get, the hub still does not know that record.
    for version in ["1.1", "1.2", "1.3"] {
        rig.package("app", &config_map("app", version)).await;
        rig.hub.ready("Package", "app").await;
    }
    let last = rig.hub.get("Package", "app").await["status"]["revision"].take();
    rig.hub.shows("Installation", &rig.installation("a", "app"), "/spec/release/revision", last).await;
    rig.hub.stalled("Installation", &rig.installation("a", "app"), "HubBehind").await;
    assert_eq!(rig.versions().await, "2 2");

    mentions(
        &(rig.confirm(&["--seed", "a", "--dry-run"]).await
            + &rig.confirm(&["--seed", "a", "--uninstall", "--dry-run"]).await),
        &["app on Seed a gets the hub's release", "later on Seed a is an orphan"],
    );
    mentions(&rig.confirm(&["--seed", "a"]).await, &["Not confirmed", "--uninstall"]);
    rig.confirm(&["--seed", "a", "--uninstall"]).await;
    rig.seeds[0].holds("app", "1.3").await;
    rig.seeds[0].gone("ConfigMap", "later").await;
    rig.hub.ready("Seed", "a").await;

    // An orphan that is kept is still ahead of an older Package.
    rig.confirm(&["--seed", "b", "--keep-orphans"]).await;
    rig.hub.shows("Seed", "b", "/status/orphans", Value::Null).await;
    rig.start_against(&kubeconfig).await;
    publish(&rig, "later", "0").await;
    rig.want(&["app", "same", "later"]).await;
    rig.hub.stalled("Installation", &rig.installation("b", "later"), "HubBehind").await;
    publish(&rig, "later", "1").await;

    // The other way out is to apply what the hub has lost.
    publish(&rig, "app", "2").await;
    rig.install(&["app", "same", "later"]).await;
    assert_eq!(changes(&rig.seeds[1], earlier[1]), [""; 0]);
}

/// A fleet with each kind of source, as Git would have it.
async fn fleet(rig: &Rig) -> Vec<Value> {
    rig.hub.label("Seed", "a", json!({"env": "prod"})).await;
    rig.chart_package("app", &config_map("app", "{{ .Values.from }}-{{ randAlphaNum 8 }}")).await;
    rig.hub.secret("values", "values.yaml", "from: secret").await;
    rig.hub
        .patch(
            "Package",
            "app",
            json!({"spec": {"valuesFrom": [{"secretName": "values", "optional": true}]}}),
        )
        .await;
    rig.configure(json!({"namespaceLabels": {"team": "platform"}, "components": [{"package": "app"}]})).await;
    rig.package("placed", &config_map("placed", "1")).await;
    rig.hub
        .put(
            "Placement",
            "prod",
            json!({"predicates": [{"labelSelector": {"matchLabels": {"env": "prod"}}}]}),
        )
        .await;
    rig.hub.put("Assignment", "placed", json!({"placement": "prod", "install": {"package": "placed"}})).await;
    rig.offer_widgets(json!({})).await;
    rig.ask_for_widget("shop", "a", 1).await;
    for (module, version) in [("mesh", "1.0.0"), ("mesh", "2.0.0"), ("chosen", "1.0.0")] {
        rig.publish(module, version, json!({})).await;
    }
    rig.subscribe("a", json!({"selfService": true, "modules": [{"name": "mesh"}]})).await;
    rig.set_shows("a", "Ready: mesh 2.0.0 Ready").await;
    rig.seeds[0]
        .patch("ModuleSet", "default", json!({"spec": {"modules": [{"name": "mesh"}, {"name": "chosen"}]}}))
        .await;
    is_whole(rig).await;

    let mut all = vec![rig.hub.get("Secret", "a").await, rig.hub.get("Secret", "values").await];
    for kind in [
        "Seed",
        "Package",
        "Configuration",
        "Placement",
        "Assignment",
        "Registration",
        "Shoot",
        "ModuleSet",
        "ModuleTemplate",
    ] {
        let written = rig
            .hub
            .list_everywhere(kind)
            .await
            .into_iter()
            .filter(|object| object["metadata"]["labels"]["sower.dev/strategy"].is_null());
        all.extend(written.map(|mut written| {
            (written["apiVersion"], written["kind"]) = ("sower.dev/v1alpha1".into(), kind.into());
            written
        }));
    }
    for object in &mut all {
        object.as_object_mut().unwrap().remove("status");
        object["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| ["name", "namespace", "labels"].contains(&&**key));
    }
    all
}

async fn is_whole(rig: &Rig) {
    eventually(async || {
        Some(rig.hub.list("Installation").await.len())
            .filter(|found| *found == 6)
            .ok_or("not 6 Installations")
    })
    .await;
    succeeded(rig.cli(&["status", "--wait", "--timeout=2m"], "").await);
}

/// Leaves the hub with none of sower's objects, without sower seeing them go.
async fn lose_hub(rig: &mut Rig) {
    rig.stop().await;
    rig.empty_hub().await;
    for secret in rig.hub.list("Secret").await {
        rig.hub.wipe("Secret", secret["metadata"]["name"].as_str().unwrap()).await;
    }
    rig.start(&[]).await;
}

#[tokio::test]
async fn a_hub_that_is_rebuilt_in_any_order_takes_everything_up_in_silence() {
    let mut rig = Rig::with_seeds(1).await;
    let mut objects = fleet(&rig).await;
    let (earlier, labels) = (
        rig.seeds[0].writes().len(),
        rig.seeds[0].get("Namespace", &rig.ns).await["metadata"]["labels"].take(),
    );
    let mut random =
        fastrand::Rng::with_seed(std::env::var("SOWER_TEST_SEED").map_or(1, |it| it.parse().unwrap()));
    // The worst order has the Seed first, and what the others leave out last.
    objects.sort_by_key(|object| {
        object["metadata"]["name"].as_str().map(|name| {
            (name != "a" || object["kind"] == "ModuleSet", ["values", "mesh-2.0.0"].contains(&name))
        })
    });
    for round in 0..3 {
        lose_hub(&mut rig).await;
        for (place, object) in objects.iter().enumerate() {
            rig.hub.apply(&object.to_string()).await;
            if round == 0 && place == 1 {
                rig.hub.says("Seed", "a", "Orphans", "sower confirm --seed a").await;
                assert_eq!(rig.seeds[0].get("Namespace", &rig.ns).await["metadata"]["labels"], labels);
            }
            // sower has seen each state.
            rig.cli(&["requeue", "--all"], "").await;
        }
        is_whole(&rig).await;
        assert_eq!(changes(&rig.seeds[0], earlier), [""; 0], "in round {round}");
        random.shuffle(&mut objects);
    }
    rig.want(&[]).await;
    rig.seeds[0].gone("ConfigMap", "app").await;
    rig.seeds[0].shows("Namespace", &rig.ns, "/metadata/labels/team", Value::Null).await;
}

#[tokio::test]
async fn a_confirmation_removes_orphans_but_no_tenants_object_and_waits_for_a_broken_source() {
    let mut rig = Rig::with_seeds(1).await;
    rig.offer_widgets(json!({})).await;
    rig.ask_for_widget("shop", "a", 1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    eventually(async || rig.seeds[0].list_everywhere("Widget").await.pop().ok_or("no Widget")).await;
    rig.seeds[0].holds("app", "1").await;
    lose_hub(&mut rig).await;
    rig.add_seed("a", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    rig.hub.stalled("Seed", "a", "Orphans").await;
    rig.want(&["app"]).await;
    rig.hub.stalled("Seed", "a", "PackageMissing").await;
    let confirmed = rig.json(&["confirm", "--seed", "a", "--uninstall"], "").await;
    let going: Vec<_> = confirmed["orphans"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|orphan| orphan["stays"] == false)
        .map(|orphan| &orphan["name"])
        .collect();
    assert_eq!(going, ["app"]);
    rig.hub.shows("Seed", "a", "/status/orphans/1", Value::Null).await;
    assert_eq!((rig.hub.list("Installation").await, rig.seeds[0].deletes()), (vec![], vec![]));

    rig.want(&[]).await;
    rig.seeds[0].gone("ConfigMap", "app").await;
    rig.no_installations().await;
    rig.hub.ready("Seed", "a").await;
    assert_eq!((rig.seeds[0].list_everywhere("Widget").await.len(), rig.seeds[0].deletes().len()), (1, 2));
}
