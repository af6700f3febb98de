//! How a DemandRule stands over all seeds.

use sower_proto::{
    ConditionReason, Counts, MetaExt, Seed, Where,
    condition::{Phase, Verdict},
    ready, stalled,
};

use crate::{
    Aggregates, Plan,
    aggregate::{Part, Share},
    baseline::broken_selector,
    rules::RuleInfo,
    store::StoreExt,
    verdicts,
};

/// What a DemandRule's status should say.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RuleSummary {
    /// Its `Ready`.
    pub overall: Verdict,
    /// Its `Served`. What one tenant cannot have is no fault of the rule, and so is apart.
    pub served: Verdict,
    /// The seeds on which it has an extension, or cannot say what it wants.
    pub seeds: Counts,
}

fn is_refusal(verdict: &Verdict) -> bool {
    matches!(
        verdict.code(),
        ConditionReason::NoProvider | ConditionReason::NotGranted | ConditionReason::ResourceGone
    )
}

/// What `seed` cannot give the objects of `rule`, and how the rule stands there.
pub(crate) fn shares(rule: &RuleInfo, seed: &Seed, plan: &Plan) -> Vec<Share> {
    if rule.selects(seed) == Ok(false) {
        return Vec::new();
    }
    let reason = rule.reason();
    let share = |part, verdict: &Verdict| Share::new(reason.clone(), part, seed.metadata.name(), verdict);
    let (refusals, faults): (Vec<_>, Vec<_>) =
        plan.problems_of(&reason, None).map(|it| &it.verdict).partition(|it| is_refusal(it));
    let mut all: Vec<_> = refusals.into_iter().map(|verdict| share(Part::Problems, verdict)).collect();
    let own = || plan.installations.iter().filter(|(_, spec)| spec.reasons.contains(&reason));
    if !faults.is_empty() || own().next().is_some() {
        let unready = own().filter_map(|(name, _)| plan.unready.get(name));
        let worst = faults.into_iter().chain(unready).min_by_key(|it| std::cmp::Reverse(it.phase)).cloned();
        let verdict = verdicts::out_of_reach(seed).or(worst).unwrap_or_else(|| ready!(Installed, ""));
        all.push(share(Part::Seeds, &verdict));
    }
    all
}

/// `None` while the hub's objects are still being read, as after each start.
pub fn rule(rule: &RuleInfo, fleet: &Aggregates) -> Option<RuleSummary> {
    let index = &fleet.index;
    let broken = rule.rule.spec.seed_selector.check().err().map(|why| broken_selector(&why));
    let (mut fault, mut unserved) = (rule.fault().cloned().or(broken), Vec::new());
    // Its objects may take their types from another rule's.
    if index.rules.all.readable().any(|it| it.reads(Where::Hub) && index.rules.askers_of(it).is_none()) {
        return None;
    }
    if rule.reads(Where::Hub) {
        let askers = index.rules.askers_of(rule)?;
        let failed = askers.all().filter(|(_, ask)| !ask.seeds.is_empty()).filter_map(|(key, ask)| {
            Some(stalled!(ExpressionFailed, "{}: {}", rule.title(&ask.shown(key)), ask.fault.as_ref()?))
        });
        fault = fault.or_else(|| askers.unknown.clone()).or_else(|| Verdict::worst(failed));
        unserved.extend(askers.all().filter_map(|(key, ask)| {
            let seed = ask.seeds.iter().find(|seed| !seed.is_empty() && !index.seeds.contains_key(*seed))?;
            Some(stalled!(SeedMissing, "{}: there is no Seed {seed}", rule.title(&ask.shown(key))))
        }));
    }
    let [refusals, seeds] = [Part::Problems, Part::Seeds].map(|part| fleet.tally(&rule.reason(), part));
    let (counts, unserved) = (seeds.counts(), unserved.into_iter().map(|verdict| (verdict, 1)));
    let served = Verdict::worst_among(unserved.chain(refusals.first_unready()))
        .unwrap_or_else(|| ready!(Served, "each object can have what it asks for"));
    let besides = if served.phase == Phase::Ready { String::new() } else { format!("; {}", served.message) };
    let fault =
        fault.map(|why| Verdict::stalled(why.reason, why.message + "; no extension is removed meanwhile"));
    let overall = fault.or_else(|| seeds.worst()).unwrap_or_else(|| match counts.total {
        0 => ready!(Installed, "no seed has an extension for it{besides}"),
        total => ready!(Installed, "{total} of {total} seeds ready{besides}"),
    });
    Some(RuleSummary { overall, served, seeds: counts })
}
