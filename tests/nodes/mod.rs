//! Tests on real nodes, with images made of local programs.

mod health;
mod hooks;
mod monitoring;
mod moving;
mod service;
mod webhooks;

use serde_json::{Value, json};
use sower::sandbox::{Node, User};

use crate::rig::{Kube, Rig, edited, eventually, succeeded, workload};

const BUSYBOX: &str = "test.invalid/busybox:1";
const IDLE: &str = "sleep 100000";

fn node(cluster: &Kube) -> &Node {
    cluster.cluster.node().unwrap()
}

async fn load_busybox(cluster: &Kube) {
    node(cluster).load(&Node::busybox(IDLE).unwrap().pack().unwrap(), BUSYBOX).await.unwrap();
}

/// A sower outside the cluster, and the Seed `a`, which has a real node and the label `wave=1`.
async fn with_node() -> Rig {
    let mut rig = Rig::with_seeds(0).await;
    let [seed] = rig.own_nodes(["a"]).await;
    load_busybox(&seed).await;
    seed.create_namespace(&rig.ns).await;
    rig.add_seed("a", &seed.cluster.kubeconfig(User::Sower)).await;
    rig.hub.label("Seed", "a", json!({"wave": "1"})).await;
    rig.seeds[0] = seed;
    rig
}

/// A workload of `kind` whose container runs the shell `script`, after `change` to its pod's spec.
fn running(kind: &str, name: &str, script: &str, change: impl FnOnce(&mut Value)) -> String {
    edited(&workload(kind, name, BUSYBOX), |object| {
        if kind == "Job" {
            object["spec"]["backoffLimit"] = 0.into();
        }
        let pod = &mut object["spec"]["template"]["spec"];
        pod["terminationGracePeriodSeconds"] = 0.into();
        pod["containers"][0]["command"] = json!(["sh", "-c", script]);
        change(pod);
    })
}

/// The pods with the label `key=value` that are not being deleted.
async fn pods(cluster: &Kube, key: &str, value: &str) -> Vec<Value> {
    let is_wanted = |pod: &Value| {
        pod["metadata"]["labels"][key] == value && pod["metadata"]["deletionTimestamp"].is_null()
    };
    cluster.list("Pod").await.into_iter().filter(is_wanted).collect()
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Runs the shell `script` in the one pod of the workload `app`.
async fn exec(cluster: &Kube, app: &str, script: &str) -> String {
    let [pod] = <[_; 1]>::try_from(pods(cluster, "app", app).await).unwrap();
    succeeded(cluster.kubectl(&["exec", name_of(&pod), "--", "sh", "-c", script], "").await)
}

/// Waits until `sower why a NAME` says all of `parts`.
async fn why_says(rig: &Rig, name: &str, parts: &[&str]) {
    let installation = rig.installation("a", name);
    // The hub is asked first, as that costs less than a command.
    let has_all = |text: &str| parts.iter().all(|part| text.contains(part));
    eventually(async || {
        let found = [rig.hub.find("Installation", &installation).await, rig.hub.find("Package", name).await];
        let found = json!(found).to_string();
        has_all(&found).then_some(()).ok_or(found)?;
        let said = succeeded(rig.cli(&["why", "a", name], "").await)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        has_all(&said).then_some(()).ok_or(said)
    })
    .await;
}
