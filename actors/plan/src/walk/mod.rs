//! Seeded histories of the planner and the gate, without servers. Users change things, passes come in any order and are cut
//! short after any write, and each write is held against the [rules](rules::Rule).
//!
//! `SOWER_TEST_HISTORIES` says how many to walk, and `SOWER_TEST_SEED` the first.

mod hub;
mod intent;
mod objects;
mod rules;

use std::{collections::BTreeMap, sync::Mutex};

use fastrand::Rng;

use self::{
    hub::Hub,
    intent::SEEDS,
    rules::{Broken, Rule},
};

const STEPS: usize = 60;

/// With `sabotage`, the hub tells the planner or the gate a lie that breaks that rule.
fn walk(number: u64, sabotage: Option<Rule>) -> Result<(), Broken> {
    let mut random = Rng::with_seed(number);
    let mut hub = Hub::new(&mut random, sabotage);
    let mut steps = || {
        hub.settle()?;
        for _ in 0..STEPS {
            let (seed, package) = (random.usize(..SEEDS), random.usize(..intent::PACKAGES.len()));
            let writes = if random.bool() { usize::MAX } else { random.usize(..3) };
            match random.u8(..20) {
                0..4 => hub.change(&mut random),
                4..9 => hub.seed_pass(seed, writes)?,
                9..12 => hub.deliver(seed),
                12..16 => hub.gate_pass(package, writes)?,
                16..18 => hub.wait(random.i64(1..90)),
                18 => hub.confirm(package),
                _ => hub.settle()?,
            }
        }
        hub.settle()?;
        rules::faults_harm_only_themselves(&hub)?;
        hub.heal(&mut random)?;
        rules::fleet_matches(&hub)?;
        rules::nothing_follows(&mut hub)
    };
    steps().map_err(|broken| Broken {
        what: format!("{}, after\n{}", broken.what, hub.log.join("\n")),
        ..broken
    })
}

#[test]
fn every_history_keeps_the_rules() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse::<u64>().unwrap());
    let (first, count) = (setting("SOWER_TEST_SEED", 0), setting("SOWER_TEST_HISTORIES", 100));
    let threads = std::thread::available_parallelism().map_or(1, std::num::NonZero::get);
    let failures = Mutex::new(BTreeMap::new());
    std::thread::scope(|scope| {
        for thread in 0..threads {
            let failures = &failures;
            scope.spawn(move || {
                for number in (first..first + count).skip(thread).step_by(threads) {
                    let broken = walk(number, None).err();
                    failures.lock().unwrap().extend(broken.map(|it| (number, it)));
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    let all: Vec<_> = failures.iter().map(|(number, broken)| (number, broken.rule)).collect();
    if let Some((number, Broken { rule, what })) = failures.first_key_value() {
        panic!("history {number} breaks {rule:?}: {what}\nall that fail: {all:?}");
    }
}

#[test]
fn each_rule_is_found_broken_once_it_is() {
    let is_found = |rule, number| walk(number, Some(rule)).is_err_and(|broken| broken.rule == rule);
    let missed = Rule::ALL.into_iter().filter(|rule| !(0..300).any(|number| is_found(*rule, number)));
    assert_eq!(missed.collect::<Vec<_>>(), []);
}
