//! The commits that this replica has just fetched. So one fetch serves all the Packages that a commit wakes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sower_deliver::{
    Failure,
    git::{Head, Remote, Tree},
};
use tokio::sync::{OnceCell, Semaphore};

const KEPT_FOR: Duration = Duration::from_secs(30);
/// A failure is shared with those who have waited for it, and hardly longer.
const FAILURE_KEPT_FOR: Duration = Duration::from_millis(200);

type Slot = Arc<OnceCell<Result<Arc<Tree>, Failure>>>;
/// A Repository's name, and a commit.
type Key = (String, String);

pub(crate) struct Checkouts {
    recent: Arc<Mutex<HashMap<Key, Slot>>>,
    /// Each may hold a whole tree, twice.
    pub(crate) fetches: Semaphore,
    /// For runs of kustomize.
    pub(crate) builds: Semaphore,
}

impl Default for Checkouts {
    fn default() -> Self {
        Self { recent: Arc::default(), fetches: Semaphore::new(4), builds: Semaphore::new(4) }
    }
}

impl Checkouts {
    /// The files at `head`. `remote` is asked for only if they must be fetched.
    pub(crate) async fn get(
        &self,
        repository: &str,
        head: &Head,
        remote: impl Future<Output = Result<Remote, Failure>>,
    ) -> Result<Arc<Tree>, Failure> {
        let key = (repository.to_owned(), head.commit.clone());
        let slot = self.recent.lock().entry(key.clone()).or_default().clone();
        let fetch = async || {
            let tree = async {
                let (remote, _permit) = (remote.await?, self.fetches.acquire().await);
                remote.fetch(head).await?.tree().await.map(Arc::new)
            };
            let tree = tree.await;
            self.forget(key, &slot, if tree.is_ok() { KEPT_FOR } else { FAILURE_KEPT_FOR });
            tree
        };
        slot.get_or_init(fetch).await.clone()
    }

    /// Keeps what a Repository's actor has fetched. Its earlier commits go.
    pub(crate) fn put(&self, repository: &str, commit: &str, tree: Arc<Tree>) {
        let (key, slot) = ((repository.to_owned(), commit.to_owned()), Arc::new(OnceCell::from(Ok(tree))));
        let mut recent = self.recent.lock();
        recent.retain(|(name, _), _| name != repository);
        recent.insert(key.clone(), slot.clone());
        self.forget(key, &slot, KEPT_FOR);
    }

    fn forget(&self, key: Key, slot: &Slot, after: Duration) {
        let (recent, slot) = (self.recent.clone(), Arc::downgrade(slot));
        tokio::spawn(async move {
            tokio::time::sleep(after).await;
            recent.lock().retain(|other, present| *other != key || Arc::as_ptr(present) != slot.as_ptr());
        });
    }
}
