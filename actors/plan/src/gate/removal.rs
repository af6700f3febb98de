//! Removal: the three policies, and the brake on losing a package from many seeds at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use sower_proto::{
    Approval, Installation, InstallationSpec, MetaExt, RemovalPolicy, Removed, Sample, Seed,
    condition::{Phase, Verdict},
    names, reconciling, stalled,
};

use super::{Clock, Decision, Facts, after};
use crate::{
    Index, PackageInfo, Plan,
    aggregate::{Group, SeedSet},
    rename, to_the_second, verdicts,
    verdicts::seeds,
};

/// For how long a removal counts towards the brake.
const MEMORY: Duration = Duration::from_mins(10);
/// How many of the seeds that lost it lately are known by name, and how many of those that are held.
const NAMED: usize = 50;
const SAMPLE: usize = 10;

/// Applies to the planned Installations of `seed` what needs no count: the policy Orphan, and `sower seed remove`.
pub(crate) fn prepare(planned: &mut BTreeMap<String, InstallationSpec>, seed: &Seed, index: &Index) {
    let mut orphaned_modules = BTreeSet::new();
    for spec in planned.values_mut() {
        if spec.is_wanted() {
            spec.removal = None;
            continue;
        }
        spec.pending = None;
        let policy = spec
            .package()
            .and_then(|package| index.package(package))
            .map(|it| it.removal().policy)
            .unwrap_or_default();
        let guest = spec.guest.as_ref().and_then(|guest| index.seed(guest)).filter(|it| it.is_leaving());
        if policy == RemovalPolicy::Orphan || guest.is_some_and(|it| it.orphans()) {
            spec.orphan = true;
        }
        orphaned_modules.extend(spec.as_module().filter(|_| spec.orphan).map(|it| it.name.clone()));
        // The policy of a Package that cannot be read may be Orphan.
        let is_known =
            !spec.package().and_then(|package| index.packages.get(package)).is_some_and(Result::is_err);
        let is_removed = seed.is_removal_confirmed() || guest.is_some_and(|it| it.is_removal_confirmed());
        // A guest's new name is a new namespace on its host, and so a move.
        spec.removal = match spec.removal {
            _ if spec.orphan => None,
            before if is_removed && is_known && (before.is_some() || spec.package().is_some()) => {
                Some(Approval::Approved)
            }
            None if guest.is_some_and(|seed| rename::hold(seed, index).is_some()) => Some(Approval::Held),
            before => before,
        };
    }
    for spec in planned.values_mut().filter(|it| it.is_unwanted()) {
        spec.orphan |= spec
            .module
            .as_ref()
            .is_some_and(|module| module.default_resource && orphaned_modules.contains(&module.name));
    }
}

/// Whether `spec` is unwanted, and cannot go before the gate has approved that.
pub fn needs_approval(spec: &InstallationSpec) -> bool {
    spec.is_unwanted() && !spec.orphan && spec.package().is_some() && spec.removal != Some(Approval::Approved)
}

/// What an Installation says whose removal the gate has held.
pub fn held(spec: &InstallationSpec) -> Option<Verdict> {
    (spec.removal == Some(Approval::Held)).then(|| {
        let what =
            spec.package().map_or_else(|| format!("--seed {} --uninstall", spec.seed_name), str::to_owned);
        let why = cause(spec).unwrap_or_else(|| "nothing wants it".to_owned());
        reconciling!(RemovalHeld, "{why}, but it stays until `sower confirm {what}`")
    })
}

/// Why the removal of `spec` is held, if its Package's policy is not why.
fn cause(spec: &InstallationSpec) -> Option<String> {
    let lost =
        spec.lost_kind.as_ref().map(|kind| format!("what wanted it may have gone with the hub's {kind} CRD"));
    lost.or_else(|| spec.moved_to.as_ref().map(|place| format!("it has moved to {place}")))
}

/// Whether its removal is held, and someone has confirmed that.
pub(crate) fn is_confirmed(installation: &Installation) -> bool {
    let generation = installation.metadata.generation.unwrap_or_default().to_string();
    installation.spec.removal == Some(Approval::Held)
        && names::annotation(&installation.metadata, names::REMOVE_ANNOTATION) == Some(&generation)
}

/// Why the gate keeps `spec`, which is unwanted. Deleting it is approval enough.
pub(crate) fn hold(spec: &InstallationSpec, is_deleted: bool, index: &Index) -> Option<Verdict> {
    let Some(package) = spec.package().filter(|_| needs_approval(spec) && !is_deleted) else {
        return held(spec).filter(|_| !is_deleted);
    };
    match index.packages.get(package) {
        // Its policy may be Orphan.
        Some(Err(unreadable)) => Some(unreadable.verdict().about(&format!("Package {package}"))),

        Some(Ok(package)) if package.is_stopped() && spec.removal.is_none() => {
            Some(reconciling!(Paused, "nothing wants it, but it stays until `sower rollout resume --all`"))
        }
        _ => held(spec).or_else(|| Some(verdicts::removing())),
    }
}

/// An Installation that its plan does not want, and whose removal the gate has not approved.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Going {
    /// Since when it has been without reasons. `None` until its seed has written that.
    since: Option<Timestamp>,
    is_held: bool,
    is_confirmed: bool,
    cause: Option<String>,
}

