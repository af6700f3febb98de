//! What the index says of the other Installations on a seed, as far as one pass needs it. No I/O.

use std::collections::HashSet;

use sower_plan::{Index, PackageInfo, StoreExt};
use sower_proto::{
    Installation, InstallationSpec, ModuleUse, Release, Reported,
    condition::{self, APPLIED},
};

use crate::{
    cache::Snapshot,
    protocol::{Neighbour, Neighbours, Usage},
    renders::reads,
};

/// Those of the Installations on the cluster with this ID, of whichever Seed and replica.
pub(super) fn intents(cluster_id: &str, index: &Index) -> HashSet<String> {
    let current = index.installations.with_intents(cluster_id).filter_map(|installation| {
        let status = installation.status.as_ref()?;
        (status.observed_generation == installation.metadata.generation).then(|| status.intents.clone())
    });
    current.flatten().collect()
}

/// Those of the Installation `own`. It is an error while one of them is about to get a release that is not known yet.
pub(super) fn neighbours(own: &str, seed: &str, index: &Snapshot) -> Option<Result<Neighbours, String>> {
    let plan = index.plan(index.seed(seed)?);
    if let Some(why) =
        plan.problems.iter().map(|it| &it.verdict).find(|verdict| PackageInfo::is_being_made(verdict))
    {
        return Some(Err(format!("an object may be moving to or from {}", why.message)));
    }
    let neighbour = |(name, spec): (&String, &InstallationSpec)| {
        let present = index.installations.get(name);
        (name != own && !present.is_some_and(|it| it.is_let_go())).then(|| Neighbour {
            spec: spec.clone(),
            is_applied: present
                .is_some_and(|it| it.spec.release.as_ref() == spec.wanted() && has_applied(it)),
            was_applied: present
                .and_then(|it| it.status.as_ref())
                .is_some_and(|it| it.applied_revision.is_some()),
            reads: spec.releases().map(|release| (release.revision.clone(), reads(release, index))).collect(),
        })
    };
    let packages =
        plan.installations.iter().filter(|entry| entry.1.wanted().is_some_and(Release::is_package));
    Some(Ok(Neighbours { all: packages.filter_map(neighbour).collect(), is_sure: plan.is_sure() }))
}

fn has_applied(installation: &Installation) -> bool {
    let applied = condition::find(installation.conditions(), APPLIED);
    applied.is_some_and(|condition| {
        condition.status == "True" && condition.observed_generation == installation.metadata.generation
    })
}

pub(super) fn usage(spec: &InstallationSpec, index: &Index) -> Usage {
    let mut usage = Usage::default();
    if spec.provides().next().is_some() {
        let all = index.registrations.readable().flat_map(|it| &it.registration.spec.resources);
        let needs = all.map(|it| &it.provided.need);
        usage.registered =
            needs.filter(|need| spec.provides().any(|it| it.need.kind == need.kind)).cloned().collect();
    }
    if let Some(module) = spec.as_module() {
        let all = index.installations.on(&spec.seed_name).readable().map(|it| &it.spec);
        let defaults = all.filter(|spec| {
            let goes = |default: &ModuleUse| {
                default.default_resource && (default.name == module.name || spec.is_unwanted())
            };
            !spec.orphan && !spec.retain && spec.module.iter().any(goes)
        });
        usage.defaults = defaults.map(|spec| (spec.namespace.clone(), spec.name.clone())).collect();
    }
    usage
}
