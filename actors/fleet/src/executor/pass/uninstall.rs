//! The end of an Installation.

use sower_deliver::{Failure, Left};
use sower_proto::{
    ConditionReason,
    condition::{Phase, Verdict},
};
use tracing::Instrument;

use super::{Delivery, Pass, handover::HandoverTimers};
use crate::protocol::{Ending, Removal};

impl Pass<'_> {
    /// Without a `delivery`, what is on the seed is not this Installation's to remove.
    pub(super) async fn uninstall(&self, delivery: Option<Delivery<'_>>) -> Result<Ending, Failure> {
        let Removal { is_replaced, stands_still } = self.hub.confirm_removal().await?;
        let (spec, mut kept) = (&self.installation.spec, Vec::new());
        if let Some(mut delivery) = delivery {
            let (record, crds) = (self.facts(&delivery).await, delivery.crds());
            let removed = async {
                let required = self.required(&crds, true).await?.filter(|_| !is_replaced);
                if let Some(required) = required.filter(|verdict| verdict.phase == Phase::Ready) {
                    return Err(Failure(Verdict::reconciling(ConditionReason::Required, required.message)));
                }
                let awaited =
                    self.awaited_by_others(&delivery.leaving(true), &mut HandoverTimers::default()).await?;
                delivery.leave(Ok(awaited));
                delivery.uninstall(&mut kept).await?;
                self.purge(&self.purged_kinds(&crds).await?, true).await?;
                delivery.close().await
            };
            if let Err(failure) = Box::pin(removed.instrument(self.span("uninstall"))).await {
                return Ok(self.report(Some(failure), None, record, &crds).await);
            }
        }
        if spec.orphan {
            let left = if stands_still { Left::AsAnOrphan } else { Left::ByTheHub };
            self.cluster.let_go(&spec.namespace, &spec.name, left).await?;
        }
        self.executor.watches.apis_changed();
        Ok(Ending::Removed { kept: self.cluster.secret_names().conceal(&kept.join(", ")) })
    }
}
