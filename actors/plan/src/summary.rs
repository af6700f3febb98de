//! How a seed or a baseline stands, from its plan and its Installations.

use sower_proto::{
    Configuration, Counts, Installation, InstallationSpec, ObjectMeta, Reason, Reported, Seed,
    condition::{self, Phase, Verdict},
    names::{self, PAUSED_ANNOTATION},
};

use crate::{Baseline, Index, Plan, Planner, Store, baseline, resolve};

/// What an Installation's status says of its present spec.
pub fn installation(installation: &Installation) -> Verdict {
    installation.verdict().unwrap_or_else(pending)
}

/// What a Seed or an Installation says while it is paused.
pub fn paused(metadata: &ObjectMeta) -> Option<Verdict> {
    let what = if metadata.deletion_timestamp.is_some() { "its deletion waits" } else { "nothing is done" };
    let message = format!("it is paused, and {what} until the annotation {PAUSED_ANNOTATION} is removed");
    names::is_set(metadata, PAUSED_ANNOTATION).then(|| Verdict::reconciling("Paused", message))
}

fn pending() -> Verdict {
    Verdict::reconciling("Pending", "waiting to be delivered")
}

/// How far the seed is from `planned`.
fn progress(name: &str, planned: &InstallationSpec, plan: &Plan, present: &Store<Installation>) -> Verdict {
    let verdict = match present.get(name) {
        Some(Ok(present)) if present.metadata.deletion_timestamp.is_some() => match installation(present) {
            _ if !planned.reasons.is_empty() => Verdict::reconciling(
                "Recreating",
                "it was deleted while wanted, and is made again once it can be",
            ),
            verdict if verdict.phase == Phase::Ready => pending(),
            verdict => verdict,
        },
        Some(Ok(_)) if planned.reasons.is_empty() => {
            let waits =
                || Verdict::reconciling("Removing", "nothing wants it; it is removed after the grace period");
            plan.holds.get(name).cloned().unwrap_or_else(waits)
        }
        Some(Ok(present)) if present.spec.release == planned.release => installation(present),
        _ => pending(),
    };
    verdict.about(&planned.name)
}

/// How a reachable seed stands.
pub fn seed(plan: &Plan, present: &Store<Installation>) -> (Verdict, Counts) {
    let planned = plan.installations.iter().map(|(name, spec)| progress(name, spec, plan, present));
    let unreadable = present.iter().filter_map(|(name, entry)| {
        entry.as_ref().err().map(|unreadable| unreadable.verdict().about(&format!("Installation {name}")))
    });
    let installations: Vec<_> = planned.chain(unreadable).collect();
    let counts = count(&installations);
    let problems = plan.problems.iter().map(|problem| problem.verdict.about(&problem.of.to_string()));
    let verdict = Verdict::worst(problems.chain(installations)).unwrap_or_else(|| {
        Verdict::ready("Installed", format!("{0} of {0} installations ready", counts.total))
    });
    (verdict, counts)
}

/// How a Configuration stands over all seeds.
pub fn configuration(configuration: &Configuration, planner: &Planner, index: &Index) -> (Verdict, Counts) {
    let spec = &configuration.spec;
    if let Err(why) = spec.seed_selector.check() {
        return (baseline::broken_selector(&why), Counts::default());
    }
    let name = configuration.metadata.name.clone().unwrap_or_default();
    let reason = Reason { kind: Baseline::KIND.to_owned(), name };
    let selected = index.seeds.iter().filter_map(|(name, entry)| {
        let metadata = entry.as_ref().map_or_else(|unreadable| &unreadable.metadata, |seed| &seed.metadata);
        if spec.seed_selector.matches(metadata.labels.as_ref()) != Ok(true) {
            return None;
        }
        let verdict = match entry {
            Ok(seed) if seed.is_leaving() => return None,
            Ok(seed) => share(&reason, seed, &planner.plan(seed, index), index.installations.on(name)),
            Err(unreadable) => unreadable.verdict(),
        };
        Some(verdict.about(&format!("Seed {name}")))
    });
    let seeds: Vec<_> = selected.collect();
    let counts = count(&seeds);

    // These hold on every seed, and are worth saying before there is any.
    let (wants, doubts) = baseline::wants(spec);
    let packages =
        wants.installs.iter().filter_map(|install| resolve::revision(&install.package, index).err());
    let verdict = Verdict::worst(doubts.into_iter().chain(packages))
        .or_else(|| Verdict::worst(seeds))
        .unwrap_or_else(|| Verdict::ready("Installed", format!("{0} of {0} seeds ready", counts.total)));
    (verdict, counts)
}

/// How the part of `plan` that `reason` wants stands.
fn share(reason: &Reason, seed: &Seed, plan: &Plan, present: &Store<Installation>) -> Verdict {
    if let Some(paused) = paused(&seed.metadata) {
        return paused;
    }
    match condition::find(seed.conditions(), condition::REACHABLE) {
        None => return Verdict::reconciling("Pending", "waiting for its worker to reach it"),
        Some(reachable) if reachable.status != "True" => {
            return Verdict::stalled(&reachable.reason, &reachable.message);
        }
        Some(_) => {}
    }
    let problems = plan.problems.iter().filter(|problem| problem.of == *reason);
    let installations = plan.installations.iter().filter(|(_, spec)| spec.reasons.contains(reason));
    let verdicts = problems
        .map(|problem| problem.verdict.clone())
        .chain(installations.map(|(name, spec)| progress(name, spec, plan, present)));
    verdicts
        .reduce(|worst, next| if next.phase > worst.phase { next } else { worst })
        .unwrap_or_else(|| Verdict::ready("Installed", ""))
}

fn count(verdicts: &[Verdict]) -> Counts {
    let ready = verdicts.iter().filter(|verdict| verdict.phase == Phase::Ready).count();
    Counts { total: verdicts.len(), ready }
}
