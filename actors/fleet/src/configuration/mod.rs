//! The actor for a Configuration. It only reports: the seeds do the work.

use std::{sync::Arc, time::Duration};

use sower_plan::summary;
use sower_proto::{Configuration, ConfigurationStatus};
use sower_runtime::{ActorType, Crash, Next, Pass};

use crate::{Shared, hub::unless_stale};

/// Every Installation's progress wakes this actor. The pause folds a burst of them into one write.
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Configurations(pub(crate) Arc<Shared>);

impl ActorType for Configurations {
    const NAME: &str = "configuration";
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        tokio::time::sleep(PAUSE).await;
        let Shared { hub, settings, .. } = &*self.0;
        if let Some(unknown) = hub.blind_spot() {
            return unless_stale(
                hub.report_by_name::<Configuration>(pass.key(), &unknown).await.map(|()| Next::Idle),
            );
        }
        let summed = hub.view(|index| {
            let entry = index.configurations.get(pass.key())?.clone();
            Some(entry.map(|it| (summary::configuration(&it, &settings.planner, index), it)))
        });
        let reported = match summed.flatten() {
            None => return Ok(Next::Stop),
            Some(Err(unreadable)) => {
                hub.report_by_name::<Configuration>(pass.key(), &unreadable.verdict()).await
            }
            Some(Ok(((verdict, seeds), configuration))) => {
                let fields = ConfigurationStatus { seeds: Some(seeds), ..ConfigurationStatus::default() };
                hub.report(&*configuration, &verdict, &[], fields).await.map(drop)
            }
        };
        unless_stale(reported.map(|()| Next::Idle))
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.0.hub.report_crash::<Configuration>(crash).await
    }
}
