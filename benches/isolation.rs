//! How much longer a rollout to 18 seeds takes when one more refuses connections and another is frozen.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use rig::{Flow, Relay, Rig, config_map};

const GOOD: usize = 18;
const ROUNDS: usize = 5;

#[tokio::main]
async fn main() {
    let rig = Rig::with_seeds(0).await;
    let relays = [Relay::to(rig.seeds[0].cluster).await, Relay::to(rig.seeds[1].cluster).await];
    rig.add_many_seeds(GOOD, &relays).await;
    rig.package("app", &config_map("app", "")).await;
    rig.install(&["app"]).await;

    let (mut usual, mut troubled) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        usual.push(roll_out(&rig, &format!("usual {round}")).await);
        rig.settled().await;
        relays[0].set(Flow::Cut);
        relays[1].set(Flow::Frozen);
        troubled.push(roll_out(&rig, &format!("troubled {round}")).await);
        for relay in &relays {
            relay.set(Flow::Open);
        }
        rig.settled().await;
    }
    let [usual, troubled] = [usual, troubled].map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    println!("all seeds well:        {usual:.2?} (median of {ROUNDS})");
    println!("one cut, one frozen:   {troubled:.2?}");
    println!("ratio:                 {:.2}", troubled.div_duration_f64(usual));
}

async fn roll_out(rig: &Rig, value: &str) -> Duration {
    let started = Instant::now();
    rig.package("app", &config_map("app", value)).await;
    rig.many_hold(GOOD, "app", value).await;
    started.elapsed()
}
