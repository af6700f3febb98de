//! The actor for one cluster of a Discovery. It lives only while there is work, and keeps that cluster's Seed.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use parking_lot::Mutex;
use serde_json::json;
use sower_deliver::{Failure, connect, lasting_kind};
use sower_plan::{
    StoreExt,
    discovery::{self, Access, Cluster, Discovered, Place},
};
use sower_proto::{
    Discovery, MetaExt, Seed,
    condition::{Phase, Verdict},
    names::{ORPHAN_ANNOTATION, PAUSED_ANNOTATION, is_set},
    ready, stalled,
};
use sower_runtime::{ActorType, Cause, Crash, Limiter, Next, Pass};

use super::{
    Context,
    board::{Board, Standing, keeping_seeds},
    credentials::{self, Credentials, Stored},
    watches::refused,
};
use crate::{
    executor::probe::probe,
    hub::{Requeue, Severity, crashing, is_requeue},
    metrics,
};

/// After a fault whose end no watch tells of.
const RETRY: Duration = Duration::from_secs(10);

pub(super) struct Clusters {
    pub(super) ctx: Arc<Context>,
    pub(super) discovery: Arc<Discovery>,
    pub(super) resource: ApiResource,
    pub(super) board: Arc<Mutex<Board>>,
    pub(super) passes: Limiter,
}

/// How a pass has ended: the cluster's standing unless it is gone, and when to look again.
type Outcome = (Option<Standing>, Option<Duration>);

impl ActorType for Clusters {
    const NAME: &str = "cluster";
    type State = ();

    fn queue<'a>(&'a self, _: &'a str) -> Option<(&'a Limiter, &'a str)> {
        Some((&self.passes, ""))
    }

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let key = pass.key();
        let (standing, again_in) = match Box::pin(self.pass(key)).await {
            Ok(outcome) => outcome,
            Err(error) if is_requeue(&error) => return Ok(Next::StopFor(Duration::from_secs(1))),
            Err(error) => {
                let why = error
                    .downcast()
                    .map_or_else(|error| stalled!(HubRequestFailed, "{error:#}"), |Failure(why)| why);
                (Some(self.faulty(key, why)), Some(RETRY))
            }
        };
        self.stand(key, standing);
        Ok(again_in.map_or(Next::Stop, Next::StopFor))
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.stand(&crash.key, Some(self.faulty(&crash.key, crashing(crash))));
        Ok(())
    }
}

fn noting(note: &str) -> Standing {
    Standing { verdict: Some(ready!(Discovered, "{note}")), ..Standing::default() }
}

fn shared(seed: &str) -> Outcome {
    let standing = noting(&format!("Seed {seed} is that cluster's"));
    (Some(Standing { counts: true, has_seed: true, other_seed: Some(seed.to_owned()), ..standing }), None)
}

impl Clusters {
    fn stand(&self, key: &str, standing: Option<Standing>) {
        if self.board.lock().stand(key, standing) {
            self.ctx
                .family
                .wake(self.discovery.metadata.name(), &Cause::new("one of its clusters was looked at"));
        }
    }

    fn faulty(&self, key: &str, why: Verdict) -> Standing {
        Standing {
            counts: true,
            has_seed: self.own_seed(key, "").is_some(),
            verdict: Some(why),
            other_seed: None,
        }
    }

    fn own_seed(&self, key: &str, name: &str) -> Option<Arc<Seed>> {
        self.ctx.hub.view(|index| discovery::own_seed(self.discovery.spec.from, key, name, index).cloned())?
    }

    fn is_ours(&self, seed: &Seed) -> bool {
        Discovered::keeper(&seed.metadata) == self.discovery.metadata.name.as_deref()
    }

    async fn pass(&self, key: &str) -> anyhow::Result<Outcome> {
        let (hub, spec) = (&self.ctx.hub, &self.discovery.spec);
        let is_current = |index: &crate::Snapshot| {
            index.discoveries.read(self.discovery.metadata.name()).is_some_and(|it| it.spec == *spec)
        };
        anyhow::ensure!(hub.view(is_current) == Some(true), Requeue::NotSynced);
        let Some(cluster) = self.read(key).await? else { return self.gone(key).await };
        let own = self.own_seed(key, &cluster.name);
        own.as_ref().inspect(|seed| metrics::tag("sower.seed", seed.metadata.name()));
        let left_out =
            if cluster.is_selected_by(spec) { cluster.left_out } else { Some("it is not selected") };
        let standing = match (own, left_out) {
            (Some(seed), Some(why)) if self.is_ours(&seed) => {
                noting(&format!("{why}, and Seed {} stays as it is", seed.name_any()))
            }
            (_, Some(why)) if cluster.is_selected_by(spec) => noting(&format!("{why}, so it gets no Seed")),
            (_, Some(_)) => Standing::default(),
            (Some(seed), None) if self.is_kept_by_another(&seed, &cluster) => {
                return Ok(shared(&seed.name_any()));
            }
            (Some(seed), None) => return self.keep(&cluster, &seed).await,
            (None, None) => return self.add(&cluster).await,
        };
        Ok((Some(standing), None))
    }

