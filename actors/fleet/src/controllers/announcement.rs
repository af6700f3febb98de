//! The actor that tells consumers that their extension is healthy, for the first time or after a change. Its key
//! is the extension's Installation. It lives only while there is work, and holds up no delivery.
//!
//! The status holds the hashes that have been announced, and is written after the events. Each event has a
//! name of its own making, so a crash between the two neither loses one nor repeats one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use sower_plan::{Index, OnDemand};
use sower_proto::{
    Installation, InstallationSpec, InstallationStatus, Reason, Reported, condition::Phase, digest, ready,
};
use sower_runtime::{ActorType, Cause, Family, Limiter, Next, Pass};

use crate::{
    hub::{Hub, Requeue, StatusUpdate, or_requeue},
    requests::consumer_key,
};

const IN_FLIGHT: usize = 8;

pub(crate) struct Announcements {
    pub(crate) hub: Arc<Hub>,
    /// The consumers' actors, if this worker runs them.
    pub(crate) consumers: Option<Family>,
    /// Limits concurrent passes.
    pub(crate) passes: Limiter,
}

/// What the consumers of an extension have not been told.
pub(crate) struct Unannounced {
    /// Each with its UID.
    pub(crate) consumers: Vec<(Reason, Option<String>)>,
    /// What will have been announced then.
    pub(crate) hashes: BTreeMap<String, String>,
}

impl Unannounced {
    pub(crate) fn of(
        spec: &InstallationSpec,
        announced: &BTreeMap<String, String>,
        index: &Index,
    ) -> Option<Self> {
        let mut hashes = announced.clone();
        hashes.retain(|name, _| spec.extensions.iter().any(|extension| extension.registration == *name));
        let wanted = spec.extensions.iter().filter(|extension| spec.is_for(&extension.registration));
        let changed = wanted.filter(|extension| {
            hashes.insert(extension.registration.clone(), extension.hash.clone()).as_ref()
                != Some(&extension.hash)
        });
        let changed: Vec<_> = changed.map(|it| &*it.registration).collect();
        let dependents = match *changed {
            [] => Vec::new(),
            _ => OnDemand::dependents(index.seed(&spec.seed_name)?, &changed, index),
        };
        let consumers = dependents
            .into_iter()
            .map(|(id, consumer)| (id.clone(), consumer.metadata.uid.clone()))
            .collect();
        Some(Self { consumers, hashes })
    }
}

impl ActorType for Announcements {
    const NAME: &str = "announcement";
    type State = ();

    fn queue<'a>(&'a self, _: &'a str) -> Option<(&'a Limiter, &'a str)> {
        Some((&self.passes, ""))
    }

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let due = self.hub.view(|index| {
            let installation = index.installations.get(pass.key())?;
            let status = installation.status.as_ref()?;
            installation.verdict().filter(|verdict| verdict.phase == Phase::Ready)?;
            let unannounced = Unannounced::of(&installation.spec, &status.announced, index)?;
            (unannounced.hashes != status.announced).then(|| (installation.clone(), unannounced))
        });
        match due {
            None => Ok(Next::After(Duration::from_secs(1))),
            Some(Some((installation, unannounced))) => {
                or_requeue(self.tell(&installation, unannounced).await.map(|()| Next::Stop))
            }
            Some(None) => Ok(Next::Stop),
        }
    }
}

impl Announcements {
    async fn tell(
        &self,
        installation: &Installation,
        Unannounced { consumers, hashes }: Unannounced,
    ) -> anyhow::Result<()> {
        let (hub, name) = (&self.hub, installation.name_any());
        let what = format!(
            "the extension {} (Installation {name}) is healthy, and new or changed",
            installation.spec.name
        );
        let event = &ready!(ExtensionUpdated, "{what}");
        let cause = &Cause::new(format!("Installation {name} was updated"));
        let occasion = &digest(&(installation.uid(), installation.metadata.generation));
        let events = stream::iter(consumers).map(|(id, uid)| async move {
            self.consumers.iter().for_each(|consumers| consumers.wake(&consumer_key(&id), cause));
            hub.emit_event_once(&id, uid.as_deref(), occasion, event).await
        });
        events.buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;

        // Its own actor, here or on the seed's next replica, may have written a later account meanwhile.
        let announced = |installation: &Installation| {
            (installation.uid(), installation.status.as_ref().map(|it| it.announced.clone()))
        };
        let now = hub.view(|index| index.installations.get(&name).cloned()).flatten();
        let now =
            now.filter(|current| announced(current) == announced(installation)).ok_or(Requeue::Conflict)?;
        let status = InstallationStatus { announced: hashes, ..now.status.clone().unwrap_or_default() };
        hub.write_status(StatusUpdate::to::<Installation>(&now.metadata, now.status.as_ref(), status)).await
    }
}
