//! The writes that bring a seed's Installations to its plan.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sower_proto::{Installation, InstallationSpec, MetaExt, Time};

use crate::{Plan, Store};

/// One write to the hub.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Make a new Installation.
    Create(InstallationSpec),
    /// Give an Installation this spec.
    Update(Arc<Installation>, InstallationSpec),
    /// Its grace period is over. Delete it, once a plan from live reads agrees.
    Remove(Arc<Installation>),
    /// Someone deleted it while it is wanted. Let it go without uninstalling; the next plan makes it again.
    RemoveFinalizer(Arc<Installation>),
}

/// What to write now, and when to look again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steps {
    /// The writes. None depends on another.
    pub now: Vec<Step>,
    /// How long until the next grace period ends.
    pub next_in: Option<Duration>,
}

/// Compares `plan` with what is `present`. An unwanted Installation is removed only after `grace`.
pub fn steps(plan: &Plan, present: &Store<Installation>, now: Timestamp, grace: Duration) -> Steps {
    let mut steps = Steps::default();
    let is_stored = |(name, old): (&String, &InstallationSpec)| {
        present.get(name).into_iter().flatten().any(|installation| installation.spec.moved_to == old.moved_to)
    };
    let any_moves = plan.installations.values().any(|it| it.moved_to.is_some());
    for (name, planned) in &plan.installations {
        // Once the new one is there, nothing shows that the old one has moved.
        if any_moves && planned.is_wanted() && !plan.predecessors(planned).all(is_stored) {
            continue;
        }
        let Some(Ok(installation)) = present.get(name) else {
            steps.now.push(Step::Create(planned.clone()));
            continue;
        };
        let since = installation.spec.unwanted_since.clone().unwrap_or_else(|| to_the_second(now));
        let unwanted_since = planned.is_unwanted().then_some(since);
        let spec = InstallationSpec { unwanted_since, ..planned.clone() };
        let deleting = installation.metadata.is_deleting();
        match (&spec.unwanted_since, deleting) {
            _ if spec != installation.spec => steps.now.push(Step::Update(installation.clone(), spec)),
            (None, true) if !plan.held_over.contains(name) => {
                steps.now.push(Step::RemoveFinalizer(installation.clone()));
            }
            (Some(_), false) if plan.holds.contains_key(name) => {}
            (Some(Time(since)), false) => {
                let due = since.checked_add(grace).unwrap_or(Timestamp::MAX);
                let is_let_go = (spec.orphan || spec.retain) && spec.module.is_some();
                if grace.is_zero() || is_let_go || due <= now {
                    steps.now.push(Step::Remove(installation.clone()));
                } else {
                    let left = now.duration_until(due).unsigned_abs();
                    steps.next_in = Some(steps.next_in.map_or(left, |other| other.min(left)));
                }
            }
            (None, _) | (Some(_), true) => {}
        }
    }
    steps
}

/// The hub stores whole seconds. Rounding up keeps a wait that begins `now` from being cut short.
pub fn to_the_second(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second() + i64::from(now.subsec_nanosecond() > 0)).unwrap_or(now))
}
