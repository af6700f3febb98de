//! A mistake on the hub uninstalls nothing.

use serde_json::{Value, json};
use sower::sandbox::User;

use super::appears;
use crate::rig::{Rig, config_map, eventually, has, mentions, succeeded};

/// One Seed on a hub of its own, whose CRDs no other test needs.
async fn own_hub() -> Rig {
    let mut rig = Rig::idle().await.beside().await;
    rig.start(&[]).await;
    rig.add_seed("a", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    rig
}

async fn delete_crd(rig: &Rig, plural: &str) -> Value {
    let (kind, name) = ("CustomResourceDefinition", format!("{plural}.sower.dev"));
    let newest = rig
        .hub
        .list("Installation")
        .await
        .iter()
        .map(|installation| installation["metadata"]["creationTimestamp"].to_string())
        .max();
    // The hub keeps times to the second.
    eventually(async || {
        (Some(json!(sower::proto::Time(jiff::Timestamp::now())).to_string()) > newest)
            .then_some(())
            .ok_or("too soon")
    })
    .await;
    let uid = rig.hub.uid(kind, &name).await;
    rig.hub.delete(kind, &name).await;
    uid
}

/// Deletes the CRD, and waits until sower has put it back.
async fn lose(rig: &Rig, plural: &str) {
    let old = delete_crd(rig, plural).await;
    eventually(async || {
        let crd = rig
            .hub
            .find("CustomResourceDefinition", &format!("{plural}.sower.dev"))
            .await
            .unwrap_or_default();
        let is_served = crd["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|condition| condition["type"] == "Established" && condition["status"] == "True");
        (crd["metadata"]["uid"] != old && is_served).then_some(()).ok_or("it is not back")
    })
    .await;
}

#[tokio::test]
async fn what_a_lost_kind_asked_for_stays_until_it_is_asked_for_again_or_someone_confirms() {
    for is_running in [false, true] {
        let mut rig = own_hub().await;
        for name in ["app", "other"] {
            rig.package(name, &config_map(name, "1")).await;
        }
        rig.configure(json!({"namespaceLabels": {"team": "a"}, "components": [{"package": "app"}, {"package": "other"}]})).await;
        rig.settled().await;
        rig.seeds[0].shows("Namespace", &rig.ns, "/metadata/labels/team", "a").await;
        if is_running {
            lose(&rig, "configurations").await;
        } else {
            rig.stop().await;
            delete_crd(&rig, "configurations").await;
            rig.hub.gone("CustomResourceDefinition", "configurations.sower.dev").await;
            rig.start(&[]).await;
        }
        for name in ["app", "other"] {
            rig.hub.says("Package", name, "RemovalHeld", "Configuration CRD").await;
        }
        rig.look_again().await;
        assert_eq!(rig.seeds[0].deletes(), [""; 0]);
        assert_eq!(rig.seeds[0].get("Namespace", &rig.ns).await["metadata"]["labels"]["team"], "a");

        rig.want(&["app"]).await;
        rig.hub.ready("Package", "app").await;
        rig.confirm(&["other"]).await;
        rig.settled().await;
        assert_eq!((rig.versions().await, rig.seeds[0].find("ConfigMap", "other").await), ("1".into(), None));
        // Once it has been asked for again, it goes like any other.
        rig.install(&[]).await;
    }
}

#[tokio::test]
async fn sower_lets_go_of_the_objects_of_a_deleted_crd_and_puts_it_back() {
    let rig = own_hub().await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let uid = rig.seeds[0].uid("ConfigMap", "app").await;
    lose(&rig, "installations").await;
    rig.hub.ready("Installation", &rig.installation("a", "app")).await;
    lose(&rig, "packages").await;
    rig.hub.stalled("Seed", "a", "PackageMissing").await;
    rig.package("app", &config_map("app", "2")).await;
    rig.settled().await;
    lose(&rig, "seeds").await;
    rig.hub.put("Seed", "a", json!({"kubeconfig": {"secretName": "a"}, "namespace": rig.ns})).await;
    rig.settled().await;
    assert_eq!(
        (rig.versions().await, rig.seeds[0].uid("ConfigMap", "app").await, rig.seeds[0].deletes()),
        ("2".into(), uid, vec![])
    );
    rig.seeds[0].delete("ConfigMap", "app").await;
    rig.seeds[0].holds("app", "2").await;
}

#[tokio::test]
async fn tenants_objects_outlive_the_shoot_crd() {
    let rig = own_hub().await;
    rig.offer_widgets(json!({})).await;
    rig.ask_for_widget("shop", "a", 1).await;
    let widget = format!("{}/w", rig.tenant("shop"));
    appears(&rig.seeds[0], "Widget", &widget).await;
    rig.all_ready().await;
    lose(&rig, "shoots").await;
    eventually(async || {
        let all = rig.hub.list("Installation").await;
        (all.len() == 2 && all.iter().all(|installation| installation["spec"]["removal"] == "Held"))
            .then_some(())
            .ok_or(all)
    })
    .await;
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
    rig.confirm(&["--seed=a", "--uninstall"]).await;
    rig.no_installations().await;
    assert_eq!(rig.seeds[0].find("Widget", &widget).await, None);
}

#[tokio::test]
async fn a_package_that_is_deleted_and_applied_again_names_the_way_back() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let first = rig.hub.get("Package", "app").await["status"]["revision"].take();
    rig.hub.delete("Package", "app").await;
    rig.package("app", &config_map("app", "2")).await;
    rig.hub.waits_for("Package", "app", "`sower restore package app`").await;
    mentions(&succeeded(rig.cli(&["restore", "package", "app"], "").await), &["is restored"]);
    rig.settled().await;
    let package = rig.hub.get("Package", "app").await;
    assert_eq!(
        (rig.versions().await, rig.seeds[0].deletes(), &package["status"]["history"][1]),
        ("2".into(), vec![], &first)
    );
    has(&package, "Ready", "").unwrap();
    mentions(&succeeded(rig.cli(&["restore", "Package", "app"], "").await), &["is not being deleted"]);
}

#[tokio::test]
async fn a_broken_component_holds_only_what_it_may_mean() {
    let rig = Rig::with_seeds(1).await;
    for name in ["a", "b"] {
        rig.package(name, &config_map(name, "1")).await;
    }
    for broken in [
        json!({"package": "a", "namespace": "${seed.labels.nope}"}),
        json!({"package": "a", "featureGate": "Nope"}),
    ] {
        rig.install(&["a", "b"]).await;
        rig.configure(json!({"components": [broken]})).await;
        rig.seeds[0].gone("ConfigMap", "b").await;
        rig.hub.gone("Installation", &rig.installation("a", "b")).await;
    }
    // That may be a misspelling of `a`.
    rig.want(&["aa"]).await;
    rig.hub.stalled("Seed", "a", "PackageMissing").await;
    mentions(&succeeded(rig.cli(&["why", "a", "a"], "").await), &["until it can say what it wants"]);
    assert!(rig.seeds[0].deletes().iter().all(|path| !path.ends_with("/configmaps/a")));
}
