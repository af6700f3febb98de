//! The part of the fleet that a command is about.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use sower_fleet::Snapshot;
use sower_plan::{Index, Step, StoreExt, steps};
use sower_proto::{Installation, InstallationSpec, LabelSelector, Seed, condition::Phase};

use crate::suggest;

#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub(crate) seeds: Option<&'a LabelSelector>,
    pub(crate) package: Option<&'a str>,
}

impl Selection<'_> {
    pub(crate) fn check(self, index: &Index) -> anyhow::Result<()> {
        if let Some(package) = self.package.filter(|package| !index.packages.contains_key(*package)) {
            return Err(suggest::missing("Package", package, index.packages.keys()));
        }
        match self.seeds {
            Some(selector) if !index.seeds.keys().any(|name| self.has_seed(name, index)) => {
                bail!("{}", suggest::no_seed_matches(selector, index))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn has_seed(self, name: &str, index: &Index) -> bool {
        let Some(selector) = self.seeds else { return true };
        let metadata = index.seeds.get(name).map(sower_plan::EntryExt::metadata);
        metadata.is_some_and(|metadata| selector.accepts(|key| metadata.labels.as_ref()?.get(key)))
    }

    pub(crate) fn has(self, spec: &InstallationSpec, index: &Index) -> bool {
        (self.has_seed(&spec.seed_name, index) || self.has_seed(spec.subject(), index))
            && self.package.is_none_or(|name| spec.releases().any(|release| release.package == name))
    }

    /// Whether the Package has its revision, and sower [has acted](Self::has_acted).
    pub(crate) fn is_settled(self, index: &Snapshot) -> bool {
        self.package.and_then(|package| index.package(package)).is_none_or(|it| it.revision.is_ok())
            && self.has_acted(index)
    }

    /// Whether sower has acted on all that the hub has been told. A status can be of an earlier state of another object.
    pub(super) fn has_acted(self, index: &Snapshot) -> bool {
        let is_settled = |(name, seed): (&String, &Seed)| {
            let plan = index.plan(seed);
            let is_due = |step: &Step| match step {
                Step::Create(spec) | Step::Update(_, spec) => self.has(spec, index),
                Step::Remove(it) | Step::RemoveFinalizer(it) => self.has(&it.spec, index),
            };
            !steps(&plan, index.installations.on(name), Timestamp::now(), Duration::ZERO)
                .now
                .iter()
                .any(is_due)
                && !index
                    .installations
                    .on(name)
                    .readable()
                    .any(|installation| self.has(&installation.spec, index) && is_confirmed(installation))
                && (self.package.is_some()
                    || !self.has_seed(name, index)
                    || plan.problems.iter().all(|problem| problem.verdict.phase != Phase::Reconciling))
        };
        index.seeds.iter().filter_map(|(name, entry)| Some((name, entry.as_deref().ok()?))).all(is_settled)
    }
}

/// Whether it still stands still, though that has been ended. One that is ejected reads as ready meanwhile.
fn is_confirmed(installation: &Installation) -> bool {
    installation.last_standstill().is_some()
        && installation.standstill().is_none()
        && !installation.is_let_go()
        && installation.spec.is_wanted()
}
