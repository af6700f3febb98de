//! Objects that pass from one add-on on the seed to another. Neither waits for the other's release, which may be held at
//! the gate or depend on the first: each renders it, and so learns what it ships.

use std::{collections::HashSet, sync::Arc, time::Duration};

use kube::ResourceExt;
use sower_deliver::{
    Failure, Intents, ObjectId, Owner,
    render::{RenderRequest, Rendered},
};
use sower_plan::PackageInfo;
use sower_proto::{
    Installation, InstallationSpec, Release, Reported,
    condition::{self, APPLIED, Phase},
    reconciling, stalled,
};
use tokio::time::Instant;

use super::Installations;
use crate::cache::Snapshot;

/// The files of one change are applied one by one. So long, or the grace period if that is shorter, is allowed for the rest.
const ONE_CHANGE: Duration = Duration::from_secs(3);
/// Likewise while another add-on has a fault, which a retry or a file that comes later may put right.
const ONE_FAULT: Duration = Duration::from_secs(30);
/// How often a wait for the rest is looked at.
pub(super) const AGAIN_IN: Duration = Duration::from_millis(500);

/// When an Installation first had an object to give up, and when it was first refused one.
#[derive(Default)]
pub(super) struct HandoverTimers {
    leaving: Option<Instant>,
    contested: Option<Instant>,
}

/// Another add-on on the seed, as it is planned.
struct Neighbour {
    spec: InstallationSpec,
    /// Whether the seed has the release that is asked for.
    is_applied: bool,
}

fn waiting(why: impl std::fmt::Display) -> Failure {
    Failure(reconciling!(HandingOver, "{why}"))
}

impl Installations {
    /// Those of `leaving`, the objects that `own` is about to remove, which another add-on's next release has.
    pub(super) async fn awaited_by_others(
        &self,
        own: &Installation,
        leaving: &[ObjectId],
        since: &mut HandoverTimers,
    ) -> Result<HashSet<ObjectId>, Failure> {
        let mut awaited = HashSet::new();
        if leaving.is_empty() || own.spec.package().is_none() {
            since.leaving = None;
            return Ok(awaited);
        }
        // An uninstall has had its grace period.
        let is_pruning = own.spec.is_wanted();
        if is_pruning {
            self.allow_for_the_rest(&mut since.leaving, ONE_CHANGE)?;
        }
        let (neighbours, mut is_sure) = self.neighbours(own)?;
        for Neighbour { spec, .. } in neighbours.iter().filter(|it| !it.is_applied) {
            for release in spec
                .release
                .iter()
                .chain(spec.pending.iter().map(|it| &it.release))
                .filter(|_| spec.is_wanted())
            {
                let rendered = self.render_next(spec, release).await?;
                is_sure &= rendered.is_some();
                awaited.extend(
                    leaving
                        .iter()
                        .filter(|id| rendered.iter().any(|rendered| rendered.ships(id, &spec.namespace)))
                        .cloned(),
                );
            }
        }
        if is_pruning && !is_sure {
            self.allow_for_the_rest(&mut since.leaving, ONE_FAULT)?;
        }
        Ok(awaited)
    }

