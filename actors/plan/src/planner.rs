//! Asks all sources, and makes one plan for a seed.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{
    InstallationSpec, Reason, Seed,
    condition::{Phase, Verdict},
};

use crate::{
    Answer, Assigned, Baseline, Index, Mention, Modules, OnDemand, Reporting, SeedInput, Source,
    added::Added, draft::Draft, gate, order, placing, summary,
};

const SOURCES: [&dyn Source; 6] = [&Baseline, &OnDemand, &Modules, &Assigned, &Reporting, &Added];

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
}

impl Plan {
    /// Whether every source, Shoots and entries aside, could say all that it wants, and gets it.
    pub fn is_sure(&self) -> bool {
        let of_tenant = |it: &Reason| it.namespace.is_some() && it.kind != Assigned::KIND;
        self.unsure.iter().chain(self.problems.iter().map(|it| &it.of)).all(of_tenant)
    }

    /// The problems that `of` has with the whole seed, or with its `guest`.
    pub(crate) fn problems_of(&self, of: &Reason, guest: Option<&str>) -> impl Iterator<Item = &Problem> {
        self.problems
            .iter()
            .filter(move |it| it.of == *of && (it.guest.is_none() || it.guest.as_deref() == guest))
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

/// Plans one seed.
pub fn plan(SeedInput { seed, index, fleet }: &SeedInput<'_>) -> Plan {
    let mut draft = Draft::new(seed, index, fleet);
    for (reason, answer) in answers(seed, index) {
        draft.add(&reason, answer);
    }
    // A reason of a kind that no source here gives came from another build, which may still want it.
    let foreign = |reason: &Reason| SOURCES.iter().all(|it| !it.gives(&reason.kind, index));
    let mut plan = draft.finish(|reason| !seed.is_leaving() && foreign(reason));
    let present = index.installations.on(seed.metadata.name.as_deref().unwrap_or_default());
    let gated = plan
        .installations
        .iter()
        .filter_map(|(name, spec)| Some((name.clone(), gate::standing(spec, index)?)));
    plan.gated = gated.collect();
    let heirs = heirs(&plan, seed, index);
    order::hold(&mut plan, seed, &heirs, present, index);
    plan.problems.extend(gate::window::fault(seed).into_iter().chain(placing::still_hosted(seed, fleet)));
    let progress =
        plan.installations.iter().map(|(name, spec)| (name, summary::progress(name, spec, &plan, present)));
    plan.unready = progress
        .filter(|(_, verdict)| verdict.phase != Phase::Ready)
        .map(|(name, verdict)| (name.clone(), verdict))
        .collect();
    plan
}

/// The Packages that planning `seed` reads.
pub(crate) fn packages(seed: &Seed, index: &Index) -> BTreeSet<String> {
    let named = SOURCES.iter().flat_map(|source| source.packages(seed, index));
    let installed = index.installations.all().flat_map(|installation| installation.spec.releases());
    let overrides = index
        .seeds
        .values()
        .flatten()
        .map(|seed| &**seed)
        .chain([seed])
        .flat_map(|seed| &seed.spec.overrides);
    let pinned = overrides.flat_map(|entry| {
        let revision = entry.revision.as_ref().and_then(|name| index.revisions.get(name)?.as_ref().ok());
        entry.package.iter().chain(revision.map(|revision| &revision.package))
    });
    let others = installed.map(|release| &release.package).chain(pinned).filter(|name| !name.is_empty());
    named.chain(others.cloned()).collect()
}

/// The names of the add-ons that any source has for `seed`, or might have.
pub fn named(seed: &Seed, index: &Index) -> Vec<String> {
    mentions(seed, index, jiff::Timestamp::UNIX_EPOCH).into_iter().map(|it| it.name).collect()
}

pub(crate) fn mentions(seed: &Seed, index: &Index, now: jiff::Timestamp) -> Vec<Mention> {
    SOURCES.iter().flat_map(|source| source.mentions(seed, index, now)).collect()
}

/// By object name: the source object that may be about to take an unwanted Installation over.
fn heirs(plan: &Plan, seed: &Seed, index: &Index) -> BTreeMap<String, Reason> {
    let heir = |spec: &InstallationSpec| {
        plan.unsure.iter().find(|of| {
            let mut sources = SOURCES.iter().filter(|it| it.gives(&of.kind, index));
            sources.any(|it| it.may_want(of, spec, seed, index))
        })
    };
    let unwanted = (plan.installations.iter()).filter(|(name, it)| {
        it.reasons.is_empty() && !seed.is_leaving() && !plan.passed_over.contains(*name)
    });
    unwanted.filter_map(|(name, spec)| Some((name.clone(), heir(spec)?.clone()))).collect()
}

fn answers(seed: &Seed, index: &Index) -> impl Iterator<Item = (Reason, Answer)> {
    let asked = SOURCES.iter().filter(|source| !seed.is_leaving() || source.outlasts_seeds());
    asked.flat_map(move |source| source.answers(seed, index))
}
