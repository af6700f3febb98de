//! The end of a discovered Seed. It needs no connection, and uninstalls nothing, whatever the Seed's `deletionPolicy`.

use std::{sync::Arc, time::Instant};

use kube::{ResourceExt, api::ApiResource};
use serde_json::json;
use sower_deliver::{Failure, lasting_kind};
use sower_plan::{discovery::Discovered, summary};
use sower_proto::{
    Discovery, MetaExt, Seed,
    names::{ORPHAN_ANNOTATION, PAUSED_ANNOTATION, is_set},
    ready, stalled,
};

use super::{
    board::{Standing, keeping_seeds},
    cluster::{Clusters, Outcome, noting},
};
use crate::hub::{Requeue, Severity};

impl Clusters {
    /// The hub has just said that there is no object `key`.
    pub(super) async fn gone(&self, key: &str) -> anyhow::Result<Outcome> {
        let Some(seed) = self.own_seed(key, "").filter(|seed| self.is_ours(seed)) else {
            return Ok((None, None));
        };
        let (ApiResource { group, version, kind, .. }, name) = (&self.resource, seed.name_any());
        // After the read: deleting a CRD deletes its objects, and no cluster.
        let served = lasting_kind(&self.ctx.hub.client, group, &[version], kind).await;
        served.map_err(|failure| Failure(keeping_seeds(&failure.0)))?;
        let crd_uid = Discovered::of(&seed.metadata).and_then(|it| it.crd_uid);
        if !seed.metadata.is_deleting() && crd_uid.is_some() && crd_uid != self.crd_uid().await? {
            let fix = format!("restore it, or run `sower seed remove {name} --orphan`");
            let why = stalled!(KindLost, "it may have gone with its CRD, so Seed {name} stays; {fix}");
            return Ok((Some(Standing { verdict: Some(why), ..Standing::default() }), None));
        }
        // A tool that applies the object may be about to make it again, and the Seed has pins and a history.
        let since = *self.board.lock().missed_since.entry(key.to_owned()).or_insert_with(Instant::now);
        let left = self.ctx.removal_grace.saturating_sub(since.elapsed());
        if summary::out_of_reach(&seed).is_none() && !left.is_zero() && !seed.metadata.is_deleting() {
            return Ok((
                Some(noting(&format!("it is gone, and Seed {name} goes after the grace period"))),
                Some(left),
            ));
        }
        Ok((Some(self.remove(&seed, &format!("{kind} {key} is gone")).await?), None))
    }

    /// Takes the steps that are left. Gives the cluster's standing until the Seed has gone.
    pub(super) async fn remove(&self, seed: &Seed, why: &str) -> anyhow::Result<Standing> {
        let (hub, name, uid) = (&self.ctx.hub, seed.name_any(), seed.uid());
        let again = || hub.view(|index| index.seed(&name).filter(|it| it.uid() == uid).cloned()).flatten();
        let annotate = async |seed: &Seed, key: &str, value: Option<&str>| {
            hub.merge_patch::<Seed>(&seed.metadata, json!({"metadata": {"annotations": {key: value}}})).await
        };
        let mut seed = Arc::new(seed.clone());
        if !is_set(&seed.metadata, ORPHAN_ANNOTATION) {
            annotate(&seed, ORPHAN_ANNOTATION, Some("true")).await?;
            let is_marked = |it: &Arc<Seed>| {
                is_set(&it.metadata, ORPHAN_ANNOTATION) && Discovered::of(&it.metadata).is_some()
            };
            seed = again().filter(is_marked).ok_or(Requeue::NotSynced)?;
        }
        if !seed.metadata.is_deleting() {
            hub.delete::<Seed>(&seed.metadata).await?;
            let event = ready!(Orphaned, "removed Seed {name}, and uninstalled nothing: {why}");
            hub.emit_event::<Discovery>(&self.discovery.metadata, Severity::Normal, &event).await;
        }
        // Last, so that nothing is delivered to a cluster that was paused. A deletion waits for a pause.
        match again().filter(|it| is_set(&it.metadata, PAUSED_ANNOTATION)) {
            Some(seed) if Discovered::of(&seed.metadata).is_some_and(|it| it.paused) => {
                anyhow::ensure!(seed.metadata.is_deleting(), Requeue::NotSynced);
                annotate(&seed, PAUSED_ANNOTATION, None).await?;
            }
            Some(_) => {
                let why = stalled!(
                    Paused,
                    "Seed {name} cannot go until its annotation {PAUSED_ANNOTATION} is removed"
                );
                return Ok(Standing { verdict: Some(why), ..Standing::default() });
            }
            None => {}
        }
        Ok(Standing { other_seed: Some(name.clone()), ..noting(&format!("Seed {name} is being removed")) })
    }
}
