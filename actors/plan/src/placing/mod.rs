//! Assignments as a source of wants, and the Placements that they follow.
//!
//! ```text
//! Assignment ──owns──> Strategy per type ──derives──> Placement P-direct, P-hosted ──within──> Placement P
//!     └──> its install, on the seeds that P-direct decides, and on the hosts of those that P-hosted decides
//! ```

mod explain;
mod schedule;
pub(crate) mod status;
mod strategy;
mod tenancy;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use sower_proto::{
    Assignment, Installation, InstallationSpec, MetaExt, ObjectMeta, Reason, Seed, StrategyType, names,
    reconciling,
};

pub(crate) use self::tenancy::{is_tenant, precedence, silent_equal};
pub use self::{
    schedule::{Schedule, schedule, taints},
    strategy::{
        Derivation, PlacementWrite, decided, derive, derived, is_derived, new_strategy, owner, withdrawals,
    },
};
use crate::{
    Answer, Has, Index, Problem, Source, Wants,
    gate::needs_approval,
    overrides, rename, resolve,
    store::{EntryExt, StoreExt},
};

/// A seed gets what Assignments place on it, and on the seeds that it hosts.
pub struct Assigned;

impl Assigned {
    /// The kind in the reasons that it gives.
    pub const KIND: &str = "Assignment";
}

/// The Installations for a seed that is leaving whose hosts have yet to learn from it how to let go.
pub fn awaited<'a>(seed: &'a Seed, index: &'a Index) -> impl Iterator<Item = &'a InstallationSpec> {
    let all = seed.is_leaving().then(|| index.installations.for_guest(seed.metadata.name()));
    let all = all.into_iter().flatten().map(|it| &it.spec);
    // A new name cannot begin before the old one is gone.
    let same_cluster = index.seeds.with(&Has::ClusterId(seed.cluster_id().unwrap_or_default().to_owned()));
    let is_renamed = rename::successor(seed, same_cluster.map(|it| &**it)).is_some();
    let is_open =
        move |spec: &InstallationSpec| needs_approval(spec) && !(is_renamed && spec.removal.is_some());
    all.filter(move |spec| spec.is_wanted() || is_open(spec))
}

/// Why a hosted seed that is leaving must not go yet.
pub(crate) fn still_hosted(seed: &Seed, index: &Index) -> Option<Problem> {
    let first = awaited(seed, index).find(|spec| index.seeds.contains_key(&spec.seed_name))?;
    let message = format!("its host, Seed {}, has yet to give up {} for it", first.seed_name, first.name);
    Some(Problem::new(Reason::of::<Seed>(&seed.metadata), reconciling!(InUse, "{message}")))
}

/// The key, in the index, of the object `name` in `namespace`.
pub fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

/// The namespace and the name in `metadata`.
fn place(metadata: &ObjectMeta) -> (&str, &str) {
    (metadata.namespace(), metadata.name())
}

fn grants(seed: &Seed, namespace: &str, index: &Index) -> bool {
    names::grants(&seed.spec.assignable_from, &index.namespace, namespace)
}

impl Source for Assigned {
    fn kinds(&self) -> &[&str] {
        &[Self::KIND]
    }

    fn answers(&self, seed: &Seed, index: &Index) -> Vec<(Reason, Answer)> {
        if index.assignments.is_empty() {
            return Vec::new();
        }
        let guests = index.seeds.readable().filter(|other| other.spec.hosted_on == seed.metadata.name);
        let here = HostPlacement { seed, index, guests: guests.map(|it| &**it).collect() };
        let mut answers = Vec::new();
        for entry in index.assignments.values() {
            let metadata = entry.metadata();
            if metadata.is_deleting() || !grants(seed, place(metadata).0, index) {
                continue;
            }
            let reason = Reason::of::<Assignment>(metadata);
            let own = match entry {
                Ok(assignment) => here.answers(&reason, assignment),
                Err(_) => {
                    vec![Answer::Known(Wants {
                        stays: here.present(&reason, |_| true),
                        is_unsure: true,
                        ..Wants::default()
                    })]
                }
            };
            answers.extend(own.into_iter().map(|answer| (reason.clone(), answer)));
        }
        answers
    }

    /// `index` has only the seed, its guests and their hosts.
    fn packages(&self, _: &Seed, index: &Index) -> Vec<String> {
        let is_placed = |assignment: &Assignment, type_: &StrategyType| {
            let derived = key(assignment.metadata.namespace(), &type_.name(&assignment.spec.placement));
            let chosen = index.placements.read(&derived).and_then(|entry| entry.decisions());
            index.seeds.keys().any(|seed| chosen.unwrap_or_default().binary_search(seed).is_ok())
        };
        let all = index.assignments.readable();
        let placed = all
            .filter(|assignment| assignment.spec.strategies.iter().any(|type_| is_placed(assignment, type_)));
        placed.map(|assignment| assignment.spec.install.package.clone()).collect()
    }