    /// `None` if the hub has no such cluster now.
    async fn read(&self, key: &str) -> Result<Option<Cluster>, Failure> {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let api =
            Api::<DynamicObject>::namespaced_with(self.ctx.hub.client.clone(), namespace, &self.resource);
        let found = match api.get(name).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
            found => found.map_err(|error| Failure(refused(self.discovery.spec.from, "read it", &error)))?,
        };
        Ok(Cluster::read(&self.discovery.spec, &json!(found)))
    }

    fn is_kept_by_another(&self, seed: &Seed, cluster: &Cluster) -> bool {
        self.ctx.hub.view(|index| discovery::is_kept_by_another(seed, &self.discovery, cluster, index))
            != Some(false)
    }

    async fn gone(&self, key: &str) -> anyhow::Result<Outcome> {
        if let Some(seed) = self.own_seed(key, "").filter(|seed| self.is_ours(seed)) {
            // After the read: deleting a CRD deletes its objects, and no cluster.
            let ApiResource { group, version, kind, .. } = &self.resource;
            let served = lasting_kind(&self.ctx.hub.client, group, &[version], kind).await;
            served.map_err(|failure| Failure(keeping_seeds(&failure.0)))?;
            self.remove(&seed, &format!("{kind} {key} is gone")).await?;
        }
        Ok((None, None))
    }

    /// Deletes `seed` without a connection, and uninstalls nothing, whatever its `deletionPolicy`.
    async fn remove(&self, seed: &Seed, why: &str) -> anyhow::Result<()> {
        let (hub, mut seed) = (&self.ctx.hub, Arc::new(seed.clone()));
        let name = seed.name_any();
        let again = |uid: Option<String>| {
            hub.view(|index| index.seed(&name).filter(|it| it.uid() == uid).cloned()).flatten()
        };
        if !is_set(&seed.metadata, ORPHAN_ANNOTATION) {
            hub.merge_patch::<Seed>(
                &seed.metadata,
                json!({"metadata": {"annotations": {ORPHAN_ANNOTATION: "true"}}}),
            )
            .await?;
            let is_marked = |it: &Arc<Seed>| {
                is_set(&it.metadata, ORPHAN_ANNOTATION) && Discovered::of(&it.metadata).is_some()
            };
            seed = again(seed.uid()).filter(is_marked).ok_or(Requeue::NotSynced)?;
        }
        if !seed.metadata.is_deleting() {
            hub.delete::<Seed>(&seed.metadata).await?;
            let event = ready!(Orphaned, "removed Seed {name}, and uninstalled nothing: {why}");
            hub.emit_event::<Discovery>(&self.discovery.metadata, Severity::Normal, &event).await;
        }
        // Last, so that nothing is delivered to a cluster that was paused. A deletion waits for a pause.
        let is_paused = |it: &Arc<Seed>| {
            is_set(&it.metadata, PAUSED_ANNOTATION)
                && Discovered::of(&it.metadata).is_some_and(|it| it.paused)
        };
        if let Some(seed) = again(seed.uid()).filter(is_paused) {
            anyhow::ensure!(seed.metadata.is_deleting(), Requeue::NotSynced);
            hub.merge_patch::<Seed>(
                &seed.metadata,
                json!({"metadata": {"annotations": {PAUSED_ANNOTATION: null}}}),
            )
            .await?;
        }
        Ok(())
    }

    /// The ID of the cluster that `credentials` lead to, if it answers.
    async fn identify(&self, cluster: &Cluster, credentials: Option<&Credentials>) -> Option<String> {
        let client = match credentials {
            Some(it) => connect::seed_client(&it.kubeconfig, &self.ctx.allowed).ok()?,
            None => Some(self.ctx.hub.client.clone()).filter(|_| cluster.access == Access::Hub)?,
        };
        probe(&client, None).await.ok().map(|facts| facts.id.chars().take(63).collect())
    }

    async fn add(&self, cluster: &Cluster) -> anyhow::Result<Outcome> {
        let (hub, counted) = (&self.ctx.hub, Standing { counts: true, ..Standing::default() });
        if let Some(why) = cluster.waits {
            return Ok((Some(Standing { counts: true, ..noting(why) }), None));
        }
        let credentials = credentials::fetch(hub, &self.resource, cluster).await.map_err(Failure)?;
        let id = self.identify(cluster, credentials.as_ref()).await;
        let _naming = self.ctx.naming.lock().await;
        // Another Discovery may just have made it.
        anyhow::ensure!(self.own_seed(&cluster.key, &cluster.name).is_none(), Requeue::Conflict);
        let is_first = self.board.lock().is_first(cluster);
        let place =
            hub.view(|index| discovery::place(&self.discovery.spec, cluster, id.as_deref(), is_first, index));
        let name = match place.ok_or(Requeue::NotSynced)? {
            Place::New(name) => name,
            Place::Shared(seed) => return Ok(shared(&seed)),
            Place::Taken(seed, why) => {
                let again_in = id.is_none().then_some(RETRY);
                return Ok((
                    Some(Standing { verdict: Some(why), other_seed: Some(seed), ..counted }),
                    again_in,
                ));
            }
        };
        let seed = discovery::seed(&self.discovery, cluster, &name, None, id.as_deref()).map_err(Failure)?;
        if let Some(credentials) = &credentials {
            // First, so that the Seed never lacks it. It is the Discovery's until the next pass gives it to the Seed.
            let mut stored = Stored::read(hub, &name).await?;
            anyhow::ensure!(!stored.is_going(), Requeue::Waiting);
            stored.keep(credentials, &*self.discovery).await?;
        }
        hub.create(&seed).await?;
        Ok((Some(Standing { has_seed: true, ..counted }), Some(Duration::ZERO)))
    }

    async fn keep(&self, cluster: &Cluster, seed: &Seed) -> anyhow::Result<Outcome> {
        let (hub, name) = (&self.ctx.hub, seed.name_any());
        let kept = Standing { counts: true, has_seed: true, ..Standing::default() };
        let is_removed = seed.metadata.is_deleting() && is_set(&seed.metadata, ORPHAN_ANNOTATION);
        if is_removed || hub.view(|index| discovery::is_spare(seed, index)) == Some(true) {
            return self.remove(seed, "another Seed has its cluster").await.map(|()| (Some(kept), None));
        }
        let is_made_anew = Discovered::of(&seed.metadata).is_some_and(|it| it.uid != cluster.uid);
        let mut stored = Stored::read(hub, &name).await?;
        let fetched =
            match stored.unexpired().filter(|_| cluster.access == Access::OnRequest && !is_made_anew) {
                Some(credentials) => Ok(Some(credentials)),
                None => credentials::fetch(hub, &self.resource, cluster).await,
            };
        let id = match &fetched {
            Ok(credentials) if is_made_anew => self.identify(cluster, credentials.as_ref()).await,
            _ => None,
        };
        if seed.cluster_id().zip(id.as_deref()).is_some_and(|(pinned, found)| pinned != found) {
            let why = format!("{} {} is now another cluster", self.resource.kind, cluster.key);
            return self.remove(seed, &why).await.map(|()| (Some(kept), None));
        }
        // Without new credentials, the Seed goes on with those that it has.
        if let Ok(Some(credentials)) = &fetched {
            stored.keep(credentials, seed).await?;
        }
        let wanted =
            discovery::seed(&self.discovery, cluster, &name, Some(seed), id.as_deref()).map_err(Failure)?;
        hub.update(seed, &wanted).await?;
        let renew_at = fetched.as_ref().ok().and_then(|it| it.as_ref()?.renew_at);
        let renew_in =
            renew_at.map(|at| Duration::try_from(Timestamp::now().duration_until(at)).unwrap_or_default());
        let verdict = fetched.err();
        let is_unchecked = is_made_anew && id.is_none() && cluster.access != Access::Agent;
        let retries = is_unchecked
            || discovery::is_registered_twice(seed)
            || verdict.iter().any(|it| it.phase != Phase::Ready);
        Ok((Some(Standing { verdict, ..kept }), retries.then_some(RETRY).or(renew_in)))
    }
}
