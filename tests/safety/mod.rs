//! Under default settings, nothing loses an add-on or its data, leaks a secret, or stops a replica.

mod crds;
mod data;
mod handover;
mod hooks;
mod hub;
mod leaks;
mod limits;
mod renames;
mod seeds;

use serde_json::{Value, json};

use crate::rig::{Kube, Rig, appears, end_job, eventually, set_job_status};

/// Waits until the garbage collector has dealt with all that has been deleted so far.
async fn collected(on: &Kube) {
    on.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: gc-owner}}").await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gc-owner", "uid": on.uid("ConfigMap", "gc-owner").await});
    let metadata = json!({"name": "gc-owned", "ownerReferences": [owner]});
    on.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string()).await;
    on.delete("ConfigMap", "gc-owner").await;
    on.gone("ConfigMap", "gc-owned").await;
}

impl Rig {
    /// Has sower look at everything on the Seed `a`, and waits until it has.
    async fn look_again(&mut self) {
        self.start(&[]).await;
        self.all_passed().await;
    }

    /// Waits until the hub asks for the newest revision of `app` on the Seed `a`, and its Installation has looked at that.
    async fn has_seen_newest(&self) -> Value {
        eventually(async || {
            let (package, it) = (
                self.hub.get("Package", "app").await,
                self.hub.find("Installation", &self.installation("a", "app")).await.unwrap_or_default(),
            );
            let is_current = |installation: &Value| {
                installation["status"]["observedGeneration"] == installation["metadata"]["generation"]
            };
            let has = is_current(&package)
                && is_current(&it)
                && it["spec"]["release"]["revision"] == package["status"]["revision"];
            has.then(|| it.clone()).ok_or(it)
        })
        .await
    }
}
