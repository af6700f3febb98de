//! The actor for a Placement: it chooses seeds, and writes them to the status.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sower_plan::placing::{Schedule, schedule};
use sower_proto::{Placement, PlacementStatus};
use sower_runtime::{ActorType, Crash, Next, Pass};

use crate::hub::{Hub, or_requeue};

pub(crate) struct Placements {
    hub: Arc<Hub>,
    /// Those that choose some of their seeds run one at a time, or two would both take the same for idle.
    scheduling: tokio::sync::Mutex<()>,
}

impl ActorType for Placements {
    const NAME: &str = "placement";
    /// Every Seed's change wakes it, and it looks at all.
    const DEBOUNCE: Duration = Duration::from_millis(100);
    type State = ();

    /// They are all on one replica, so that one lock serves.
    fn shard_key(_: &str) -> &'static str {
        "placements"
    }

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        or_requeue(self.pass(pass.key()).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.hub.report_crash::<Placement>(crash).await
    }
}

impl Placements {
    pub(crate) fn new(hub: Arc<Hub>) -> Self {
        Self { hub, scheduling: tokio::sync::Mutex::default() }
    }

    async fn pass(&self, key: &str) -> anyhow::Result<Next> {
        let hub = &self.hub;
        let placement = match hub.view(|index| index.placements.get(key).cloned()).flatten() {
            None => return Ok(Next::Stop),
            Some(Err(unreadable)) => {
                return hub.report_by_key::<Placement>(key, &unreadable.verdict()).await.map(|()| Next::Idle);
            }
            Some(Ok(placement)) => placement,
        };
        let _permit = match placement.spec.number_of_seeds {
            Some(_) => Some(self.scheduling.lock().await),
            None => None,
        };
        let Some(Schedule { decisions, verdict, next_in }) =
            hub.view(|index| schedule(&placement, index, Timestamp::now()))
        else {
            return Ok(Next::Idle);
        };
        let fields = PlacementStatus {
            number_of_seeds: decisions.as_ref().map(Vec::len),
            decisions,
            ..PlacementStatus::default()
        };
        hub.report(&*placement, &verdict, &[], fields).await?;
        Ok(next_in.map_or(Next::Idle, Next::After))
    }
}
