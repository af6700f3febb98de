//! Objects that pass from one add-on on the seed to another. Neither waits for the other's release, which may be held at
//! the gate or depend on the first: each renders it, and so learns what it ships.

use std::{collections::HashSet, sync::Arc, time::Duration};

use sower_deliver::{
    Failure, Intents, ObjectId, Owner,
    render::{Reads, RenderRequest, Rendered},
};
use sower_proto::{ConditionReason, Release, condition::Phase, reconciling, stalled};
use tokio::time::Instant;

use super::Pass;
use crate::protocol::{Neighbour, Neighbours};

/// The files of one change are applied one by one. So long, or the grace period if that is shorter, is allowed for the rest.
const ONE_CHANGE: Duration = Duration::from_secs(3);
/// Likewise while another add-on has a fault, which a retry or a file that comes later may put right.
const ONE_FAULT: Duration = Duration::from_secs(30);

/// When an Installation first had an object to give up, and when it was first refused one.
#[derive(Default)]
pub(super) struct HandoverTimers {
    leaving: Option<Instant>,
    contested: Option<Instant>,
}

impl Pass<'_> {
    /// Those of `leaving`, the objects that it is about to remove, which another add-on's next release has.
    pub(super) async fn awaited_by_others(
        &self,
        leaving: &[ObjectId],
        since: &mut HandoverTimers,
    ) -> Result<HashSet<ObjectId>, Failure> {
        let (own, mut awaited) = (self.installation, HashSet::new());
        if leaving.is_empty() || own.spec.package().is_none() {
            since.leaving = None;
            return Ok(awaited);
        }
        // An uninstall has had its grace period.
        let is_pruning = own.spec.is_wanted();
        if is_pruning {
            self.allow_for_the_rest(&mut since.leaving, ONE_CHANGE)?;
        }
        let Neighbours { all, mut is_sure } = self.hub.neighbours().await?;
        for neighbour @ Neighbour { spec, .. } in all.iter().filter(|it| !it.is_applied) {
            for release in spec
                .release
                .iter()
                .chain(spec.pending.iter().map(|it| &it.release))
                .filter(|_| spec.is_wanted())
            {
                let rendered = self.render_next(neighbour, release).await?;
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

    /// Concedes to it each object that it was refused, and that its holder is about to give up. Gives whether there
    /// was any. It is an error if that may be so in a moment.
    pub(super) async fn take_over(
        &self,
        intents: &Intents<'_>,
        since: &mut HandoverTimers,
    ) -> Result<bool, Failure> {
        let (contested, mut any) = (intents.contested(), false);
        if contested.is_empty() {
            since.contested = None;
            return Ok(false);
        }
        for neighbour @ Neighbour { spec, is_applied, .. } in &self.hub.neighbours().await?.all {
            let manager = self.cluster.manager(&spec.namespace, &spec.name);
            let held: Vec<_> = contested.iter().filter(|claim| claim.0 == manager).collect();
            let (Some((_, first)), Some(next)) = (held.first(), spec.wanted()) else { continue };
            if spec.is_unwanted() && spec.moved_to.is_none() && !spec.orphan {
                let why = format!("it takes {first} over once {} is removed", spec.name);
                return Err(Failure(reconciling!(Removing, "{why}")));
            }
            if spec.moved_to == Some(self.installation.spec.place()) {
                let (from, package) = (spec.place(), &next.package);
                let why = format!(
                    "it has moved from {from}, which has {first} with other content; `sower confirm {package}` hands that over"
                );
                return Err(Failure(stalled!(ObjectConflict, "{why}")));
            }
            if !is_applied
                && spec.is_wanted()
                && let Some(next) = self.render_next(neighbour, next).await?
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
        let has_waited =
            since.get_or_insert_with(Instant::now).elapsed() >= time.min(self.order.removal_grace);
        has_waited.then_some(()).ok_or_else(|| {
            Failure(reconciling!(HandingOver, "waiting a moment, in case an object moves to another add-on"))
        })
    }

    /// What `release` of a neighbour would deliver. `None` if it cannot be delivered as it is.
    async fn render_next(
        &self,
        Neighbour { spec, was_applied, reads, .. }: &Neighbour,
        release: &Release,
    ) -> Result<Option<Arc<Rendered>>, Failure> {
        let owner = Owner {
            seed: spec.seed_name.clone(),
            name: spec.name.clone(),
            namespace: spec.namespace.clone(),
            ..Owner::default()
        };
        let reads = reads.get(&release.revision).copied().unwrap_or(Reads::ALL);
        let capabilities = self.cluster.capabilities_for(reads).await?;
        let order = RenderRequest::new(release, &owner, *was_applied, &capabilities, reads);
        match self.render(&order).await {
            Err(Failure(why))
                if why.phase == Phase::Stalled && why.reason != ConditionReason::AgentMismatch =>
            {
                Ok(None)
            }
            rendered => rendered.map(Some),
        }
    }
}
