//! The PackageRevisions that were needed lately. One never changes, and thousands of agents may ask for it at once.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::ResourceExt;
use parking_lot::Mutex;
use sower_plan::Entry;
use sower_proto::PackageRevision;
use tokio::sync::OnceCell;

use super::client::Hub;

const KEPT_FOR: Duration = Duration::from_secs(30);

type Slot = Arc<OnceCell<Arc<PackageRevision>>>;

/// By name, each with the time at which it was first needed.
#[derive(Default)]
pub(crate) struct Revisions(Mutex<HashMap<String, (Instant, Slot)>>);

impl Revisions {
    /// Keeps one that has just been made. Its seeds are about to need it.
    pub(crate) fn put(&self, made: PackageRevision) {
        self.0.lock().insert(made.name_any(), (Instant::now(), Arc::new(Arc::new(made).into())));
    }

    /// Drops those that have been kept for long enough.
    pub(crate) fn sweep(&self) {
        self.0.lock().retain(|_, (since, _)| since.elapsed() < KEPT_FOR);
    }
}

impl Hub {
    /// The revision `name`, or `None` if there is none. All who ask at once share one read.
    pub(crate) async fn revision(&self, name: &str) -> anyhow::Result<Option<Entry<PackageRevision>>> {
        let new = || (Instant::now(), Slot::default());
        let slot = self.revisions.0.lock().entry(name.to_owned()).or_insert_with(new).1.clone();
        let read = async || match self.get::<PackageRevision>(name).await {
            Ok(Some(Ok(revision))) => Ok(revision),
            other => Err(other),
        };
        slot.get_or_try_init(read).await.map_or_else(|other| other, |revision| Ok(Some(Ok(revision.clone()))))
    }
}
