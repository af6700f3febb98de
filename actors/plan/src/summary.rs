//! How each object stands, from the plan and the Installations.

use sower_proto::{
    ConditionReason, Configuration, Counts, Installation, InstallationSpec, ObjectMeta, Reason, Release,
    Reported, Seed,
    condition::{self, Phase, Verdict},
    names::{self, PAUSED_ANNOTATION},
};

use crate::{
    AddedObject, Baseline, Consumer, Entry, Index, Plan, Plans, Selection, Store, baseline, gate,
    placing::is_tenant, resolve,
};
pub use crate::{
    demand::standing::{ConsumerStanding, consumer, registration},
    modules::standing::{set, template},
    placing::standing::assignment,
};

/// What an Installation's status says of its present spec.
pub fn installation(installation: &Installation) -> Verdict {
    installation.verdict().unwrap_or_else(pending)
}

/// What a Seed or an Installation says while it is paused.
pub fn paused(metadata: &ObjectMeta) -> Option<Verdict> {
    let what = if metadata.deletion_timestamp.is_some() { "its deletion waits" } else { "nothing is done" };
    let message = format!("it is paused, and {what} until the annotation {PAUSED_ANNOTATION} is removed");
    names::is_set(metadata, PAUSED_ANNOTATION).then(|| Verdict::reconciling(ConditionReason::Paused, message))
}

/// What a Seed says whose spec does not say which cluster it is. One that has reached the hub without saying so goes on.
pub fn no_cluster(seed: &Seed) -> Option<Verdict> {
    match (&seed.spec.kubeconfig, seed.spec.hub) {
        (Some(_), true) => Some(Verdict::stalled(
            ConditionReason::NoCluster,
            "it has both spec.kubeconfig and spec.hub; take one out",
        )),
        (None, false) if seed.cluster_id().is_none() => Some(unnamed_cluster()),
        _ => None,
    }
}

/// What one says that has neither `kubeconfig` nor `hub`.
pub fn unnamed_cluster() -> Verdict {
    let fix = "check the Seed's name, or set spec.kubeconfig, or for the hub itself `hub: true`";
    Verdict::stalled(ConditionReason::NoCluster, format!("it names no cluster, and gets nothing; {fix}"))
}

/// What an Installation says whose record the hub does not know.
pub fn hub_behind(spec: &InstallationSpec) -> Verdict {
    let (seed, next) = (
        &spec.seed_name,
        if spec.reasons.is_empty() {
            " --uninstall` to uninstall it"
        } else {
            "` to give it the hub's release"
        },
    );
    let message = format!(
        "the seed has it from a hub that knew more than this one, as after a restore, and is left as it is; apply what \
         the hub lacks, or run `sower confirm --seed {seed}{next}"
    );
    Verdict::stalled(ConditionReason::HubBehind, message)
}

pub(crate) fn pending() -> Verdict {
    Verdict::reconciling(ConditionReason::Pending, "waiting to be delivered")
}

pub(crate) fn removing() -> Verdict {
    Verdict::reconciling(ConditionReason::Removing, "nothing wants it; it is removed after the grace period")
}

/// Why an extension that nothing wants must stay, if it was in use when the seed was last looked at.
pub fn in_use(installation: &Installation) -> Option<Verdict> {
    let required =
        condition::find(installation.conditions(), condition::REQUIRED).filter(|it| it.status == "True")?;
    Some(Verdict::reconciling(
        ConditionReason::Required,
        format!("nothing wants it, but it stays: {}", required.message),
    ))
}

/// Why nothing is delivered to `seed` for now.
pub fn out_of_reach(seed: &Seed) -> Option<Verdict> {
    let unreached = || Verdict::reconciling(ConditionReason::Pending, "waiting for its worker to reach it");
    paused(&seed.metadata).or_else(|| match condition::find(seed.conditions(), condition::REACHABLE) {
        None => Some(unreached()),
        Some(reachable) if reachable.status == "Unknown" => Some(unreached()),
        Some(reachable) if reachable.status != "True" => {
            Some(Verdict::stalled(&reachable.reason, &reachable.message))
        }
        Some(_) => None,
    })
}

