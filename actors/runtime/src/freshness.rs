//! Making sure that watches have caught up. Without that, a replica that is given a shard could undo
//! what the last owner did for a change that it has not heard of yet.

use std::{
    fmt::Debug,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use kube::{
    Client,
    api::{ListParams, Patch, PatchParams},
    core::Request,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Notify, Semaphore, watch};

use crate::{Backoff, watch::Progress};

const PATIENCE: Backoff = Backoff { first: Duration::from_secs(1), most: Duration::from_secs(10) };
/// Small enough for a hub that is very busy to answer in time.
const PAGE: u32 = 400;
/// To list more objects than this costs a server far more than one write.
const WORTH_A_WRITE: usize = 500;

/// The watches that feed all shards.
#[derive(Default)]
pub(crate) struct Freshness(Mutex<Vec<Weak<WatchProgress>>>);

/// What a server has, in short.
#[derive(Clone, Copy, Debug, Default)]
struct Listing {
    version: u64,
    /// The version of the object that was written last.
    newest: u64,
    count: usize,
}

impl Listing {
    /// One that only a watch covers which has seen `version`, or a later one.
    fn up_to(version: u64) -> Self {
        Self { version, newest: version, count: 0 }
    }
}

/// A list, or one object.
#[derive(Deserialize)]
struct Part {
    metadata: Metadata,
    #[serde(default)]
    items: Option<Vec<Part>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    resource_version: String,
    #[serde(rename = "continue")]
    more: Option<String>,
    #[serde(default)]
    remaining_item_count: usize,
}

impl Progress {
    /// A watch that has seen the newest object can only have missed deletes, and those change the count.
    fn covers(self, listing: Listing) -> bool {
        match self {
            Self::Between => false,
            Self::Blind => true,
            Self::At { newest, count } => {
                newest >= listing.version || (newest >= listing.newest && count == listing.count)
            }
        }
    }
}

/// Holds one watch against its server.
pub(crate) struct WatchProgress {
    pub(crate) client: Client,
    pub(crate) path: String,
    pub(crate) selectors: ListParams,
    pub(crate) progress: watch::Receiver<Progress>,
    /// Ends the watch's backoff.
    pub(crate) hurry: Arc<Notify>,
    /// The free places in its feed's mailbox.
    pub(crate) room: Arc<Semaphore>,
    /// An annotation that may be written to any of its objects.
    pub(crate) annotation: OnceLock<&'static str>,
}

impl Freshness {
    pub(crate) fn add(&self, gauge: &Arc<WatchProgress>) {
        let mut all = self.0.lock();
        all.retain(|gauge| gauge.strong_count() > 0);
        all.push(Arc::downgrade(gauge));
    }

    /// Resolves once every watch has reported all that happened before this call.
    pub(crate) async fn caught_up(&self) {
        let all: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        futures::future::join_all(all.iter().map(|it| it.caught_up())).await;
    }
}

impl WatchProgress {
    async fn caught_up(&self) {
        let (mut progress, mut listings, mut attempts) = (self.progress.clone(), Vec::new(), 0);
        while progress.has_changed().is_ok() && *progress.borrow() != Progress::Blind {
            self.hurry.notify_waiters();
            attempts += 1;
            // The first is enough. A later one serves if a relist has passed over what the first had.
            let needs_another = listings.is_empty() || *progress.borrow() != Progress::Between;
            match self.look(needs_another).await {
                Ok(listing) => {
                    listings.truncate(1);
                    listings.extend(listing);
                }
                // No replica can know more, and what must not rest on the index reads the server anyway.
                Err(error) if error.downcast_ref().is_some_and(is_refusal) => return,
                Err(error) => {
                    tracing::warn!(self.path, "new shards wait until this can be listed: {error:#}");
                }
            }
            let covered =
                progress.wait_for(|progress| listings.iter().any(|listing| progress.covers(*listing)));
            if tokio::time::timeout(PATIENCE.delay(attempts), covered).await.is_ok() {
                // With all places free, the feed has handled what was sent to it.
                drop(self.room.acquire_many(MAILBOX).await);
                return;
            }
        }
    }

    /// What the watch must reach. Unless that `is_needed`, it only finds out whether the server refuses the list.
    async fn look(&self, is_needed: bool) -> anyhow::Result<Option<Listing>> {
        if !is_needed {
            return self.page(&self.selectors.clone().limit(1)).await.map(|_| None);
        }
        match self.annotate().await? {
            // A watch keeps the order of changes, so all earlier ones come before this.
            Some(version) => Ok(Some(Listing::up_to(version))),
            None => self.list().await.map(Some),
        }
    }

    /// Writes to one of many objects, if it may, and gives the version of that write.
    async fn annotate(&self) -> anyhow::Result<Option<u64>> {
        let Some(key) = self.annotation.get() else { return Ok(None) };
        let Part { metadata, items } = self.page(&self.selectors.clone().limit(1)).await?;
        let first = items.into_iter().flatten().find_map(|item| item.metadata.name);
        let Some(name) = first.filter(|_| metadata.remaining_item_count >= WORTH_A_WRITE) else {
            return Ok(None);
        };
        let patch = json!({"metadata": {"annotations": {*key: format!("{:016x}", fastrand::u64(..))}}});
        let request = Request::new(&self.path).patch(&name, &PatchParams::default(), &Patch::Merge(patch))?;
        let written = match self.client.request::<Part>(request).await {
            Ok(written) => written.metadata.resource_version.parse()?,
            Err(kube::Error::Api(status)) if status.code == 429 => {
                return Err(kube::Error::Api(status).into());
            }
            // It has just gone, or admission protects it.
            Err(_) => return Ok(None),
        };
        // Admission may also undo the change, and then the answer has an old version.
        Ok((written > metadata.resource_version.parse()?).then_some(written))
    }

    async fn list(&self) -> anyhow::Result<Listing> {
        let (mut listing, mut page) = (Listing::default(), self.selectors.clone().limit(PAGE));
        loop {
            let Part { metadata, items } = self.page(&page).await?;
            listing.version = metadata.resource_version.parse()?;
            // Where objects keep changing, the watch soon passes the list's version. Then the other pages can show nothing.
            if self.progress.borrow().covers(Listing::up_to(listing.version)) {
                return Ok(Listing::up_to(listing.version));
            }
            for item in items.unwrap_or_default() {
                (listing.newest, listing.count) =
                    (listing.newest.max(item.metadata.resource_version.parse()?), listing.count + 1);
            }
            page.continue_token = metadata.more.filter(|it| !it.is_empty());
            if page.continue_token.is_none() {
                return Ok(listing);
            }
        }
    }

    async fn page(&self, params: &ListParams) -> anyhow::Result<Part> {
        Ok(self.client.request(Request::new(&self.path).list_metadata(params)?).await?)
    }
}

fn is_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 403 | 404))
}

/// Watches stop reading while this many events wait, which bounds the mailbox.
pub(crate) const MAILBOX: u32 = 256;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_is_behind_if_it_lacks_the_newest_write_or_a_delete() {
        let listing = Listing { version: 20, newest: 10, count: 2 };
        let covers = |(newest, count)| Progress::At { newest, count }.covers(listing);
        assert_eq!([(9, 2), (10, 3), (10, 2), (21, 3)].map(covers), [false, false, true, true]);
    }
}