    /// Concedes to `own` each object that it was refused, and that its holder is about to give up. Gives whether there
    /// was any. It is an error if that may be so in a moment.
    pub(super) async fn take_over(
        &self,
        own: &Installation,
        intents: &Intents<'_>,
        since: &mut HandoverTimers,
    ) -> Result<bool, Failure> {
        let (contested, mut any) = (intents.contested(), false);
        if contested.is_empty() {
            since.contested = None;
            return Ok(false);
        }
        for Neighbour { spec, is_applied } in self.neighbours(own)?.0 {
            let manager = self.cluster.manager(&spec.namespace, &spec.name);
            let held: Vec<_> = contested.iter().filter(|claim| claim.0 == manager).collect();
            let (Some((_, first)), Some(next)) = (held.first(), spec.wanted()) else { continue };
            if spec.is_unwanted() && spec.moved_to.is_none() && !spec.orphan {
                let why = format!("it takes {first} over once {} is removed", spec.name);
                return Err(Failure(reconciling!(Removing, "{why}")));
            }
            if spec.moved_to == Some(own.spec.place()) {
                let (from, package) = (spec.place(), &next.package);
                let why = format!(
                    "it has moved from {from}, which has {first} with other content; `sower confirm {package}` hands that over"
                );
                return Err(Failure(stalled!(ObjectConflict, "{why}")));
            }
            if !is_applied
                && spec.is_wanted()
                && let Some(next) = self.render_next(&spec, next).await?
            {
                for dropped in held.into_iter().filter(|claim| !next.ships(&claim.1, &spec.namespace)) {
                    intents.concede(dropped.clone());
                    any = true;
                }
            }
        }
        if any { Ok(true) } else { self.allow_for_the_rest(&mut since.contested, ONE_CHANGE).map(|()| false) }
    }

    fn allow_for_the_rest(&self, since: &mut Option<Instant>, time: Duration) -> Result<(), Failure> {
        let has_waited = since.get_or_insert_with(Instant::now).elapsed() >= time.min(self.ctx.removal_grace);
        has_waited
            .then_some(())
            .ok_or_else(|| waiting("waiting a moment, in case an object moves to another add-on"))
    }

    /// Also gives whether every source has said what it wants. It is an error while one of them is about to get a release
    /// that is not known yet.
    fn neighbours(&self, own: &Installation) -> Result<(Vec<Neighbour>, bool), Failure> {
        let found = self.ctx.hub.view(|index| {
            let plan = index.plan(index.seed(&self.seed)?);
            if let Some(why) =
                plan.problems.iter().map(|it| &it.verdict).find(|verdict| PackageInfo::is_being_made(verdict))
            {
                return Some(Err(waiting(format!("an object may be moving to or from {}", why.message))));
            }
            let neighbour = |(name, spec): (&String, &InstallationSpec)| {
                let present = index.installations.get(name);
                let is_applied = present.is_some_and(|installation| {
                    installation.spec.release.as_ref() == spec.wanted() && has_applied(installation)
                });
                (*name != own.name_any() && !present.is_some_and(|it| it.is_let_go()))
                    .then(|| Neighbour { spec: spec.clone(), is_applied })
            };
            let is_sure = plan.is_sure();
            let packages = plan
                .installations
                .iter()
                .filter(|entry| entry.1.wanted().is_some_and(sower_proto::Release::is_package));
            Some(Ok((packages.filter_map(neighbour).collect(), is_sure)))
        });
        found.flatten().unwrap_or_else(|| Err(waiting("waiting for the hub to be read")))
    }

    /// What `release` of `spec` would deliver. `None` if it cannot be delivered as it is.
    async fn render_next(
        &self,
        spec: &InstallationSpec,
        release: &Release,
    ) -> Result<Option<Arc<Rendered>>, Failure> {
        let owner = Owner {
            seed: self.seed.clone(),
            name: spec.name.clone(),
            namespace: spec.namespace.clone(),
            ..Owner::default()
        };
        let was_applied = |index: &Snapshot| {
            index.installations.get(&spec.object_name())?.status.as_ref()?.applied_revision.clone()
        };
        let (upgrade, reads) = (self.ctx.hub.view(was_applied).flatten().is_some(), self.reads(release)?);
        let capabilities = self.cluster.capabilities_for(reads).await?;
        let order = RenderRequest::new(release, &owner, upgrade, &capabilities, reads);
        match self.render(&order).await {
            Err(Failure(why)) if why.phase == Phase::Stalled => Ok(None),
            rendered => rendered.map(Some),
        }
    }
}

fn has_applied(installation: &Installation) -> bool {
    let applied = condition::find(installation.conditions(), APPLIED);
    applied.is_some_and(|condition| {
        condition.status == "True" && condition.observed_generation == installation.metadata.generation
    })
}
