//! Seeds that are away, and what they miss.

use serde_json::json;

use super::{fleet::Fleet, scenarios::canary};

/// A canary from the Configuration `base`, and others from `prod`, whose wave is manual.
fn staged(waves: &[usize]) -> Fleet {
    let mut policies = canary(json!({}));
    policies["rollout"]["waves"].as_array_mut().unwrap().push(json!({"manual": true}));
    let mut fleet = Fleet::new(waves, policies);
    fleet.configure("base", &json!({"wave": "0"}), &json!({}));
    fleet.configure("prod", &json!({"wave": "1"}), &json!({}));
    fleet.settle();
    fleet
}

#[test]
fn a_seed_that_is_away_with_values_of_its_own_lets_the_fleet_rest_and_catches_up() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({})));
    fleet.configure("base", &json!({"wave": "0"}), &json!({}));
    fleet.configure("prod", &json!({"wave": "1"}), &json!({"x": "prod"}));
    fleet.settle();
    fleet.reach(1, false);
    fleet.publish("v2");
    fleet.wait(1);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v2 v1:prod", "RolledOut"));
    fleet.reach(1, true);
    fleet.settle();
    assert_eq!(fleet.all_run(), "v2 v2:prod");
}

#[test]
fn a_soak_counts_no_time_in_which_nobody_looked() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({"soak": "10m"})));
    fleet.publish("v2");
    fleet.wait(60);
    fleet.reach(0, false);
    fleet.wait(600);
    fleet.reach(0, true);
    fleet.wait(599);
    assert_eq!(fleet.all_run(), "v2 v1");

    fleet.second += 600;
    fleet.started = fleet.second;
    fleet.wait(59);
    assert_eq!(fleet.all_run(), "v2 v1");
    fleet.wait(1);
    assert_eq!(fleet.all_run(), "v2 v2");
}

#[test]
fn a_change_that_others_have_had_earlier_is_no_catch_up() {
    let mut fleet = staged(&[0, 1]);
    fleet.configure("base", &json!({"wave": "0"}), &json!({"x": "2"}));
    fleet.wait(1);
    fleet.configure("prod", &json!({"wave": "1"}), &json!({"x": "2"}));
    fleet.wait(1);
    assert_eq!(fleet.says(), "WaitingForPromotion");
}

#[test]
fn a_seed_that_is_still_changing_keeps_its_slot_when_another_release_comes() {
    let mut fleet = Fleet::new(&[0, 0], canary(json!({"maxConcurrent": 1})));
    fleet.publish("v2");
    for seed in 0..2 {
        fleet.plan(seed);
    }
    fleet.gate(usize::MAX);
    fleet.publish("v3");
    fleet.plan(1);
    fleet.gate(usize::MAX);
    assert_eq!(fleet.all_run(), "v2 v1");
    fleet.settle();
    assert_eq!(fleet.all_run(), "v3 v3");
}

#[test]
fn seeds_that_are_changing_together_as_one_was_away_get_the_next_release_in_turn() {
    let mut fleet = Fleet::new(&[0, 0], canary(json!({"maxConcurrent": 1})));
    fleet.publish("bad");
    fleet.settle();
    fleet.reach(0, false);
    fleet.settle();
    fleet.reach(0, true);
    assert_eq!(fleet.all_run(), "bad bad");
    fleet.publish("v3");
    for seed in 0..2 {
        fleet.plan(seed);
    }
    fleet.gate(usize::MAX);
    assert_eq!(fleet.all_run(), "v3 bad");
    fleet.settle();
    assert_eq!(fleet.all_run(), "v3 v3");
}

#[test]
fn a_wave_that_has_proved_nothing_holds_a_seed_that_comes_later() {
    let mut fleet = Fleet::new(&[0], canary(json!({})));
    fleet.publish("bad");
    fleet.settle();
    fleet.reach(0, false);
    fleet.settle();
    fleet.add_seed(1);
    fleet.settle();
    assert_eq!((&*fleet.all_run(), fleet.says()), ("bad v1", "WaveUnreachable"));
}

#[test]
fn a_release_that_never_worked_on_a_seed_is_not_its_last_good_one() {
    let policies = json!({"rollout": {"maxFailures": 1, "progressDeadline": "1m"}});
    let mut fleet = Fleet::new(&[0, 0], policies);
    fleet.label(0, "mood", "good");
    fleet.label(1, "mood", "bad");
    fleet.configure("base", &json!({}), &json!({"x": "${seed.labels.mood}"}));
    fleet.wait(60);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1:good v1:bad", "RolledOut"));
    fleet.publish("bad");
    fleet.wait(60);
    assert_eq!(fleet.all_run(), "v1:good v1");
}

#[test]
fn an_add_on_stays_while_the_source_that_takes_it_over_cannot_say_so() {
    for policy in ["Delete", "Orphan"] {
        let mut fleet = Fleet::new(&[0], json!({"removal": {"policy": policy}}));
        fleet.index.configurations.clear();
        fleet.configure("renamed", &json!({}), &json!({"x": "${seed.labels.missing}"}));
        fleet.wait(9999);
        assert_eq!(fleet.all_run(), "v1");
        fleet.index.configurations.clear();
        fleet.settle();
        assert_eq!(fleet.all_run(), "-");
    }
}

#[test]
fn a_rollout_that_waits_for_an_order_names_the_wave_that_the_order_passes() {
    let mut policies = canary(json!({}));
    policies["rollout"]["maxFailures"] = 1.into();
    let mut fleet = Fleet::new(&[0], policies);
    fleet.publish("bad");
    fleet.settle();
    fleet.wait(120);
    for wave in ["wave 1: ", "the last wave: "] {
        let said = &fleet.verdict.as_ref().unwrap().message;
        assert!(said.starts_with(wave) && said.contains("sower rollout promote"), "{said}");
        assert_eq!(fleet.order(sower_proto::Action::Promote), None);
    }
    assert!(!fleet.rollout().unwrap().is_open());
}

#[test]
fn a_manual_wave_is_not_named_while_an_order_would_pass_an_earlier_one() {
    let policies = |first: &str| {
        let waves =
            [first, "1"].map(|wave| json!({"seedSelector": {"matchLabels": {"wave": wave}}, "manual": true}));
        json!({"rollout": {"waves": waves}})
    };
    let mut fleet = Fleet::new(&[1], policies("0"));
    fleet.publish("v2");
    fleet.settle();
    assert_eq!(fleet.order(sower_proto::Action::Promote), None);
    fleet.edit_package(|package| package.policies = serde_json::from_value(policies("9")).unwrap());
    for wave in ["wave 1: ", "wave 2: "] {
        fleet.settle();
        let said = &fleet.verdict.as_ref().unwrap().message;
        assert!(said.starts_with(wave) && said.contains("sower rollout promote"), "{said}");
        assert_eq!(fleet.order(sower_proto::Action::Promote), None);
    }
}
