//! The end of an Installation.

use std::time::Duration;

use sower_deliver::{Delivery, Failure, Intents, Left, Memory, Options, Watches};
use sower_plan::EntryExt;
use sower_proto::{
    ConditionReason, Installation, Seed,
    condition::{Phase, Verdict},
    ready,
};
use sower_runtime::Next;
use tracing::Instrument;

use super::{Installations, handover, span};
use crate::{hub::Severity, seed_watches::Following};

impl Installations {
    /// Without a `delivery`, what is on the seed is not this Installation's to remove.
    pub(super) async fn uninstall(
        &self,
        installation: &Installation,
        delivery: Option<Delivery<'_, Following<'_>>>,
    ) -> anyhow::Result<Next> {
        let hub = &self.ctx.hub;
        let live_plan = self.ctx.live.plan(&self.seed).await?;
        let (live, mut kept) = (live_plan.confirm(installation)?, Vec::new());
        if let Some(mut delivery) = delivery {
            let seen = self.seen(&live, &delivery).await;
            let removed = async {
                let required =
                    self.required(&live, &seen.crds, true).await?.filter(|_| !live_plan.is_replaced(&live));
                if let Some(required) = required.filter(|verdict| verdict.phase == Phase::Ready) {
                    return Err(Failure(Verdict::reconciling(ConditionReason::Required, required.message)));
                }
                let awaited = self
                    .awaited_by_others(
                        &live,
                        &delivery.leaving(true),
                        &mut handover::HandoverTimers::default(),
                    )
                    .await?;
                delivery.leave(Ok(awaited));
                delivery.uninstall(&mut kept).await?;
                self.purge(&live, &self.purged_kinds(&live, &seen.crds).await?, true).await?;
                delivery.close().await
            };
            if let Err(failure) = removed.instrument(span("uninstall", installation)).await {
                return self.report(&live, Some(failure), None, &seen).await;
            }
        }
        if live.spec.orphan {
            let left = if live.standstill().is_some() { Left::AsAnOrphan } else { Left::ByTheHub };
            self.cluster.let_go(&live.spec.namespace, &live.spec.name, left).await?;
        }
        hub.remove_finalizer::<Installation>(&live.metadata).await?;
        self.watches.apis_changed();
        // The Installation is gone, so the event goes on its Seed.
        if let Some(Some(seed)) = hub.view(|index| index.seeds.get(&self.seed).cloned()) {
            let (name, namespace) = (&live.spec.name, &live.spec.namespace);
            let kept = if kept.is_empty() {
                String::new()
            } else {
                format!("; kept {}", self.cluster.secret_names().conceal(&kept.join(", ")))
            };
            let event = match live.spec.orphan {
                true => ready!(Orphaned, "left {name} in {namespace}, with its record"),
                false => ready!(Uninstalled, "removed {name} from {namespace}{kept}"),
            };
            hub.emit_event::<Seed>(seed.metadata(), Severity::Normal, &event).await;
        }
        Ok(Next::Stop)
    }

    /// Watches for a held-up request to bring back an object of the Installation `name`, which is gone.
    pub(super) async fn watch_for_late_creates(
        &self,
        name: &str,
        following: &Following<'_>,
        mut memory: Memory,
    ) -> anyhow::Result<Next> {
        let is_served = self
            .ctx
            .hub
            .view(|index| index.seed(&self.seed).is_some_and(|seed| self.ctx.replica.serves(&seed.metadata)));
        let Some((owner, left)) = memory.expects_late_creates().filter(|_| is_served == Some(true)) else {
            following.retain(&|_| false);
            return Ok(Next::Stop);
        };
        let intents = Intents::new(&|_| false);
        let removed = async {
            let delivery =
                Delivery::open(&self.cluster, following, owner, Options::default(), &intents, &mut memory)
                    .await?;
            delivery.remove_late_creates(!self.watches.pushes()).await
        };
        let removed = removed.await;
        self.memories.lock().insert(name.to_owned(), memory);
        removed.map_err(|failure| self.conceal(failure))?;
        Ok(Next::StopFor(if self.watches.pushes() { left.min(Duration::from_mins(1)) } else { left }))
    }
}
