//! The actor that gives back what reads have taken of other replicas' seeds, and keeps the aggregates from falling behind.

use std::{sync::Arc, time::Duration};

use sower_runtime::{ActorType, Next, Pass};

use crate::hub::Hub;

const EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Sweeper {
    pub(crate) hub: Arc<Hub>,
    /// Whether this worker has gates and summaries.
    pub(crate) aggregates: bool,
}

impl ActorType for Sweeper {
    const NAME: &str = "sweeper";
    const IS_QUIET: bool = true;
    type State = ();

    async fn reconcile(&self, _: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        self.hub.revisions.sweep();
        self.hub.cache.sweep();
        // They hold on to the snapshot that they are of. And a gate that wakes after a long time must not wait for them.
        if self.aggregates {
            self.hub.aggregates().await;
        }
        Ok(Next::After(EVERY))
    }
}
