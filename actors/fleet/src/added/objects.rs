//! What an added actor type reads and writes through.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use kube::{Client, api::GetParams, core::Request};
use parking_lot::RwLock;
use sower_deliver::explain;
use sower_plan::{Entry, Store};
use sower_proto::{Reported, condition::Verdict};
use sower_runtime::Decoded;

use crate::{
    entry::{Kind, entry},
    hub::{Hub, is_requeue},
};

/// The objects that an actor type [watches](crate::Watched), and its way to the hub.
#[derive(Clone)]
pub struct Objects<K> {
    pub(super) hub: Arc<Hub>,
    /// `None` until all have been listed.
    pub(super) seen: Arc<RwLock<Option<Store<K>>>>,
}

impl<K: Kind> Objects<K> {
    pub(super) fn new(hub: Arc<Hub>) -> Self {
        Self { hub, seen: Arc::default() }
    }

    /// The object with this key as the watch last saw it. It is an error if nothing has been listed yet, or if the
    /// object does not fit `K`.
    ///
    /// `None` says only that the watch has no such object. It may be newer, or outside the watched namespaces or
    /// labels, so [`read`](Self::read) before you delete anything.
    pub fn get(&self, key: &str) -> anyhow::Result<Option<Arc<K>>> {
        let seen = self.seen.read();
        let all = seen.as_ref().with_context(|| format!("the {} have not been listed", K::plural(&())))?;
        readable(key, all.get(key).cloned())
    }

    /// The object as the hub has it now, whatever its labels, or `None` if there is none.
    pub async fn read(&self, key: &str) -> anyhow::Result<Option<Arc<K>>> {
        let (namespace, name) = key.split_once('/').map_or((None, key), |split| (Some(split.0), split.1));
        let request = Request::new(K::url_path(&(), namespace)).get(name, &GetParams::default())?;
        match self.hub().request::<Decoded<K>>(request).await {
            Ok(object) => readable(key, Some(entry(object, std::convert::identity))),
            // A hub that does not serve the kind also answers 404, but names no object.
            Err(kube::Error::Api(status))
                if status.code == 404
                    && status.details.as_ref().is_some_and(|details| details.name == name) =>
            {
                Ok(None)
            }
            Err(error) => Err(anyhow!("cannot read {} {key}: {}", K::kind(&()), explain(&error))),
        }
    }

    /// Sets `observedGeneration` and the conditions `Ready`, `Reconciling` and `Stalled`, and records an event if
    /// the condition has changed. It writes nothing if the status says so already, or if the object is gone.
    pub async fn report(&self, object: &K, verdict: &Verdict) -> anyhow::Result<()>
    where
        K: Reported,
    {
        self.report_with(object, verdict, object.status().cloned().unwrap_or_default()).await
    }

    /// Likewise, with the other fields of the status as in `fields`.
    pub async fn report_with(&self, object: &K, verdict: &Verdict, fields: K::Status) -> anyhow::Result<()>
    where
        K: Reported,
    {
        match self.hub.report(object, verdict, &[], fields).await {
            Err(error) if is_requeue(&error) => Ok(()),
            reported => reported,
        }
    }

    /// Sets those conditions on an object that is not at hand, as when [`get`](Self::get) has failed or its actor
    /// [keeps crashing](sower_runtime::ActorType::keeps_crashing).
    pub async fn report_by_key(&self, key: &str, verdict: &Verdict) -> anyhow::Result<()>
    where
        K: Reported,
    {
        self.hub.report_by_key::<K>(key, verdict).await
    }

    /// A client for the hub. Each request has a deadline, a span and a metric, and no write passes while this
    /// replica's Lease has run out.
    pub fn hub(&self) -> &Client {
        &self.hub.client
    }

    /// sower's namespace on the hub.
    pub fn namespace(&self) -> &str {
        &self.hub.namespace
    }
}

fn readable<K: Kind>(key: &str, entry: Option<Entry<K>>) -> anyhow::Result<Option<Arc<K>>> {
    entry.transpose().map_err(|bad| anyhow!("cannot read {} {key}: {}", K::kind(&()), bad.error))
}
