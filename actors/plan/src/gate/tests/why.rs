//! What `why` says of each wait at the gate.

use std::time::Duration;

use serde_json::json;
use sower_proto::names;

use super::{
    fleet::{Fleet, name},
    scenarios::canary,
};
use crate::why;

impl Fleet {
    #[track_caller]
    fn explains(&self, seed: usize, reason: &str, words: &str) {
        let explanations = why::explanations(
            self.index.seed(&name(seed)).unwrap(),
            &self.index,
            &crate::Plans::default(),
            self.now(),
        );
        let said = &explanations[0].conclusion;
        assert!(said.reason == reason && said.message.contains(words), "{explanations:#?}");
    }
}

#[test]
fn a_slot_a_wave_a_soak_a_promotion_a_pause_and_an_outage() {
    let mut fleet = Fleet::new(&[0, 0, 1], canary(json!({"maxConcurrent": 1, "soak": "1m", "manual": true})));
    fleet.explains(0, "Installed", "healthy");
    fleet.publish("v2");
    for seed in 0..3 {
        fleet.plan(seed);
    }
    fleet.explains(1, "WaitingForRollout", "to begin");
    fleet.gate(usize::MAX);
    fleet.explains(0, "Pending", "to be delivered");
    fleet.explains(1, "WaitingForSlot", "wave 1 (wave=0), which is updating 1 seed");
    fleet.settle();
    fleet.explains(
        2,
        "WaitingForWave",
        "in wave 2 (the rest), behind wave 1: it is healthy, and soaks until",
    );
    fleet.wait(60);
    fleet.explains(2, "WaitingForWave", "sower rollout promote app");
    fleet.edit_package(|package| {
        package.metadata.annotations = Some([(names::PAUSED_ANNOTATION.into(), "true".into())].into());
    });
    fleet.explains(2, "Paused", "sower rollout resume app");
    fleet.reach(2, false);
    fleet.explains(2, "Unreachable", "");
}

#[test]
fn a_window_a_failure_and_a_rejection() {
    let policies =
        json!({"requiresDowntime": true, "rollout": {"progressDeadline": "1m", "onFailure": "Pause"}});
    let mut fleet = Fleet::new(&[0, 0], policies);
    fleet.edit_seed(1, |seed| {
        seed.spec.maintenance = serde_json::from_value(json!([{"begin": "01:00", "end": "02:00"}])).unwrap();
    });
    fleet.publish("bad");
    fleet.settle();
    fleet.explains(0, "Progressing", "no pod is ready");
    fleet.explains(1, "WaitingForWindow", "at 1970-01-01T01:00:00Z");
    fleet.wait(60);
    fleet.explains(1, "WaitingForRollout", "has stopped: Seed s00");
    fleet.order(sower_proto::Action::Undo);
    fleet.explains(1, "ReleaseRejected", "undone by hand");
}

#[test]
fn the_grace_period_the_brake_and_an_heir() {
    let mut fleet = Fleet::new(&[0], json!({"removal": {"holdAbove": 0}}));
    fleet.grace = Duration::from_secs(30);
    fleet.index.configurations.clear();
    fleet.configure("heir", &json!({}), &json!({"x": "${seed.labels.missing}"}));
    fleet.settle();
    fleet.explains(0, "MayBeWanted", "Configuration heir");
    fleet.index.configurations.clear();
    fleet.explains(0, "Removing", "grace period");
    fleet.wait(30);
    fleet.explains(0, "RemovalHeld", "sower confirm app");
}
