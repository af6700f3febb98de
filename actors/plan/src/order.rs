//! What must wait for what: a dependency is healthy first and removed last, a successor is healthy
//! before what it replaces goes, and an extension stays while it is in use.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use sower_proto::{
    Approval, ConditionReason, Installation, InstallationSpec, MetaExt, ModuleUse, Provided, Reason, Release,
    Reported, Seed,
    condition::{self, Phase, Verdict},
    names, reconciling, stalled,
};

use crate::{Index, Plan, Store, gate, rename, store::StoreExt, verdicts};

/// Fills in what `plan` holds, what it has replaced, and what its pending releases wait for.
pub(crate) fn hold(
    plan: &mut Plan,
    seed: &Seed,
    successors: &BTreeMap<String, Reason>,
    present: &Store<Installation>,
    index: &Index,
) {
    let (mut by_name, mut by_need) = (Lookup::new(), Lookup::new());
    for (name, spec) in &plan.installations {
        by_name.entry(&spec.name).or_default().push((name, spec));
        // A release that has not been applied yet does not speak for what runs.
        let status = present.read(name).and_then(|entry| entry.status.as_ref());
        let running = status.into_iter().flat_map(|status| &status.depends_on);
        needs(spec)
            .iter()
            .chain(running)
            .for_each(|need| by_need.entry(need).or_default().push((name, spec)));
    }
    let leads_to_a_circle = leading_to_a_circle(plan);
    let graph = Graph { plan, successors, present, index, by_name, by_need, leads_to_a_circle };
    let of_all = index.definitions.hold().or_else(|| rename::hold(seed, index));
    let (mut holds, mut replaced, mut awaited) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
    for (name, spec) in &plan.installations {
        let hold = if spec.orphan {
            graph.next_owner(name)
        } else if spec.is_unwanted() {
            let is_replaced = graph.is_replaced(spec);
            replaced.extend(is_replaced.then(|| name.clone()));
            let extension = present.read(name).filter(|_| !is_replaced);
            let approval = gate::removal::hold(spec, graph.is_deleted(name), index);
            let is_ejecting = present.get(name).into_iter().flatten().any(|it| it.is_let_go());
            (is_ejecting.then(|| reconciling!(Ejecting, "it is being ejected")))
                .or_else(|| of_all.clone())
                .or_else(|| approval.clone().filter(|_| spec.removal == Some(Approval::Held)))
                .or_else(|| graph.behind(name))
                .or_else(|| graph.next_owner(name))
                .or_else(|| graph.unknown_owner(name, spec))
                .or_else(|| extension.and_then(|installation| verdicts::in_use(installation)))
                .or_else(|| graph.dependent(name, spec))
                .or_else(|| graph.successor(name, spec))
                .or_else(|| graph.users_of_module(name, spec))
                .or_else(|| extension.and_then(|installation| unchecked(installation)))
                .or(approval)
                .or_else(|| graph.approval_of_module(name, spec))
        } else {
            let next = spec
                .pending
                .as_ref()
                .and_then(|candidate| graph.dependency(spec, &candidate.release, spec.release.is_some()));
            awaited.extend(next.map(|why| (name.clone(), why)));
            // A first install has no use for a dependency's next release, and a rollback waits for nothing.
            let status = present.read(name).and_then(|entry| entry.status.as_ref());
            let is_upgrade = spec.pending.is_none() && status.is_some_and(|it| it.applied_revision.is_some());
            let is_going_back =
                spec.is_rolled_back() && status.is_some_and(|it| it.applied_revision.is_some());
            spec.release
                .as_ref()
                .filter(|_| !is_going_back)
                .and_then(|release| graph.dependency(spec, release, is_upgrade))
        };
        holds.extend(hold.map(|hold| (name.clone(), hold)));
    }
    (plan.holds, plan.replaced, plan.awaited) = (holds, replaced, awaited);
}

/// Installations, each with the name of its object.
type Lookup<'a> = BTreeMap<&'a str, Vec<(&'a String, &'a InstallationSpec)>>;

struct Graph<'a> {
    plan: &'a Plan,
    successors: &'a BTreeMap<String, Reason>,
    present: &'a Store<Installation>,
    index: &'a Index,
    by_name: Lookup<'a>,
    by_need: Lookup<'a>,
    /// No other name is looked for in its own dependencies.
    leads_to_a_circle: BTreeSet<&'a str>,
}

