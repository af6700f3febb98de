//! No timer stands behind a gate or a summary, so each change to what one reads must wake it.

use std::{fmt::Debug, time::Duration};

use kube::ResourceExt;
use sower_plan::{Aggregates, Plans, StoreExt, steps, summary};
use sower_proto::Reason;

use super::hub::RandomHub;
use crate::requests::{Actor, source_key};

/// What each actor that sums up plans would report, with its type and its key.
fn summaries(fleet: &Aggregates) -> Vec<((Actor, String), String)> {
    let (index, mut all) = (&fleet.index, Vec::new());
    let mut add =
        |actor, key: &str, said: &dyn Debug| all.push(((actor, key.to_owned()), format!("{said:?}")));
    for (key, it) in index.configurations.readable_by_key() {
        add(Actor::Configuration, key, &summary::configuration(it, fleet));
    }
    for (key, it) in index.registrations.readable_by_key() {
        add(Actor::Registration, key, &summary::registration(it, fleet));
    }
    for (key, it) in index.rules.all.readable_by_key() {
        add(Actor::DemandRule, key, &summary::rule(it, fleet));
    }
    for (key, it) in index.templates.readable_by_key() {
        add(Actor::ModuleTemplate, key, &summary::template(it, fleet));
    }
    for (key, it) in index.assignments.readable_by_key() {
        add(Actor::Assignment, key, &summary::assignment(it, fleet));
    }
    for (name, _) in index.added["Tier"].readable_by_key() {
        let (verdict, _) = summary::over_seeds(&Reason::new("Tier", name), fleet);
        add(Actor::Source, &source_key("Tier", name), &verdict);
    }
    for (key, it) in index.sets.all().readable_by_key() {
        add(Actor::ModuleSet, key, &summary::set(it, index, &fleet.plans));
    }
    all
}

/// Whether a seed has a write to make, which then wakes the rest. That counts after a `change` to one of its
/// Installations, and while it chooses a first release by what other seeds run.
fn brings_a_write(hub: &RandomHub, change: &str) -> bool {
    hub.snapshot.seeds.readable().any(|seed| {
        let (plan, name) = (hub.snapshot.plan_to_write(seed), seed.name_any());
        let due = steps(&plan, hub.snapshot.installations.on(&name), jiff::Timestamp::MAX, Duration::MAX);
        let is_own = change.starts_with("Installation ") && hub.woken[Actor::Seed].named.contains(&name);
        !due.now.is_empty() && (is_own || plan.reads_fleet)
    })
}

#[test]
fn a_change_to_what_a_gate_or_a_summary_reads_wakes_it() {
    for run in 0..16 {
        let (mut hub, mut before, mut said) = (RandomHub::new(run), Aggregates::empty(""), Vec::new());
        for step in 0..260 {
            let change = hub.change();
            let now = Aggregates::of(&hub.snapshot, &Plans::default());
            let says = summaries(&now);
            let gates = now.index.packages.keys().filter(|name| before.using(name) != now.using(name));
            let others =
                says.iter().filter(|(id, says)| said.iter().any(|(of, said)| of == id && said != says));
            let concerned =
                gates.map(|name| (Actor::Package, name.clone())).chain(others.map(|it| it.0.clone()));
            for (actor, key) in concerned {
                let is_woken = hub.woken[actor].all || hub.woken[actor].named.contains(&key);
                assert!(
                    is_woken || brings_a_write(&hub, &change),
                    "run {run}, step {step}: {actor:?} {key} sleeps through {change}"
                );
            }
            (before, said) = (now, says);
        }
    }
}
