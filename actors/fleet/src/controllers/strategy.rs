//! The actor for a Strategy: it keeps the derived Placement, and leaves it before it goes.

use std::sync::Arc;

use sower_plan::{
    EntryExt,
    placing::{self, Derivation, PlacementWrite},
};
use sower_proto::{MetaExt, ObjectMeta, Placement, Strategy, StrategyStatus, condition::APPLIED};
use sower_runtime::{ActorType, Crash, Next, Pass};

use crate::hub::{Hub, or_requeue, refusal};

pub(crate) struct Strategies {
    pub(crate) hub: Arc<Hub>,
}

impl ActorType for Strategies {
    const NAME: &str = "strategy";
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        or_requeue(self.pass(pass.key()).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.hub.report_crash::<Strategy>(crash).await
    }
}

impl Strategies {
    async fn pass(&self, key: &str) -> anyhow::Result<Next> {
        let hub = &self.hub;
        let strategy = match hub.view(|index| index.strategies.get(key).cloned()).flatten() {
            None => return Ok(Next::Stop),
            Some(entry) if entry.metadata().is_deleting() => {
                return self.finalize(entry.metadata()).await.map(|()| Next::Stop);
            }
            Some(Err(unreadable)) => {
                return hub.report_by_key::<Strategy>(key, &unreadable.verdict()).await.map(|()| Next::Idle);
            }
            Some(Ok(strategy)) => strategy,
        };
        if placing::owner(&strategy.metadata).is_some() {
            hub.add_finalizer::<Strategy>(&strategy.metadata).await?;
        }
        let Some(Derivation { writes, placement, verdict }) =
            hub.view(|index| placing::derive(&strategy, index))
        else {
            return Ok(Next::Idle);
        };
        let written = self.write(writes).await;
        let verdict = refusal(&written).unwrap_or(verdict);
        let fields = StrategyStatus { placement, ..StrategyStatus::default() };
        hub.report(&*strategy, &verdict, &[(APPLIED, &verdict)], fields).await?;
        written.map(|()| Next::Idle)
    }

    async fn finalize(&self, strategy: &ObjectMeta) -> anyhow::Result<()> {
        let hub = &self.hub;
        let beside = format!("metadata.namespace={}", strategy.namespace.as_deref().unwrap_or_default());
        // In this order, each owner of a Placement is among the Strategies unless it has gone.
        let (placements, strategies) = (hub.list(&beside).await?, hub.list(&beside).await?);
        self.write(placing::withdrawals(strategy, None, &placements, &strategies)).await?;
        hub.remove_finalizer::<Strategy>(strategy).await
    }

    async fn write(&self, writes: Vec<PlacementWrite>) -> anyhow::Result<()> {
        let hub = &self.hub;
        for write in writes {
            match write {
                PlacementWrite::Create(placement) => hub.create(&placement).await?,
                PlacementWrite::Replace(placement) => hub.replace(&placement).await?,
                PlacementWrite::Delete(placement) => hub.delete::<Placement>(&placement.metadata).await?,
            }
        }
        Ok(())
    }
}
