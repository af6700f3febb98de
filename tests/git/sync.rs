//! A hub whose own objects come from a folder.

use serde_json::{Value, json};

use crate::rig::{Git, Rig, config_map, eventually, failed, mentions, succeeded};

pub(super) fn object(kind: &str, name: &str, spec: &Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    )
}

pub(super) fn package(name: &str, path: &str) -> String {
    object("Package", name, &json!({"source": {"git": {"repository": "platform", "path": path}}}))
}

pub(super) fn wanting(packages: &[&str]) -> String {
    object(
        "Configuration",
        "base",
        &json!({"components": packages.iter().map(|it| json!({"package": it})).collect::<Value>()}),
    )
}

pub(super) async fn synced(seeds: usize) -> (Rig, Git) {
    let rig = Rig::with_seeds(seeds).await;
    let git = Git::new(
        &rig,
        &[
            ("fleet/packages.yaml", &(package("app", "app") + &package("old", "old"))),
            ("fleet/base.yaml", &wanting(&["app", "old"])),
            ("app/all.yaml", &config_map("app", "1")),
            ("old/all.yaml", &config_map("old", "1")),
        ],
    )
    .await;
    rig.follow(&git, json!({"sync": {"path": "fleet", "prune": true}})).await;
    rig.settled().await;
    (rig, git)
}

#[tokio::test]
async fn a_commit_applies_its_objects_with_its_files_repairs_edits_and_prunes_only_what_it_applied() {
    let (rig, git) = synced(1).await;
    rig.seeds[0].holds("old", "1").await;
    let mut copy = rig.hub.get("Configuration", "base").await;
    copy["metadata"] = json!({"name": "copy", "labels": copy["metadata"]["labels"], "annotations": copy["metadata"]["annotations"]});
    copy["spec"] = json!({});
    rig.hub.apply(&copy.to_string()).await;
    rig.package("own", &config_map("own", "1")).await;

    // The Package and its folder move together, and neither is ever read without the other.
    git.run(&["mv", "app", "moved"]);
    let fleet = package("app", "moved") + &package("old", "old") + &config_map("stranger", "1");
    rig.push(&git, &[("fleet/packages.yaml", &fleet), ("moved/all.yaml", &config_map("app", "2"))]).await;
    rig.seeds[0].holds("app", "2").await;
    rig.no_backlog().await;
    assert_eq!(rig.hub.count_events("Package", "app", "InvalidPackage").await, 0);
    mentions(&rig.hub.ready("Repository", "platform").await, &["3 objects synced", "ConfigMap stranger"]);
    assert_eq!(
        rig.hub.list_everywhere("ConfigMap").await.iter().find(|it| it["metadata"]["name"] == "stranger"),
        None
    );

    rig.hub
        .patch(
            "Package",
            "app",
            json!({"spec": {"source": {"git": {"path": "old"}}}, "metadata": {"labels": {"mine": "1"}}}),
        )
        .await;
    rig.look().await.unwrap();
    let app = rig.hub.get("Package", "app").await;
    assert_eq!(
        (&app["spec"]["source"]["git"]["path"], &app["metadata"]["labels"]["mine"]),
        (&json!("moved"), &json!("1"))
    );

    // A Package that a seed still has is not deleted, so that the next commit can take that back.
    rig.push(&git, &[("fleet/packages.yaml", &package("app", "moved"))]).await;
    mentions(&rig.hub.ready("Repository", "platform").await, &["Package old is pruned once no seed has it"]);
    assert!(rig.hub.get("Package", "old").await["metadata"]["deletionTimestamp"].is_null());
    rig.push(&git, &[("fleet/base.yaml", &wanting(&["app"]))]).await;
    rig.seeds[0].gone("ConfigMap", "old").await;
    eventually(async || {
        rig.look().await.unwrap();
        rig.hub.find("Package", "old").await.map_or(Ok(()), Err)
    })
    .await;
    rig.hub.get("Package", "own").await;
    rig.hub.get("Configuration", "copy").await;

    let before = rig.hub.writes().len();
    rig.look().await.unwrap();
    assert_eq!(rig.hub.writes()[before..].iter().find(|it| it.uri.contains("sower-sync")), None);
}

