//! Which seeds a Placement chooses.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use sower_proto::{
    Assignment, Effect, InstallationSpec, Match, MetaExt, Placement, PlacementSpec, Predicate, Reason,
    Reported, Seed, Taint, Time, Toleration,
    condition::{self, REACHABLE, Verdict},
    ready, reconciling, stalled,
};

use super::{grants, is_derived, key, place};
use crate::{Index, expand::is_discovered, gate::needs_approval, rename, store::StoreExt, to_the_second};

/// What a Placement comes to.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// Sorted. Those of a broken Placement are its last; `None` if it has never had any.
    pub decisions: Option<Vec<String>>,
    /// What its status should say.
    pub verdict: Verdict,
    /// How long until a toleration runs out.
    pub next_in: Option<Duration>,
}

/// Chooses for `placement`. A seed that was chosen stays so while it qualifies. Free places go to the
/// seeds that the fewest other Placements have chosen, and among equals by name.
pub fn schedule(placement: &Placement, index: &Index, now: Timestamp) -> Schedule {
    let (spec, last) = (&placement.spec, placement.decisions());
    let among = match check(spec).and_then(|()| within(placement, index)) {
        Ok(among) => among,
        Err(verdict) => {
            let kept = if last.is_some() { "; its last decisions stand" } else { "" };
            let verdict = Verdict { message: format!("{}{kept}", verdict.message), ..verdict };
            return Schedule { decisions: last.map(<[_]>::to_vec), verdict, next_in: None };
        }
    };
    let (namespace, mut expiry, mut fit) = (placement.metadata.namespace(), None, Vec::new());
    let load = if spec.number_of_seeds.is_some() { load(placement, index) } else { BTreeMap::new() };
    let inherited = if last.is_none() { installed(placement, index) } else { Vec::new() };
    let (last_or_inherited, reserved) = follow_renames(last.unwrap_or(&inherited), index);
    let reserved = reserved.into_iter().filter(|_| spec.number_of_seeds.is_some());
    fit.extend(reserved.map(|name| (false, false, 0, name)));
    for (name, entry) in
        index.seeds.iter().filter(|(name, _)| among.is_none_or(|names| names.binary_search(name).is_ok()))
    {
        let is_new = !last_or_inherited.contains(&**name);
        let mut filter = SeedFilter { spec, is_new, now, expiry: &mut expiry };
        let is_shunned = match entry {
            Ok(seed) if seed.is_leaving() || !grants(seed, namespace, index) => None,
            Ok(seed) => filter.matches(seed).then(|| filter.taints(seed)).flatten(),
            Err(_) => (!is_new).then_some(false),
        };
        fit.extend(
            is_shunned.map(|is_shunned| (is_new, is_shunned, load.get(name).copied().unwrap_or(0), name)),
        );
    }
    fit.sort_unstable();
    let mut chosen: Vec<_> =
        fit.iter().take(spec.number_of_seeds.unwrap_or(usize::MAX)).map(|it| it.3.clone()).collect();
    chosen.sort();
    let hint = match index.seeds.readable().any(|seed| grants(seed, namespace, index)) {
        false if namespace != index.namespace => format!("; no Seed has {namespace} in its assignableFrom"),
        _ => String::new(),
    };
    let verdict = match (chosen.len(), spec.number_of_seeds) {
        (found, Some(asked)) if found < asked => {
            stalled!(NotEnoughSeeds, "only {found} of {asked} seeds qualify{hint}")
        }
        (1, _) => ready!(Scheduled, "1 seed chosen"),
        (found, _) => ready!(Scheduled, "{found} seeds chosen{hint}"),
    };
    Schedule {
        decisions: Some(chosen),
        verdict,
        next_in: expiry.map(|at| now.duration_until(at).unsigned_abs()),
    }
}

/// The `chosen` seeds under their present names, and the deleted ones that may yet be restored or renamed.
fn follow_renames<'a>(chosen: &'a [String], index: &'a Index) -> (BTreeSet<&'a str>, Vec<&'a String>) {
    let (mut names, mut reserved) = (BTreeSet::new(), Vec::new());
    for name in chosen {
        let has_any = |is_so: fn(&InstallationSpec) -> bool| {
            index.installations.load_seed(name).readable().any(|it| is_so(&it.spec))
        };
        let seeds = index.seeds.readable().map(|it| &**it);
        let successor = index.seed(name).and_then(|seed| rename::successor(seed, seeds));
        let may_return = match index.seed(name) {
            Some(seed) if !seed.metadata.is_deleting() || seed.orphans() || successor.is_some() => false,
            Some(seed) => {
                rename::hold(seed, index).is_some()
                    || has_any(|spec| spec.is_wanted() || needs_approval(spec))
            }
            None => !index.seeds.contains_key(name) && has_any(needs_approval),
        };
        names.insert(successor.unwrap_or(name));
        reserved.extend(may_return.then_some(name));
    }
    (names, reserved)
}

