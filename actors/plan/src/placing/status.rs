//! How an Assignment stands.

use sower_proto::{
    Assignment, AssignmentStatus, MetaExt, Reason, Reported, Seed, StrategySummary, StrategyType,
    condition::{Phase, Verdict},
    ready, reconciling, stalled,
};

use super::{decided, key, owner, place, tenancy};
use crate::{
    Aggregates, Has, Index, Plan,
    aggregate::{Part, Share},
    placing::tenancy::host,
    progress, resolve,
    store::StoreExt,
    verdicts,
};

/// How `assignment` stands on `seed` and on its guests, as far as it has chosen them.
pub(crate) fn shares(assignment: &Assignment, seed: &Seed, plan: &Plan, index: &Index) -> Vec<Share> {
    let (reason, namespace) =
        (Reason::of::<Assignment>(&assignment.metadata), assignment.metadata.namespace());
    let here = |guest| match verdicts::out_of_reach(seed) {
        // A tenant is not told the details.
        Some(away) if namespace != index.namespace => {
            reconciling!(WaitingForSeed, "it is out of reach ({})", away.reason)
        }
        _ => progress::share(&reason, guest, seed, plan),
    };
    let (name, mut all) = (seed.metadata.name(), Vec::new());
    for (rank, type_) in (0..).zip(&assignment.spec.strategies) {
        let chosen = decided(assignment, *type_, index).unwrap_or_default();
        let is_chosen = |name: &str| chosen.binary_search_by(|own| (**own).cmp(name)).is_ok();
        // A guest that has a host is in that one's report.
        let own = is_chosen(name).then(|| match host(seed, namespace, index) {
            Ok(_) => seed.spec.hosted_on.is_none().then(|| here(None)),
            Err(why) => Some(why),
        });
        let guests = index.seeds.with(&Has::Host(name.to_owned()));
        let guests =
            guests.filter(|guest| is_chosen(guest.metadata.name()) && host(guest, namespace, index).is_ok());
        let guests = guests.map(|guest| (guest.metadata.name(), here(Some(guest.metadata.name()))));
        for (name, verdict) in own.flatten().map(|verdict| (name, verdict)).into_iter().chain(guests) {
            all.push(Share { rank, ..Share::new(reason.clone(), Part::Seeds, name, &verdict) });
        }
    }
    all
}

/// How `assignment` stands in all; whether it is applied; and its status but for the conditions.
pub fn assignment(assignment: &Assignment, fleet: &Aggregates) -> (Verdict, Verdict, AssignmentStatus) {
    let index = &fleet.index;
    let ((namespace, name), spec) = (place(&assignment.metadata), &assignment.spec);
    let strategies: Vec<_> =
        spec.strategies.iter().map(|other| (other.name(name), strategy(assignment, *other, index))).collect();
    let unapplied =
        Verdict::worst(strategies.iter().map(|(name, verdict)| verdict.about(&format!("Strategy {name}"))));

    let seeds = fleet.tally(&Reason::of::<Assignment>(&assignment.metadata), Part::Seeds);
    let counts = seeds.counts();
    let too_few = || {
        let placement = index.placements.read(&key(namespace, &spec.placement))?;
        Verdict::worst([placement
            .verdict()
            .unwrap_or_else(verdicts::pending)
            .about(&format!("Placement {}", spec.placement))])
    };
    let overall = (tenancy::check(assignment, index).err())
        .or_else(|| unapplied.clone())
        .or_else(|| resolve::revision(&spec.install.package, index).err())
        .or_else(|| seeds.worst())
        .or_else(too_few)
        .or_else(|| is_behind(assignment, index).then(verdicts::pending))
        .unwrap_or_else(|| ready!(Installed, "{0} of {0} seeds ready", counts.total));

    let summarize = |(name, Verdict { phase, reason, message })| StrategySummary {
        name,
        applied: phase == Phase::Ready,
        reason,
        message,
    };
    let strategies = strategies.into_iter().map(summarize).collect();
    let applied = unapplied.unwrap_or_else(|| ready!(Applied, "every Strategy is applied"));
    (overall, applied, AssignmentStatus { strategies, seeds: Some(counts), ..AssignmentStatus::default() })
}

/// Whether a derived Placement has yet to follow the user's.
fn is_behind(assignment: &Assignment, index: &Index) -> bool {
    let outer = index.placements.get(&key(assignment.metadata.namespace(), &assignment.spec.placement));
    let outer = outer.and_then(|entry| entry.as_ref().ok()?.decisions()).unwrap_or_default();
    assignment.spec.strategies.iter().any(|type_| {
        let is_of_type = |seed: &Seed| seed.spec.hosted_on.is_some() == (*type_ == StrategyType::Hosted);
        let due = outer.iter().filter(|name| index.seed(name).is_some_and(|seed| is_of_type(seed)));
        decided(assignment, *type_, index)
            .is_none_or(|names| due.ne(names.iter().filter(|name| index.seed(name).is_some())))
    })
}

/// What the Strategy of `type_` says.
fn strategy(assignment: &Assignment, type_: StrategyType, index: &Index) -> Verdict {
    let (namespace, name) = place(&assignment.metadata);
    let pending = || reconciling!(Pending, "waiting for it to be applied");
    match index.strategies.get(&key(namespace, &type_.name(name))) {
        Some(Err(unreadable)) => unreadable.verdict(),
        Some(Ok(it)) if owner(&it.metadata).is_none() => {
            stalled!(StrategyExists, "it exists and sower did not make it; rename or delete it")
        }
        Some(Ok(it)) => {
            let derived = it.status.as_ref().and_then(|status| status.placement.as_ref());
            // Its generation does not change when the Assignment names another Placement.
            let is_current =
                derived.is_none_or(|placement| *placement == type_.name(&assignment.spec.placement));
            it.verdict().filter(|_| is_current).unwrap_or_else(pending)
        }
        None => pending(),
    }
}