/// An extension that has just lost its last reason waits for a look at the seed.
fn unchecked(installation: &Installation) -> Option<Verdict> {
    let Installation { metadata, spec, .. } = installation;
    let required = condition::find(installation.conditions(), condition::REQUIRED);
    let is_checked = spec.is_unwanted()
        && required.is_some_and(|condition| condition.observed_generation == metadata.generation);
    // The uninstall looks once more, so one that is being deleted has no need to wait.
    let matters = spec.release.is_some() && spec.can_be_in_use() && !metadata.is_deleting();
    (matters && !is_checked)
        .then(|| reconciling!(CheckingUse, "nothing wants it; it goes unless it is in use"))
}

/// Whether `dependency` can be the one that `dependent` means. A guest's serves that guest alone.
fn serves(dependency: &InstallationSpec, dependent: &InstallationSpec) -> bool {
    dependency.guest.is_none() || dependency.guest == dependent.guest
}

fn needs(spec: &InstallationSpec) -> &[String] {
    spec.release.as_ref().map(|release| &*release.depends_on).unwrap_or_default()
}

/// The names that are left once those that depend on none of the others have been taken away, again and again.
fn leading_to_a_circle(plan: &Plan) -> BTreeSet<&str> {
    let (mut waits_for, mut dependents) =
        (BTreeMap::<&str, usize>::new(), BTreeMap::<&str, Vec<&str>>::new());
    for spec in plan.installations.values() {
        for need in
            spec.release.iter().chain(spec.pending.iter().map(|it| &it.release)).flat_map(|it| &it.depends_on)
        {
            *waits_for.entry(&spec.name).or_default() += 1;
            dependents.entry(need).or_default().push(&spec.name);
        }
    }
    let mut free: Vec<_> = dependents.keys().copied().filter(|name| !waits_for.contains_key(name)).collect();
    while let Some(name) = free.pop() {
        for dependent in dependents.remove(name).unwrap_or_default() {
            match waits_for.remove(dependent) {
                Some(count @ 2..) => _ = waits_for.insert(dependent, count - 1),
                _ => free.push(dependent),
            }
        }
    }
    waits_for.into_keys().collect()
}

impl<'a> Graph<'a> {
    /// Why `release` of `spec` must wait. An upgrade also waits for those of its dependencies.
    fn dependency(
        &self,
        spec: &'a InstallationSpec,
        release: &'a Release,
        is_upgrade: bool,
    ) -> Option<Verdict> {
        if self.leads_to_a_circle.contains(&*spec.name)
            && let Some(cycle) = self.path(&spec.name, &release.depends_on, &spec.name)
        {
            let message = format!(
                "dependsOn goes in a circle: {}; break it in one of the Packages",
                cycle.join(" -> ")
            );
            return Some(stalled!(DependencyCycle, "{message}"));
        }
        release.depends_on.iter().find_map(|need| {
            let serving = || self.named(need).filter(|(_, provider)| serves(provider, spec));
            let mut found = serving().peekable();
            // Something that could not be planned just yet may turn out to be it.
            let is_settled = self.plan.problems.iter().all(|problem| problem.verdict.phase == Phase::Stalled);
            if found.peek().is_none() && is_settled {
                let message =
                    format!("it depends on {need}, which nothing installs on this seed; add that too");
                return Some(stalled!(DependencyMissing, "{message}"));
            }
            let ready = found.peek().is_some() && found.all(|(name, planned)| self.is_ready(name, planned));
            let is_at_the_gate =
                |(name, _)| self.plan.gated.get(name).is_some_and(|verdict| verdict.phase != Phase::Stalled);
            let what = match ready {
                false => "be ready",
                true if is_upgrade && serving().any(is_at_the_gate) => "be upgraded",
                true => return None,
            };
            Some(reconciling!(WaitingForDependency, "waiting for {need} to {what}"))
        })
    }

    /// A hub that is behind a record may not know of what wants it. Without a delete, it can still learn that.
    fn behind(&self, name: &str) -> Option<Verdict> {
        let present = self.present.read(name)?;
        (present.standstill().is_some() && !self.is_deleted(name))
            .then(|| verdicts::hub_behind(&present.spec))
    }

