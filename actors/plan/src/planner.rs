//! Asks all sources, and makes one plan for a seed.

use std::collections::BTreeMap;

use sower_proto::{InstallationSpec, MetaExt, Reason, Seed, condition::Phase};

use crate::{
    Index, SeedInput,
    draft::Draft,
    gate, order, placing,
    plan::Plan,
    progress,
    sources::{SOURCES, answers},
};

/// Plans one seed.
pub fn plan(SeedInput { seed, index, fleet }: &SeedInput<'_>) -> Plan {
    let mut draft = Draft::new(seed, index, fleet);
    for (reason, answer) in answers(seed, index) {
        draft.add(&reason, answer);
    }
    // A reason of a kind that no source here gives came from another build, which may still want it.
    let foreign = |reason: &Reason| SOURCES.iter().all(|source| !source.gives(&reason.kind, index));
    let mut plan = draft.finish(|reason| !seed.is_leaving() && foreign(reason));
    let present = index.installations.on(seed.metadata.name());
    let gated = plan
        .installations
        .iter()
        .filter_map(|(name, spec)| Some((name.clone(), gate::held_back(spec, index)?)));
    plan.gated = gated.collect();
    let successors = successors(&plan, seed, index);
    order::hold(&mut plan, seed, &successors, present, index);
    plan.problems.extend(gate::window::fault(seed).into_iter().chain(placing::still_hosted(seed, fleet)));
    let progress =
        plan.installations.iter().map(|(name, spec)| (name, progress::progress(name, spec, &plan, present)));
    plan.unready = progress
        .filter(|(_, verdict)| verdict.phase != Phase::Ready)
        .map(|(name, verdict)| (name.clone(), verdict))
        .collect();
    plan
}

/// By object name: the source object that may be about to take an unwanted Installation over.
fn successors(plan: &Plan, seed: &Seed, index: &Index) -> BTreeMap<String, Reason> {
    let next_owner = |spec: &InstallationSpec| {
        // A Seed that is leaving still keeps the extensions that the hub's objects may need there.
        let counts = |of: &&Reason| !seed.is_leaving() || of.is_rule() || of.kind == Reason::REGISTRATION;
        plan.unsure.iter().chain(&plan.may_want).filter(counts).find(|of| {
            let mut sources = SOURCES.iter().filter(|source| source.gives(&of.kind, index));
            sources.any(|source| source.may_want(of, spec, seed, index))
        })
    };
    let unwanted = (plan.installations.iter())
        .filter(|(name, spec)| spec.is_unwanted() && !plan.passed_over.contains(*name));
    unwanted.filter_map(|(name, spec)| Some((name.clone(), next_owner(spec)?.clone()))).collect()
}
