//! One object cannot stop a replica.

use std::{convert::Infallible, fs, time::Duration};

use axum::{Router, body::Body, routing::get};
use futures::stream;
use serde_json::json;
use sower::sandbox::Signal;

use crate::rig::{Rig, config_map, eventually, failed, mentions, offline, serve};

const LOOP: &str =
    "{{ range until 100000 }}{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}{{ end }}";

async fn with_rule(rig: &Rig, rule: &str) {
    rig.package_with(
        "app",
        &config_map("app", "1"),
        json!({"health": [{"kind": "ConfigMap", "ready": rule}]}),
    )
    .await;
}

#[tokio::test]
async fn a_rule_that_is_too_deep_is_refused_and_one_that_is_too_costly_is_stopped() {
    let rig = Rig::with_seeds(1).await;
    with_rule(&rig, &format!("{}true{}", "(//)\n".repeat(168), ")".repeat(168))).await;
    rig.hub.says("Package", "app", "InvalidPackage", "nests more than 12").await;
    rig.want(&["app"]).await;
    for rule in [
        "[0,1,2,3,4,5,6,7,8,9].all(x,".repeat(10) + "true" + &")".repeat(10),
        format!("['xxxxxxxx']{} == []", ".map(a,a+a)".repeat(40)),
    ] {
        with_rule(&rig, &rule).await;
        rig.has_seen_newest().await;
        rig.hub.says("Installation", &rig.installation("a", "app"), "Unhealthy", "the cost of a rule").await;
        let resource = json!({"kind": "Widget", "type": "a", "apiVersion": "example.com/v1", "validate": [{"rule": rule}]});
        rig.hub.put("Registration", "costly", json!({"resources": [resource]})).await;
        rig.hub.says("Registration", "costly", "InvalidRule", "the cost of a rule").await;
    }
    with_rule(&rig, "true").await;
    rig.hub.ready("Installation", &rig.installation("a", "app")).await;
}

#[tokio::test]
async fn patches_and_placeholders_that_multiply_are_too_large() {
    let rig = Rig::with_seeds(1).await;
    let copies = (0..30).map(|n| json!({"op": "copy", "from": "/x", "path": format!("/x/k{n}")}));
    let patch: Vec<_> = [json!({"op": "add", "path": "/x", "value": {"a": "x".repeat(100_000)}})]
        .into_iter()
        .chain(copies)
        .collect();
    rig.package_with(
        "app",
        &config_map("app", "1"),
        json!({"patches": [{"target": {"kind": "ConfigMap"}, "patch": patch}]}),
    )
    .await;
    rig.hub.says("Package", "app", "TooLarge", "patches and placeholders").await;

    rig.hub.patch("Seed", "a", json!({"spec": {"claims": {"big": "x".repeat(200_000)}}})).await;
    rig.package("app", &config_map("app", &"${seed.claims.big}".repeat(50_000))).await;
    rig.want(&["app"]).await;
    rig.hub.says("Installation", &rig.installation("a", "app"), "TooLarge", "patches and placeholders").await;
}

/// The IDs of the helm processes that the process `parent` has started.
fn helms(parent: &str) -> Vec<String> {
    let is_helm = |id: &String| {
        stat(id).is_some_and(|line| line.contains("(helm)") && line.split(' ').nth(3) == Some(parent))
    };
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|result| result.ok()?.file_name().into_string().ok())
        .filter(is_helm)
        .collect()
}

fn stat(process: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/{process}/stat")).ok().filter(|line| !line.contains(") Z "))
}

#[tokio::test]
async fn charts_that_never_end_hold_up_no_other_and_end_with_the_replica() {
    let mut rig = Rig::with_seeds(1).await;
    rig.start(&["--render-timeout=1h"]).await;
    let sower = rig.sower().id().to_string();
    for n in 0..4 {
        rig.chart_package(&format!("loop-{n}"), LOOP).await;
    }
    let running =
        eventually(async || Some(helms(&sower)).filter(|running| running.len() == 4).ok_or("not all run"))
            .await;
    rig.chart_package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.seeds[0].holds("app", "1").await;
    rig.hub.condition("Package", "loop-0", "Reconciling", "Checking").await;

    rig.sower().signal(Signal::KILL).unwrap();
    eventually(async || running.iter().find_map(|process| stat(process)).map_or(Ok(()), Err)).await;
}

#[tokio::test]
async fn a_slow_download_is_reported_and_a_correction_drops_it() {
    let rig = Rig::with_seeds(1).await;
    let (open, _) = tokio::sync::broadcast::channel::<()>(1);
    let watched = open.clone();
    let drip = move || {
        let bytes = stream::unfold(open.subscribe(), async |connection| {
            tokio::time::sleep(Duration::from_millis(200)).await;
            Some((Ok::<_, Infallible>("#"), connection))
        });
        async { Body::from_stream(bytes) }
    };
    let url = serve(Router::new().route("/index.yaml", get(drip))).await;
    rig.hub
        .put(
            "Package",
            "app",
            json!({"source": {"helm": {"repository": url, "chart": "app", "version": "1.0.0"}}}),
        )
        .await;
    rig.want(&["app"]).await;
    rig.hub.condition("Package", "app", "Reconciling", "Fetching").await;
    assert_eq!(watched.receiver_count(), 1);
    rig.package("app", &config_map("app", "1")).await;
    rig.settled().await;
    eventually(async || (watched.receiver_count() == 0).then_some(()).ok_or("it goes on")).await;
}

#[tokio::test]
async fn an_alias_bomb_is_refused_by_plan_and_import() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>());
    for command in [&["plan", "--offline", "-f", "-"][..], &["import", "-"]] {
        mentions(&failed(offline(command, &bomb).await, 1), &["nesting, aliases or size"]);
    }
}
