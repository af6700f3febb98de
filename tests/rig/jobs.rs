//! Plays the Job controller, which the test clusters lack.

use serde_json::{Value, json};

use super::{Kube, eventually, succeeded};

/// Waits for the object to exist, and gives its UID.
pub(crate) async fn appears(on: &Kube, kind: &str, name: &str) -> Value {
    eventually(async || on.find(kind, name).await.ok_or(format!("no {kind} {name}"))).await["metadata"]["uid"]
        .take()
}

/// Gives the Job `name` a status, as its controller would.
pub(crate) async fn set_job_status(on: &Kube, name: &str, status: Value) {
    let patch = json!({"status": status}).to_string();
    succeeded(
        on.kubectl(&["patch", "job", name, "--subresource=status", "--type=merge", "-p", &patch], "").await,
    );
}

pub(crate) async fn end_job(on: &Kube, name: &str, succeeds: bool) {
    let now = json!(sower::proto::Time(jiff::Timestamp::now()));
    let types = if succeeds { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
    let conditions = types.map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": now}));
    let status = json!({"startTime": now, "completionTime": succeeds.then_some(&now), "active": 0, "conditions": conditions});
    set_job_status(on, name, status).await;
}
