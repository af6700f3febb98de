//! Packages and hubs that follow Git.

mod charts;
mod faults;
mod following;
mod kustomize;
mod planning;
mod signatures;
mod sync;
mod values;

const CHART: &str = "{apiVersion: v2, name: app, version: 1.0.0}";

/// A template of the ConfigMap `app`, which holds `text`.
fn template(text: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: app}}\ndata:\n  key: \"{text}\"\n")
}
