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
//!
//! It decides on groups of Installations that are alike, and reads only those that it moves.

mod admit;
mod denials;
mod doubt;
mod explain;
mod facts;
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
    facts::Facts,
};
pub use self::{
    admit::{held_back, is_on_trial},
    denials::Denials,
    go_back::target,
    removal::{held, needs_approval},
};
use crate::{Aggregates, PackageInfo, history::Target};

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

/// Decides for the Package `name`. Its status in `package` may be newer than `fleet` has it. `target` is what [`target`] names,
/// if it could be read.
pub fn decide(
    name: &str,
    package: &PackageInfo,
    fleet: &Aggregates,
    target: Option<&Target>,
    clock: Clock,
    denials: &Denials,
) -> Decision {
    let mut decision =
        Decision { status: package.gate().cloned().unwrap_or_default(), ..Decision::default() };
    let (index, groups) = (&fleet.index, fleet.using(name).all());
    let is_open = decision.status.rollout.as_ref().is_some_and(sower_proto::Rollout::is_open);
    let has_work =
        package.is_gated() || is_open || has_order(package) || groups.iter().any(|group| group.facts.is_busy);
    let groups = if has_work { groups } else { Vec::new() };

    let builder = MemberBuilder { package, index, plans: &fleet.plans, clock };
    let members: Vec<_> = groups.iter().filter_map(|group| builder.member(group)).collect();
    rollout::decide(name, package, &members, target, clock, denials, &mut decision);
    removal::decide(name, package, &groups, index, clock, &mut decision);
    decision.verdict = denials.verdict(&decision, index).or(decision.verdict);
    decision
}
