//! One rule each.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use sower_proto::{Action, Assignment, Placement, PlacementStatus, StrategyType, Time, condition, names};

use super::fleet::Fleet;
use crate::gate::waves::AT_A_TIME;

/// A first wave with `more`, and a deadline of a minute.
pub(super) fn canary(mut more: Value) -> Value {
    more["seedSelector"] = json!({"matchLabels": {"wave": "0"}});
    json!({"rollout": {"waves": [more], "progressDeadline": "1m"}})
}

#[test]
fn a_canary_that_has_not_been_planned_yet_does_not_count_as_unaffected() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({})));
    fleet.publish("v2");
    fleet.plan(1);
    fleet.gate(usize::MAX);
    fleet.gate(usize::MAX);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1 v1", "WaitingForSeed"));
}

#[test]
fn a_soak_counts_from_health_and_a_manual_wave_then_waits_for_an_order() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({"soak": "10m", "manual": true})));
    fleet.second = 5000;
    fleet.publish("v2");
    fleet.wait(599);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v2 v1", "Soaking"));
    fleet.wait(1);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v2 v1", "WaitingForPromotion"));
    assert_eq!(fleet.order(Action::Promote), None);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v2 v2", "RolledOut"));

    // The order was for that rollout alone.
    fleet.publish("v3");
    fleet.wait(600);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v3 v2", "WaitingForPromotion"));
}

#[test]
fn a_canary_wave_that_is_empty_or_unreachable_or_failed_does_not_pass() {
    let mut fleet = Fleet::new(&[1], canary(json!({})));
    fleet.publish("v2");
    fleet.wait(9999);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1", "WaveEmpty"));

    fleet.add_seed(0);
    fleet.reach(1, false);
    fleet.wait(9999);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1 v1", "WaveUnreachable"));

    fleet.edit_package(|package| {
        package.policies.rollout.as_mut().unwrap().max_failures = Some(sower_proto::Amount::Count(99));
    });
    fleet.reach(1, true);
    fleet.publish("bad");
    fleet.wait(60);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1 bad", "WaveFailed"));
}

#[test]
fn a_seed_that_was_away_catches_up_without_a_soak_or_an_order_and_an_undo_covers_it() {
    let mut fleet = Fleet::new(&[0, 0, 1], canary(json!({"manual": true, "maxConcurrent": 1})));
    fleet.reach(0, false);
    fleet.publish("v2");
    fleet.settle();
    fleet.order(Action::Promote);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1 v2 v2", "RolledOut"));
    fleet.reach(0, true);
    fleet.settle();
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v2 v2 v2", "RolledOut"));
    assert_eq!(fleet.order(Action::Undo), None);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1 v1 v1", "RolledBack"));
    assert!(fleet.order(Action::Undo).is_some());
    assert_eq!(fleet.order(Action::Retry), None);
    assert_eq!(fleet.all_run(), "v2 v2 v1");
}

#[test]
fn a_tolerated_failure_frees_its_slot_and_one_more_rolls_all_back() {
    let policy =
        json!({"rollout": {"waves": [{"maxConcurrent": 1}], "maxFailures": 1, "progressDeadline": "1m"}});
    let mut fleet = Fleet::new(&[0; 4], policy);
    fleet.label(1, "x", "bad");
    fleet.configure("base", &json!({}), &json!({"x": "${seed.labels.x:-new}"}));
    fleet.wait(59);
    assert_eq!(fleet.all_run(), "v1:new v1:bad v1 v1");
    fleet.label(3, "x", "bad");
    fleet.wait(1);
    assert_eq!(fleet.all_run(), "v1:new v1:bad v1:new v1:bad");
    fleet.wait(60);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1 v1 v1 v1", "RolledBack"));
}

#[test]
fn a_failure_under_pause_leaves_the_seeds_until_it_is_resumed_or_mended() {
    let policy =
        json!({"rollout": {"waves": [{"maxConcurrent": 1}], "onFailure": "Pause", "progressDeadline": "1m"}});
    let mut fleet = Fleet::new(&[0; 3], policy);
    fleet.publish("bad");
    fleet.wait(60);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("bad v1 v1", "RolloutFailed"));
    assert_eq!(fleet.order(Action::Resume), None);
    fleet.wait(60);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("bad bad v1", "RolloutFailed"));
    fleet.publish("v3");
    fleet.settle();
    assert_eq!(fleet.all_run(), "v3 v3 v3");
    fleet.order(Action::Undo);
    assert_eq!(fleet.all_run(), "v1 v1 v1");
}

#[test]
fn a_release_that_fails_by_one_seeds_label_is_not_held_against_the_others() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({})));
    fleet.configure("base", &json!({}), &json!({"x": "${seed.labels.x:-ok}"}));
    fleet.settle();
    for seed in [0, 1] {
        fleet.label(seed, "x", "bad");
    }
    fleet.wait(60);
    fleet.add_seed(1);
    fleet.wait(9999);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1:ok v1:ok v1:ok", "RolledBack"));
    assert_eq!(fleet.given.iter().filter(|given| given.1.contains("bad")).count(), 1);
}

