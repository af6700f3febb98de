//! A real Prometheus, with the alert rules, and asked what the Grafana dashboard asks.

use std::process::Command;

use serde_json::{Value, json};
use sower::sandbox::{PortForward, Process, free_port};

use crate::rig::{MONITORING, Rig, dashboard_queries, eventually, write_files};

pub(super) struct Prometheus {
    process: Process,
    address: String,
}

impl Prometheus {
    pub(super) fn scrape(rig: &Rig, pods: &[PortForward]) -> Self {
        let targets: Vec<_> = pods.iter().map(PortForward::address).collect();
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [format!("{MONITORING}/alerts.yaml")],
            "scrape_configs": [{"job_name": "sower", "static_configs": [{"targets": targets}]}],
        });
        let folder = write_files(&rig.folder.join("prometheus"), &[("prometheus.yaml", &config.to_string())]);
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=prometheus.yaml",
            "--storage.tsdb.path=data",
            "--web.listen-address",
            &address,
        ]);
        command.current_dir(&folder);
        Self { process: Process::spawn(command, &folder.join("log")).unwrap(), address }
    }

    async fn ask(&self, route: &str, query: &str) -> anyhow::Result<Value> {
        self.process.check().unwrap();
        let url = reqwest::Url::parse_with_params(
            &format!("http://{}/api/v1/{route}", self.address),
            [("query", query)],
        )?;
        let answer = reqwest::Client::builder().no_proxy().build()?.get(url).send().await?.text().await?;
        Ok(answer.parse::<Value>()?["data"].take())
    }

    pub(super) async fn has_the_alerts_and_data_for_every_panel(&self) {
        eventually(async || {
            let mut empty = Vec::new();
            for query in dashboard_queries() {
                let series = self.ask("query", &query).await?["result"].take();
                if series.as_array().into_iter().flatten().all(|series| series["value"][1] == "NaN") {
                    empty.push(query);
                }
            }
            anyhow::ensure!(empty.is_empty(), "there is no data for {empty:#?}");

            let rules = self.ask("rules", "").await?["groups"][0]["rules"].take();
            let rules = rules.as_array().unwrap();
            anyhow::ensure!(rules.iter().all(|rule| rule["health"] == "ok"), "{rules:?}");
            let is_raised =
                |name: &str| rules.iter().any(|rule| rule["name"] == name && rule["state"] != "inactive");
            let raised =
                ["SowerSeedsStalled", "SowerDown", "SowerShardsUnowned", "SowerMeshCut"].map(is_raised);
            anyhow::ensure!(raised == [true, false, false, false], "{rules:?}");
            Ok(())
        })
        .await;
    }
}
