//! One pass over one Installation: what the hub orders, and what comes of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sower_deliver::{Failure, render::Reads};
use sower_proto::{
    Installation, InstallationSpec, Need, PackageRevisionSpec, Release, Standstill, Values,
    condition::Verdict, push::Subject,
};

use super::Place;

/// In any one list of a report.
pub(crate) const MOST_NAMES: usize = 500;
const LONGEST_NAME: usize = 253;

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) installation: Arc<Installation>,
    /// That under which the replica has the seed's shard.
    pub(crate) epoch: u64,
    /// Why it may not take a new release, or go.
    pub(crate) hold: Option<Verdict>,
    /// Each that has moved to it, and whose removal is confirmed.
    pub(crate) succeeds: Vec<Place>,
    /// What a render of its release depends on.
    pub(crate) reads: Reads,
    /// What people call that release.
    pub(crate) version: Option<String>,
    pub(crate) usage: Usage,
    /// Whether it has been unready for long enough that its pods are worth asking why.
    pub(crate) asks_pods: bool,
    /// Whether it goes on from the last order, whose timers and refused render then still count.
    pub(crate) goes_on: bool,
    pub(crate) removal_grace: Duration,
    pub(crate) by_agent: bool,
}

/// What it takes to tell whether an extension or a module is in use.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    /// All types that any Registration has for the kinds that it provides.
    pub(crate) registered: Vec<Need>,
    /// The default resources that go by themselves: a module's own, and any other that is going.
    pub(crate) defaults: Vec<Place>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Content {
    /// Without what is only for other seeds.
    pub(crate) revision: Arc<PackageRevisionSpec>,
    /// What the release's snapshots hold, in their order.
    pub(crate) secret_values: Vec<Values>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Neighbours {
    pub(crate) all: Vec<Neighbour>,
    /// Whether every source has said what it wants.
    pub(crate) is_sure: bool,
}

/// Another add-on on the seed, as it is planned.
#[derive(Serialize, Deserialize)]
pub(crate) struct Neighbour {
    pub(crate) spec: InstallationSpec,
    /// Whether the seed has the release that is asked for.
    pub(crate) is_applied: bool,
    /// Whether it has had any.
    pub(crate) was_applied: bool,
    /// For each of its releases, by revision.
    pub(crate) reads: BTreeMap<String, Reads>,
}

/// The hub's word that an Installation is to go.
#[derive(Serialize, Deserialize)]
pub(crate) struct Removal {
    /// Whether another extension has taken its place, so that it may go while in use.
    pub(crate) is_replaced: bool,
    /// Whether its record is ahead of the hub.
    pub(crate) stands_still: bool,
}

/// No text in it has a name that was made from a Secret.
#[derive(Serialize, Deserialize)]
pub(crate) enum Ending {
    Reported(Box<Report>),
    /// It is off the seed, or let go of, but for the objects that are named.
    Removed {
        kept: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    /// Why its release was not taken on, or why it has not gone.
    pub(crate) refusal: Option<Failure>,
    pub(crate) converged: Option<Converged>,
    pub(crate) record: RecordFacts,
    /// Its `Required` condition, if it has one.
    pub(crate) required: Result<Option<Verdict>, Failure>,
}

impl Report {
    /// With no more than a status may take of it. It may come from an agent that means harm.
    pub(crate) fn bounded(mut self, pushes: bool) -> Self {
        let record = &mut self.record;
        let standstill = record.standstill.iter_mut().flat_map(|it| [&mut it.token, &mut it.release]);
        record.intents.truncate(MOST_NAMES);
        let mut names: Vec<_> =
            record.intents.iter_mut().chain(&mut record.recorded).chain(standstill).collect();
        if let Some(Converged { revision, depends_on, version, .. }) = &mut self.converged {
            depends_on.truncate(MOST_NAMES);
            names.extend(depends_on.iter_mut().chain(version).chain([revision]));
        }
        for name in names {
            name.truncate(name.floor_char_boundary(LONGEST_NAME));
        }
        record.delivered.iter_mut().filter(|_| !pushes).for_each(Vec::clear);
        self
    }
}

/// As [`Outcome`](sower_deliver::Outcome), with words in place of objects.
#[derive(Serialize, Deserialize)]
pub(crate) struct Converged {
    pub(crate) applied: Verdict,
    pub(crate) healthy: Verdict,
    pub(crate) revision: String,
    pub(crate) depends_on: Vec<String>,
    pub(crate) version: Option<String>,
    pub(crate) repaired: Vec<String>,
    pub(crate) kept: Vec<String>,
    pub(crate) waits_for_pods: bool,
}

/// What a pass has learnt from the record.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RecordFacts {
    pub(crate) has_unwatched: bool,
    pub(crate) intents: Vec<String>,
    /// Whether the pass has brought a release that the record lacked, or has tried to.
    pub(crate) is_new: bool,
    /// The Package's release that it had before the pass, if that is not the spec's.
    pub(crate) earlier: Option<Box<Release>>,
    /// Whether it was read. If not, the next two are not known.
    pub(crate) is_read: bool,
    /// The digest of its release.
    pub(crate) recorded: Option<String>,
    pub(crate) standstill: Option<Standstill>,
    /// For the status, if that is known.
    pub(crate) delivered: Option<Vec<Subject>>,
    /// When a reporter's certificate is due.
    pub(crate) renew_at: Option<Timestamp>,
}