#[test]
fn a_new_seed_gets_the_last_good_values_with_its_own_name_in_them() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({"soak": "1h"})));
    fleet.configure("base", &json!({}), &json!({"x": "old-${seed.name}"}));
    fleet.wait(3600);
    fleet.publish("v2");
    fleet.configure("base", &json!({}), &json!({"x": "new-${seed.name}"}));
    // Before any other seed has seen the change, and after.
    fleet.add_seed(1);
    fleet.plan(2);
    fleet.settle();
    fleet.add_seed(1);
    fleet.settle();
    assert_eq!(fleet.all_run(), "v2:new-s00 v1:old-s01 v1:old-s02 v1:old-s03");
    fleet.wait(3600);
    fleet.add_seed(0);
    fleet.plan(4);
    assert_eq!(fleet.all_run(), "v2:new-s00 v2:new-s01 v2:new-s02 v2:new-s03 v2:new-s04");
}

#[test]
fn sources_with_different_values_share_one_rollout_and_a_change_to_one_passes_the_other() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({})));
    fleet.configure("base", &json!({"wave": "0"}), &json!({}));
    fleet.configure("prod", &json!({"wave": "1"}), &json!({"x": "prod"}));
    fleet.settle();
    assert_eq!(fleet.all_run(), "v1 v1:prod");
    fleet.publish("bad");
    fleet.wait(60);
    fleet.configure("prod", &json!({"wave": "1"}), &json!({"x": "other"}));
    fleet.wait(60);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1 v1:prod", "WaveFailed"));
}

#[test]
fn asking_for_the_earlier_release_again_ends_a_rollout_without_a_soak() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({"soak": "1h"})));
    fleet.publish("v2");
    fleet.settle();
    fleet.publish("v1");
    fleet.settle();
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1 v1", "RolledOut"));
}

#[test]
fn a_source_in_doubt_does_not_let_a_rollout_pass_for_complete() {
    let mut fleet = Fleet::new(&[0, 1], canary(json!({"soak": "1m"})));
    fleet.publish("v2");
    fleet.settle();
    fleet.configure("base", &json!({"wave": "not a label"}), &json!({}));
    fleet.wait(9999);
    assert!(fleet.rollout().unwrap().is_open());
    assert_eq!(fleet.all_run(), "v2 v1");
}

#[test]
fn downtime_waits_for_a_window_but_a_first_install_and_a_rollback_do_not() {
    let mut fleet = Fleet::new(&[], json!({"requiresDowntime": true, "rollout": {"progressDeadline": "2h"}}));
    fleet.add_seed(0);
    fleet.edit_seed(0, |seed| {
        seed.spec.maintenance = serde_json::from_value(json!([{"begin": "01:00", "end": "02:00"}])).unwrap();
    });
    fleet.settle();
    fleet.publish("bad");
    fleet.wait(3599);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1", "WaitingForWindow"));
    fleet.wait(1);
    assert_eq!(fleet.all_run(), "bad");
    fleet.wait(7200);
    assert_eq!(fleet.all_run(), "v1");
}

#[test]
fn a_tenants_bad_values_roll_back_alone() {
    let mut fleet = Fleet::new(&[0, 0, 1], canary(json!({})));
    fleet.edit_package(|package| {
        (package.policies.assignable_from, package.policies.overridable) =
            (vec!["*".into()], vec!["/x".into()]);
    });
    fleet.edit_seed(1, |seed| seed.spec.assignable_from = vec!["team".into()]);
    let assign = |fleet: &mut Fleet, x: &str| {
        let spec = json!({"placement": "p", "install": {"package": "app", "values": {"x": x}}});
        let assignment: Assignment =
            serde_json::from_value(json!({"metadata": {"namespace": "team", "name": "a"}, "spec": spec}))
                .unwrap();
        let conditions =
            condition::conditions(&condition::Verdict::ready("", ""), &[], &[], None, fleet.now());
        let status = Some(PlacementStatus {
            conditions,
            decisions: Some(vec!["s01".into()]),
            ..PlacementStatus::default()
        });
        let placement =
            Arc::new(Placement { status, ..crate::placing::derived(&assignment, StrategyType::Direct) });
        fleet
            .index
            .placements
            .extend(["team/p", "team/p-direct"].map(|key| (key.to_owned(), Ok(placement.clone()))));
        fleet.index.assignments.insert("team/a".into(), Ok(Arc::new(assignment)));
    };
    for seed in [0, 2] {
        fleet.label(seed, "base", "yes");
    }
    fleet.configure("base", &json!({"base": "yes"}), &json!({}));
    assign(&mut fleet, "ok");
    fleet.settle();
    assign(&mut fleet, "bad");
    fleet.publish("v2");
    fleet.wait(60);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v2 v1:ok v2", "RolledOut"));
}

