//! How long the repair of an edited object takes on a watched seed and on one that pushes, beside the edit.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use rig::{Kube, Rig, config_map};
use serde_json::json;

/// Each round edits another object, since one that is edited again and again is repaired less often.
const ROUNDS: usize = 21;

#[tokio::main]
async fn main() {
    let mut rig = Rig::with_seeds(2).await;
    rig.start(&["--listen=127.0.0.1:0"]).await;
    rig.hub.patch("Seed", "b", json!({"spec": {"observe": "Push"}})).await;
    rig.package("app", &(0..=ROUNDS).map(|n| config_map(&format!("c{n}"), "1")).collect::<String>()).await;
    rig.want(&["app"]).await;
    rig.hub.ready("Configuration", "base").await;
    rig.all_ready().await;
    let _reporter = rig.start_reporter(1).await;

    let mut medians = Vec::new();
    for seed in &rig.seeds[..2] {
        // The first also waits for the reporter to start.
        damage(seed, ROUNDS).await;
        let mut times = (Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            times.extend([damage(seed, round).await]);
        }
        medians.push([times.0, times.1].map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1));
    }
    for (mode, [write, repair]) in ["Watch", "Push"].into_iter().zip(medians) {
        let ratio = repair.div_duration_f64(write);
        println!(
            "{mode:6} one write {write:.1?}, repaired after {repair:.1?}, ratio {ratio:.1} (medians of {ROUNDS})"
        );
    }
}

/// How long the edit took, and how long it was from its start until the object read as before.
async fn damage(seed: &Kube, number: usize) -> (Duration, Duration) {
    let (name, started) = (format!("c{number}"), Instant::now());
    seed.patch("ConfigMap", &name, json!({"data": {"key": "edited"}})).await;
    let write = started.elapsed();
    while seed.get("ConfigMap", &name).await["data"]["key"] != "1" {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    (write, started.elapsed())
}
