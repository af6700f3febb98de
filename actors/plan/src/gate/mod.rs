//! The gate: which seeds get a pending release now, which return from one, and which may lose a package.
//!
//! ```text
//!            planner                 gate                        gate
//! a change ─────────> spec.pending ───────> spec.release, on trial ──┬─ every wave passes: it is the good one
//!                                                                    └─ too many fail: back to spec.lastGood
//! ```
//!
//! All of its state is in the Package's status and the Installations' specs. The status is written before
//! the moves that follow from it, so a restart at any point goes on from there.

mod admit;
mod doubt;
mod explain;
mod go_back;
mod member;
mod moves;
pub(crate) mod removal;
mod rollback;
mod rollout;
#[cfg(test)]
pub(crate) mod tests;
mod waves;
pub(crate) mod window;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sower_proto::{GateStatus, Installation, InstallationSpec, condition::Verdict};

use self::member::MemberBuilder;
pub(crate) use self::{
    admit::{admit, bypass},
    explain::explain,
};
pub use self::{
    admit::{held_back, is_on_trial},
    go_back::target,
    removal::{held, needs_approval},
};
use crate::{Index, PackageInfo, Plan, history::Target};

/// The time, as the gate needs it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Now.
    pub now: Timestamp,
    /// Since when this process has been watching the fleet.
    pub started: Timestamp,
    /// How long an unwanted Installation stays.
    pub grace: Duration,
}

impl Clock {
    /// A status from before sower started is given this long to be brought up to date.
    const AFTER_START: Duration = Duration::from_mins(1);

    /// When a wait of `length` that began `from` is over.
    fn due(self, from: Timestamp, length: Duration) -> Timestamp {
        after(from, length).max(after(self.started, length.min(Self::AFTER_START)))
    }
}

/// What the gate of one Package does now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// To be written first.
    pub status: GateStatus,
    /// Each an Installation as it was read, and the spec that it gets unless it has changed since.
    pub moves: Vec<(Arc<Installation>, InstallationSpec)>,
    /// What the Package should say of that, if anything.
    pub verdict: Option<Verdict>,
    /// When something is due that no change on the hub will tell of.
    pub due: Option<Timestamp>,
}

impl Decision {
    fn wake_at(&mut self, at: Timestamp) {
        self.due = Some(self.due.map_or(at, |other| other.min(at)));
    }
}

/// Whether `package` has an order that has yet to be carried out.
pub fn has_order(package: &PackageInfo) -> bool {
    rollout::order(package).is_some()
}

fn after(from: Timestamp, length: Duration) -> Timestamp {
    from.checked_add(length).unwrap_or(Timestamp::MAX)
}

/// Decides for the Package `name`, whose Installations are `installations`. They and `package` may be
/// newer than the index. What each seed is to have comes from `plan_of`. `target` is what [`target`] names, if it could be read.
pub fn decide(
    name: &str,
    package: &PackageInfo,
    installations: &[Arc<Installation>],
    index: &Index,
    plan_of: &dyn Fn(&sower_proto::Seed) -> Arc<Plan>,
    target: Option<&Target>,
    clock: Clock,
) -> Decision {
    let mut decision =
        Decision { status: package.gate().cloned().unwrap_or_default(), ..Decision::default() };
    let is_busy = |installation: &Arc<Installation>| {
        installation.spec.pending.is_some() || installation.spec.is_unwanted()
    };
    let is_open = decision.status.rollout.as_ref().is_some_and(sower_proto::Rollout::is_open);
    let has_work = package.is_gated() || is_open || has_order(package) || installations.iter().any(is_busy);

    let (builder, mut members, mut unwanted) =
        (MemberBuilder { name, package, index, target, clock }, Vec::new(), Vec::new());
    for installation in installations.iter().filter(|_| has_work) {
        let Some(seed) = index.seed(&installation.spec.seed_name).filter(|it| !it.orphans()) else {
            continue;
        };
        // By its Installations alone, a seed that has not written its plan yet would look as if the change did not concern it.
        let plan = &plan_of(seed);
        members.extend(builder.member(installation, seed, plan).filter(|_| !seed.is_leaving()));
        let planned = installation.metadata.name.as_ref().and_then(|name| plan.installations.get(name));
        if installation.spec.package() == Some(name) && planned.is_some_and(removal::needs_approval) {
            unwanted.push(installation);
        }
    }
    rollout::decide(name, package, &members, target, clock, &mut decision);
    removal::decide(name, package, &unwanted, installations, clock, &mut decision);
    decision
}