#[test]
fn removals_add_up_for_ten_minutes_and_a_held_one_stays_held() {
    let mut fleet = Fleet::new(&[0, 0, 1, 1, 2], json!({"removal": {"holdAbove": 3}}));
    let drop_wave = |fleet: &mut Fleet, waves: &[&str]| {
        let selector = json!({"matchExpressions": [{"key": "wave", "operator": "NotIn", "values": waves}]});
        Arc::make_mut(fleet.index.configurations.get_mut("base").unwrap().as_mut().unwrap())
            .spec
            .seed_selector = serde_json::from_value(selector).unwrap();
    };
    drop_wave(&mut fleet, &["0"]);
    fleet.wait(599);
    drop_wave(&mut fleet, &["0", "1"]);
    fleet.wait(9999);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("- - v1 v1 v1", "RemovalHeld"));

    let mut confirmed = (**fleet.on(2).unwrap()).clone();
    confirmed.metadata.annotations =
        Some([(names::REMOVE_ANNOTATION.into(), confirmed.metadata.generation.unwrap().to_string())].into());
    fleet.store(confirmed);
    fleet.edit_seed(3, |seed| seed.metadata.deletion_timestamp = Some(Time(jiff::Timestamp::UNIX_EPOCH)));
    drop_wave(&mut fleet, &["0", "1", "2"]);
    fleet.settle();
    assert_eq!((&*fleet.all_run(), fleet.says()), ("- - - v1 -", "RemovalHeld"));
    fleet.edit_seed(3, |seed| {
        seed.metadata.uid = Some("uid".into());
        seed.metadata.annotations = Some([(names::REMOVE_ANNOTATION.into(), "uid".into())].into());
    });
    fleet.settle();
    assert_eq!((&*fleet.all_run(), fleet.says()), ("- - - - -", ""));
}

#[test]
fn an_approval_does_not_outlast_being_wanted_again() {
    let mut fleet = Fleet::new(&[0], json!({}));
    fleet.grace = Duration::from_secs(30);
    let base = std::mem::take(&mut fleet.index.configurations);
    fleet.plan(0);
    fleet.second = 30;
    fleet.gate(usize::MAX);
    fleet.index.configurations = base;
    fleet.edit_package(|package| {
        package.policies = serde_json::from_value(json!({"removal": {"policy": "Confirm"}})).unwrap();
    });
    fleet.settle();
    fleet.index.configurations.clear();
    fleet.wait(30);
    assert_eq!((&*fleet.all_run(), fleet.says()), ("v1", "RemovalHeld"));
}

#[test]
fn an_order_stops_a_large_wave_between_two_batches() {
    let mut fleet = Fleet::new(&[0; AT_A_TIME + 5], json!({"rollout": {}}));
    fleet.publish("v2");
    for seed in 0..AT_A_TIME + 5 {
        fleet.plan(seed);
    }
    fleet.gate(usize::MAX);
    assert_eq!(fleet.order(Action::Undo), None);
    assert_eq!(fleet.given.len(), AT_A_TIME);
    assert!(!fleet.all_run().contains("v2"));
}

#[test]
fn a_batch_that_the_hub_refuses_keeps_no_other_seed_waiting() {
    let mut fleet = Fleet::new(&[0; AT_A_TIME + 5], json!({"rollout": {}}));
    fleet.protected = fleet.index.seeds.keys().take(AT_A_TIME).cloned().collect();
    fleet.publish("v2");
    for seed in 0..AT_A_TIME + 5 {
        fleet.plan(seed);
    }
    fleet.gate(usize::MAX);
    assert_eq!(fleet.given.len(), 0);
    fleet.gate(usize::MAX);
    assert_eq!(fleet.given.len(), 5);
}

#[test]
fn seeds_that_the_hub_denies_leave_the_slot_to_others_and_are_named() {
    let mut fleet = Fleet::new(&[0; 4], json!({"rollout": {"waves": [{"maxConcurrent": 1}]}}));
    let go_on = |fleet: &mut Fleet| {
        for _ in 0..6 {
            (0..4).for_each(|seed| _ = fleet.plan(seed));
            fleet.second += 1;
            fleet.gate(usize::MAX);
            (0..4).for_each(|seed| _ = fleet.deliver(seed));
        }
        fleet.given.iter().map(|(seed, _)| *seed).collect::<Vec<_>>()
    };
    fleet.protected = vec!["s00".to_owned(), "s01".to_owned()];
    fleet.publish("v2");
    assert_eq!(go_on(&mut fleet), [2, 3]);
    let said = fleet.verdict.clone().unwrap();
    assert_eq!((&*said.reason, &*said.message), ("HubRequestFailed", "Seed s00: it is protected"));

    fleet.protected.pop();
    assert_eq!(go_on(&mut fleet), [2, 3, 1]);
    fleet.protected.pop();
    assert_eq!(go_on(&mut fleet), [2, 3, 1, 0]);
    assert!(!fleet.rollout().unwrap().is_open());
}
