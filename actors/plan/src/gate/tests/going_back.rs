//! The history, `undo --to`, pins, and a fleet that is stopped.

use serde_json::{Value, json};
use sower_proto::{Action, Inputs, Outcome, Override, names};

use super::fleet::Fleet;
use crate::history;

fn in_waves() -> Value {
    json!({"rollout": {"waves": [{"seedSelector": {"matchLabels": {"wave": "1"}}}]}})
}

impl Fleet {
    fn release(&mut self, revision: &str, x: &str) {
        self.publish(revision);
        self.configure("base", &json!({}), &json!({"x": x}));
        self.wait(1);
    }

    fn outcomes(&self) -> Vec<Outcome> {
        self.index.package("app").unwrap().releases().iter().map(|it| it.ending.outcome).collect()
    }

    fn pin(&mut self, seed: usize, revision: &str, inputs: Option<Inputs>) {
        let pin =
            Override { name: "app".into(), revision: Some(revision.into()), inputs, ..Override::default() };
        self.edit_seed(seed, |seed| seed.spec.overrides = vec![pin]);
        self.wait(1);
    }

    fn annotate(&mut self, key: &str, value: &str) {
        self.edit_package(|it| {
            drop(it.metadata.annotations.get_or_insert_default().insert(key.into(), value.into()));
        });
    }
}

#[test]
fn any_release_is_reached_with_its_values_and_stays_until_another_is_asked_for() {
    for policies in [json!({}), in_waves()] {
        let mut fleet = Fleet::new(&[1, 2], policies);
        for (revision, x) in [("v2", "two"), ("v2", "three"), ("v4", "four")] {
            fleet.release(revision, x);
        }
        assert_eq!(fleet.outcomes(), [Outcome::Complete; 4]);
        assert_eq!(fleet.order(Action::UndoTo(2)), None);
        fleet.add_seed(2);
        fleet.wait(1000);
        assert_eq!((&*fleet.all_run(), fleet.says()), ("v2:two v2:two v2:two", "RolledBack"));
        assert_eq!(fleet.outcomes()[..3], [Outcome::RolledBack, Outcome::RolledBack, Outcome::Complete]);
        assert!(fleet.order(Action::UndoTo(2)).unwrap().contains("already"));
        assert!(fleet.order(Action::UndoTo(4)).unwrap().contains("--retry"));
        assert_eq!((fleet.order(Action::UndoTo(1)), &*fleet.all_run()), (None, "v1 v1 v1"));
        assert_eq!((fleet.order(Action::UndoTo(3)), &*fleet.all_run()), (None, "v2:three v2:three v2:three"));
        assert_eq!((fleet.order(Action::Retry), &*fleet.all_run()), (None, "v4:four v4:four v4:four"));
        assert_eq!(fleet.outcomes()[0], Outcome::Complete);
        fleet.order(Action::UndoTo(1));
        fleet.release("v5", "five");
        assert_eq!(fleet.all_run(), "v5:five v5:five v5:five");
    }
}

#[test]
fn going_back_ends_the_same_wherever_the_gate_is_killed() {
    for (writes, policies) in (0..5).flat_map(|writes| [(writes, json!({})), (writes, in_waves())]) {
        let mut fleet = Fleet::new(&[1, 2, 2], policies);
        fleet.release("v2", "two");
        fleet.release("v3", "bad");
        fleet.give(Action::UndoTo(1));
        fleet.gate(writes);
        fleet.wait(1000);
        assert_eq!(fleet.all_run(), "v1 v1 v1", "{writes}");
    }
}

#[test]
fn a_release_that_comes_during_the_way_back_is_delivered() {
    let mut fleet = Fleet::new(&[1, 2], json!({}));
    fleet.release("v2", "two");
    fleet.give(Action::UndoTo(1));
    fleet.gate(2);
    fleet.release("v3", "three");
    assert_eq!(fleet.all_run(), "v3:three v3:three");
}

#[test]
fn each_install_gets_its_own_values_back_and_a_later_one_keeps_its_own() {
    let mut fleet = Fleet::new(&[1, 2, 3], json!({}));
    let configure = |fleet: &mut Fleet, name, wave: &str, x: &str| {
        fleet.configure(name, &json!({"wave": wave}), &json!({"x": x}));
    };
    configure(&mut fleet, "base", "1", "a1");
    configure(&mut fleet, "second", "2", "b1");
    fleet.wait(1);
    fleet.publish("v2");
    configure(&mut fleet, "base", "1", "a2");
    configure(&mut fleet, "second", "2", "b2");
    configure(&mut fleet, "third", "3", "c2");
    fleet.wait(1);
    assert_eq!((fleet.order(Action::UndoTo(2)), &*fleet.all_run()), (None, "v1:a1 v1:b1 v1:c2"));
}

