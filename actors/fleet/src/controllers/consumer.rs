//! The actor for a Shoot, a BackupBucket or a BackupEntry: its status and its finalizer. It lives only
//! while there is work. Its seed does the installing.

use std::sync::Arc;

use anyhow::Context;
use kube::api::ApiResource;
use sower_plan::{EntryExt, summary};
use sower_proto::{
    ConsumerStatus, MetaExt, Reason, Shoot,
    condition::{self, EXTENSIONS_READY, READY, Verdict},
};
use sower_runtime::{ActorType, Crash, Family, Limiter, Next, Pass};

use crate::{
    hub::{Hub, StatusUpdate, crashing, or_requeue},
    in_flight::PlansInFlight,
    requests::consumer_id,
};

pub(crate) struct Consumers {
    hub: Arc<Hub>,
    in_flight: Arc<PlansInFlight>,
    family: Family,
    /// Limits concurrent passes, per namespace.
    passes: Limiter,
}

impl ActorType for Consumers {
    const NAME: &str = "consumer";
    type State = ();

    fn queue<'a>(&'a self, key: &'a str) -> Option<(&'a Limiter, &'a str)> {
        let is_ready = self.hub.view(|snapshot| {
            let consumer = snapshot
                .consumers
                .get(&consumer_id(key))?
                .as_ref()
                .ok()
                .filter(|found| !found.is_deleting())?;
            condition::find(&consumer.status.as_ref()?.conditions, READY).map(|ready| ready.status == "True")
        });
        // One that may stop being ready must not wait behind new ones, whose passes write finalizers.
        Some((
            &self.passes,
            if is_ready == Some(Some(true)) { "/" } else { key.split('/').nth(1).unwrap_or_default() },
        ))
    }

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        or_requeue(self.pass(pass.key()).await.map(|()| Next::Stop))
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.report_only(&consumer_id(&crash.key), &crashing(crash)).await
    }
}

impl Consumers {
    pub(crate) fn new(hub: &Arc<Hub>, in_flight: &Arc<PlansInFlight>, family: &Family) -> Self {
        let passes = Limiter::new(32, 16).with_one_for_each_key();
        Self { hub: hub.clone(), in_flight: in_flight.clone(), family: family.clone(), passes }
    }

    async fn pass(&self, key: &str) -> anyhow::Result<()> {
        let (hub, id) = (&self.hub, &consumer_id(key));
        let found = hub.view(|snapshot| {
            let entry = snapshot.consumers.get(id)?.clone();
            let observed = entry.as_ref().map(|consumer| summary::consumer(id, consumer, snapshot)).ok();
            Some((entry, observed, snapshot.installations.of(id).next().is_some()))
        });
        let Some((entry, observed, has_installations)) = found.flatten() else { return Ok(()) };
        let (kind, object) = (self.kind(id)?, entry.metadata());
        // The last of its Installations to go wakes this actor.
        if object.is_deleting() && !has_installations {
            let fields = format!("spec.consumer.name={}", id.name);
            return self
                .in_flight
                .finalize_after_last(kind, object, &fields, &|spec| spec.consumer.as_ref() == Some(id))
                .await;
        }
        let (before, observed) = match (&entry, observed) {
            (Ok(consumer), Some(observed)) => (consumer.status.as_ref(), observed),
            (Err(unreadable), _) if !object.is_deleting() => {
                return self.report_only(id, &unreadable.verdict()).await;
            }
            _ => return Ok(()),
        };
        if observed.has_objects {
            hub.set_finalizer(kind, object, true).await?;
        }
        let has_moved =
            before.is_some_and(|status| status.seed_name.is_some() && status.seed_name != observed.seed);
        let fields = ConsumerStatus {
            seed_name: observed.seed,
            namespace: observed.namespace,
            ..ConsumerStatus::default()
        };
        let parts = [(EXTENSIONS_READY, &observed.extensions)];
        // All three kinds have a Shoot's status.
        let update =
            StatusUpdate::new::<Shoot>(object, before, &observed.overall, &parts, fields).of_kind(kind);
        // The Seed in its status counts as demand there, so a change of that must not wait.
        if has_moved {
            return hub.write_status(update).await;
        }
        hub.queue_status(update, &self.family, key);
        Ok(())
    }

    fn kind(&self, id: &Reason) -> anyhow::Result<&ApiResource> {
        Ok(&self.hub.cache.kind(&id.kind).context("its kind is not known")?.resource)
    }

    async fn report_only(&self, id: &Reason, verdict: &Verdict) -> anyhow::Result<()> {
        let key = id
            .namespace
            .as_ref()
            .map_or_else(|| id.name.clone(), |namespace| format!("{namespace}/{}", id.name));
        self.hub.edit_status::<Shoot>(self.kind(id)?, &key, verdict, &|_| {}).await
    }
}
