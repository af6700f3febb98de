//! How a ModuleSet or a ModuleTemplate stands.

use std::{collections::BTreeMap, sync::Arc};

use sower_proto::{
    ConditionReason, Counts, Installation, MetaExt, ModuleSet, ModuleSetStatus, ModuleStatus, ModuleTemplate,
    ModuleUse, Reason, Reported, Seed, State,
    condition::{Phase, Verdict},
    ready, reconciling, stalled, version,
};

use super::{
    choose::{Chosen, Decision, check_default, choose, is_deleting},
    unknown_choice,
};
use crate::{
    Aggregates, Index, Plan, Plans, Problem, Store, aggregate::Part, progress, resolve, store::StoreExt,
    verdicts,
};

/// How a ModuleSet stands, and its status but for the conditions.
pub fn set(set: &ModuleSet, index: &Index, plans: &Plans) -> (Verdict, ModuleSetStatus) {
    let (name, seed_name) = (set.metadata.name(), &set.spec.seed_name);
    let before = set.status.clone().unwrap_or_default();
    let mut status =
        ModuleSetStatus { choice: before.choice.clone().filter(|_| set.spec.self_service), ..before };
    if let Some(paused) = verdicts::paused(&set.metadata) {
        return (paused, status);
    }
    let is_deleting = set.metadata.is_deleting();
    let (modules, own) = match seed(set, index) {
        Ok(seed) => {
            let serving = index.sets.serving(seed_name).and_then(|it| it.metadata.name.as_deref());
            let taken = serving.filter(|other| *other != name && !is_deleting).map(|other| {
                stalled!(SeedTaken, "Seed {seed_name} has the ModuleSet {other}, and may have only one")
            });
            let leaving = (seed.is_leaving() && !is_deleting)
                .then(|| reconciling!(SeedLeaving, "Seed {seed_name} is leaving"));
            let wants = taken.is_none() && leaving.is_none() && !is_deleting;
            let chosen = if wants { choose(set, seed, index) } else { Vec::new() };
            let away =
                verdicts::out_of_reach(seed).map(|verdict| verdict.about(&format!("Seed {seed_name}")));
            let unknown = (wants && set.choice().is_none()).then(|| unread(seed));
            (modules(set, &chosen, &plans.of(seed, index), index), taken.or(away).or(leaving).or(unknown))
        }
        Err(why) => (Vec::new(), Some(why)),
    };
    let own = own.map(|verdict| (state(&verdict), verdict));
    let all = own
        .into_iter()
        .chain(modules.iter().map(|(module, verdict)| (module.state, verdict.about(&module.name))));
    let mut all: Vec<_> = all.filter(|(state, _)| *state > State::Unmanaged).collect();
    all.sort_by_key(|(state, _)| std::cmp::Reverse(*state));
    let worst = all.first().map_or(State::Ready, |(state, _)| State::Processing.max(*state));
    let verdict = Verdict::worst(all.into_iter().map(|(_, verdict)| verdict));
    let verdict = match verdict {
        Some(verdict) if is_deleting => verdict.about("the deletion waits"),
        Some(verdict) => verdict,
        None => {
            ready!(Installed, "{0} of {0} modules ready", modules.len())
        }
    };
    if matches!(worst, State::Ready | State::Warning) && !is_deleting {
        status.active_channel = set.choice().map(|choice| choice.channel.clone());
    }
    status.state = Some(if is_deleting { State::Deleting } else { worst });
    status.modules = modules.into_iter().map(|(module, _)| module).collect();
    (verdict, status)
}

fn seed<'a>(set: &ModuleSet, index: &'a Index) -> Result<&'a Arc<Seed>, Verdict> {
    let name = &set.spec.seed_name;
    let seed =
        index.seeds.get(name).ok_or_else(|| stalled!(SeedMissing, "there is no Seed {name}; add it"))?;
    seed.as_ref().map_err(|unreadable| unreadable.verdict().about(&format!("Seed {name}")))
}

/// Why the seed's choice is not known. The Seed's status has it if its copy cannot be kept.
fn unread(seed: &Seed) -> Verdict {
    seed.verdict()
        .filter(|verdict| verdict.reason == ConditionReason::SelfServiceFailed)
        .unwrap_or_else(unknown_choice)
}

fn state(verdict: &Verdict) -> State {
    match verdict.phase {
        Phase::Ready => State::Ready,
        Phase::Reconciling => State::Processing,
        Phase::Stalled if verdict.code().is_warning() => State::Warning,
        Phase::Stalled => State::Error,
    }
}

