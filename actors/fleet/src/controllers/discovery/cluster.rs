//! The actor for one cluster of a Discovery. It lives only while there is work: to `add`, `keep` or `remove` its Seed.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use parking_lot::Mutex;
use serde_json::json;
use sower_deliver::{Failure, connect};
use sower_plan::{
    StoreExt,
    discovery::{self, Access, Cluster, Discovered, Findings},
};
use sower_proto::{Discovery, MetaExt, Seed, condition::Verdict, ready, stalled};
use sower_runtime::{ActorType, Cause, Crash, Limiter, Next, Pass};

use super::{
    Context,
    board::{Board, Standing},
    credentials::Credentials,
    watches::refused,
};
use crate::{
    executor::probe::probe,
    hub::{Requeue, crashing, is_requeue},
    metrics,
};

/// After a fault whose end no watch tells of.
pub(super) const RETRY: Duration = Duration::from_secs(10);

pub(super) struct Clusters {
    pub(super) ctx: Arc<Context>,
    pub(super) discovery: Arc<Discovery>,
    pub(super) resource: ApiResource,
    pub(super) board: Arc<Mutex<Board>>,
    pub(super) passes: Limiter,
}

/// How a pass has ended: the cluster's standing unless it is gone, and when to look again.
pub(super) type Outcome = (Option<Standing>, Option<Duration>);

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

pub(super) fn noting(note: &str) -> Standing {
    Standing { verdict: Some(ready!(Discovered, "{note}")), ..Standing::default() }
}

pub(super) fn shared(seed: &str) -> Outcome {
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

    pub(super) fn own_seed(&self, key: &str, name: &str) -> Option<Arc<Seed>> {
        self.ctx.hub.view(|index| discovery::own_seed(self.discovery.spec.from, key, name, index).cloned())?
    }

    pub(super) fn is_ours(&self, seed: &Seed) -> bool {
        Discovered::keeper(&seed.metadata) == self.discovery.metadata.name.as_deref()
    }

    async fn pass(&self, key: &str) -> anyhow::Result<Outcome> {
        let (hub, spec) = (&self.ctx.hub, &self.discovery.spec);
        let is_current = |index: &crate::Snapshot| {
            index.discoveries.read(self.discovery.metadata.name()).is_some_and(|it| it.spec == *spec)
        };
        anyhow::ensure!(hub.view(is_current) == Some(true), Requeue::NotSynced);
        // Before the object, which is then of this CRD or of a later one.
        let found = Findings { crd_uid: self.crd_uid().await?, cluster_id: None };
        let Some(cluster) = self.read(key).await? else { return self.gone(key).await };
        self.board.lock().missed_since.remove(key);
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
            (Some(seed), None) => return self.keep(&cluster, &seed, found).await,
            (None, None) => return self.add(&cluster, found).await,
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

    /// `None` if the kind has no CRD, or sower may not read it.
    pub(super) async fn crd_uid(&self) -> Result<Option<String>, Failure> {
        let ApiResource { group, plural, .. } = &self.resource;
        if group.is_empty() {
            return Ok(None);
        }
        let crds = Api::<CustomResourceDefinition>::all(self.ctx.hub.client.clone());
        match crds.get_metadata(&format!("{plural}.{group}")).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(None),
            found => Ok(found.map_err(|error| Failure::request("read its CRD", &error))?.uid()),
        }
    }

    /// The ID of the cluster that `credentials` lead to, if it answers.
    pub(super) async fn identify(
        &self,
        cluster: &Cluster,
        credentials: Option<&Credentials>,
    ) -> Option<String> {
        let client = match credentials {
            Some(it) => connect::seed_client(&it.kubeconfig, &self.ctx.allowed).ok()?,
            None => Some(self.ctx.hub.client.clone()).filter(|_| cluster.access == Access::Hub)?,
        };
        probe(&client, None).await.ok().map(|facts| facts.id.chars().take(63).collect())
    }
}
