//! How long a third of 100 seeds go unserved when one of three replicas stops, or is killed.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use rig::{Rig, config_map};
use sower::{proto::Seed, sandbox::Signal};

const SEEDS: usize = 100;
const ROUNDS: usize = 3;
const LEASE: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() {
    let rig = Rig::idle().await;
    let [a, b] = [rig.replica("a", &[]).await, rig.replica("b", &[]).await];
    rig.add_many_seeds(SEEDS, &[]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;

    for (what, signal) in [("SIGTERM", Signal::TERM), ("kill -9", Signal::KILL)] {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let c = rig.replica("c", &[]).await;
            let mut left = rig.spread_over(&[("a", &a), ("b", &b), ("c", &c)]).await;
            left.retain(|_, owner| owner == "c");
            let seeds = watcher(Api::<Seed>::all(rig.hub.client.clone()), watcher::Config::default());
            let mut seeds = seeds.applied_objects().boxed();
            for _ in 0..SEEDS {
                seeds.try_next().await.unwrap();
            }
            let started = Instant::now();
            c.signal(signal).unwrap();
            // A replica names itself once it has connected to the seed, probed it and planned it.
            while !left.is_empty() {
                let seed = seeds.try_next().await.unwrap().unwrap();
                if seed.status.as_ref().is_some_and(|it| it.replica.as_deref() != Some("c")) {
                    left.remove(&seed.name_any());
                }
            }
            times.push(started.elapsed());
            rig.spread_over(&[("a", &a), ("b", &b)]).await;
        }
        times.sort();
        let (median, longest) = (times[ROUNDS / 2], times[ROUNDS - 1]);
        let ratio = median.div_duration_f64(LEASE);
        println!(
            "{what}: {median:.2?} (median of {ROUNDS}, longest {longest:.2?}), {ratio:.2} times the Lease"
        );
    }
}