/// Why `placement` has not chosen `seed`, in words that follow its name. `None` if it has.
pub(super) fn objection(placement: &Placement, seed: &Seed, index: &Index, now: Timestamp) -> Option<String> {
    let (spec, name) = (&placement.spec, seed.metadata.name());
    let has = |all: &[String]| all.iter().any(|listed| listed == name);
    if placement.decisions().is_some_and(has) {
        return None;
    }
    let mut filter = SeedFilter { spec, is_new: true, now, expiry: &mut None };
    Some(match check(spec).and_then(|()| within(placement, index)) {
        Err(broken) => format!("cannot choose: {}", broken.message),
        Ok(Some(outer)) if !has(outer) => {
            format!("is within {}, which has not chosen the Seed", spec.within.as_deref().unwrap_or_default())
        }
        _ if !filter.matches(seed) => {
            let first = spec.predicates.first()?;
            let label = first
                .label_selector
                .as_ref()
                .and_then(|selector| selector.objection(|key| seed.metadata.labels.as_ref()?.get(key)));
            let claim = || {
                Some(format!(
                    "{} among its claims",
                    first.claim_selector.as_ref()?.objection(|key| claim(seed, key))?
                ))
            };
            let others =
                if spec.predicates.len() > 1 { "; its other predicates do not match either" } else { "" };
            label.or_else(claim).unwrap_or_else(|| "waits for the Seed's claims to be discovered".to_owned())
                + others
        }
        _ if filter.taints(seed).is_none() => {
            let mut hard = seed.spec.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSelect);
            let taint =
                hard.find(|taint| !filter.tolerates(spec.tolerations.iter(), taint, added(taint, seed)));
            format!("does not tolerate the taint {}", taint.map_or(Taint::UNREACHABLE, |it| &it.key))
        }
        _ => match spec.number_of_seeds {
            Some(number) => format!("has numberOfSeeds {number}, and has chosen others"),
            None => "has yet to choose the Seed".to_owned(),
        },
    })
}

fn claim<'a>(seed: &'a Seed, key: &str) -> Option<&'a String> {
    match key {
        Seed::HOSTED_ON => seed.spec.hosted_on.as_ref(),
        _ if is_discovered(key) => seed.status.as_ref()?.claims.get(key),
        _ => seed.spec.claims.get(key),
    }
}

/// The seeds on which the Assignments that name `placement` have their installs, sorted. For a Placement
/// that was made anew, those are its last decisions.
fn installed(placement: &Placement, index: &Index) -> Vec<String> {
    let (namespace, name) = place(&placement.metadata);
    let mut seeds = BTreeSet::new();
    for assignment in index.assignments.readable() {
        if assignment.metadata.namespace() == namespace && assignment.spec.placement == name {
            let reason = Reason::of::<Assignment>(&assignment.metadata);
            let all = index.installations.load_using(&assignment.spec.install.package);
            seeds.extend(
                all.filter(|it| it.spec.reasons.contains(&reason)).map(|it| it.spec.subject().to_owned()),
            );
        }
    }
    seeds.into_iter().collect()
}

fn check(spec: &PlacementSpec) -> Result<(), Verdict> {
    let invalid =
        |field: &str, place: usize, why: &str| stalled!(InvalidPlacement, "{field}[{place}]: {why}");
    for (place, Predicate { label_selector, claim_selector }) in spec.predicates.iter().enumerate() {
        let checks = label_selector.iter().map(sower_proto::LabelSelector::check);
        let mut checks = checks.chain(claim_selector.iter().map(sower_proto::LabelSelector::check_operators));
        checks.try_for_each(|result| result.map_err(|why| invalid("predicates", place, &why)))?;
    }
    spec.tolerations.iter().enumerate().try_for_each(|(place, toleration)| match toleration.operator {
        Match::Equal if toleration.key.is_empty() => {
            Err(invalid("tolerations", place, "without a key, the operator must be Exists"))
        }
        Match::Exists if !toleration.value.is_empty() => {
            Err(invalid("tolerations", place, "Exists takes no value"))
        }
        _ => Ok(()),
    })
}

/// The seeds that `placement` is confined to, if it is.
fn within<'a>(placement: &Placement, index: &'a Index) -> Result<Option<&'a [String]>, Verdict> {
    let ((namespace, own), Some(name)) = (place(&placement.metadata), &placement.spec.within) else {
        return Ok(None);
    };
    let find = |name: &str| index.placements.get(&key(namespace, name));
    let mut chain = vec![own, name];
    while let Some((last, earlier)) = chain.split_last() {
        if earlier.contains(last) {
            return Err(stalled!(InvalidPlacement, "within goes in a circle: {}", chain.join(" -> ")));
        }
        match find(last).and_then(|entry| entry.as_ref().ok()?.spec.within.as_deref()) {
            Some(next) => chain.push(next),
            None => break,
        }
    }
    match find(name) {
        None => Err(stalled!(PlacementMissing, "within: there is no Placement {name} in {namespace}")),
        Some(Err(unreadable)) => Err(unreadable.verdict().about(&format!("within: Placement {name}"))),
        Some(Ok(outer)) => outer.decisions().map(Some).ok_or_else(|| {
            reconciling!(WaitingForPlacement, "within: waiting for Placement {name} to decide")
        }),
    }
}

