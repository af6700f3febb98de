//! A cluster that has its Seed.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use sower_deliver::Failure;
use sower_plan::{
    Has,
    discovery::{self, Access, Cluster, Discovered, Findings},
};
use sower_proto::{
    MetaExt, Seed,
    condition::{Phase, Verdict},
    names::{CONFIRMED_ANNOTATION, DISCOVERY_LABEL, ORPHAN_ANNOTATION, is_set},
    stalled,
};

use super::{
    board::Standing,
    cluster::{Clusters, Outcome, RETRY},
    credentials::{self, Stored},
};

impl Clusters {
    pub(super) async fn keep(
        &self,
        cluster: &Cluster,
        seed: &Seed,
        mut found: Findings,
    ) -> anyhow::Result<Outcome> {
        let (hub, name) = (&self.ctx.hub, seed.name_any());
        if seed.metadata.is_deleting() && is_set(&seed.metadata, ORPHAN_ANNOTATION) {
            return self.replace(seed, "").await;
        }
        if self.is_spare(seed).await? {
            self.board.lock().remember(cluster, seed.cluster_id());
            return self.replace(seed, "another Seed has its cluster").await;
        }
        // An object that was made anew may be a restored one, or another cluster.
        let is_made_anew = seed.cluster_id().is_some()
            && Discovered::of(&seed.metadata).is_some_and(|it| it.uid != cluster.uid)
            && !cluster.uid.iter().any(|uid| seed.has_confirmed(uid));
        let mut stored = Stored::read(hub, &name).await?;
        let fetched =
            match stored.unexpired().filter(|_| cluster.access == Access::OnRequest && !is_made_anew) {
                Some(credentials) => Ok(Some(credentials)),
                None => credentials::fetch(hub, &self.resource, cluster).await,
            };
        if let Some(credentials) = fetched.as_ref().ok().filter(|_| is_made_anew) {
            let seen_by_seed = || seed.status.as_ref()?.found_cluster_id.clone();
            found.cluster_id = self.identify(cluster, credentials.as_ref()).await.or_else(seen_by_seed);
        }
        if found.cluster_id.is_some() && found.cluster_id.as_deref() != seed.cluster_id() {
            return self
                .replace(seed, &format!("{} {} is now another cluster", self.resource.kind, cluster.key))
                .await;
        }
        // Without new credentials, the Seed goes on with those that it has.
        if let Ok(Some(credentials)) = &fetched {
            stored.keep(credentials, seed).await?;
        }
        let wanted = discovery::seed(&self.discovery, cluster, &name, Some(seed), &found).map_err(Failure)?;
        let held = match is_made_anew && found.cluster_id.is_none() {
            true => Some(unidentified(cluster, &name)),
            false => self.handover(seed, &wanted),
        };
        if held.is_none() {
            hub.update(seed, &wanted).await?;
        }
        let renew_at = fetched.as_ref().ok().and_then(|it| it.as_ref()?.renew_at);
        let renew_in =
            renew_at.map(|at| Duration::try_from(Timestamp::now().duration_until(at)).unwrap_or_default());
        let retries = (is_made_anew && held.is_some())
            || discovery::is_registered_twice(seed)
            || fetched.as_ref().is_err_and(|why| why.phase != Phase::Ready);
        let standing = Standing {
            counts: true,
            has_seed: true,
            // Its label may be changed by hand.
            other_seed: (!self.is_ours(seed)).then_some(name),
            verdict: held.or(fetched.err()),
        };
        Ok((Some(standing), retries.then_some(RETRY).or(renew_in)))
    }

    /// Whether another Seed has the cluster of `seed`, by a live read.
    async fn is_spare(&self, seed: &Seed) -> anyhow::Result<bool> {
        let hub = &self.ctx.hub;
        let first = |index: &crate::Snapshot| {
            let mut same_cluster = index.seeds.with(&Has::ClusterId(seed.cluster_id()?.to_owned()));
            Some(same_cluster.find(|it| discovery::makes_spare(it, seed))?.name_any())
        };
        let Some(first) = discovery::is_registered_twice(seed).then(|| hub.view(first)?).flatten() else {
            return Ok(false);
        };
        Ok(hub.get::<Seed>(&first).await?.into_iter().flatten().any(|it| discovery::makes_spare(&it, seed)))
    }

    /// The cluster gets its next Seed once this one has gone.
    async fn replace(&self, seed: &Seed, why: &str) -> anyhow::Result<Outcome> {
        let waits = self.remove(seed, why).await?;
        Ok((Some(Standing { counts: true, ..waits }), None))
    }

    /// Why `seed`, if it was another Discovery's, does not become `wanted`. Losing a Discovery must uninstall nothing.
    fn handover(&self, seed: &Seed, wanted: &Seed) -> Option<Verdict> {
        let (name, ours) = (seed.name_any(), self.discovery.name_any());
        let fix =
            format!("if that is meant, run `kubectl label --overwrite seed {name} {DISCOVERY_LABEL}={ours}`");
        (!self.is_ours(seed) && discovery::takes_away(seed, wanted)).then(|| {
            stalled!(
                HandingOver,
                "Seed {name} was another Discovery's, and would lose labels or fields; {fix}"
            )
        })
    }
}

/// The labels of one cluster must not reach another.
fn unidentified(cluster: &Cluster, seed: &str) -> Verdict {
    let confirm = format!(
        "kubectl annotate --overwrite seed {seed} {CONFIRMED_ANNOTATION}={}",
        cluster.uid.as_deref().unwrap_or_default()
    );
    let fix = format!("if it is the same, run `{confirm}`, and if not, `sower seed remove {seed} --orphan`");
    stalled!(
        ClusterChanged,
        "it was made anew, and Seed {seed} stays as it is until its cluster answers; {fix}"
    )
}
