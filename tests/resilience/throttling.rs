//! A hub whose priority and fairness refuse most of sower's requests.

use serde_json::json;

use crate::rig::{CHART, Rig, config_map, eventually, succeeded};

const SEEDS: usize = 6;

/// The sum of the series `name` that have `label`.
fn sum(metrics: &str, name: &str, label: &str) -> usize {
    let lines = metrics.lines().filter(|line| line.starts_with(name) && line.contains(label));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

/// How many of sower's requests have been answered with 429.
async fn refusals(rig: &Rig) -> usize {
    let metrics = rig.sower().read("/metrics").await.unwrap().1;
    sum(&metrics, "sower_request_duration_seconds_count", r#"code="429""#)
}

/// How many requests the hub has served as leader election, by the chart's flow schema for Leases.
async fn renewals(rig: &Rig) -> usize {
    let metrics = succeeded(rig.hub.kubectl(&["get", "--raw", "/metrics"], "").await);
    let labels = format!(r#"flow_schema="{}.sower",priority_level="leader-election""#, rig.ns);
    sum(&metrics, "apiserver_flowcontrol_dispatched_requests_total", &labels)
}

#[tokio::test]
async fn under_429_sower_keeps_its_lease_loses_nothing_and_blames_no_seed() {
    let rig = Rig::with_seeds(0).await;
    for kind in ["FlowSchema", "PriorityLevelConfiguration"] {
        rig.hub.know("flowcontrol.apiserver.k8s.io/v1", kind, false);
    }
    rig.hub.know("coordination.k8s.io/v1", "Lease", true);
    let template = [
        "template",
        "sower",
        CHART,
        "-s",
        "templates/flow-schema.yaml",
        "--kube-version=1.34.0",
        "-n",
        &rig.ns,
    ];
    rig.hub.apply(&rig.helm(&rig.hub, &template).await).await;
    rig.add_many_seeds(SEEDS, &[]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.many_hold(SEEDS, "app", "1").await;
    rig.hub.ready("Configuration", "base").await;
    let holder = async || {
        let leases = rig.hub.list("Lease").await;
        leases
            .into_iter()
            .find_map(|lease| lease["spec"]["holderIdentity"].as_str().map(str::to_owned))
            .unwrap()
    };
    let (level, before) = (format!("{}.sower", rig.ns), holder().await);

    // Such a level serves one request at a time, and refuses all others.
    let response = json!({"type": "Reject", "queuing": null});
    let limited =
        json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": response});
    rig.hub.patch("PriorityLevelConfiguration", &level, json!({"spec": {"limited": limited}})).await;
    let (mut version, renewed) = (1, renewals(&rig).await);
    eventually(async || {
        version += 1;
        rig.package("app", &config_map("app", &version.to_string())).await;
        rig.many_hold(SEEDS, "app", &version.to_string()).await;
        (refusals(&rig).await >= SEEDS / 2).then_some(()).ok_or("hardly refused")?;
        (renewals(&rig).await >= renewed + 2).then_some(()).ok_or("no renewal has gone past the queue")
    })
    .await;
    rig.hub.ready("Configuration", "base").await;

    assert_eq!(holder().await, before);
    let log = rig.sower().output();
    assert!(!log.contains("cannot keep the Leases") && !log.contains("HubRequestFailed"), "{log}");
    assert!(rig.seeds.iter().chain([&rig.hub]).all(|cluster| cluster.deletes().is_empty()));
    for (kind, name) in [
        ("FlowSchema", format!("{level}.fleet")),
        ("FlowSchema", level.clone()),
        ("PriorityLevelConfiguration", level),
    ] {
        rig.hub.delete(kind, &name).await;
    }
}