    /// An add-on that passes to another source must not be lost while that one cannot speak.
    fn next_owner(&self, name: &str) -> Option<Verdict> {
        let next_owner = self.successors.get(name).filter(|_| !self.is_deleted(name))?;
        let cause = match self.plan.unsure.contains(next_owner) {
            true => "",
            false => ": it, another Registration, or a consumer on this seed cannot be read or used",
        };
        let message = format!(
            "it stays until {next_owner}, which may ask for it, can say what it wants{cause}; to remove it now, \
             delete Installation {name}"
        );
        Some(reconciling!(MayBeWanted, "{message}"))
    }

    /// Any source may turn out to want an orphan.
    fn unknown_owner(&self, name: &str, spec: &InstallationSpec) -> Option<Verdict> {
        (spec.is_blank() && !self.plan.is_sure() && !self.is_deleted(name))
            .then(|| reconciling!(MayBeWanted, "it stays until every source can say what it wants"))
    }

    /// Why an unwanted Installation must stay.
    fn dependent(&self, name: &str, spec: &'a InstallationSpec) -> Option<Verdict> {
        // When it moves, its successor has its name and its dependents.
        let mut successors =
            self.named(&spec.name).filter(|(_, other)| other.is_wanted() && other.guest == spec.guest);
        if successors.any(|(next, other)| self.is_deleted(name) || self.is_ready(next, other)) {
            return None;
        }
        let mut dependents = self
            .by_need
            .get(&*spec.name)
            .into_iter()
            .flatten()
            .map(|(_, other)| other)
            .filter(|other| serves(spec, other));
        // A circle that is going has no last member.
        let user = dependents
            .find(|other| other.is_wanted() || self.path(&spec.name, needs(spec), &other.name).is_none())?;
        Some(reconciling!(Required, "nothing wants it, but it stays until {} is gone", user.name))
    }

    /// A default resource stays while users' own resources hold its module.
    fn users_of_module(&self, name: &str, spec: &'a InstallationSpec) -> Option<Verdict> {
        let module = spec
            .module
            .as_ref()
            .filter(|module| module.default_resource && !spec.retain && !self.is_deleted(name))?;
        let (own, _) =
            self.named(&module.name).find(|(_, spec)| spec.is_unwanted() && spec.as_module().is_some())?;
        let own = self.present.read(own)?;
        // What the default resource has brought about goes only after it.
        let is_users = condition::find(own.conditions(), condition::REQUIRED)
            .is_some_and(|condition| condition.reason != ConditionReason::InUseByOwnedObjects);
        verdicts::in_use(own).filter(|_| is_users).or_else(|| unchecked(own))
    }

    /// Deleting a default resource takes down what its module runs, so it needs the same approval.
    fn approval_of_module(&self, name: &str, spec: &'a InstallationSpec) -> Option<Verdict> {
        let module = spec
            .module
            .as_ref()
            .filter(|module| module.default_resource && !spec.retain && !self.is_deleted(name))?;
        let (own, planned) =
            self.named(&module.name).find(|(_, spec)| spec.is_unwanted() && spec.as_module().is_some())?;
        self.next_owner(own).or_else(|| gate::removal::hold(planned, self.is_deleted(own), self.index))
    }

    /// Whether others that are wanted and ready look after all that this extension did.
    fn is_replaced(&self, spec: &InstallationSpec) -> bool {
        let successors = || {
            self.plan.installations.iter().filter(|(name, other)| {
                !other.extensions.is_empty()
                    && (other.release.is_some() || spec.release.is_none())
                    && self.is_ready(name, other)
            })
        };
        let is_taken_over = |registration: &String, old: &Provided| {
            let wanted = successors().flat_map(|(_, other)| {
                other.extensions.iter().filter(|extension| other.is_for(&extension.registration))
            });
            let api = |provided: &Provided| {
                provided
                    .api_version
                    .as_ref()
                    .map(|api_version| names::split_api_version(api_version).0.to_owned())
            };
            wanted.into_iter().any(|next_owner| {
                let same = |new: &&Provided| new.need.folded() == old.need.folded() && api(new) == api(old);
                next_owner
                    .resources
                    .iter()
                    .filter(same)
                    .any(|new| next_owner.registration == *registration || (new.primary && old.primary))
            })
        };
        let has_moved = |module: &ModuleUse| {
            let mut same = self.by_name.get(&*module.name).into_iter().flatten();
            same.any(|(name, other)| {
                other.as_module().is_some() && other.is_wanted() && self.is_ready(name, other)
            })
        };
        spec.can_be_in_use()
            && !spec.is_blank()
            && spec.as_module().is_none_or(has_moved)
            && spec.extensions.iter().all(|extension| {
                extension.resources.iter().all(|old| is_taken_over(&extension.registration, old))
            })
    }