/// How far the seed is from what the sources of `planned` ask for.
pub(crate) fn progress(
    name: &str,
    planned: &InstallationSpec,
    plan: &Plan,
    present: &Store<Installation>,
) -> Verdict {
    let gated = plan.gated.get(name).map(|it| it.about(&planned.name));
    or_gated(delivery(name, planned, plan, present), gated)
}

fn or_gated(delivered: Verdict, gated: Option<Verdict>) -> Verdict {
    gated.filter(|gated| gated.phase >= delivered.phase).unwrap_or(delivered)
}

/// How far the seed is from the release that it is to run now.
fn delivery(name: &str, planned: &InstallationSpec, plan: &Plan, present: &Store<Installation>) -> Verdict {
    let verdict = match present.get(name) {
        Some(Ok(present)) if present.metadata.deletion_timestamp.is_some() => match installation(present) {
            _ if !planned.reasons.is_empty() => Verdict::reconciling(
                ConditionReason::Recreating,
                "it was deleted while wanted, and is made again once it can be",
            ),
            verdict if verdict.phase == Phase::Ready || verdict == pending() => {
                Verdict::reconciling(ConditionReason::Removing, "it is being uninstalled")
            }
            verdict => verdict,
        },
        Some(Ok(_)) if planned.reasons.is_empty() => plan.holds.get(name).cloned().unwrap_or_else(removing),
        Some(Ok(present)) if is_as_planned(present, planned) => installation(present),
        _ => pending(),
    };
    verdict.about(&planned.name)
}

/// Whether what `present` says of its health is about `planned`.
pub(crate) fn is_as_planned(present: &Installation, planned: &InstallationSpec) -> bool {
    (&present.spec.release, &present.spec.extensions) == (&planned.release, &planned.extensions)
}

/// How a reachable seed stands. What its consumers and the tenants outside `home` ask for is their own
/// affair, until it is leaving.
pub fn seed(seed: &Seed, plan: &Plan, present: &Store<Installation>, home: &str) -> (Verdict, Counts) {
    let is_tenants = |spec: &InstallationSpec| {
        !spec.reasons.is_empty() && spec.reasons.iter().all(|it| is_tenant(it, home))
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
        _ if is_tenant(&problem.of, home) => None,
        "Seed" => Some(problem.verdict.clone()),
        _ => Some(problem.verdict.about(&problem.of.to_string())),
    });
    let verdict = Verdict::worst(problems.chain(own)).unwrap_or_else(|| {
        Verdict::ready(
            ConditionReason::Installed,
            format!("{} of {} installations ready", counts.ready, counts.total),
        )
    });
    (verdict, counts)
}

/// How a Configuration stands over all seeds.
pub fn configuration(configuration: &Configuration, index: &Index, plans: &Plans) -> (Verdict, Counts) {
    let spec = &configuration.spec;
    if let Err(why) = spec.seed_selector.check() {
        return (baseline::broken_selector(&why), Counts::default());
    }
    let reason = Reason::new(Baseline::KIND, configuration.metadata.name.as_deref().unwrap_or_default());
    let selects = |seed: &Entry<Seed>| {
        let metadata = seed.as_ref().map_or_else(|unreadable| &unreadable.metadata, |seed| &seed.metadata);
        spec.seed_selector.matches(metadata.labels.as_ref()) == Ok(true)
    };
    let (of_seeds, counts) = over_seeds(&reason, selects, index, plans);

    // These hold on every seed, and are worth saying before there is any.
    let (wants, doubts) = baseline::wants(spec);
    let packages =
        wants.installs.iter().filter_map(|install| resolve::revision(&install.package, index).err());
    (Verdict::worst(doubts.into_iter().map(|it| it.1).chain(packages)).unwrap_or(of_seeds), counts)
}

