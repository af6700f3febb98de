//! Which Packages have yet to take their Repository's commit. Their statuses cannot say, as a commit that changes nothing
//! is written to none.

use futures::{StreamExt, TryStreamExt, stream};
use sower_deliver::Failure;
use sower_plan::{PackageInfo, StoreExt};
use sower_proto::{
    Package, Reported,
    condition::{self, POLLED},
};

use super::snapshot::{Source, draft};
use crate::{
    checkouts::Checkouts,
    credentials::SecretReader,
    hub::{Hub, Requeue},
};

const AT_ONCE: usize = 4;

/// A Package that is about to get another revision, or to say why it cannot.
pub(crate) struct Behind {
    package: String,
    revision: String,
}

/// Its revision, unless its status shows already that this is not the last word.
fn settled_at(package: &Package) -> Option<String> {
    let has_failed = condition::find(package.conditions(), POLLED).is_some();
    PackageInfo::from(package).revision.ok().filter(|_| !has_failed)
}

impl Behind {
    /// Those of the Packages that read `repository`. It only reads.
    pub(crate) async fn find(
        hub: &Hub,
        checkouts: &Checkouts,
        repository: &str,
    ) -> anyhow::Result<Vec<Self>> {
        let readers = hub.view(|index| {
            let all = index.packages.readable_by_key();
            let readers = all.filter(|(_, info)| info.repositories.iter().any(|name| name == repository));
            readers.map(|(name, _)| name.clone()).collect::<Vec<_>>()
        });
        let each: Vec<_> = readers
            .ok_or(Requeue::NotSynced)?
            .into_iter()
            .map(|name| Self::check(hub, checkouts, name))
            .collect();
        let all: Vec<_> = stream::iter(each).buffered(AT_ONCE).try_collect().await?;
        Ok(all.into_iter().flatten().collect())
    }

    async fn check(hub: &Hub, checkouts: &Checkouts, name: String) -> anyhow::Result<Option<Self>> {
        let Some(Ok(package)) = hub.get::<Package>(&name).await? else { return Ok(None) };
        let Some(revision) = settled_at(&package) else { return Ok(None) };
        let is_behind =
            match Box::pin(draft(SecretReader::of(hub), checkouts, None, &package, Source::Follow)).await {
                Ok(next) => next.spec.name() != revision,
                Err(error) if error.downcast_ref::<Failure>().is_some_and(|it| !it.0.code().may_pass()) => {
                    true
                }
                Err(error) => return Err(error),
            };
        Ok(is_behind.then_some(Self { package: name, revision }))
    }

    pub(crate) async fn has_moved(&self, hub: &Hub) -> anyhow::Result<bool> {
        let package = hub.get::<Package>(&self.package).await?.and_then(Result::ok);
        Ok(package.and_then(|package| settled_at(&package)).is_none_or(|now| now != self.revision))
    }
}
