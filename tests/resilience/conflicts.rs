//! A write that gets 409 from a busy ResourceQuota or a webhook. Nothing has been made, and no watch event follows.

use serde_json::json;

use crate::rig::{Proxy, Rig, config_map, edited, eventually, failed, mentions, workload, write_files};

#[tokio::test]
async fn a_release_s_history_is_written_after_a_conflict() {
    let rig = Rig::contended(&Proxy::new(0)).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let name = eventually(async || {
        let package = rig.hub.get("Package", "app").await;
        package["status"]["releases"][0]["installs"].as_str().map(str::to_owned).ok_or(package)
    })
    .await;
    assert!(rig.hub.find("Secret", &name).await.is_some(), "the status names {name}, which is missing");
}

#[tokio::test]
async fn a_status_is_written_again_though_nothing_else_wakes_its_actor() {
    let rig = Rig::contended(&Proxy::new(0)).await;
    rig.settled().await;
    rig.hub.put("Shoot", "blog", json!({"seedName": "a", "requires": []})).await;
    rig.hub.ready("Shoot", "blog").await;
}

#[tokio::test]
async fn an_object_is_deleted_to_be_made_anew_only_once_the_dry_run_has_passed() {
    let proxy = Proxy::new(0);
    let (rig, asks) = (Rig::contended(&proxy).await, json!({"sower.dev/recreate": "true"}));
    let web = |tier: &str| {
        edited(&workload("Deployment", "web", "web:1"), |it| {
            it["metadata"]["annotations"] = asks.clone();
            it["spec"]["selector"]["matchLabels"]["tier"] = tier.into();
            it["spec"]["template"]["metadata"]["labels"]["tier"] = tier.into();
        })
    };
    rig.want(&["app"]).await;
    for tier in ["1", "2"] {
        rig.package("app", &web(tier)).await;
        rig.seeds[0].shows("Deployment", "web", "/spec/selector/matchLabels/tier", tier).await;
    }
    let writes = proxy.take_writes();
    let on_deployments = writes.iter().filter(|it| it.what.contains("/deployments"));
    let methods = on_deployments.filter_map(|it| it.what.split(' ').next());
    let tries = methods.take_while(|method| *method != "DELETE").filter(|method| *method == "POST");
    assert_eq!(tries.count(), 2, "{writes:?}");
}

#[tokio::test]
async fn restore_leaves_an_object_that_it_may_not_make_again() {
    let (rig, proxy) = (Rig::with_seeds(1).await, Proxy::new(0));
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let uid = rig.hub.uid("Package", "app").await;
    rig.hub.delete("Package", "app").await;

    proxy.contend();
    let kubeconfig = proxy.to(&rig.hub.cluster).await;
    let file = write_files(&rig.folder, &[("contended", &kubeconfig)]).join("contended");
    let restore = rig.cli(&["restore", "package", "app", "--kubeconfig", file.to_str().unwrap()], "").await;
    mentions(&failed(restore, 1), &["cannot restore Package app", "409"]);
    assert_eq!(rig.hub.uid("Package", "app").await, uid);
}
