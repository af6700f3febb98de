//! How each object stands, from the plan and the Installations.

use sower_proto::{
    Configuration, Counts, Installation, InstallationSpec, MetaExt, Reason, Seed, condition::Verdict, ready,
};

use crate::{
    AddedObject, Baseline, Consumer, Entry, Index, Plan, Plans, Selection, Store, baseline,
    placing::is_tenant,
    progress::{delivery, share},
    resolve,
    store::EntryExt,
    verdicts::count,
};
pub use crate::{
    demand::{
        rule_status::{RuleSummary, rule},
        status::{ConsumerSummary, consumer, registration},
    },
    modules::status::{set, template},
    placing::status::assignment,
    verdicts::{hub_behind, in_use, installation, no_cluster, out_of_reach, paused, unnamed_cluster},
};

/// How a reachable seed stands. What its consumers and the tenants outside `sower_ns` ask for is their own
/// affair, until it is leaving.
pub fn seed(seed: &Seed, plan: &Plan, present: &Store<Installation>, sower_ns: &str) -> (Verdict, Counts) {
    let is_tenants = |spec: &InstallationSpec| {
        spec.is_wanted() && spec.reasons.iter().all(|reason| is_tenant(reason, sower_ns))
    };
    let planned = plan.installations.iter().filter(|(_, spec)| spec.consumer.is_none() || seed.is_leaving());
    // A seed that is healthy at what the gate has given it has nothing to answer for.
    let planned = planned.map(|(name, spec)| (delivery(name, spec, plan, present), is_tenants(spec)));
    let unreadable = present.iter().filter_map(|(name, entry)| {
        Some((entry.as_ref().err()?.verdict().about(&format!("Installation {name}")), false))
    });
    let (installations, of_tenants): (Vec<_>, Vec<_>) = planned.chain(unreadable).unzip();
    let counts = count(&installations);
    let own = installations.into_iter().zip(of_tenants).filter(|it| !it.1).map(|it| it.0);
    let problems = plan.problems.iter().filter_map(|problem| match &*problem.of.kind {
        Consumer::SHOOT | Consumer::BUCKET | Consumer::ENTRY => None,
        _ if is_tenant(&problem.of, sower_ns) || (problem.of.is_rule() && !seed.is_leaving()) => None,
        "Seed" => Some(problem.verdict.clone()),
        _ => Some(problem.verdict.about(&problem.of.to_string())),
    });
    let verdict = Verdict::worst(problems.chain(own))
        .unwrap_or_else(|| ready!(Installed, "{} of {} installations ready", counts.ready, counts.total));
    (verdict, counts)
}

/// How a Configuration stands over all seeds.
pub fn configuration(configuration: &Configuration, index: &Index, plans: &Plans) -> (Verdict, Counts) {
    let spec = &configuration.spec;
    if let Err(why) = spec.seed_selector.check() {
        return (baseline::broken_selector(&why), Counts::default());
    }
    let reason = Reason::new(Baseline::KIND, configuration.metadata.name());
    let selects = |seed: &Entry<Seed>| {
        let metadata = seed.metadata();
        spec.seed_selector.matches(metadata.labels.as_ref()) == Ok(true)
    };
    let (of_seeds, counts) = over_seeds(&reason, selects, index, plans);

    // These hold on every seed, and are worth saying before there is any.
    let (wants, doubts) = baseline::wants(spec);
    let packages =
        wants.installs.iter().filter_map(|install| resolve::revision(&install.package, index).err());
    let of_seeds =
        match counts.total == 0 && !index.seeds.is_empty() && spec.seed_selector.keys().next().is_some() {
            true => ready!(Installed, "{}; no Seed matches {}", of_seeds.message, spec.seed_selector),
            false => of_seeds,
        };
    (Verdict::worst(doubts.into_iter().map(|it| it.1).chain(packages)).unwrap_or(of_seeds), counts)
}

/// How an object of an added source stands over all seeds.
pub fn added(id: &Reason, object: &AddedObject, index: &Index, plans: &Plans) -> Verdict {
    let selects =
        |seed: &Entry<Seed>| seed.iter().any(|seed| !matches!(object.selects(seed), Selection::No(_)));
    over_seeds(id, selects, index, plans).0
}

/// How all that `reason` wants stands on the seeds that it `selects`.
fn over_seeds(
    reason: &Reason,
    selects: impl Fn(&Entry<Seed>) -> bool,
    index: &Index,
    plans: &Plans,
) -> (Verdict, Counts) {
    let selected = index.seeds.iter().filter(|seed| selects(seed.1)).filter_map(|(name, entry)| {
        let verdict = match entry {
            Ok(seed) if seed.is_leaving() => return None,
            Ok(seed) => share(reason, None, seed, &plans.of(seed, index)),
            Err(unreadable) => unreadable.verdict(),
        };
        Some(verdict.about(&format!("Seed {name}")))
    });
    let seeds: Vec<_> = selected.collect();
    let counts = count(&seeds);
    let all_ready = || ready!(Installed, "{0} of {0} seeds ready", counts.total);
    (Verdict::worst(seeds).unwrap_or_else(all_ready), counts)
}
