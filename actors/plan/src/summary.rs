//! How each object stands, from the plan and the Installations.

use sower_proto::{
    Configuration, Counts, Installation, InstallationSpec, MetaExt, Reason, Reported, Seed,
    condition::{Phase, Verdict},
    ready,
};

use crate::{
    AddedObject, Aggregates, Baseline, Consumer, Index, Modules, Plan, Selection, Store,
    aggregate::{Part, Share},
    baseline, demand,
    placing::{self, is_tenant},
    progress::{delivery, installed, share},
    resolve,
    store::{EntryExt, StoreExt},
    verdicts::{count, is_as_planned},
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

/// The names of the Installations whose next status is all that a seed waits for. `None` if it waits for anything else.
pub fn unreported(plan: &Plan, present: &Store<Installation>) -> Option<Vec<String>> {
    let own = plan.installations.iter().filter(|(_, spec)| spec.consumer.is_none());
    let unready = own.filter(|(name, spec)| delivery(name, spec, plan, present).phase != Phase::Ready);
    let lacks_only_status = |(name, spec): (&String, &InstallationSpec)| {
        let found = present.read(name).filter(|it| it.verdict().is_none() && !it.metadata.is_deleting())?;
        (spec.is_wanted() && is_as_planned(found, spec)).then(|| name.clone())
    };
    unready.map(lacks_only_status).collect::<Option<_>>().filter(|_| plan.problems.is_empty())
}

/// What the seed `name` adds to the summaries of all source objects. It has a `plan` unless it is missing or cannot be read.
pub(crate) fn shares(
    name: &str,
    plan: Option<&Plan>,
    present: &Store<Installation>,
    index: &Index,
) -> Vec<Share> {
    let mut all = Vec::new();
    if let Some(entry) = index.seeds.get(name).filter(|entry| !entry.iter().any(|seed| seed.is_leaving())) {
        let configurations = index.configurations.readable_by_key().filter(|(_, configuration)| {
            configuration.spec.seed_selector.matches(entry.metadata().labels.as_ref()) == Ok(true)
        });
        let added = index.added.iter().flat_map(|(kind, objects)| {
            let selects =
                |object: &AddedObject| entry.iter().any(|it| !matches!(object.selects(it), Selection::No(_)));
            objects.readable_by_key().filter(move |it| selects(it.1)).map(|(name, _)| Reason::new(kind, name))
        });
        for reason in configurations.map(|(name, _)| Reason::new(Baseline::KIND, name)).chain(added) {
            let verdict = match (entry, plan) {
                (Ok(seed), Some(plan)) => share(&reason, None, seed, plan),
                (Err(unreadable), _) => unreadable.verdict(),
                (Ok(_), None) => continue,
            };
            all.push(Share::new(reason, Part::Seeds, name, &verdict));
        }
    }
    for installation in present.readable() {
        let registrations =
            installation.spec.extensions.iter().map(|it| Reason::new(Reason::REGISTRATION, &it.registration));
        let template = installation.spec.as_module().map(|it| Reason::new(Modules::TEMPLATE, &it.template));
        let share = |reason| Share::new(reason, Part::Seeds, name, &installed(installation, index));
        all.extend(registrations.chain(template).map(share));
    }
    if let Some((seed, plan)) = index.seed(name).zip(plan) {
        all.extend(demand::status::shares(seed, plan));
        all.extend(index.rules.all.readable().flat_map(|rule| demand::rule_status::shares(rule, seed, plan)));
        all.extend(
            index.assignments.readable().flat_map(|it| placing::status::shares(it, seed, plan, index)),
        );
    }
    all
}

/// How a Configuration stands over all seeds.
pub fn configuration(configuration: &Configuration, fleet: &Aggregates) -> (Verdict, Counts) {
    let (spec, index) = (&configuration.spec, &fleet.index);
    if let Err(why) = spec.seed_selector.check() {
        return (baseline::broken_selector(&why), Counts::default());
    }
    let (of_seeds, counts) = over_seeds(&Reason::new(Baseline::KIND, configuration.metadata.name()), fleet);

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

/// Whether a Registration or a ModuleTemplate has any Installation.
pub fn is_installed(reason: &Reason, fleet: &Aggregates) -> bool {
    fleet.tally(reason, Part::Seeds).counts().total > 0
}

/// How all that a Configuration, or an object of an added source, wants stands on the seeds that it selects.
pub fn over_seeds(reason: &Reason, fleet: &Aggregates) -> (Verdict, Counts) {
    let tally = fleet.tally(reason, Part::Seeds);
    let counts = tally.counts();
    (tally.worst().unwrap_or_else(|| ready!(Installed, "{0} of {0} seeds ready", counts.total)), counts)
}
