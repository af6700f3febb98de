//! An add-on that the API server calls: as an admission webhook over its own objects, and as an aggregated API.

use std::path::Path;

use serde_json::json;
use sower::sandbox::Node;

use super::{IDLE, node, why_says, with_node};
use crate::rig::{Rig, config_map, edited, eventually, failed, mentions, succeeded, write_files};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nodes/guard");

async fn release(rig: &Rig, values: &str) {
    let file = write_files(&rig.folder, &[("values.yaml", values)]).join("values.yaml");
    rig.package_from("guard", Path::new(CHART), &["-f", file.to_str().unwrap()]).await;
}

/// Waits until the release with `size` is whole, and the API server reaches it in both ways.
async fn serves(rig: &Rig, size: u8) {
    let seed = &rig.seeds[0];
    seed.holds("guard", &size.to_string()).await;
    rig.settled().await;
    assert_eq!(seed.get("Gadget", "own").await["spec"]["size"], size);
    eventually(async || {
        let unlucky =
            ["patch", "gadget/own", "--type=merge", "--dry-run=server", r#"-p={"spec":{"size":13}}"#];
        let refusal = String::from_utf8(seed.kubectl(&unlucky, "").await.stderr).unwrap();
        refusal.contains("denied the request").then_some(()).ok_or(refusal)
    })
    .await;
    mentions(
        &succeeded(seed.kubectl(&["get", "--raw=/apis/api.example.com/v1"], "").await),
        &["APIResourceList"],
    );
}

#[tokio::test]
#[ignore = "needs user namespaces and socat"]
async fn an_add_on_with_its_own_webhook_and_api_installs_upgrades_recovers_and_uninstalls() {
    let rig = with_node().await;
    let seed = &rig.seeds[0];
    let mut image = Node::busybox(IDLE).unwrap();
    image.add_program("socat", Path::new("/usr/bin/socat")).unwrap();
    node(seed).load(&image.pack().unwrap(), "test.invalid/socat:1").await.unwrap();
    seed.know("example.com/v1", "Gadget", true);
    seed.know("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", false);

    rig.want(&["guard"]).await;
    // At first it covers its own pod too, which must be there before it.
    for (size, own_pods) in [(1, true), (2, false)] {
        release(&rig, &format!("{{size: {size}, ownPods: {own_pods}}}")).await;
        serves(&rig, size).await;
    }

    // Now nothing that it covers can be written, and the fix changes two such objects.
    release(&rig, "{size: 2, broken: true}").await;
    why_says(&rig, "guard", &["CrashLoopBackOff"]).await;
    mentions(
        &failed(seed.kubectl(&["annotate", "configmap/guard", "a=b"], "").await, 1),
        &["failed calling webhook"],
    );
    // That outage gives another add-on no reason to put its webhook before its backend.
    let covered =
        edited(&config_map("other", "1"), |object| object["metadata"]["labels"] = json!({"guarded": "true"}));
    let webhook = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: other}, \
        webhooks: [{name: other.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: x, name: other}}}]}\n";
    rig.package("other", &(covered + webhook)).await;
    rig.want(&["guard", "other"]).await;
    why_says(&rig, "other", &["failed calling webhook", "guard.example.com"]).await;
    assert_eq!(seed.find("ValidatingWebhookConfiguration", "other").await, None);

    release(&rig, "size: 3").await;
    serves(&rig, 3).await;

    rig.want(&[]).await;
    rig.no_installations().await;
    for (kind, name) in [
        ("ValidatingWebhookConfiguration", "guard"),
        ("APIService", "v1.api.example.com"),
        ("Gadget", "own"),
        ("Deployment", "guard"),
        ("ConfigMap", "guard"),
    ] {
        assert_eq!(seed.find(kind, name).await, None);
    }
}