#[test]
fn a_failure_is_remembered_with_its_seed_and_a_repeat_is_not_tried() {
    let mut fleet = Fleet::new(&[1, 2], in_waves());
    fleet.release("v2", "bad");
    fleet.wait(1000);
    fleet.release("v3", "good");
    fleet.release("v2", "bad");
    assert_eq!(
        fleet.outcomes(),
        [Outcome::RolledBack, Outcome::Complete, Outcome::RolledBack, Outcome::Complete]
    );
    assert_eq!(fleet.index.package("app").unwrap().releases()[2].failed_on, ["s00"]);
}

#[test]
fn a_seed_that_is_unpinned_while_a_release_is_rejected_returns_to_the_last_good_one() {
    let mut fleet = Fleet::new(&[1, 2], in_waves());
    fleet.release("v2", "two");
    fleet.release("bad", "two");
    fleet.wait(1000);
    fleet.pin(1, "v1", None);
    assert_eq!(fleet.all_run(), "v2:two v1:two");
    fleet.edit_seed(1, |seed| seed.spec.overrides.clear());
    fleet.wait(1);
    assert_eq!(fleet.all_run(), "v2:two v2:two");
}

#[test]
fn a_pin_brings_no_values_that_wait_and_with_inputs_none_at_all() {
    let mut fleet = Fleet::new(&[1, 2, 2], in_waves());
    fleet.release("v2", "two");
    fleet.annotate(names::PAUSED_ANNOTATION, "true");
    fleet.release("v3", "three");
    fleet.pin(1, "v2", None);
    fleet.pin(2, "v2", fleet.on(2).unwrap().spec.running().map(|it| it.inputs()));
    assert_eq!(fleet.all_run(), "v2:two v2:two v2:two");
    fleet.annotate(names::PAUSED_ANNOTATION, "false");
    fleet.wait(1);
    assert_eq!(fleet.all_run(), "v3:three v2:three v2:two");
    assert_eq!((fleet.order(Action::UndoTo(1)), &*fleet.all_run()), (None, "v1 v2:three v2:two"));
}

#[test]
fn a_stopped_fleet_is_not_promoted_and_loses_nothing() {
    let mut fleet = Fleet::new(&[1, 2], in_waves());
    for key in [names::PAUSED_ANNOTATION, names::PAUSED_WITH_ALL_ANNOTATION] {
        fleet.annotate(key, "true");
    }
    fleet.release("v2", "two");
    assert!(fleet.order(Action::Promote).unwrap().contains("paused"));
    fleet.index.configurations.clear();
    fleet.wait(1000);
    assert_eq!(fleet.all_run(), "v1 v1");
    fleet.annotate(names::PAUSED_ANNOTATION, "false");
    fleet.wait(1);
    assert_eq!(fleet.all_run(), "- -");
}

#[test]
fn a_lone_seed_that_is_unpinned_after_an_undo_gets_no_rejected_values() {
    let mut fleet = Fleet::new(&[1], json!({}));
    fleet.release("v2", "two");
    fleet.release("v3", "three");
    fleet.order(Action::UndoTo(2));
    fleet.pin(0, "v2", fleet.on(0).unwrap().spec.running().map(|it| it.inputs()));
    fleet.edit_seed(0, |seed| seed.spec.overrides.clear());
    fleet.wait(1000);
    assert_eq!(fleet.all_run(), "v2:two");
    fleet.release("v4", "four");
    assert_eq!(fleet.all_run(), "v4:four");
}

#[test]
fn a_release_stays_rolled_back_while_the_seed_that_it_failed_on_is_pinned() {
    let mut fleet = Fleet::new(&[1, 2], in_waves());
    fleet.configure("base", &json!({"wave": "2"}), &json!({}));
    for x in ["good", "bad"] {
        fleet.configure("own", &json!({"wave": "1"}), &json!({"x": x}));
        fleet.wait(1000);
    }
    assert_eq!(fleet.outcomes()[0], Outcome::RolledBack);
    fleet.pin(0, "v1", fleet.on(0).unwrap().spec.running().map(|it| it.inputs()));
    assert_eq!(fleet.outcomes()[0], Outcome::RolledBack);
}

#[test]
fn the_release_before_is_the_one_that_ran() {
    let mut fleet = Fleet::new(&[1], json!({}));
    let found = |fleet: &Fleet, typed: Option<(&str, bool)>| {
        let releases = fleet.index.package("app").unwrap().releases();
        let find = |(typed, back)| history::find(typed, releases, back, &fleet.index);
        typed.map_or_else(|| history::previous(releases), find).map(|it| it.number)
    };
    for (revision, x) in [("v2", "two"), ("v3", "three"), ("v4", "four")] {
        fleet.release(revision, x);
    }
    for number in [1, 3] {
        fleet.order(Action::UndoTo(number));
        fleet.wait(1);
    }
    fleet.release("v4", "five");
    assert_eq!(found(&fleet, None), Some(3));
    assert_eq!([true, false].map(|back| found(&fleet, Some(("v4", back)))), [Some(5); 2]);
    fleet.release("v4", "six");
    assert_eq!([true, false].map(|back| found(&fleet, Some(("v4", back)))), [Some(5), Some(6)]);
}
