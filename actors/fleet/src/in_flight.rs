//! Plans that are made but not yet written. One may be about to make an Installation for what someone wants to delete.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use kube::api::ApiResource;
use parking_lot::Mutex;
use sower_proto::{Installation, InstallationSpec, MetaExt, ObjectMeta};
use tokio::sync::watch;

use crate::{
    hub::{Hub, Requeue},
    replica::LocalReplica,
};

/// How long is allowed for another replica's plan. One that is later still makes an Installation that the next corrects.
const ON_OTHER_REPLICAS: Duration = Duration::from_secs(2);

pub(crate) struct PlansInFlight {
    hub: Arc<Hub>,
    replica: Arc<LocalReplica>,
    /// The numbers of those on this replica.
    open: watch::Sender<BTreeSet<u64>>,
    begun: AtomicU64,
    /// By UID: when an object that is being deleted was first found ready to go.
    ready_to_go: Mutex<HashMap<Option<String>, Instant>>,
}

/// One plan. It is in flight until this is dropped.
pub(crate) struct InFlight<'a>(&'a PlansInFlight, u64);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.open.send_if_modified(|open| open.remove(&self.1));
    }
}

impl PlansInFlight {
    pub(crate) fn new(hub: Arc<Hub>, replica: Arc<LocalReplica>) -> Self {
        Self {
            hub,
            replica,
            open: watch::Sender::default(),
            begun: AtomicU64::new(0),
            ready_to_go: Mutex::default(),
        }
    }

    /// To be called before the cache is read for a plan. It never waits.
    pub(crate) fn begin(&self) -> InFlight<'_> {
        let number = self.begun.fetch_add(1, Ordering::SeqCst);
        self.open.send_modify(|open| _ = open.insert(number));
        InFlight(self, number)
    }

    /// Waits until the plans that this replica has begun so far are written.
    async fn landed(&self) {
        let next = self.begun.load(Ordering::SeqCst);
        let _ =
            self.open.subscribe().wait_for(|open| open.first().is_none_or(|oldest| *oldest >= next)).await;
    }

    fn on_other_replicas(&self) -> Duration {
        if self.replica.peers().len() > 1 { ON_OTHER_REPLICAS } else { Duration::ZERO }
    }

    /// Waits until no Installation is about to be made from an older state of the hub than the cache has now.
    pub(crate) async fn drain(&self) {
        tokio::time::sleep(self.on_other_replicas()).await;
        self.landed().await;
    }

    /// Takes the finalizer off an object, unless one of the Installations that match `fields` is its own.
    pub(crate) async fn finalize_after_last(
        &self,
        kind: &ApiResource,
        object: &ObjectMeta,
        fields: &str,
        is_own: &(dyn Fn(&InstallationSpec) -> bool + Sync),
    ) -> anyhow::Result<()> {
        if !object.has_finalizer() {
            return Ok(());
        }
        // Thousands of Shoots may go at once, so their actors end and come back rather than wait.
        if self.ready_for(object) < self.on_other_replicas() {
            return Err(Requeue::Waiting.into());
        }
        self.landed().await;
        // Of one that cannot be read, only the hub's own selection says whose it is.
        let matching = self.hub.list::<Installation>(fields).await?;
        if matching
            .values()
            .any(|entry| entry.as_ref().map_or(!fields.is_empty(), |found| is_own(&found.spec)))
        {
            return Err(Requeue::Waiting.into());
        }
        self.ready_to_go.lock().remove(&object.uid);
        self.hub.set_finalizer(kind, object, false).await
    }

    fn ready_for(&self, object: &ObjectMeta) -> Duration {
        let mut all = self.ready_to_go.lock();
        if all.len().is_power_of_two() {
            all.retain(|_, since| since.elapsed() < Duration::from_mins(10));
        }
        all.entry(object.uid.clone()).or_insert_with(Instant::now).elapsed()
    }
}
