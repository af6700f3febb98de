//! Registrations and Shoots for tests.

use serde_json::{Value, json};

use super::{Rig, eventually, has, widget_crd, workload};

fn is_announced(object: &Value) -> Result<(), String> {
    let (spec, announced) = (&object["spec"], &object["status"]["announced"]);
    let is_wanted = |extension: &&Value| {
        spec["reasons"].as_array().into_iter().flatten().any(|by| by["name"] == extension["registration"])
    };
    let mut extensions = spec["extensions"].as_array().into_iter().flatten().filter(is_wanted);
    let is_told = extensions
        .all(|extension| announced[extension["registration"].as_str().unwrap()] == extension["hash"]);
    is_told.then_some(()).ok_or(format!("{spec} is not announced"))
}

impl Rig {
    /// Waits until, at one look, everything that has to do with extensions is ready and announced.
    pub(crate) async fn all_ready(&self) {
        eventually(async || {
            for kind in ["Installation", "Registration", "Seed", "Shoot", "BackupBucket", "BackupEntry"] {
                for object in self.hub.list_everywhere(kind).await {
                    has(&object, "Ready", "")?;
                    is_announced(&object)?;
                }
            }
            Ok::<_, String>(())
        })
        .await;
    }

    /// Waits until the consumers of each extension that is ready have been told of it.
    pub(crate) async fn all_announced(&self) {
        eventually(async || {
            let all = self.hub.list("Installation").await;
            all.iter()
                .filter(|installation| has(installation, "Ready", "").is_ok())
                .try_for_each(is_announced)
        })
        .await;
    }

    pub(crate) async fn no_installations(&self) {
        eventually(async || self.hub.list("Installation").await.pop().map_or(Ok(()), Err)).await;
    }

    /// Waits until the Installations of Registrations are exactly these, each as `REGISTRATION on SEED`.
    pub(crate) async fn extensions_are(&self, expected: &[&str]) {
        eventually(async || {
            let all = self.hub.list("Installation").await;
            let specs = all
                .iter()
                .map(|installation| &installation["spec"])
                .filter(|spec| spec["extensions"].is_array());
            let text = |it: &Value| it.as_str().unwrap().to_owned();
            let mut found: Vec<_> = specs
                .map(|spec| text(&spec["extensions"][0]["registration"]) + " on " + &text(&spec["seedName"]))
                .collect();
            found.sort();
            (found == expected).then_some(()).ok_or(format!("{found:?}, not {expected:?}"))
        })
        .await;
    }

    /// Applies the Package and the Registration `widgets`: an operator for `Widget/small`, with `more` fields
    /// on that resource.
    pub(crate) async fn offer_widgets(&self, mut more: Value) {
        self.package("widgets", &(widget_crd(&self.ns) + &workload("Deployment", "operator", "operator:1")))
            .await;
        (more["kind"], more["type"]) = ("Widget".into(), "small".into());
        more["apiVersion"] = format!("{}.example.com/v1", self.ns).into();
        self.hub
            .put("Registration", "widgets", json!({"resources": [more], "install": {"package": "widgets"}}))
            .await;
    }

    /// Applies a Shoot on `seed` that asks for the Widget `w` of this size.
    pub(crate) async fn ask_for_widget(&self, shoot: &str, seed: &str, size: i32) {
        let widget = json!({"kind": "Widget", "type": "small", "name": "w", "spec": {"size": size}});
        self.hub.put("Shoot", shoot, json!({"seedName": seed, "requires": [widget]})).await;
    }

    /// The namespace, on any seed of this test, of a Shoot or entry in sower's namespace.
    pub(crate) fn tenant(&self, name: &str) -> String {
        sower::proto::names::tenant_namespace(&self.ns, &self.ns, name)
    }
}
