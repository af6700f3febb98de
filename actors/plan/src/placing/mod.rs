//! Assignments as a source of wants, and the Placements that they follow.
//!
//! ```text
//! Assignment ──owns──> Strategy per type ──derives──> Placement P-direct, P-hosted ──within──> Placement P
//!     └──> its install, on the seeds that P-direct decides, and on the hosts of those that P-hosted decides
//! ```

mod schedule;
pub(crate) mod standing;
mod strategy;
mod tenancy;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use sower_proto::{
    Assignment, InstallationSpec, ObjectMeta, Reason, Seed, StrategyType, condition::Verdict, names,
};

pub(crate) use self::tenancy::{is_tenant, precedence};
pub use self::{
    schedule::{Schedule, schedule, taints},
    strategy::{
        Derivation, PlacementWrite, decided, derive, derived, is_derived, new_strategy, owner, withdrawals,
    },
};
use crate::{Answer, Index, Problem, Source, Wants, resolve};

/// A seed gets what Assignments place on it, and on the seeds that it hosts.
pub struct Assigned;

impl Assigned {
    /// The kind in the reasons that it gives.
    pub const KIND: &str = "Assignment";

    /// The Package of the Assignment that `reason` is, if it is one.
    pub(crate) fn package(reason: &Reason, index: &Index) -> Option<String> {
        let namespace = reason.namespace.as_ref().filter(|_| reason.kind == Self::KIND)?;
        Some(
            index.assignments.get(&key(namespace, &reason.name))?.as_ref().ok()?.spec.install.package.clone(),
        )
    }
}

/// Why a hosted seed that is leaving must not go yet: its host has to learn from it how to let go.
pub fn still_hosted(seed: &Seed, index: &Index) -> Option<Problem> {
    let host = seed.spec.hosted_on.as_ref().filter(|it| seed.is_leaving() && index.seed(it).is_some())?;
    let mut there = index.installations.on(host).values().flatten().map(|it| &it.spec);
    let first = there.find(|it| it.guest == seed.metadata.name && !it.reasons.is_empty())?;
    let verdict = Verdict::reconciling(
        "InUse",
        format!("its host, Seed {host}, has yet to give up {} for it", first.name),
    );
    Some(Problem { of: Reason::of::<Seed>(&seed.metadata), verdict })
}

/// The key, in the index, of the object `name` in `namespace`.
pub fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

/// The namespace and the name in `metadata`.
fn place(metadata: &ObjectMeta) -> (&str, &str) {
    (metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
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
        let guests = index.seeds.values().flatten().filter(|it| it.spec.hosted_on == seed.metadata.name);
        let here = Here { seed, index, guests: guests.map(|it| &**it).collect() };
        let mut answers = Vec::new();
        for entry in index.assignments.values() {
            let metadata = entry.as_ref().map_or_else(|unreadable| &unreadable.metadata, |it| &it.metadata);
            if metadata.deletion_timestamp.is_some() || !grants(seed, place(metadata).0, index) {
                continue;
            }
            let reason = Reason::of::<Assignment>(metadata);
            let own = match entry {
                Ok(assignment) => here.answers(&reason, assignment),
                Err(_) => {
                    vec![Answer::Known(Wants { stays: here.present(&reason, |_| true), ..Wants::default() })]
                }
            };
            answers.extend(own.into_iter().map(|answer| (reason.clone(), answer)));
        }
        answers
    }
}

struct Here<'a> {
    seed: &'a Seed,
    index: &'a Index,
    guests: Vec<&'a Seed>,
}

impl Here<'_> {
    fn answers(&self, reason: &Reason, assignment: &Assignment) -> Vec<Answer> {
        let (mut wants, mut problems) = (Wants::default(), Vec::new());
        let namespace = place(&assignment.metadata).0;
        for type_ in &assignment.spec.strategies {
            let is_hosted = *type_ == StrategyType::Hosted;
            let Some(decided) = decided(assignment, *type_, self.index) else {
                wants.stays.extend(self.present(reason, |it| it.guest.is_some() == is_hosted));
                continue;
            };
            let is_decided = |name: &str| decided.binary_search_by(|it| (**it).cmp(name)).is_ok();
            let subjects = match is_hosted {
                true => self.guests.clone(),
                false => Vec::from_iter(self.seed.spec.hosted_on.is_none().then_some(self.seed)),
            };
            // Of a guest that cannot be read, it is not known where it is hosted.
            let is_unknown =
                |guest: &String| is_hosted && is_decided(guest) && self.index.seed(guest).is_none();
            wants.stays.extend(self.present(reason, |it| it.guest.as_ref().is_some_and(is_unknown)));
            for subject in subjects {
                let name = place(&subject.metadata).1;
                if !is_decided(name) || subject.is_leaving() || !grants(subject, namespace, self.index) {
                    continue;
                }
                let host = is_hosted.then_some(self.seed);
                let resolved = tenancy::check(assignment, self.index)
                    .and_then(|()| resolve::place(&assignment.spec.install, subject, host, self.index));
                match resolved {
                    Ok(spec) => wants.resolved.push(spec),
                    Err(why) => {
                        wants.stays.extend(self.present(reason, |it| it.subject() == name));
                        problems.push(if is_hosted { why.about(&format!("for Seed {name}")) } else { why });
                    }
                }
            }
        }
        problems.into_iter().map(Answer::Problem).chain([Answer::Known(wants)]).collect()
    }

    /// The Installations here that `reason` has, less those for guests that are leaving.
    fn present(&self, reason: &Reason, is_meant: impl Fn(&InstallationSpec) -> bool) -> BTreeSet<String> {
        let all =
            self.index.installations.on(place(&self.seed.metadata).1).values().flatten().map(|it| &it.spec);
        let is_leaving =
            |spec: &InstallationSpec| self.index.seed(spec.subject()).is_some_and(|it| it.is_leaving());
        all.filter(|it| it.reasons.contains(reason) && is_meant(it) && !is_leaving(it))
            .map(InstallationSpec::object_name)
            .collect()
    }
}
