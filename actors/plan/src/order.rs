//! What must wait for what: a dependency is healthy first and removed last, and a successor is healthy
//! before what it replaces goes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use sower_proto::{
    Installation, InstallationSpec,
    condition::{Phase, Verdict},
};

use crate::{Index, Plan, Store, summary};

pub(crate) fn holds(plan: &Plan, present: &Store<Installation>, index: &Index) -> BTreeMap<String, Verdict> {
    let graph = Graph { plan, present, index };
    let held = plan.installations.iter().filter_map(|(name, spec)| {
        let hold = if spec.reasons.is_empty() {
            graph.dependent(spec).or_else(|| graph.successor(name, spec))
        } else {
            graph.dependency(spec)
        };
        Some((name.clone(), hold?))
    });
    held.collect()
}

struct Graph<'a> {
    plan: &'a Plan,
    present: &'a Store<Installation>,
    index: &'a Index,
}

fn needs(spec: &InstallationSpec) -> &[String] {
    spec.release.as_ref().map(|release| &*release.depends_on).unwrap_or_default()
}

impl<'a> Graph<'a> {
    /// Why a wanted Installation must wait.
    fn dependency(&self, spec: &'a InstallationSpec) -> Option<Verdict> {
        if let Some(cycle) = self.path(spec, &spec.name) {
            let message = format!(
                "dependsOn goes in a circle: {}; break it in one of the Packages",
                cycle.join(" -> ")
            );
            return Some(Verdict::stalled("DependencyCycle", message));
        }
        needs(spec).iter().find_map(|need| {
            let mut found = self.named(need).peekable();
            // Something that could not be planned just yet may turn out to be it.
            let is_settled = self.plan.problems.iter().all(|it| it.verdict.phase == Phase::Stalled);
            if found.peek().is_none() && is_settled {
                let message =
                    format!("it depends on {need}, which nothing installs on this seed; add that too");
                return Some(Verdict::stalled("DependencyMissing", message));
            }
            let ready = found.peek().is_some() && found.all(|(name, planned)| self.is_ready(name, planned));
            (!ready).then(|| {
                Verdict::reconciling("WaitingForDependency", format!("waiting for {need} to be ready"))
            })
        })
    }

    /// Why an unwanted Installation must stay.
    fn dependent(&self, spec: &'a InstallationSpec) -> Option<Verdict> {
        let mut dependents =
            self.plan.installations.values().filter(|other| needs(other).contains(&spec.name));
        // A circle that is going has no last member.
        let user =
            dependents.find(|other| !other.reasons.is_empty() || self.path(spec, &other.name).is_none())?;
        Some(Verdict::reconciling(
            "Required",
            format!("nothing wants it, but it stays until {} is gone", user.name),
        ))
    }

    /// A new name or namespace must not cost an add-on that works for one that does not.
    fn successor(&self, name: &str, spec: &InstallationSpec) -> Option<Verdict> {
        let package =
            |spec: &'_ InstallationSpec| spec.release.as_ref().map(|release| release.package.clone());
        let deleted =
            self.present.get(name)?.as_ref().is_ok_and(|it| it.metadata.deletion_timestamp.is_some());
        let mut wanted =
            self.plan.installations.iter().filter(|(_, other)| !other.reasons.is_empty() && !deleted);
        let (_, next) =
            wanted.find(|(name, other)| package(other) == package(spec) && !self.is_ready(name, other))?;
        let message = format!(
            "it stays in {} until {} is ready in {}; to remove it now, delete Installation {name}",
            spec.namespace, next.name, next.namespace
        );
        Some(Verdict::reconciling("Moving", message))
    }

    fn is_ready(&self, name: &str, planned: &InstallationSpec) -> bool {
        let package = planned.release.as_ref().and_then(|release| self.index.packages.get(&release.package));
        let revision = package.and_then(|package| package.as_ref().ok()).map(|package| &package.revision);
        let about_to_upgrade = matches!(revision, Some(Err(verdict)) if verdict.phase == Phase::Reconciling);
        let Some(Ok(present)) = self.present.get(name) else { return false };
        !about_to_upgrade
            && present.spec.release == planned.release
            && summary::installation(present).phase == Phase::Ready
    }

    fn named(&self, name: &'a str) -> impl Iterator<Item = (&'a String, &'a InstallationSpec)> {
        self.plan.installations.iter().filter(move |(_, spec)| spec.name == name)
    }

    /// The shortest chain of dependencies from `from` to `to`, with both ends.
    fn path(&self, from: &'a InstallationSpec, to: &str) -> Option<Vec<&'a str>> {
        let (mut open, mut seen) = (VecDeque::from([(from, vec![&*from.name])]), BTreeSet::new());
        while let Some((spec, path)) = open.pop_front() {
            for need in needs(spec).iter().filter(|need| seen.insert(*need)) {
                let path = [&*path, &[need.as_str()]].concat();
                if need == to {
                    return Some(path);
                }
                open.extend(self.named(need).map(|(_, next)| (next, path.clone())));
            }
        }
        None
    }
}
