//! How one seed's next release differs from its last. Most seeds have the same answer, and share the reads for it.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use sower_deliver::{
    changes::{Side, between},
    off_thread,
};
use sower_plan::history::on_seed;
use sower_proto::{PackageRevision, Release, changes, digest};
use tokio::sync::OnceCell;

use crate::hub::Hub;

const KEPT: usize = 64;

type Slot = Arc<OnceCell<Vec<String>>>;

/// The last answers.
#[derive(Default)]
pub struct ReleaseChanges(Mutex<VecDeque<(String, Slot)>>);

impl ReleaseChanges {
    pub(crate) async fn between(&self, hub: &Hub, before: &Release, after: &Release) -> Vec<String> {
        let mut all = Vec::from_iter(
            (before.package != after.package)
                .then(|| format!("Package {} -> {}", before.package, after.package)),
        );
        let [had, has] = [before, after].map(|it| (&it.revision, &it.overlays, &it.content));
        if had != has {
            let slot = self.slot(digest(&(had, has)));
            all.extend(
                slot.get_or_try_init(|| compare(hub, before, after)).await.into_iter().flatten().cloned(),
            );
        }
        all.extend(hub.view(|index| on_seed::changes(before, after, index)).unwrap_or_default());
        changes::bounded(all)
    }

    fn slot(&self, key: String) -> Slot {
        let mut recent = self.0.lock();
        if let Some((_, slot)) = recent.iter().find(|it| it.0 == key) {
            return slot.clone();
        }
        recent.truncate(KEPT - 1);
        recent.push_front((key, Slot::default()));
        recent[0].1.clone()
    }
}

async fn compare(hub: &Hub, before: &Release, after: &Release) -> anyhow::Result<Vec<String>> {
    let both = futures::try_join!(
        hub.get::<PackageRevision>(&before.revision),
        hub.get::<PackageRevision>(&after.revision)
    )?;
    let (Some(Ok(had)), Some(Ok(has))) = both else { return Ok(Vec::new()) };
    let (before, after) = (before.clone(), after.clone());
    let found =
        off_thread(move || between(Side(&had.spec, Some(&before)), Side(&has.spec, Some(&after)))).await;
    Ok(found.into_iter().map(|change| change.words).collect())
}
