//! How far a seed is from what is asked of it.

use sower_proto::{
    Installation, InstallationSpec, MetaExt, Reason, Release, Seed,
    condition::{Phase, Verdict},
    ready, reconciling,
};

use crate::{
    Index, Plan, Store, content, gate, resolve,
    store::StoreExt,
    verdicts::{in_use, installation, is_as_planned, out_of_reach, pending, removing},
};

/// How far the seed is from what the sources of `planned` ask for.
pub(crate) fn progress(
    name: &str,
    planned: &InstallationSpec,
    plan: &Plan,
    present: &Store<Installation>,
) -> Verdict {
    let gated = plan.gated.get(name).map(|verdict| verdict.about(&planned.name));
    or_gated(delivery(name, planned, plan, present), gated)
}

pub(crate) fn or_gated(delivered: Verdict, gated: Option<Verdict>) -> Verdict {
    gated.filter(|gated| gated.phase >= delivered.phase).unwrap_or(delivered)
}

/// How far the seed is from the release that it is to run now.
pub(crate) fn delivery(
    name: &str,
    planned: &InstallationSpec,
    plan: &Plan,
    present: &Store<Installation>,
) -> Verdict {
    let verdict = match present.get(name) {
        Some(Ok(present)) if present.metadata.is_deleting() => match installation(present) {
            _ if planned.is_wanted() => {
                reconciling!(Recreating, "it was deleted while wanted, and is made again once it can be")
            }
            verdict if verdict.phase == Phase::Ready || verdict == pending() => {
                reconciling!(Removing, "it is being uninstalled")
            }
            verdict => verdict,
        },
        Some(Ok(_)) if planned.is_unwanted() => plan.holds.get(name).cloned().unwrap_or_else(removing),
        Some(Ok(present)) if is_as_planned(present, planned) => installation(present),
        _ => pending(),
    };
    verdict.about(&planned.name)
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
        .unwrap_or_else(|| ready!(Installed, ""))
}

/// How an Installation stands, without a plan of its seed.
pub(crate) fn installed(installation: &Installation, index: &Index) -> Verdict {
    let seed = index.seeds.read(&installation.spec.seed_name);
    let release = installation.spec.wanted();
    let is_current = |release: &Release| {
        resolve::revision(&release.package, index).is_ok_and(|(name, newest)| {
            *name == release.revision
                || index
                    .seed(installation.spec.subject())
                    .is_some_and(|seed| content::is_same_in(newest, release, seed))
        })
    };
    match seed.and_then(|seed| out_of_reach(seed)) {
        Some(away) => away,
        None if installation.spec.is_unwanted() => (gate::removal::held(&installation.spec))
            .or_else(|| in_use(installation))
            .unwrap_or_else(removing),
        None if !release.is_none_or(is_current) && !installation.spec.pinned && !installation.is_let_go() => {
            pending()
        }
        None => or_gated(self::installation(installation), gate::held_back(&installation.spec, index)),
    }
}
