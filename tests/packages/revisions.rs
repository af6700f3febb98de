//! Packages and their revisions, and the schemas of all kinds.

use std::slice;

use serde_json::json;

use crate::rig::{Rig, config_map, eventually, failed, mentions, succeeded};

#[tokio::test]
async fn the_last_ten_revisions_are_kept_and_any_in_use() {
    let (rig, short) = (Rig::with_seeds(1).await, json!({"historyLimit": 2}));
    rig.package_with("app", &config_map("app", "first"), short.clone()).await;
    rig.install(&["app"]).await;
    let in_use = rig.hub.get("Package", "app").await["status"]["revision"].take();

    // The seed lacks this label, so it stays at the first revision.
    let mut made = Vec::new();
    for n in 0..12 {
        rig.package_with("app", &config_map("app", &format!("{n} ${{seed.labels.go}}")), short.clone()).await;
        rig.hub.ready("Package", "app").await;
        made.push(rig.hub.get("Package", "app").await["status"]["revision"].take());
    }
    let are_kept = async |expected: &[serde_json::Value]| {
        eventually(async || {
            let kept: Vec<_> = rig
                .hub
                .list("PackageRevision")
                .await
                .iter()
                .map(|revision| revision["metadata"]["name"].clone())
                .collect();
            (kept.len() == expected.len() && expected.iter().all(|name| kept.contains(name)))
                .then_some(())
                .ok_or(kept)
        })
        .await;
    };
    are_kept(&[&made[2..], slice::from_ref(&in_use)].concat()).await;
    mentions(&rig.hub.stalled("Seed", "a", "SubstitutionFailed").await, &["no label go", "default"]);

    rig.hub.label("Seed", "a", json!({"go": "now"})).await;
    rig.seeds[0].holds("app", "11 now").await;
    rig.settled().await;
    // It stays for an undo, until its release leaves the history.
    are_kept(&[&made[2..], &[in_use]].concat()).await;
    rig.package_with("app", &config_map("app", "last"), short).await;
    rig.seeds[0].holds("app", "last").await;
    made.push(rig.hub.get("Package", "app").await["status"]["revision"].take());
    are_kept(&made[3..]).await;

    let current = made[12].as_str().unwrap();
    rig.hub.delete("PackageRevision", current).await;
    rig.hub.ready("PackageRevision", current).await;
}

#[tokio::test]
async fn a_deleted_package_waits_for_its_last_installation_and_uninstalls_nothing() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.hub.delete("Package", "app").await;
    mentions(
        &rig.hub.condition("Package", "app", "Reconciling", "InUse").await,
        &[&rig.installation("a", "app")],
    );
    rig.hub.stalled("Configuration", "base", "PackageDeleting").await;
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);

    rig.want(&[]).await;
    rig.hub.gone("Package", "app").await;
    assert_eq!(
        (rig.hub.list("PackageRevision").await, rig.seeds[0].list("ConfigMap").await),
        (vec![], vec![])
    );
}

#[tokio::test]
async fn the_hub_refuses_objects_that_break_the_schemas() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let revision = rig.hub.get("Package", "app").await["status"]["revision"].take();
    let (revision, installation) = (revision.as_str().unwrap(), rig.installation("a", "app"));
    for (kind, name, spec, message) in [
        ("seed", "a", json!({"namespace": "other"}), "namespace is immutable"),
        ("seed", "a", json!({"deletionPolicy": "Keep"}), "supported values"),
        ("package", "app", json!({"source": {"helm": {"archive": "x"}}}), "exactly one of"),
        ("package", "app", json!({"source": {"manifests": null}}), "exactly one of"),
        ("packagerevision", revision, json!({"content": {"source": {"manifests": "x"}}}), "is immutable"),
        ("packagerevision", revision, json!({"content": {"values": {"a": 1}}}), "is immutable"),
        ("installation", &installation, json!({"namespace": "other"}), "are immutable"),
        ("configuration", "base", json!({"components": [{"name": "x"}]}), "package: Required"),
    ] {
        let patch = json!({"spec": spec}).to_string();
        mentions(
            &failed(rig.hub.kubectl(&["patch", kind, name, "--type=merge", "-p", &patch], "").await, 1),
            &[message],
        );
    }
    let long = format!(
        "{{apiVersion: sower.dev/v1alpha1, kind: Seed, metadata: {{name: {}}}, spec: {{}}}}",
        "x".repeat(64)
    );
    mentions(&failed(rig.hub.kubectl(&["create", "-f", "-"], &long).await, 1), &["at most 63"]);
    let all = succeeded(rig.hub.kubectl(&["get", "sower"], "").await);
    mentions(&all, &["seed.sower.dev/a", "1 of 1 installations ready", "1 of 1 seeds ready", revision]);
}
