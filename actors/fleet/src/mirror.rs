//! The index, for a program that only looks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::bail;
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, ResourceExt};
use sower_proto::{Installation, Package, PackageRevisionSpec};
use sower_runtime::{Cause, Family, Runtime};
use tokio::sync::watch;

use crate::{
    cache::{Cache, Event, EventHandler, HubKind, Informer, Snapshot, State},
    controllers::package::snapshot,
    hub::Hub,
};

const SECRET: &str = "Secret";
const PATIENCE: Duration = Duration::from_mins(2);

/// A live copy of what sower plans from. It writes nothing.
pub struct Mirror {
    hub: Hub,
    changes: Arc<Changes>,
    _runtime: Runtime,
}

/// Counts the changes.
struct Changes(watch::Sender<u64>);

impl EventHandler for Changes {
    fn on_event(&self, state: &mut State, event: Event) {
        if state.refused.remove(SECRET).is_some() {
            state.edit(|index| index.secrets = None);
            state.mark_listed(SECRET);
        }
        // Only the service knows how it is run, but each reporter's release shows that.
        let reporter =
            |installation: &Arc<Installation>| installation.spec.release.as_ref()?.reporter.clone();
        let may_show_it = match &event {
            Event::Changed { id, exists: true, .. } => {
                state.snapshot.installations.get(&id.name).and_then(reporter).is_some()
            }
            Event::Changed { exists: false, .. } => state.snapshot.listener.is_some(),
            Event::Synced | Event::AccessChanged(_) => true,
            Event::CrdInDoubt(_) => return,
        };
        if may_show_it {
            let listener = state.snapshot.installations.all().find_map(reporter);
            state.edit(|index| index.listener = listener);
        }
        self.0.send_modify(|count| *count += 1);
    }
}

impl Mirror {
    /// Returns once the hub has been read. Without the right to list the Secrets in sower's `namespace`,
    /// the index has none.
    pub async fn start(hub: Client, namespace: &str, sources: &[HubKind]) -> anyhow::Result<Self> {
        let indexed = HubKind::built_in().into_iter().filter(|kind| kind.is_indexed).collect();
        let hub = Hub::new(hub, namespace, Cache::new(namespace, indexed, sources));
        let (runtime, family, changes) =
            (Runtime::start().await?, Family::default(), Arc::new(Changes(watch::Sender::new(0))));
        let (cache, mut changed) = (&hub.cache, changes.0.subscribe());
        let informer = Informer {
            client: hub.client.clone(),
            cache: cache.clone(),
            worker: String::new(),
            handler: changes.clone(),
        };
        runtime.register_local(&family, informer).await?;
        family.wake("hub", &Cause::new("a command started"));
        let refusal = || cache.state.read().refused.clone().pop_first();
        let _ = tokio::time::timeout(PATIENCE, async {
            while cache.snapshot().is_none() && refusal().is_none() && changed.changed().await.is_ok() {}
        })
        .await;
        match refusal() {
            Some((kind, error)) if error.code == 404 && sources.iter().any(|source| source.name == kind) => {
                bail!("the hub has no CRD for {kind}; start this program's `run` there")
            }
            Some((_, error)) if error.code == 404 => {
                bail!(
                    "this cluster has no sower CRDs; start `sower run` there, or name the hub with --context"
                )
            }
            Some((kind, error)) => bail!("cannot list the {kind} objects: {}", error.message),
            None if cache.snapshot().is_none() => {
                bail!("the hub has not listed all kinds within {PATIENCE:?}")
            }
            None => Ok(Self { hub, changes, _runtime: runtime }),
        }
    }

    /// Reads the hub as it is now.
    pub fn view<R>(&self, read: impl FnOnce(&Snapshot) -> R) -> R {
        let snapshot = self.hub.cache.state.read().snapshot.clone();
        read(&snapshot)
    }

    /// It grows with each change.
    pub fn version(&self) -> watch::Receiver<u64> {
        self.changes.0.subscribe()
    }

    /// Whether every watch works. If not, the index may be out of date.
    pub fn is_current(&self) -> bool {
        self.hub.cache.state.read().listed.iter().all(|(kind, works)| *works || *kind == SECRET)
    }

    /// The revision that sower would make of `package`, with its source fetched if that has changed. An error
    /// that is a [`Failure`](sower_deliver::Failure) is the Package's own. `planned` are Secrets that stand in for the hub's.
    pub async fn revision(
        &self,
        package: &Package,
        planned: &BTreeMap<String, Secret>,
    ) -> anyhow::Result<PackageRevisionSpec> {
        Ok(snapshot::draft(&self.hub, planned, &package.name_any(), package, snapshot::Source::Keep)
            .await?
            .spec)
    }

    /// The kinds that it watches.
    pub fn kinds(&self) -> &[HubKind] {
        &self.hub.cache.kinds
    }

    /// The connection.
    pub fn client(&self) -> &Client {
        &self.hub.client
    }
}
