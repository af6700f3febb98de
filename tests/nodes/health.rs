//! Health, against the real controllers.

use futures::future::join_all;
use serde_json::{Value, json};
use sower::sandbox::User;

use super::{BUSYBOX, IDLE, exec, running, why_says, with_node};
use crate::rig::{Rig, canary, config_map, has, mentions};

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
const UNREADY: &str = "container main runs, and its probes have not passed";

/// What goes wrong with a pod, and what must be said of it.
type Fault = (&'static str, fn(&mut Value), &'static [&'static str]);

const FAULTS: [Fault; 4] = [
    (
        "crash",
        |pod| pod["containers"][0]["command"][2] = "exit 3".into(),
        &["CrashLoopBackOff", "exited with code 3"],
    ),
    (
        "image",
        |pod| pod["containers"][0]["image"] = format!("{BUSYBOX}0").into(),
        &["ImagePullBackOff", "busybox:10"],
    ),
    (
        "placeless",
        |pod| pod["nodeSelector"] = json!({"a": "b"}),
        &["Unschedulable", "0/1 nodes are available"],
    ),
    ("unready", wait_for_a_file, &[UNREADY]),
];

fn wait_for_a_file(pod: &mut Value) {
    let probe = json!({"exec": {"command": ["sh", "-c", "test -f /tmp/ready"]}, "periodSeconds": 1});
    pod["containers"][0]["readinessProbe"] = probe;
}

async fn is_ready_once_its_pod_is(rig: &Rig, name: &str) {
    why_says(rig, name, &["0 of 1", UNREADY]).await;
    let installation = rig.installation("a", name);
    has(&rig.hub.get("Installation", &installation).await, "Ready", "").unwrap_err();
    exec(&rig.seeds[0], name, "touch /tmp/ready").await;
    rig.hub.ready("Installation", &installation).await;
}

async fn release(rig: &Rig, name: &str, version: &str, change: fn(&mut Value)) {
    let manifests = config_map(name, version) + &running("Deployment", name, IDLE, change);
    rig.package_with(name, &manifests, canary(json!({"soak": "10m"}))).await;
}

async fn rolls_the_canary_back(rig: &Rig, (name, change, reason): Fault) {
    release(rig, name, "bad", change).await;
    why_says(rig, name, reason).await;
    // Only now, so that a slow machine cannot reach the deadline first.
    rig.hub.patch("Package", name, json!({"spec": {"rollout": {"progressDeadline": "3s"}}})).await;
    mentions(&rig.hub.stalled("Package", name, "RolledBack").await, reason);
    why_says(rig, name, reason).await;
    rig.seeds[0].holds(name, "good").await;
    assert_eq!(rig.seeds[1].get("ConfigMap", name).await["data"]["key"], "good");
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn a_workload_is_as_healthy_as_its_pods_and_their_own_reason_rolls_a_canary_back() {
    let rig = with_node().await;
    rig.add_seed("b", &rig.seeds[1].cluster.kubeconfig(User::Sower)).await;
    let waiting = KINDS.map(str::to_lowercase);
    for (kind, name) in KINDS.iter().zip(&waiting) {
        rig.package(name, &running(kind, name, IDLE, wait_for_a_file)).await;
    }
    for (name, ..) in FAULTS {
        release(&rig, name, "good", |_| {}).await;
    }
    rig.want(&waiting.iter().map(String::as_str).chain(FAULTS.map(|fault| fault.0)).collect::<Vec<_>>())
        .await;
    join_all(waiting.iter().map(|name| is_ready_once_its_pod_is(&rig, name))).await;
    rig.settled().await;
    join_all(FAULTS.map(|fault| rolls_the_canary_back(&rig, fault))).await;
}
