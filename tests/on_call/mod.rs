//! What runs where, what has changed, and the way back.

mod alerts;
mod dashboard;
mod going_back;
mod history;
mod plan;
mod scripts;
mod update;

use serde_json::{Value, json};

use crate::rig::{Rig, failed, succeeded, write_files};

const TEMPLATE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata:\n  key: \"{{ .Chart.Version }}-{{ .Values.own }}-{{ .Values.install }}-{{ .Values.secret }}\"\n{{ if .Values.broken }}{{ fail \"it is <!channel> broken\" }}{{ end }}";

fn chart_file(version: &str) -> String {
    format!("{{apiVersion: v2, name: app, version: {version}}}")
}

impl Rig {
    /// Applies the Package `app`, with `spec`. Its ConfigMap holds the chart's `version` and three values.
    async fn ship(&self, version: &str, mut spec: Value) {
        let files = [("Chart.yaml", &*chart_file(version)), ("templates/all.yaml", TEMPLATE)];
        let chart = write_files(&self.folder.join("app"), &files);
        spec["source"] =
            self.json(&["package", "app", chart.to_str().unwrap()], "").await["spec"]["source"].take();
        self.hub.put("Package", "app", spec).await;
    }

    /// Has `base` want it, with the value `install`.
    async fn ask_with(&self, install: &str) {
        self.configure(json!({"components": [{"package": "app", "values": {"install": install}}]})).await;
    }

    /// Waits until its newest release is this one.
    async fn newest_is(&self, number: usize, outcome: &str) {
        self.hub.shows("Package", "app", "/status/releases/0/number", number).await;
        self.hub.shows("Package", "app", "/status/releases/0/outcome", outcome).await;
    }

    /// What the command prints, with single spaces.
    async fn says(&self, command: &str) -> String {
        let printed = succeeded(self.cli(&command.split(' ').collect::<Vec<_>>(), "").await);
        printed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
    }

    async fn refuses(&self, command: &str, code: i32) -> String {
        failed(self.cli(&command.split(' ').collect::<Vec<_>>(), "").await, code)
    }
}
