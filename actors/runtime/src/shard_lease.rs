//! The right to run passes.

use std::sync::Arc;

use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::freshness::Freshness;

/// One unbroken hold on a shard, or on what every replica runs. Each actor lives within one, with all below it.
#[derive(Clone, Default)]
pub(crate) struct ShardLease(Arc<Inner>);

#[derive(Default)]
struct Inner {
    epoch: u64,
    passes: TaskTracker,
    closed: CancellationToken,
    revoke: CancellationToken,
    freshness: Option<Arc<Freshness>>,
}

impl ShardLease {
    pub(crate) fn new(epoch: u64) -> Self {
        Self(Arc::new(Inner { epoch, ..Inner::default() }))
    }

    /// For actors whose watches feed all shards.
    pub(crate) fn feeding(freshness: Arc<Freshness>) -> Self {
        Self(Arc::new(Inner { freshness: Some(freshness), ..Inner::default() }))
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.0.epoch
    }

    pub(crate) fn freshness(&self) -> Option<Arc<Freshness>> {
        self.0.freshness.clone()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A token to hold during a pass, or `None` once it is closed.
    pub(crate) fn admit(&self) -> Option<TaskTrackerToken> {
        // Counted before the check, or a drain could slip between the two.
        Some(self.0.passes.token()).filter(|_| !self.is_closed())
    }

    /// Lets no more passes begin.
    pub(crate) fn close(&self) {
        self.0.passes.close();
        self.0.closed.cancel();
    }

    pub(crate) async fn closed(&self) {
        self.0.closed.cancelled().await;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.passes.is_closed()
    }

    /// Ends the passes in flight too.
    pub(crate) fn revoke(&self) {
        self.close();
        self.0.revoke.cancel();
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.0.revoke.is_cancelled()
    }

    /// What `work` gives, unless the shard lease is cut first. After that it is not polled again.
    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.0.revoke.cancelled() => None,
            done = work => Some(done),
        }
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.is_closed() && self.0.passes.is_empty()
    }

    /// Resolves once it is closed and no pass runs.
    pub(crate) async fn drained(&self) {
        self.0.passes.wait().await;
    }
}