impl Going {
    pub(super) fn of(package: &str, installation: &Installation, plan: &Plan) -> Option<Self> {
        let Installation { metadata, spec, .. } = installation;
        let is_going = spec.package() == Some(package)
            && plan.installations.get(metadata.name()).is_some_and(needs_approval)
            && !metadata.is_deleting()
            && spec.removal != Some(Approval::Approved);
        is_going.then(|| Self {
            since: spec.unwanted_since.as_ref().filter(|_| spec.is_unwanted()).map(|time| time.0),
            is_held: spec.removal.is_some(),
            is_confirmed: is_confirmed(installation),
            cause: cause(spec),
        })
    }
}

/// Whether the brake holds. Those whose grace period is not over count too, so that a change which reaches the seeds one by
/// one loses not even the first.
fn is_braked(package: &PackageInfo, groups: &[&Group], recent: &[Removed]) -> bool {
    let seeds_with = |has: fn(&Facts) -> bool| {
        let mut seeds: SeedSet<'_> = groups.iter().copied().filter(|group| has(&group.facts)).collect();
        recent.iter().flat_map(|it| &it.seeds).for_each(|seed| seeds.insert(seed));
        seeds.len() + recent.iter().map(|it| it.others).sum::<usize>()
    };
    let losing = seeds_with(|facts| facts.going.as_ref().is_some_and(|going| !going.is_confirmed));
    package.removal().holds(losing, seeds_with(|facts| facts.runs_package))
}

/// Approves or holds the removals whose grace period is over. `groups` are the Package's Installations.
pub(super) fn decide(
    name: &str,
    package: &PackageInfo,
    groups: &[&Group],
    index: &Index,
    clock: Clock,
    out: &mut Decision,
) {
    let (removal, now) = (package.removal(), clock.now);
    let mut recent = out.status.recent_removals.clone();
    recent.retain(|removed| after(removed.at.0, MEMORY) > now);
    let holds = is_braked(package, groups, &recent);
    let moved: BTreeSet<_> = out.moves.iter().filter_map(|(it, _)| it.metadata.name.clone()).collect();

    let (mut approved, mut held) = (BTreeSet::new(), Vec::new());
    for (group, going) in groups.iter().filter_map(|group| Some((*group, group.facts.going.as_ref()?))) {
        let Some(since) = going.since else { continue };
        let due = if clock.grace.is_zero() { now } else { after(since, clock.grace) };
        let approval = match going {
            Going { is_confirmed: true, .. } => Approval::Approved,
            Going { is_held: true, .. } => Approval::Held,
            _ if package.is_stopped() => continue,
            _ if due > now => {
                out.wake_at(due);
                continue;
            }
            _ if holds => Approval::Held,
            _ => {
                approved.extend(group.places().map(|place| &*place.seed));
                Approval::Approved
            }
        };
        held.extend((approval == Approval::Held).then_some(group));
        if going.is_held && approval == Approval::Held {
            continue;
        }
        let unmoved = group.places().filter(|place| !moved.contains(&*place.name));
        for installation in unmoved.filter_map(|place| index.installations.load(&place.name)) {
            let spec = InstallationSpec { removal: Some(approval), ..installation.spec.clone() };
            out.moves.push((installation, spec));
        }
    }
    // What has run out is dropped only now, so that a fleet at rest has no write for it.
    if !approved.is_empty() {
        remember(&mut recent, &approved, now);
        out.status.recent_removals = recent;
    }
    let held: SeedSet<'_> = held.into_iter().collect();
    let (count, sample) = (held.len(), held.first(SAMPLE));
    out.status.held_removals =
        (count > 0).then(|| Sample { count, seeds: sample.iter().map(|seed| (*seed).to_owned()).collect() });
    if let Some(first) =
        sample.first().filter(|_| out.verdict.as_ref().is_none_or(|verdict| verdict.phase != Phase::Stalled))
    {
        let mut own = groups.iter().filter(|group| group.has_seed(first));
        let own = own.find_map(|group| group.facts.going.as_ref()?.cause.clone());
        let why = match removal.policy {
            _ if let Some(own) = own => own,
            RemovalPolicy::Confirm => "its removal policy is Confirm".to_owned(),
            _ => format!("more than {} would have lost it within ten minutes", removal.hold_above),
        };
        let fix = format!("if that is meant, run `sower confirm {name}`");
        out.verdict = Some(stalled!(
            RemovalHeld,
            "nothing wants it on {}, such as {first}, but it stays, as {why}; {fix}",
            seeds(count)
        ));
    }
}

fn remember(recent: &mut Vec<Removed>, approved: &BTreeSet<&str>, now: Timestamp) {
    recent.retain_mut(|removed| {
        removed.seeds.retain(|seed| !approved.contains(&**seed));
        !removed.seeds.is_empty() || removed.others > 0
    });
    let (at, room) = (to_the_second(now), NAMED.saturating_sub(recent.iter().map(|it| it.seeds.len()).sum()));
    let same_minute = recent.pop_if(|last| last.at.0.as_second() / 60 == at.0.as_second() / 60);
    let (mut seeds, others) = same_minute.map(|removed| (removed.seeds, removed.others)).unwrap_or_default();
    seeds.extend(approved.iter().take(room).map(|seed| (*seed).to_owned()));
    recent.push(Removed { at, seeds, others: others + approved.len().saturating_sub(room) });
}
