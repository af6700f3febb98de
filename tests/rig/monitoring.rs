//! What is in `deploy/monitoring`.

use serde_json::Value;

pub(crate) const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/monitoring");

/// The queries of the dashboard.
pub(crate) fn dashboard_queries() -> Vec<String> {
    let dashboard: Value =
        std::fs::read_to_string(format!("{MONITORING}/dashboard.json")).unwrap().parse().unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|panel| panel["targets"].as_array())
        .flatten();
    targets
        .map(|target| {
            target["expr"].as_str().unwrap().replace("$__rate_interval", "5m").replace("$job", "sower")
        })
        .collect()
}
