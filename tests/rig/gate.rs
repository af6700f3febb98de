//! Rollouts for tests.

use serde_json::{Value, json};

use super::{Rig, config_map, succeeded, workload};

/// The fields of a Package whose first wave is the Seeds labelled `wave=1`, with `more`.
pub(crate) fn canary(mut more: Value) -> Value {
    more["seedSelector"] = json!({"matchLabels": {"wave": "1"}});
    json!({"rollout": {"waves": [more]}})
}

impl Rig {
    /// Labels the Seeds `a`, `b` and `c`, as far as there are any, `wave=1`, `2` and `3`.
    pub(crate) async fn in_waves(seeds: usize) -> Self {
        let rig = Self::with_seeds(seeds).await;
        for (seed, wave) in [("a", "1"), ("b", "2"), ("c", "3")].into_iter().take(seeds) {
            rig.hub.label("Seed", seed, json!({"wave": wave})).await;
        }
        rig
    }

    /// Applies the Package `app`: a ConfigMap that holds `version`, and a Deployment with it as its tag.
    pub(crate) async fn release(&self, version: &str, policies: &Value) {
        let manifests =
            config_map("app", version) + &workload("Deployment", "app", &format!("app:{version}"));
        self.package_with("app", &manifests, policies.clone()).await;
    }

    /// What the ConfigMap `app` holds on each of the first seeds.
    pub(crate) async fn versions(&self) -> String {
        let mut all = Vec::new();
        for seed in &self.seeds {
            all.extend(
                seed.find("ConfigMap", "app")
                    .await
                    .map(|object| object["data"]["key"].as_str().unwrap().to_owned()),
            );
        }
        all.join(" ")
    }

    /// Waits until the Package `app` says `reason`, whichever its state, and gives its message.
    pub(crate) async fn rollout_says(&self, reason: &str) -> String {
        super::eventually(async || {
            let package = self.hub.get("Package", "app").await;
            ["Ready", "Reconciling", "Stalled"]
                .iter()
                .find_map(|type_| super::has(&package, type_, reason).ok())
                .ok_or(package["status"].clone())
        })
        .await
    }

    /// Waits for a move of `package` to be held, and confirms it.
    pub(crate) async fn confirm_move(&self, package: &str) {
        self.hub.says("Package", package, "RemovalHeld", "it has moved").await;
        super::eventually(async || {
            Some(self.confirm(&[package]).await)
                .filter(|said| said.contains("is uninstalled"))
                .ok_or("not held")
        })
        .await;
    }

    /// Runs `sower confirm`.
    pub(crate) async fn confirm(&self, arguments: &[&str]) -> String {
        succeeded(self.cli(&[&["confirm"], arguments].concat(), "").await)
    }

    /// Runs `sower rollout VERB app`.
    pub(crate) async fn steer(&self, verb: &[&str]) -> String {
        succeeded(self.cli(&[&["rollout"], verb, &["app"]].concat(), "").await)
    }
}
