//! The shipped rules and routes, from sower through a real Prometheus and Alertmanager to a receiver.

use std::{fs, process::Command, sync::Arc};

use axum::{Router, extract::Path, routing::post};
use parking_lot::Mutex;
use serde_json::json;
use sower::sandbox::{Process, free_port};

use crate::rig::{MONITORING, Rig, canary, config_map, eventually, mentions, serve, write_files};

/// With the example for `receiver`, which sends to `url` and does not wait for more.
fn alertmanager(rig: &Rig, receiver: &str, url: &str) -> (Process, String) {
    let example = fs::read_to_string(format!("{MONITORING}/alertmanager-{receiver}.yaml")).unwrap();
    let config = regex::Regex::new(r"https://\S+")
        .unwrap()
        .replace(&example, format!("{url}/{receiver}"))
        .replace("10s", "0s");
    let folder = write_files(&rig.folder.join(receiver), &[("config.yaml", &config)]);
    let (address, mut command) =
        (format!("127.0.0.1:{}", free_port().unwrap()), Command::new("prometheus-alertmanager"));
    command.args([
        "--config.file=config.yaml",
        "--storage.path=data",
        "--cluster.listen-address=",
        "--web.listen-address",
        &address,
    ]);
    command.current_dir(&folder);
    (Process::spawn(command, &folder.join("log")).unwrap(), address)
}

#[tokio::test]
#[ignore = "needs prometheus and prometheus-alertmanager"]
async fn a_rollback_a_held_removal_and_a_wait_for_promotion_reach_slack_and_a_webhook() {
    let (rig, received) = (Rig::in_waves(2).await, Arc::new(Mutex::new(Vec::new())));
    let kept = received.clone();
    let url = serve(Router::new().route(
        "/{receiver}",
        post(async move |Path(to): Path<String>, body: String| {
            kept.lock().push((to, body));
            "ok"
        }),
    ))
    .await;
    let managers = ["slack", "webhook"].map(|receiver| alertmanager(&rig, receiver, &url));
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{MONITORING}/alerts.yaml")],
        "scrape_configs": [{"job_name": "sower", "static_configs": [{"targets": [rig.sower().address()]}]}],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": managers.each_ref().map(|it| &it.1)}]}]},
    });
    let folder = write_files(&rig.folder.join("prometheus"), &[("prometheus.yaml", &config.to_string())]);
    let mut command = Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
        "--rules.alert.resend-delay=1s",
    ]);
    command.current_dir(&folder);
    let prometheus = Process::spawn(command, &folder.join("log")).unwrap();

    let waits = async |value| {
        rig.package_with("waits", &config_map("waits", value), canary(json!({"manual": true}))).await;
    };
    rig.ship("1.0.0", canary(json!({}))).await;
    waits("1").await;
    rig.package_with("held", &config_map("held", "1"), json!({"removal": {"policy": "Confirm"}})).await;
    rig.install(&["app", "held", "waits"]).await;
    let mut broken = canary(json!({}));
    broken["values"] = json!({"broken": true});
    rig.ship("1.1.0", broken).await;
    waits("2").await;
    rig.want(&["app", "waits"]).await;

    let told = [
        ["app 1.1.0 was rolled back", "Seeds: a\\n", "Runs: 1.0.0 (2)", "broken", "Run: sower history app"],
        [
            "its removal is held",
            "Seeds: a, b",
            "Runs: held-",
            "removal policy is Confirm",
            "Run: sower confirm held",
        ],
        [
            "waits for promotion",
            "Seeds: a\\n",
            "Runs: waits-",
            "wave 1: it is healthy",
            "Run: sower rollout promote waits",
        ],
    ];
    for (receiver, parts) in ["slack", "webhook"].into_iter().flat_map(|it| told.map(|parts| (it, parts))) {
        let body = eventually(async || {
            managers.iter().map(|it| &it.0).chain([&prometheus]).for_each(|it| it.check().unwrap());
            let all = received.lock().clone();
            all.iter()
                .find(|(to, body)| to == receiver && body.contains(parts[0]) && body.contains(parts[1]))
                .cloned()
                .ok_or(all.clone())
        });
        let body = body.await.1;
        mentions(&body, &parts);
        assert!(receiver != "slack" || !body.contains("u003c!channel"), "{body}");
    }
    rig.confirm(&["held", "--reason=meant"]).await;
    mentions(&rig.says("history held").await, &["confirm held", "removals: 2", "reason meant"]);
}
