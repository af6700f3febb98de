//! Deletes the chunks of a Package that no revision has.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use sower_plan::{Index, Secrets, StoreExt};
use sower_proto::{ObjectMeta, Package, names};

use super::{Packages, values};
use crate::hub::Requeue;

/// A restore may bring a chunk before its revision, so it waits this long for that.
const SPARED: Duration = Duration::from_mins(10);

impl Packages {
    /// Gives the time until one that is spared may go. None is spared once the Package `is_going`.
    ///
    /// Without a Package nothing is collected, as it may be applied after its chunks.
    pub(super) async fn collect_chunks(
        &self,
        package: &str,
        is_going: bool,
    ) -> anyhow::Result<Option<Duration>> {
        let hub = &self.hub;
        if hub.view(|index| unused(package, index)).is_none_or(|unused| unused.is_empty()) {
            return Ok(None);
        }
        let live = hub
            .get::<Package>(package)
            .await?
            .transpose()
            .map_err(|_| Requeue::Conflict)?
            .filter(|_| !is_going);
        let own = live.iter().flat_map(|it| &it.spec.source.chunks).flat_map(|it| it.chunks.names(package));
        let (own, newest) =
            (own.collect::<Vec<_>>(), live.as_ref().and_then(|it| it.status.as_ref()?.revision.as_ref()));
        // An index that has the newest revision has all before it.
        let unused = hub.view(|index| {
            newest.is_none_or(|name| index.revisions.contains_key(name)).then(|| unused(package, index))
        });
        let applied_at = hub.view(|index| {
            let all = index.secrets.iter().flat_map(|all: &Secrets| all.chunks(package));
            all.filter(|(name, _)| own.contains(name)).filter_map(|(_, chunk)| made(chunk)).min()
        });
        let (applied_at, mut unused) = (applied_at.flatten(), unused.flatten().unwrap_or_default());
        unused.retain(|(name, _)| !own.contains(name));
        let mut due_in = None;
        for (name, chunk) in unused {
            match spared_for(&chunk) {
                _ if is_going => values::delete(hub, &name).await?,
                // A user's chunk waits for its Package's edit, however long that takes.
                _ if is_users(&chunk) && applied_at.is_none_or(|own| made(&chunk) >= Some(own)) => {}
                Some(left) => due_in = due_in.max(Some(left)),
                None => values::delete(hub, &name).await?,
            }
        }
        Ok(due_in)
    }
}

fn made(chunk: &ObjectMeta) -> Option<Timestamp> {
    chunk.creation_timestamp.as_ref().map(|time| time.0)
}

/// Whether `sower package` printed it, and this actor did not write it.
fn is_users(chunk: &ObjectMeta) -> bool {
    names::annotation(chunk, names::VERSION_ANNOTATION).is_none()
}

fn spared_for(chunk: &ObjectMeta) -> Option<Duration> {
    Timestamp::now().duration_until(made(chunk)? + SPARED).try_into().ok()
}

/// None, while any revision cannot be read: that might have them all.
fn unused(package: &str, index: &Index) -> Vec<(String, ObjectMeta)> {
    let chunks: Vec<_> = index.secrets.iter().flat_map(|all: &Secrets| all.chunks(package)).collect();
    if chunks.is_empty() || index.revisions.values().any(Result::is_err) {
        return Vec::new();
    }
    let used: BTreeSet<_> =
        index.revisions.readable().filter(|it| it.package == package).flat_map(|it| &it.chunks).collect();
    chunks
        .into_iter()
        .filter(|(name, _)| !used.contains(name))
        .map(|(name, chunk)| (name.clone(), (**chunk).clone()))
        .collect()
}
