//! The sources, and what they say together.

use std::collections::BTreeSet;

use sower_proto::{Reason, Seed};

use crate::{
    Answer, Assigned, Baseline, Index, Modules, OnDemand, Rationale, Reporting, Source, added::Added,
    store::StoreExt,
};

pub(crate) const SOURCES: [&dyn Source; 6] = [&Baseline, &OnDemand, &Modules, &Assigned, &Reporting, &Added];

/// The Packages that planning `seed` reads.
pub(crate) fn packages(seed: &Seed, index: &Index) -> BTreeSet<String> {
    let named = SOURCES.iter().flat_map(|source| source.packages(seed, index));
    let installed = index.installations.all().flat_map(|installation| installation.spec.releases());
    let overrides =
        index.seeds.readable().map(|seed| &**seed).chain([seed]).flat_map(|seed| &seed.spec.overrides);
    let pinned = overrides.flat_map(|entry| {
        let revision = entry.revision.as_ref().and_then(|name| index.revisions.read(name));
        entry.package.iter().chain(revision.map(|revision| &revision.package))
    });
    let others = installed.map(|release| &release.package).chain(pinned).filter(|name| !name.is_empty());
    named.chain(others.cloned()).collect()
}

/// The names of the add-ons that any source has for `seed`, or might have.
pub fn named(seed: &Seed, index: &Index) -> Vec<String> {
    rationales(seed, index, jiff::Timestamp::UNIX_EPOCH).into_iter().map(|it| it.name).collect()
}

pub(crate) fn rationales(seed: &Seed, index: &Index, now: jiff::Timestamp) -> Vec<Rationale> {
    SOURCES.iter().flat_map(|source| source.rationales(seed, index, now)).collect()
}

pub(crate) fn answers(seed: &Seed, index: &Index) -> impl Iterator<Item = (Reason, Answer)> {
    let asked = SOURCES.iter().filter(|source| !seed.is_leaving() || source.outlasts_seeds());
    asked.flat_map(move |source| source.answers(seed, index))
}