/// How an object of an added source stands over all seeds.
pub fn added(id: &Reason, object: &AddedObject, index: &Index, plans: &Plans) -> Verdict {
    let selects = |seed: &Entry<Seed>| seed.iter().any(|it| !matches!(object.selects(it), Selection::No(_)));
    over_seeds(id, selects, index, plans).0
}

/// How all that `reason` wants stands on the seeds that it `selects`.
fn over_seeds(
    reason: &Reason,
    selects: impl Fn(&Entry<Seed>) -> bool,
    index: &Index,
    plans: &Plans,
) -> (Verdict, Counts) {
    let selected = index.seeds.iter().filter(|it| selects(it.1)).filter_map(|(name, entry)| {
        let verdict = match entry {
            Ok(seed) if seed.is_leaving() => return None,
            Ok(seed) => share(reason, None, seed, &plans.of(seed, index)),
            Err(unreadable) => unreadable.verdict(),
        };
        Some(verdict.about(&format!("Seed {name}")))
    });
    let seeds: Vec<_> = selected.collect();
    let counts = count(&seeds);
    let all_ready =
        || Verdict::ready(ConditionReason::Installed, format!("{0} of {0} seeds ready", counts.total));
    (Verdict::worst(seeds).unwrap_or_else(all_ready), counts)
}

/// How the part of `plan` stands that `reason` wants for one guest, or for the seed itself.
pub(crate) fn share(reason: &Reason, guest: Option<&str>, seed: &Seed, plan: &Plan) -> Verdict {
    if let Some(away) = out_of_reach(seed) {
        return away;
    }
    let problems = plan.problems_of(reason, guest);
    let installations = plan.unready.iter().filter(|(name, _)| {
        let spec = &plan.installations[*name];
        spec.reasons.contains(reason) && (reason.namespace.is_none() || spec.guest.as_deref() == guest)
    });
    let verdicts = problems
        .map(|problem| problem.verdict.clone())
        .chain(installations.map(|(_, verdict)| verdict.clone()));
    verdicts
        .reduce(|worst, next| if next.phase > worst.phase { next } else { worst })
        .unwrap_or_else(|| Verdict::ready(ConditionReason::Installed, ""))
}

pub(crate) fn count(verdicts: &[Verdict]) -> Counts {
    let ready = verdicts.iter().filter(|verdict| verdict.phase == Phase::Ready).count();
    Counts { total: verdicts.len(), ready }
}

/// How an Installation stands, without a plan of its seed.
pub(crate) fn installed(installation: &Installation, index: &Index) -> Verdict {
    let seed = index.seeds.get(&installation.spec.seed_name).and_then(|seed| seed.as_ref().ok());
    let release = installation.spec.wanted();
    let is_current =
        |it: &Release| resolve::revision(&it.package, index).is_ok_and(|now| *now.0 == it.revision);
    match seed.and_then(|seed| out_of_reach(seed)) {
        Some(away) => away,
        None if installation.spec.reasons.is_empty() => (gate::removal::held(&installation.spec))
            .or_else(|| in_use(installation))
            .unwrap_or_else(removing),
        None if !release.is_none_or(is_current) && !installation.spec.pinned && !installation.is_let_go() => {
            pending()
        }
        None => or_gated(self::installation(installation), gate::standing(&installation.spec, index)),
    }
}

/// What an object says whose deletion waits for Installations that stand like this.
pub(crate) fn deletion_waits(installations: &[Verdict]) -> Verdict {
    let why =
        installations.first().map(|first| format!(", {} in all; {}", installations.len(), first.message));
    Verdict::reconciling(
        ConditionReason::InUse,
        format!("the deletion waits for its Installations{}", why.unwrap_or_default()),
    )
}

/// Nothing is installed for an object that could vanish before its Installations do.
pub(crate) fn unheld() -> Verdict {
    Verdict::reconciling(
        ConditionReason::Pending,
        "waiting for the sower without --worker-name to put its finalizer on it",
    )
}