    /// A new name or namespace must not cost an add-on that works for one that does not.
    fn successor(&self, name: &str, spec: &InstallationSpec) -> Option<Verdict> {
        let package = &spec.release.as_ref().filter(|release| release.is_package())?.package;
        let is_same = |other: &InstallationSpec| {
            let [ours, theirs] = [spec, other].map(|spec| spec.as_module().map(|it| it.name.clone()));
            (ours.is_some() && ours == theirs)
                || spec.moved_to.as_ref().is_some_and(|place| *place == other.place())
                || other.release.as_ref().is_some_and(|release| release.package == *package)
        };
        let deleted = self.is_deleted(name);
        let mut wanted = self.plan.installations.iter().filter(|(_, other)| other.is_wanted() && !deleted);
        let (_, next) = wanted.find(|(name, other)| {
            is_same(other) && other.guest == spec.guest && !self.is_ready(name, other)
        })?;
        let message = format!(
            "it stays in {} until {} is ready in {}; to remove it now, delete Installation {name}",
            spec.namespace, next.name, next.namespace
        );
        Some(reconciling!(Moving, "{message}"))
    }

    fn is_deleted(&self, name: &str) -> bool {
        self.present.get(name).into_iter().flatten().any(|it| it.metadata.is_deleting())
    }

    fn is_ready(&self, name: &str, planned: &InstallationSpec) -> bool {
        let package = planned.release.as_ref().and_then(|release| self.index.packages.get(&release.package));
        let revision = package.and_then(|package| package.as_ref().ok()).map(|package| &package.revision);
        let about_to_upgrade = matches!(revision, Some(Err(verdict)) if verdict.phase == Phase::Reconciling);
        let Some(Ok(present)) = self.present.get(name) else { return false };
        let seed = self.index.seeds.read(&planned.seed_name);
        let looked_at = present.status.as_ref().and_then(|status| status.cluster_id.as_deref());
        !about_to_upgrade
            && (planned.release.is_some() || planned.pending.is_none())
            && looked_at == seed.and_then(|seed| seed.cluster_id())
            && verdicts::is_as_planned(present, planned)
            && verdicts::installation(present).phase == Phase::Ready
    }

    /// Those of this name that are wanted, or else all of them.
    fn named(&self, name: &'a str) -> impl Iterator<Item = (&'a String, &'a InstallationSpec)> {
        let all = self.by_name.get(name).into_iter().flatten().copied();
        let any_wanted = all.clone().any(|(_, spec)| spec.is_wanted());
        all.filter(move |(_, spec)| !any_wanted || spec.is_wanted())
    }

    /// The shortest chain of dependencies from `from` to `to`, with both ends.
    fn path(&self, from: &'a str, its_needs: &'a [String], to: &str) -> Option<Vec<&'a str>> {
        // Each name that has been reached, with the one that depends on it.
        let (mut open, mut reached_from) = (VecDeque::from([(from, its_needs)]), BTreeMap::new());
        while let Some((name, further)) = open.pop_front() {
            for need in further.iter().map(String::as_str) {
                if need == to {
                    let back = std::iter::successors(Some(name), |name| {
                        reached_from.get(name).copied().filter(|_| *name != from)
                    });
                    let mut path: Vec<_> = [need].into_iter().chain(back).collect();
                    path.reverse();
                    return Some(path);
                }
                if !reached_from.contains_key(need) {
                    reached_from.insert(need, name);
                    open.extend(self.named(need).map(|(_, next)| (need, needs(next))));
                }
            }
        }
        None
    }
}