/// The modules that the set lists, and those of its own that are still on the seed.
fn modules(
    set: &ModuleSet,
    chosen: &[Chosen<'_>],
    plan: &Plan,
    index: &Index,
) -> Vec<(ModuleStatus, Verdict)> {
    let present = index.installations.on(&set.spec.seed_name);
    let mut all = BTreeMap::<&str, Vec<_>>::new();
    for (name, spec) in &plan.installations {
        let is_shown = |module: &&ModuleUse| {
            set.metadata.name.as_ref() == Some(&module.set)
                && (!module.mandatory
                    || spec.is_unwanted()
                    || chosen.iter().any(|c| c.name == module.name && c.listed.is_some()))
        };
        spec.module
            .iter()
            .filter(is_shown)
            .for_each(|module| all.entry(&module.name).or_default().push(name));
    }
    for chosen in chosen.iter().filter(|it| it.listed.is_some()) {
        all.entry(chosen.name).or_default();
    }
    let one = |(name, installations): (&str, Vec<&String>)| {
        let decision = chosen.iter().find(|chosen| chosen.name == name).map(|it| &it.decision);
        let (state, verdict) = module(decision, &installations, plan, present);
        let own = installations.iter().filter(|key| plan.installations[**key].as_module().is_some());
        let own =
            own.max_by_key(|key| plan.installations[**key].is_wanted()).filter(|_| state != State::Unmanaged);
        let spec = own.map(|key| &plan.installations[*key]);
        let running = own.and_then(|key| present.read(key)?.status.as_ref()?.version.clone());
        let status = ModuleStatus {
            name: name.to_owned(),
            version: running.or_else(|| spec?.release.as_ref()?.version.clone()),
            channel: spec.and_then(|spec| spec.module.as_ref()?.channel.clone()),
            state,
            message: if state == State::Ready { String::new() } else { verdict.message.clone() },
        };
        (status, verdict)
    };
    all.into_iter().map(one).collect()
}

fn module(
    decision: Option<&Decision>,
    installations: &[&String],
    plan: &Plan,
    present: &Store<Installation>,
) -> (State, Verdict) {
    let mut installations = installations.to_vec();
    // The default resource waits for the module, and going it is the other way round.
    installations.sort_by_key(|key| {
        plan.installations[*key].as_module().is_some() == plan.installations[*key].is_unwanted()
    });
    let is_wanted = installations.iter().any(|key| plan.installations[*key].is_wanted());
    let progress =
        installations.iter().map(|name| progress::progress(name, &plan.installations[*name], plan, present));
    let is_skipped = match decision {
        Some(Decision::Install { module, .. }) => plan.passed_over.contains(&module.object_name()),
        other => matches!(other, Some(Decision::Skipped)),
    };
    let conflict = match decision {
        _ if is_skipped && installations.is_empty() => {
            return (State::Unmanaged, ready!(Skipped, "its Seed skips it, or is ejected"));
        }
        _ if is_skipped => None,
        Some(Decision::Install { module, .. }) if plan.excepted.contains(&module.object_name()) => None,
        Some(Decision::Install { module, .. })
            if plan
                .installations
                .get(&module.object_name())
                .is_none_or(|spec| spec.wanted() != module.release.as_ref()) =>
        {
            let is_conflict = |problem: &&Problem| {
                problem.add_on.as_ref() == Some(&module.name)
                    && matches!(
                        problem.verdict.code(),
                        ConditionReason::ConflictingWants | ConditionReason::Overruled
                    )
            };
            let problem = plan.problems.iter().find(is_conflict);
            Some(problem.map_or_else(verdicts::pending, |it| it.verdict.clone()))
        }
        Some(Decision::Keep(why) | Decision::Withhold(why)) => Some(why.clone()),
        Some(Decision::Unmanaged) if installations.is_empty() => {
            return (State::Unmanaged, ready!(Unmanaged, "sower has let go of it"));
        }
        _ => None,
    };
    let all = conflict.into_iter().chain(progress).map(|verdict| (state(&verdict), verdict));
    let worst = all.reduce(|worst, next| if next.0 > worst.0 { next } else { worst });
    match worst.unwrap_or_else(|| (State::Processing, verdicts::pending())) {
        (State::Processing, why) if decision.is_none() && !is_wanted => (State::Deleting, why),
        worst => worst,
    }
}

/// How a ModuleTemplate stands over all seeds.
pub fn template(template: &ModuleTemplate, fleet: &Aggregates) -> (Verdict, Counts) {
    let (index, name, spec) = (&fleet.index, template.metadata.name(), &template.spec);
    let seeds = fleet.tally(&Reason::new(super::Modules::TEMPLATE, name), Part::Seeds);
    let counts = seeds.counts();
    if is_deleting(template) {
        let is_ours =
            |it: &Arc<Installation>| it.spec.as_module().is_some_and(|module| module.template == name);
        let first =
            index.installations.load_all().take_while(|_| counts.total > 0).find(is_ours).map(|first| {
                match first.spec.is_wanted() {
                    true => reconciling!(InUse, "it has no later version to go on to"),
                    false => progress::installed(&first, index),
                }
                .about(&format!("Seed {}", first.spec.seed_name))
            });
        return (verdicts::deletion_waits(first.as_ref(), counts.total), Counts { ready: 0, ..counts });
    }
    let verdict = (version(&spec.version).err().map(|why| stalled!(InvalidTemplate, "{why}")))
        .or_else(|| check_default(&spec.default_resource.as_ref().filter(|it| !it.is_empty())?.0).err())
        .or_else(|| resolve::revision(&spec.install.package, index).err())
        .or_else(|| seeds.worst())
        .unwrap_or_else(|| ready!(Published, "{0} of {0} seeds ready", counts.total));
    (verdict, counts)
}
