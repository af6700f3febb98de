//! `/metrics`, and what is in `deploy/monitoring`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::rig::{
    MONITORING, Rig, canary, config_map, dashboard_queries, eventually, metric, run, succeeded, write_files,
};

#[tokio::test]
async fn what_happens_is_counted_under_the_names_that_are_queried_and_no_label_names_an_object() {
    let rig = Rig::in_waves(2).await;
    rig.release("1", &canary(json!({}))).await;
    rig.install(&["app"]).await;
    rig.release("2", &canary(json!({}))).await;
    rig.seeds[1].holds("app", "2").await;
    rig.settled().await;
    rig.seeds[0].delete("ConfigMap", "app").await;
    let figures = [
        "drift_repairs_total",
        r#"rollouts_total{state="Complete"}"#,
        "seeds",
        "installations",
        "shards",
        "restarts_total",
    ];
    eventually(async || {
        let found = futures::future::join_all(figures.map(|name| metric(rig.sower(), name))).await;
        (found == [1, 1, 2, 2, 256, 0].map(Some)).then_some(()).ok_or(found)
    })
    .await;

    let (_, text) = rig.sower().read("/metrics").await.unwrap();
    let used = dashboard_queries().join("\n")
        + &std::fs::read_to_string(format!("{MONITORING}/alerts.yaml")).unwrap();
    let names: BTreeSet<_> =
        regex::Regex::new(r"sower_\w+").unwrap().find_iter(&used).map(|it| it.as_str()).collect();
    assert!(names.len() >= 12, "{names:?}");
    // That one has a series only while a Package needs a person. The test of the alerts has it.
    for name in names.into_iter().filter(|name| *name != "sower_package_attention") {
        assert!(
            text.lines().any(|line| line.split([' ', '{']).next() == Some(name)),
            "{name} is not in {text}"
        );
    }
    let (labels, own) =
        (regex::Regex::new(r#"(\w+)=""#).unwrap(), text.lines().filter(|line| line.starts_with("sower_")));
    let keys: BTreeSet<_> =
        own.flat_map(|line| labels.captures_iter(line).map(|captures| captures[1].to_owned())).collect();
    assert_eq!(Vec::from_iter(keys), ["actor", "cluster", "code", "le", "method", "reason", "state"]);
    assert!(["\"a\"", "\"app\"", &rig.ns].iter().all(|label| !text.contains(label)), "{text}");
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics_the_alerts_and_the_queries_of_the_dashboard() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let rules: Value =
        dashboard_queries().iter().map(|expr| json!({"record": "query", "expr": expr})).collect();
    let file = write_files(
        &rig.folder,
        &[("rules.json", &json!({"groups": [{"name": "all", "rules": rules}]}).to_string())],
    )
    .join("rules.json");
    let (_, text) = rig.sower().read("/metrics").await.unwrap();
    for (arguments, input) in [
        (&["check", "metrics"][..], &*text),
        (&["check", "rules", "alerts.yaml"], ""),
        (&["test", "rules", "alerts-test.yaml"], ""),
        (&["check", "rules", "--lint=none", file.to_str().unwrap()], ""),
    ] {
        succeeded(run(Command::new("promtool").args(arguments).current_dir(MONITORING), input).await);
    }
}
