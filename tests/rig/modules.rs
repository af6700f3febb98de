//! Modules for tests.

use serde_json::{Value, json};

use super::{Rig, config_map, eventually, widget_crd, workload};

impl Rig {
    /// Publishes a version of a module that ships the ConfigMap `module`, which holds the version.
    pub(crate) async fn publish(&self, module: &str, version: &str, more: Value) {
        self.package(&format!("{module}-{version}"), &config_map(module, version)).await;
        self.template(module, version, more).await;
    }

    /// Publishes a version of the module `widgets`: an operator, its CRD, and the default Widget `default`.
    pub(crate) async fn publish_widgets(&self, version: &str, size: i32) {
        let operator = workload("Deployment", "operator", &format!("operator:{version}"));
        self.package(&format!("widgets-{version}"), &(widget_crd(&self.ns) + &operator)).await;
        let api_version = format!("{}.example.com/v1", self.ns);
        let default = json!({"apiVersion": api_version, "kind": "Widget", "metadata": {"name": "default"}, "spec": {"size": size}});
        self.template("widgets", version, json!({"defaultResource": default})).await;
    }

    /// A template in the channel `regular` for the Package of its own name, with `more` over that.
    pub(crate) async fn template(&self, module: &str, version: &str, more: Value) {
        let name = format!("{module}-{version}");
        let mut spec = json!({"module": module, "version": version, "channels": ["regular"], "install": {"package": name}});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.hub.put("ModuleTemplate", &name, spec).await;
    }

    /// Applies the ModuleSet of `seed`, under that name.
    pub(crate) async fn subscribe(&self, seed: &str, mut spec: Value) {
        spec["seedName"] = seed.into();
        self.hub.put("ModuleSet", seed, spec).await;
    }

    /// Waits until the set's status, for its present spec, reads `STATE: NAME VERSION STATE, ...`.
    pub(crate) async fn set_shows(&self, name: &str, expected: &str) -> Value {
        eventually(async || {
            let set = self.hub.get("ModuleSet", name).await;
            let (status, text) = (&set["status"], |value: &Value| value.as_str().unwrap_or("-").to_owned());
            let modules = status["modules"].as_array().into_iter().flatten();
            let modules: Vec<_> = modules
                .map(|module| ["name", "version", "state"].map(|key| text(&module[key])).join(" "))
                .collect();
            let shown = format!("{}: {}", text(&status["state"]), modules.join(", "));
            let is_current = status["observedGeneration"] == set["metadata"]["generation"];
            (is_current && shown == expected)
                .then(|| status.clone())
                .ok_or(format!("{status}, not {expected}"))
        })
        .await
    }
}
