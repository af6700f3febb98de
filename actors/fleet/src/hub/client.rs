//! The handle through which actors reach the hub, and the one function that sends their requests.

use std::sync::Arc;

use anyhow::Context;
use kube::{
    Client,
    api::{ApiResource, DynamicObject},
    core::{Request, Resource, request},
};
use serde::de::DeserializeOwned;
use sower_deliver::{already_exists, is_outdated};
use sower_plan::Aggregates;
use sower_runtime::{Fence, Limiter};
use tokio_util::task::TaskTracker;

use super::{
    error::{Requeue, failure},
    revisions::Revisions,
    status_writer::StatusWriter,
};
use crate::cache::{Cache, Snapshot};

pub(crate) struct Hub {
    pub(crate) client: Client,
    /// sower's namespace.
    pub(crate) namespace: String,
    pub(crate) cache: Arc<Cache>,
    /// They follow the cache only when somebody asks.
    aggregates: tokio::sync::Mutex<Aggregates>,
    pub(crate) revisions: Revisions,
    /// Logs in to the clouds' registries.
    pub(crate) cloud: sower_deliver::cloud::CloudIdentity,
    /// That of this replica's Lease. Writes give way to its renewals.
    pub(crate) fence: Fence,
    /// Limits concurrent writes of Installations and snapshots, per seed or Package.
    pub(crate) spec_writes: Limiter,
    /// Limits concurrent removals of Installations, per seed. Their live plans may wait for a seed, which no write must do.
    pub(crate) removals: Limiter,
    /// Limits concurrent writes of finalizers, per kind.
    pub(super) finalizer_writes: Limiter,
    pub(super) statuses: StatusWriter,
    /// One task for each queued status, until it has been written.
    pub(crate) status_tasks: TaskTracker,
}

pub(super) type HttpRequest = Result<http::Request<Vec<u8>>, request::Error>;

pub(super) fn path(kind: &ApiResource, namespace: Option<&str>) -> Request {
    Request::new(DynamicObject::url_path(kind, namespace))
}

impl Hub {
    /// How many are in flight. Each brings about a status, and those have more permits. So what has been begun ends first,
    /// however little the hub can take.
    pub(crate) const SPEC_WRITES: usize = 32;

    pub(crate) fn new(client: Client, namespace: &str, cache: Cache) -> Self {
        Self {
            client,
            namespace: namespace.to_owned(),
            cache: Arc::new(cache),
            aggregates: Aggregates::empty(namespace).into(),
            revisions: Revisions::default(),
            cloud: sower_deliver::cloud::CloudIdentity::default(),
            fence: Fence::default(),
            spec_writes: Limiter::new(Self::SPEC_WRITES, Self::SPEC_WRITES),
            removals: Limiter::new(64, 8),
            finalizer_writes: Limiter::new(48, 16),
            statuses: StatusWriter::default(),
            status_tasks: TaskTracker::new(),
        }
    }

    /// Reads a snapshot of the cache. Gives `None` until that is complete.
    pub(crate) fn view<R>(&self, read: impl FnOnce(&Snapshot) -> R) -> Option<R> {
        self.cache.snapshot().map(|snapshot| read(&snapshot))
    }

    /// The fleet added up, as the cache has it now. Gives `None` until that is complete.
    pub(crate) async fn aggregates(&self) -> Option<Aggregates> {
        let mut aggregates = self.aggregates.lock().await;
        let snapshot = self.cache.snapshot()?;
        for () in aggregates.follow(&snapshot.index, &snapshot.plans) {
            // A change to a Package has all seeds planned again.
            tokio::task::yield_now().await;
        }
        Some(aggregates.clone())
    }

    /// `what` says what the request does, as in "create Seed a".
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        what: &str,
        request: HttpRequest,
    ) -> anyhow::Result<T> {
        let answer = match self.client.request(request?).await {
            Ok(answer) => Ok(answer),
            Err(kube::Error::Api(status)) if status.code == 404 => Err(Requeue::Conflict.into()),
            Err(error) if is_outdated(&error) || already_exists(&error) => Err(Requeue::Conflict.into()),
            Err(error) => Err(failure(&error)),
        };
        answer.with_context(|| format!("cannot {what}"))
    }
}
