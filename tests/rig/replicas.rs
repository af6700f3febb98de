//! Several processes of sower at once.

use std::collections::BTreeMap;

use sower::sandbox::{Service, Signal};

use super::{Rig, eventually};

/// A figure from `/metrics`, summed over its labels.
pub(crate) async fn metric(replica: &Service, name: &str) -> Option<usize> {
    let (_, text) = replica.read("/metrics").await?;
    let series = text
        .lines()
        .filter_map(|line| line.strip_prefix(&format!("sower_{name}")))
        .filter(|rest| rest.starts_with([' ', '{']));
    series
        .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
        .reduce(|sum, value| sum + value)
}

impl Rig {
    pub(crate) async fn replica(&self, name: &str, arguments: &[&str]) -> Service {
        self.replica_with(name, self.command(arguments)).await
    }

    pub(crate) async fn replica_with(&self, name: &str, mut command: std::process::Command) -> Service {
        command.env("SOWER_REPLICA_NAME", name);
        let free = (0..99).map(|n| self.folder.join(format!("{name}-{n}.replica"))).find(|it| !it.exists());
        Service::start(command, &free.unwrap()).await.unwrap()
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub(crate) async fn retire(&self, replica: &Service) {
        replica.signal(Signal::TERM).unwrap();
        assert!(eventually(async || replica.ended().ok_or("it runs")).await.success());
    }

    /// By Seed: the replica that its status names, or an empty text.
    pub(crate) async fn owners(&self) -> BTreeMap<String, String> {
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let seeds = self.hub.list("Seed").await;
        seeds.iter().map(|seed| (text(&seed["metadata"]["name"]), text(&seed["status"]["replica"]))).collect()
    }

    /// Waits until each Seed names one of `replicas`, which has an actor for it and for no other, and none
    /// has over 1.3 times its share of the seeds or of the shards.
    pub(crate) async fn spread_over(&self, replicas: &[(&str, &Service)]) -> BTreeMap<String, String> {
        eventually(async || {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            let (owners, mut all) = (self.owners().await, Vec::new());
            for (name, replica) in replicas {
                let named = owners.values().filter(|owner| owner == name).count();
                all.push((
                    named,
                    metric(replica, "seeds").await.unwrap_or(0),
                    metric(replica, "shards").await.unwrap_or(0),
                ));
            }
            let totals = all.iter().fold((0, 0), |sum, row| (sum.0 + row.0, sum.1 + row.2));
            let is_fair = |part: usize, whole: usize| {
                part * all.len() * 10 <= whole * 13 || part == whole.div_ceil(all.len())
            };
            let is_even = all.iter().all(|&(named, actors, shards)| {
                named == actors && is_fair(named, owners.len()) && is_fair(shards, 256)
            });
            (is_even && totals == (owners.len(), 256)).then_some(owners).ok_or(all)
        })
        .await
    }

    /// Checks, in the audit logs, that no ConfigMap `name` was ever given a lower number than it had.
    pub(crate) fn assert_no_step_back(&self, name: &str, at_least: usize) {
        let mut by_seed = BTreeMap::<_, Vec<u32>>::new();
        for seed in &self.seeds {
            for applied in seed.cluster.applied_config_maps(seed.earlier).unwrap() {
                if applied["metadata"]["name"] == name {
                    let number = applied["data"]["key"].as_str().unwrap().parse().unwrap();
                    by_seed.entry(applied["metadata"]["namespace"].to_string()).or_default().push(number);
                }
            }
        }
        assert!(by_seed.values().flatten().count() >= at_least, "{by_seed:?}");
        by_seed.retain(|_, numbers| !numbers.is_sorted());
        assert!(by_seed.is_empty(), "{by_seed:?}");
    }
}