/// How many of the other Placements have chosen each seed. A derived one only repeats a choice.
fn load<'a>(own: &Placement, index: &'a Index) -> BTreeMap<&'a String, usize> {
    let mut load = BTreeMap::new();
    let others =
        index.placements.readable().filter(|placement| place(&placement.metadata) != place(&own.metadata));
    for seed in others
        .filter(|placement| !is_derived(&placement.metadata))
        .flat_map(|it| it.decisions().unwrap_or_default())
    {
        *load.entry(seed).or_default() += 1;
    }
    load
}

/// The taints for the status of `seed`: those of its spec, each with the time at which it was first seen.
pub fn taints(seed: &Seed, now: Timestamp) -> Vec<Taint> {
    let dated = |taint: &Taint| Taint {
        time_added: Some(added(taint, seed).unwrap_or_else(|| to_the_second(now))),
        ..taint.clone()
    };
    seed.spec.taints.iter().map(dated).collect()
}

fn added(taint: &Taint, seed: &Seed) -> Option<Time> {
    let seen = || seed.status.as_ref()?.taints.iter().find(|other| other.is_like(taint))?.time_added.clone();
    taint.time_added.clone().or_else(seen)
}

/// Holds one seed against a Placement.
struct SeedFilter<'a> {
    spec: &'a PlacementSpec,
    /// Whether the Placement has not chosen it.
    is_new: bool,
    now: Timestamp,
    /// The earliest end of a toleration that has been relied on.
    expiry: &'a mut Option<Timestamp>,
}

impl SeedFilter<'_> {
    fn matches(&self, seed: &Seed) -> bool {
        let holds = |Predicate { label_selector, claim_selector }: &Predicate| {
            label_selector
                .iter()
                .all(|selector| selector.accepts(|key| seed.metadata.labels.as_ref()?.get(key)))
                && claim_selector.iter().all(|selector| match seed.cluster_id() {
                    // Not known yet is neither a match nor a mismatch.
                    None if selector.keys().any(|key| is_discovered(key)) => !self.is_new,
                    _ => selector.accepts(|key| claim(seed, key)),
                })
        };
        self.spec.predicates.is_empty() || self.spec.predicates.iter().any(holds)
    }

    /// Whether the seed is to be chosen last, or `None` if it is not to be at all.
    fn taints(&mut self, seed: &Seed) -> Option<bool> {
        let mut is_shunned = false;
        for taint in &seed.spec.taints {
            match (self.tolerates(self.spec.tolerations.iter(), taint, added(taint, seed)), taint.effect) {
                (true, _) => {}
                (false, Effect::PreferNoSelect) => is_shunned = true,
                (false, Effect::NoSelectIfNew) if !self.is_new => {}
                (false, _) => return None,
            }
        }
        if let Some(lost) =
            condition::find(seed.conditions(), REACHABLE).filter(|condition| condition.status == "False")
        {
            // Only a toleration that names it, and runs out, evicts a seed for that.
            let mut named = self
                .spec
                .tolerations
                .iter()
                .filter(|toleration| toleration.key == Taint::UNREACHABLE)
                .peekable();
            let taint = Taint { key: Taint::UNREACHABLE.to_owned(), ..Taint::default() };
            let evicts = named.peek().is_some() && named.clone().all(|it| it.toleration_seconds.is_some());
            let since = to_the_second(lost.last_transition_time.0 + SignedDuration::from_nanos(1));
            let any_effect: Vec<_> = named
                .map(|toleration| Toleration { effect: None, operator: Match::Exists, ..toleration.clone() })
                .collect();
            if evicts && !self.tolerates(any_effect.iter(), &taint, Some(since)) {
                return None;
            }
            is_shunned = true;
        }
        Some(is_shunned)
    }

    fn tolerates<'t>(
        &mut self,
        tolerations: impl Iterator<Item = &'t Toleration>,
        taint: &Taint,
        added: Option<Time>,
    ) -> bool {
        let matching = tolerations.filter(|toleration| {
            toleration.effect.is_none_or(|effect| effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && (toleration.operator == Match::Exists || toleration.value == taint.value)
        });
        // A taint whose time is not known yet has only just been added.
        let from = added.map(|it| it.0);
        let ends = matching.map(|toleration| {
            let end = from
                .zip(toleration.toleration_seconds)
                .and_then(|(from, seconds)| from.checked_add(SignedDuration::from_secs(seconds)).ok());
            end.unwrap_or(Timestamp::MAX)
        });
        let Some(end) = ends.max().filter(|end| *end > self.now) else { return false };
        if end < self.expiry.unwrap_or(Timestamp::MAX) {
            *self.expiry = Some(end);
        }
        true
    }
}
