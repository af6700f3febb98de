//! The actor for a Discovery. It watches another system's objects, wakes an actor for each cluster, and sums those up.
//!
//! The watches only wake. Each cluster's actor reads its object live, so no list, whole or partial, decides a removal.

mod add;
mod board;
mod cluster;
mod credentials;
mod keep;
mod remove;
mod watches;

use std::{sync::Arc, time::Duration};

use sower_deliver::{connect::Allowed, lasting_kind};
use sower_plan::discovery::Listed;
use sower_proto::{
    Discovery, DiscoveryStatus,
    condition::{Phase, Verdict},
    stalled,
};
use sower_runtime::{ActorType, Cause, Crash, Family, Limiter, Next, Pass, Supervised};

use self::{board::Board, cluster::Clusters, watches::Watches};
use crate::{
    hub::{Hub, or_requeue},
    settings::Settings,
};

/// No watch tells of a CRD's arrival.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

pub(crate) struct Discoveries(pub(crate) Arc<Context>);

pub(crate) struct Context {
    hub: Arc<Hub>,
    family: Family,
    allowed: Allowed,
    /// How long the Seed of a cluster that still answers outlasts its object.
    removal_grace: Duration,
    /// Held from the choice of a new Seed's name until the cache shows it.
    naming: tokio::sync::Mutex<()>,
}

impl Discoveries {
    pub(crate) fn new(hub: Arc<Hub>, family: Family, settings: &Settings) -> Self {
        let (allowed, removal_grace) = (settings.allowed.clone(), settings.removal_grace);
        Self(Arc::new(Context { hub, family, allowed, removal_grace, naming: tokio::sync::Mutex::default() }))
    }
}

/// All that runs for one spec of a Discovery.
pub(crate) struct Running {
    discovery: Arc<Discovery>,
    board: Arc<parking_lot::Mutex<Board>>,
    clusters: Family,
    _watches: Watches,
    _parent: Supervised,
}

impl ActorType for Discoveries {
    const NAME: &str = "discovery";
    /// Each of its clusters wakes it.
    const DEBOUNCE: Duration = Duration::from_millis(100);
    type State = Option<Running>;

    /// One replica has them all, so that two which find one cluster at once make one Seed.
    fn shard_key(_: &str) -> &str {
        Self::NAME
    }

    async fn reconcile(&self, pass: &Pass, running: &mut Self::State) -> anyhow::Result<Next> {
        or_requeue(self.pass(pass, running).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.0.hub.report_crash::<Discovery>(crash).await
    }
}

impl Discoveries {
    async fn pass(&self, pass: &Pass, running: &mut Option<Running>) -> anyhow::Result<Next> {
        let (hub, name) = (&self.0.hub, pass.key());
        let Some(entry) = hub.view(|index| index.discoveries.get(name).cloned()) else {
            return Ok(Next::Idle);
        };
        let discovery = match entry {
            None => return Ok(Next::Stop),
            Some(Ok(discovery)) => discovery,
            Some(Err(unreadable)) => {
                *running = None;
                return hub
                    .report_by_key::<Discovery>(name, &unreadable.verdict())
                    .await
                    .map(|()| Next::Idle);
            }
        };
        // A watch that has broken may have lost its kind, or that version of it.
        running.take_if(|it| {
            (&it.discovery.metadata.uid, &it.discovery.spec) != (&discovery.metadata.uid, &discovery.spec)
                || it.board.lock().has_lost_kind
        });
        let running = match running {
            Some(running) => running,
            None => match self.start(pass, &discovery).await? {
                Ok(started) => running.insert(started),
                Err(why) => {
                    let fields = DiscoveryStatus {
                        clusters: discovery.status.as_ref().and_then(|it| it.clusters),
                        ..DiscoveryStatus::default()
                    };
                    hub.report(&*discovery, &board::keeping_seeds(&why), &[], fields).await?;
                    return Ok(Next::After(LOOK_AGAIN));
                }
            },
        };
        let Some(index) = hub.cache.snapshot() else { return Ok(Next::Idle) };
        let cause = Cause::new("its object or its Seed changed");
        let (due, summary) = {
            let mut board = running.board.lock();
            (board.due(&discovery, &index), board.summary())
        };
        for key in due {
            running.clusters.wake(&key, &cause);
        }
        if let Some((verdict, clusters)) = summary {
            let fields = DiscoveryStatus { clusters: Some(clusters), ..DiscoveryStatus::default() };
            hub.report(&*discovery, &verdict, &[], fields).await?;
        }
        Ok(Next::Idle)
    }

    /// The inner error says why nothing can be read.
    async fn start(
        &self,
        pass: &Pass,
        discovery: &Arc<Discovery>,
    ) -> anyhow::Result<Result<Running, Verdict>> {
        let (ctx, Listed { group, versions, kind, .. }) = (&self.0, Listed::by(discovery.spec.from));
        if let Err(why) = discovery.spec.selector.check() {
            return Ok(Err(stalled!(InvalidSelector, "selector: {why}")));
        }
        let resource = match lasting_kind(&ctx.hub.client, group, versions, kind).await {
            Ok(resource) => resource,
            Err(failure) if failure.0.phase == Phase::Stalled => return Ok(Err(failure.0)),
            Err(failure) => return Err(failure.into()),
        };
        let (board, clusters) = (Arc::new(parking_lot::Mutex::new(Board::new(kind))), Family::default());
        let watches = Watches::start(ctx, pass.scope(), discovery, &resource, &board).await?;
        let actor_type = Clusters {
            ctx: ctx.clone(),
            discovery: discovery.clone(),
            resource,
            board: board.clone(),
            // One that does not answer holds its permit for the deadline of a probe.
            passes: Limiter::new(32, 32),
        };
        let parent = pass.scope().spawn(&clusters, actor_type).await?;
        Ok(Ok(Running { discovery: discovery.clone(), board, clusters, _watches: watches, _parent: parent }))
    }
}
