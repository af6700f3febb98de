//! What should be on one seed, and what stands in the way.

use crate::index::consumers::Consumer;
use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{InstallationSpec, Reason, condition::Verdict};

use crate::Index;

/// What should be on one seed.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// By object name. It has every readable Installation of the seed; those without reasons are unwanted.
    pub installations: BTreeMap<String, InstallationSpec>,
    /// Labels for the seed's sower namespace.
    pub namespace_labels: BTreeMap<String, String>,
    /// Whether labels that sower set earlier, and that are not named above, must stay.
    pub keep_other_labels: bool,
    /// By object name: why a wanted Installation may not take a new release yet, or an unwanted one not go.
    pub holds: BTreeMap<String, Verdict>,
    /// By object name: why one does not have the release that is asked for.
    pub gated: BTreeMap<String, Verdict>,
    /// By object name: the dependency that a pending release waits for.
    pub awaited: BTreeMap<String, Verdict>,
    /// The unwanted extensions that may go though they are in use, as another has taken their place.
    pub replaced: BTreeSet<String>,
    /// The wanted Installations that stay only because they are there: no source could make them anew.
    pub held_over: BTreeSet<String>,
    /// Whether it has chosen an add-on's first release by what other seeds run. Their changes do not wake this seed.
    pub reads_fleet: bool,
    /// What could not be decided.
    pub problems: Vec<Problem>,
    /// By object name: how far the seed is from what is asked for, unless it is ready at that.
    pub(crate) unready: BTreeMap<String, Verdict>,
    /// The Installations that have an override, or are ejected.
    pub(crate) excepted: BTreeSet<String>,
    /// Those that a source wants, but that their Seed skips or gets no more as it is ejected.
    pub(crate) passed_over: BTreeSet<String>,
    /// The source objects that may want more than they could say.
    pub(crate) unsure: BTreeSet<Reason>,
    /// Those that may want only the packages that they name. A tenant can bring that about, so it holds no other.
    pub(crate) may_want: BTreeSet<Reason>,
}

impl Plan {
    /// Whether every source, Shoots and entries aside, could say all that it wants, and gets it.
    pub fn is_sure(&self) -> bool {
        let of_tenant = |reason: &Reason| matches!(&*reason.kind, Consumer::SHOOT | Consumer::ENTRY);
        // A rule's other problems are those of single objects.
        let problems = self.problems.iter().map(|it| &it.of).filter(|of| !of.is_rule());
        self.unsure.iter().chain(problems).all(of_tenant)
    }

    /// The problems that `of` has with the whole seed, or with its `guest`.
    pub(crate) fn problems_of(&self, of: &Reason, guest: Option<&str>) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(move |problem| {
            problem.of == *of && (problem.guest.is_none() || problem.guest.as_deref() == guest)
        })
    }
}

/// Why a source object does not get all it asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The source object.
    pub of: Reason,
    /// The cause and the fix.
    pub verdict: Verdict,
    /// The guest that it concerns, if it is not the whole seed.
    pub guest: Option<String>,
    /// The name of the add-on that it concerns, if it is only one.
    pub add_on: Option<String>,
}

impl Problem {
    pub(crate) fn new(of: Reason, verdict: Verdict) -> Self {
        Self { of, verdict, guest: None, add_on: None }
    }
}

impl Plan {
    /// Those that have moved to the place of `spec`, each with the name of its object.
    pub fn predecessors(
        &self,
        spec: &InstallationSpec,
    ) -> impl Iterator<Item = (&String, &InstallationSpec)> {
        let is_there = |place: &String| place.split_once('/') == Some((&spec.namespace, &spec.name));
        self.installations.iter().filter(move |(_, spec)| spec.moved_to.as_ref().is_some_and(is_there))
    }
}

impl Plan {
    /// Whether a deleted CRD may be why the seed is asked for less than it has.
    pub fn awaits_lost_kind(&self, index: &Index) -> bool {
        index.definitions.hold().is_some() || self.installations.values().any(|it| it.lost_kind.is_some())
    }
}