    fn rationales(&self, seed: &Seed, index: &Index, now: jiff::Timestamp) -> Vec<crate::Rationale> {
        explain::all(seed, index, now)
    }

    fn may_want(&self, of: &Reason, unwanted: &InstallationSpec, _: &Seed, index: &Index) -> bool {
        let namespace = of.namespace.as_deref().unwrap_or_default();
        let Some(Ok(assignment)) = index.assignments.get(&key(namespace, &of.name)) else { return false };
        let type_ = if unwanted.guest.is_some() { StrategyType::Hosted } else { StrategyType::Direct };
        unwanted.package() == Some(&assignment.spec.install.package)
            && assignment.spec.strategies.contains(&type_)
            && tenancy::check(assignment, index).is_ok()
            && index
                .seed(unwanted.subject())
                .is_some_and(|seed| !seed.is_leaving() && grants(seed, namespace, index))
            && decided(assignment, type_, index)
                .is_none_or(|all| all.iter().any(|seed| seed == unwanted.subject()))
    }
}

struct HostPlacement<'a> {
    seed: &'a Seed,
    index: &'a Index,
    guests: Vec<&'a Seed>,
}

impl HostPlacement<'_> {
    fn answers(&self, reason: &Reason, assignment: &Assignment) -> Vec<Answer> {
        let (mut wants, mut problem) = (Wants::default(), None);
        let namespace = assignment.metadata.namespace();
        for type_ in &assignment.spec.strategies {
            let is_hosted = *type_ == StrategyType::Hosted;
            let is_of_type = |spec: &InstallationSpec| spec.guest.is_some() == is_hosted;
            let Some(decided) = decided(assignment, *type_, self.index) else {
                wants.stays.extend(self.present(reason, is_of_type));
                wants.is_unsure = true;
                continue;
            };
            wants.stays.extend(
                self.present(reason, |spec| is_of_type(spec) && self.is_host_unknown(spec, assignment)),
            );
            let subjects = match is_hosted {
                true => self.guests.clone(),
                false => Vec::from_iter(self.seed.spec.hosted_on.is_none().then_some(self.seed)),
            };
            for subject in subjects {
                let name = subject.metadata.name();
                let is_decided = decided.binary_search_by(|decided_name| (**decided_name).cmp(name)).is_ok();
                if !is_decided || subject.is_leaving() || !grants(subject, namespace, self.index) {
                    continue;
                }
                let host = is_hosted.then_some(self.seed);
                let resolved = tenancy::check(assignment, self.index)
                    .and_then(|()| resolve::place(&assignment.spec.install, subject, host, self.index));
                match resolved {
                    Ok(spec) => wants.resolved.push(spec),
                    Err(_) if overrides::skips(subject, &assignment.spec.install) => {}
                    Err(why) => {
                        wants.stays.extend(self.present(reason, |spec| spec.subject() == name));
                        wants.is_unsure = true;
                        match is_hosted {
                            true => wants
                                .guest_problems
                                .push((name.to_owned(), why.about(&format!("for Seed {name}")))),
                            false => problem = Some(why),
                        }
                    }
                }
            }
        }
        problem.into_iter().map(Answer::Problem).chain([Answer::Known(wants)]).collect()
    }

    /// Whether it is not known where `spec` belongs: its guest is missing, or is chosen and names a host that is.
    fn is_host_unknown(&self, spec: &InstallationSpec, assignment: &Assignment) -> bool {
        let Some(subject) = self.subject(spec) else { return true };
        let placement =
            self.index.placements.get(&key(assignment.metadata.namespace(), &assignment.spec.placement));
        let chosen = placement.and_then(|entry| entry.as_ref().ok()?.decisions()).unwrap_or_default();
        subject.spec.hosted_on.as_ref().is_some_and(|host| self.index.seed(host).is_none())
            && chosen.iter().any(|seed| seed == spec.subject())
    }

    fn subject(&self, spec: &InstallationSpec) -> Option<&Seed> {
        spec.guest.as_ref().map_or(Some(self.seed), |guest| self.index.seed(guest).map(|it| &**it))
    }

    /// The Installations here that `reason` has, less those for guests that are leaving or no longer grant it.
    fn present(&self, reason: &Reason, is_meant: impl Fn(&InstallationSpec) -> bool) -> BTreeSet<String> {
        let all = self.index.installations.on(self.seed.metadata.name()).readable();
        let may_stay = |installation: &Installation| match self.subject(&installation.spec) {
            Some(seed) => {
                !seed.is_leaving()
                    && grants(seed, reason.namespace.as_deref().unwrap_or_default(), self.index)
            }
            // Deleting it is the way to be rid of what a vanished guest has left.
            None => !installation.metadata.is_deleting(),
        };
        all.filter(|installation| {
            installation.spec.reasons.contains(reason)
                && is_meant(&installation.spec)
                && may_stay(installation)
        })
        .map(|it| it.spec.object_name())
        .collect()
    }
}