#[tokio::test]
async fn a_commit_with_any_fault_is_refused_whole_and_prunes_nothing() {
    let (rig, git) = synced(1).await;
    let (sound, before) = (git.run(&["rev-parse", "HEAD"]), rig.seeds[0].writes());
    let state = async || {
        let all = [rig.hub.list("Package").await, rig.hub.list("Configuration").await].concat();
        all.into_iter()
            .map(|it| json!([it["metadata"]["uid"], it["metadata"]["generation"]]))
            .collect::<Vec<_>>()
    };
    let objects = state().await;
    let refused = async |files: &[(&str, &str)], why: &str| {
        git.commit(&[files, &[("app/all.yaml", &config_map("app", "2"))]].concat());
        mentions(&rig.look().await.unwrap_err(), &[why, &sound[..10]]);
        assert_eq!(state().await, objects, "{why}");
        git.run(&["restore", "--source", &sound, "--staged", "--worktree", ":/"]);
    };
    let fewer = wanting(&["app"]);
    for (bad, why) in [
        ("a: [".to_owned(), "fleet/z.yaml: line"),
        (object("Seed", "z", &json!({"kubeconfg": {}})), "kubeconfg"),
        (object("Package", "z", &json!({"source": {}})), "exactly one of"),
        (object("Installation", "z", &json!({})), "users write no such kind"),
        (object("Package", "../z", &json!({})), "a name may have"),
        (package("app", "other"), "also in fleet/packages.yaml"),
        (
            object("Repository", "z", &json!({"url": "https://u:hunter2@127.0.0.1/z"})),
            "Repository z: its url has a login",
        ),
    ] {
        refused(&[("fleet/base.yaml", &fewer), ("fleet/z.yaml", &bad)], why).await;
    }
    refused(&[("fleet/base.yaml", &fewer.replace("sower.dev", "sower.de"))], "another apiVersion").await;
    refused(&[("fleet/base.yaml", ""), ("fleet/packages.yaml", "# none")], "none of sower's objects").await;
    git.run(&["rm", "-rf", "fleet"]);
    refused(&[], "there is no folder fleet").await;
    git.server.lock().is_down = true;
    refused(&[], "503").await;
    git.server.lock().is_down = false;
    git.commit(&[]);

    rig.hub.put("Repository", "second", git.spec(json!({"sync": {"path": "fleet"}}))).await;
    rig.hub.says("Repository", "second", "SyncFailed", "Repository platform has applied it").await;
    rig.hub.delete("Repository", "platform").await;
    rig.hub.stalled("Package", "app", "RepositoryMissing").await;
    assert_eq!((state().await, rig.seeds[0].writes()), (objects.clone(), before));
}

#[tokio::test]
async fn what_kubectl_has_applied_is_taken_over_and_only_prune_deletes_what_is_not_kept() {
    let rig = Rig::with_seeds(0).await;
    let before = json!({"namespace": "before", "source": {"manifests": config_map("app", "1")}});
    for (name, how) in [("client", "--server-side=false"), ("server", "--server-side")] {
        succeeded(rig.hub.kubectl(&["apply", how, "-f", "-"], &object("Package", name, &before)).await);
    }
    let kept = package("kept", "app")
        .replace(r#""name":"kept""#, r#""name":"kept","annotations":{"sower.dev/keep":"true"}"#);
    let all = [package("client", "app"), package("server", "app"), kept].concat();
    let git = Git::new(&rig, &[("fleet/all.yaml", &all), ("app/all.yaml", &config_map("app", "1"))]).await;
    rig.follow(&git, json!({"sync": {"path": "fleet"}})).await;
    for name in ["client", "server"] {
        let spec = rig.hub.get("Package", name).await["spec"].take();
        assert_eq!([&spec["namespace"], &spec["source"]["manifests"]], [&Value::Null; 2], "{spec}");
    }

    rig.push(&git, &[("fleet/all.yaml", &package("client", "app"))]).await;
    assert!(rig.hub.get("Package", "server").await["metadata"]["deletionTimestamp"].is_null());
    rig.follow(&git, json!({"sync": {"path": "fleet", "prune": true}})).await;
    rig.hub.gone("Package", "server").await;
    rig.look().await.unwrap();
    assert!(rig.hub.get("Package", "kept").await["metadata"]["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn install_sets_the_repository_up() {
    // A stand-in marks the release's pods ready, and this sower does their work.
    let rig = Rig::with_seeds(1).await;
    let git = Git::new(
        &rig,
        &[
            ("fleet/all.yaml", &(package("app", "app") + &wanting(&["app"]))),
            ("app/a.yaml", &config_map("app", "1")),
        ],
    )
    .await;
    let install = async |url: &str, path: &str| {
        let flags = ["--repository", url, "--path", path, "--plain-http"];
        rig.cli(&[&["install", "--image=sower", "--release=mine"], &flags[..]].concat(), "").await
    };
    let refused = failed(install(&git.url.replace("//", "//user:hunter2@"), "fleet").await, 1);
    assert!(refused.contains("--secret-name") && !refused.contains("hunter2"), "{refused}");
    mentions(&failed(install(&git.url, "flet").await, 1), &["there is no folder flet"]);
    mentions(
        &succeeded(install(&git.url, "fleet").await),
        &["Repository platform is at commit", "2 objects synced"],
    );
    rig.seeds[0].holds("app", "1").await;
    rig.helm(&rig.hub, &["uninstall", "mine", "-n", &rig.ns]).await;
}
