//! Tells consumers that their extension is healthy, for the first time or after a change.
//!
//! The status holds the hashes that have been announced, and is written after the events. Each event has a
//! name of its own making, so a crash between the two neither loses one nor repeats one.

use std::collections::BTreeMap;

use kube::ResourceExt;
use sower_plan::OnDemand;
use sower_proto::{Installation, InstallationStatus, Reason, condition::Verdict};
use sower_runtime::Cause;

use super::Installations;
use crate::consumer;

pub(super) struct News {
    /// Each with its UID.
    consumers: Vec<(Reason, Option<String>)>,
    hashes: BTreeMap<String, String>,
}

impl Installations {
    /// What the consumers of a healthy `installation` have not been told. If there is nobody to tell,
    /// `status` is brought up to date instead.
    pub(super) fn news(&self, installation: &Installation, status: &mut InstallationStatus) -> Option<News> {
        let spec = &installation.spec;
        let mut hashes = status.announced.clone();
        hashes.retain(|name, _| spec.extensions.iter().any(|it| it.registration == *name));
        let wanted = spec.extensions.iter().filter(|it| spec.is_for(&it.registration));
        let changed = wanted
            .filter(|it| hashes.insert(it.registration.clone(), it.hash.clone()).as_ref() != Some(&it.hash));
        let changed: Vec<_> = changed.map(|it| &*it.registration).collect();
        let consumers: Vec<_> = match *changed {
            [] => Vec::new(),
            _ => self.shared.hub.view(|index| {
                let seed = index.seeds.get(&self.seed)?.as_ref().ok()?;
                let dependents = OnDemand::dependents(seed, &changed, index).into_iter();
                Some(dependents.map(|(id, it)| (id.clone(), it.metadata.uid.clone())).collect())
            })??,
        };
        if consumers.is_empty() {
            status.announced = hashes;
            return None;
        }
        Some(News { consumers, hashes })
    }

    pub(super) async fn tell(
        &self,
        installation: &Installation,
        News { consumers, hashes }: News,
    ) -> anyhow::Result<()> {
        let (shared, name) = (&self.shared, installation.name_any());
        let what = format!(
            "the extension {} (Installation {name}) is healthy, and new or changed",
            installation.spec.name
        );
        let (news, cause) = (
            Verdict::ready("ExtensionUpdated", what),
            Cause::new(format!("Installation {name} was updated")),
        );
        let occasion = sower_proto::digest(&(installation.uid(), installation.metadata.generation));
        let events = consumers.iter().map(async |(id, uid)| {
            let _turn = shared.hub_writes.acquire(&self.seed).await;
            if shared.is_unnamed() {
                shared.consumers.wake(&consumer::key(id), &cause);
            }
            shared.hub.announce_once(id, uid.as_deref(), &occasion, &news).await
        });
        futures::future::try_join_all(events.collect::<Vec<_>>()).await?;
        shared.hub.set_status_field::<Installation>(&installation.metadata, "announced", &hashes).await
    }
}
