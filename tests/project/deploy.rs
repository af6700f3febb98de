//! The chart, and the manifests that are made from it.

use std::{fs, process::Command};

use serde_json::{Value, json};
use sower::sandbox::{Process, User};

use crate::rig::{CHART, Rig, SOWER, config_map, eventually, failed, mentions, run, succeeded};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

#[tokio::test]
async fn the_plain_manifests_are_current_and_the_values_are_checked() {
    let rig = Rig::idle().await;
    let mut generate = tokio::process::Command::new(format!("{DEPLOY}/generate"));
    let generated = succeeded(run(generate.env("HELM", &rig.binaries.helm), "").await);
    assert!(
        generated == fs::read_to_string(format!("{DEPLOY}/sower.yaml")).unwrap(),
        "run deploy/generate > deploy/sower.yaml"
    );
    assert!(generated.contains(concat!("image: \"sower:", env!("CARGO_PKG_VERSION"))));
    rig.helm(&rig.hub, &["lint", "--strict", "--kube-version=1.34.0", CHART]).await;

    let template = async |value: &str| {
        let mut helm = tokio::process::Command::new(&rig.binaries.helm);
        run(helm.args(["template", "x", CHART, "--kube-version=1.34.0", "--set", value]), "").await
    };
    for (value, named) in
        [("replica=2", "replica"), ("removalGrace=soon", "removalGrace"), ("listener.url=http://a", "url")]
    {
        mentions(&failed(template(value).await, 1), &[named]);
    }
    let monitored =
        sower_deliver::yaml::objects(&succeeded(template("serviceMonitor.enabled=true").await)).unwrap();
    let find = |kind: &str, name: &str| {
        monitored.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    };
    let (monitor, service) = (find("ServiceMonitor", "x-sower"), find("Service", "x-sower-metrics"));
    let wanted = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    assert!(wanted.iter().all(|(key, value)| service["metadata"]["labels"][key] == *value));
}

/// Runs the Deployment's container as a pod with this name and address would.
fn start_pod(rig: &Rig, container: &Value, name: &str, ip: &str) -> Process {
    let expand = |text: &Value| text.as_str().unwrap().replace("$(POD_NAME)", name).replace("$(POD_IP)", ip);
    let mut command = Command::new(SOWER);
    command.args(container["args"].as_array().unwrap().iter().map(expand)).env_clear();
    command.env("PATH", rig.binaries.helm.parent().unwrap()).env("KUBECONFIG", rig.account());
    Process::spawn(command, &rig.folder.join(format!("{name}.replica"))).unwrap()
}

/// Every other test runs under the chart's account too; see `Rig::grant`.
#[tokio::test]
async fn the_chart_installs_and_its_three_replicas_serve_all_four_sources() {
    let rig = Rig::idle().await;
    rig.hub.label("Namespace", &rig.ns, json!({"pod-security.kubernetes.io/enforce": "restricted"})).await;
    let (grace, url) = ("--set=removalGrace=0s", "--set=listener.url=https://127.0.0.1:1");
    rig.helm(
        &rig.hub,
        &["install", "sower", CHART, "-n", &rig.ns, grace, url, "--take-ownership", "--force-conflicts"],
    )
    .await;
    let mut template = rig.hub.get("Deployment", "sower").await["spec"]["template"].take();
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "try"}, "spec": template["spec"]});
    succeeded(rig.hub.kubectl(&["create", "--dry-run=server", "-f", "-"], &pod.to_string()).await);

    // Each has an address of its own on loopback, and so the chart's own ports.
    let (container, net) = (
        template["spec"]["containers"][0].take(),
        format!("127.{}.{}", fastrand::u8(1..255), fastrand::u8(..)),
    );
    let pods = [1, 2, 3].map(|n| start_pod(&rig, &container, &format!("sower-{n}"), &format!("{net}.{n}")));
    for (n, probe) in [1, 2, 3].into_iter().flat_map(|n| [(n, "livenessProbe"), (n, "readinessProbe")]) {
        let url = format!("http://{net}.{n}:8080{}", container[probe]["httpGet"]["path"].as_str().unwrap());
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        eventually(async || client.get(&url).send().await?.error_for_status()).await;
    }
    for seed in &rig.seeds {
        rig.add_seed(seed.cluster.name(), &seed.cluster.kubeconfig(User::Sower)).await;
    }

    rig.chart_package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.offer_widgets(json!({})).await;
    rig.ask_for_widget("shop", "a", 1).await;
    rig.publish("m", "1.0.0", json!({})).await;
    rig.subscribe("b", json!({"modules": [{"name": "m"}]})).await;
    rig.package("placed", &config_map("placed", "1")).await;
    rig.hub.put("Placement", "p", json!({"numberOfSeeds": 2})).await;
    rig.hub.put("Assignment", "x", json!({"placement": "p", "install": {"package": "placed"}})).await;
    let sources = [("Shoot", "shop"), ("ModuleSet", "b"), ("Assignment", "x"), ("Configuration", "base")];
    for (kind, name) in sources {
        rig.hub.ready(kind, name).await;
    }
    rig.seeds[2].delete("ConfigMap", "app").await;
    rig.seeds[2].holds("app", "1").await;
    let tree = eventually(async || {
        Some(rig.cli(&["tree"], "").await).filter(|it| it.status.success()).ok_or("no mesh")
    })
    .await;
    assert_eq!(succeeded(tree).matches("(Ready").count(), 3);

    for (kind, name) in sources {
        rig.hub.delete(kind, name).await;
    }
    for (kind, name) in sources {
        rig.hub.gone(kind, name).await;
    }
    rig.no_installations().await;
    assert!(pods.iter().all(|process| !process.output().contains("forbidden")));

    let account = format!("--as=system:serviceaccount:{}:sower", rig.ns);
    for asks in ["list secrets -A", "create pods", "update packages", "patch crd/widgets.example.com"] {
        let asks: Vec<_> = ["auth", "can-i", &account].into_iter().chain(asks.split(' ')).collect();
        assert_eq!(rig.hub.kubectl(&asks, "").await.stdout, b"no\n", "{asks:?}");
    }
    rig.helm(&rig.hub, &["uninstall", "sower", "-n", &rig.ns]).await;
    rig.hub.get("Seed", "a").await;
}
