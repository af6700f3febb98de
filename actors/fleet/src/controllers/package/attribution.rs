//! Who has made a change: the commit and its author, or the field manager.

use kube::{Api, api::DynamicObject};
use sower_plan::{PackageInfo, StoreExt};
use sower_proto::{Attribution, ObjectMeta, Reason, SyncedFrom, names};

use crate::{controllers::repository::SYNC_MANAGER, hub::Hub};

/// `edited` is the object on the hub that has changed, and `repository` the one whose files have, for `revision`.
/// With neither, sower has followed a range or a tag.
pub(super) async fn find(
    hub: &Hub,
    edited: Option<&Reason>,
    repository: Option<&String>,
    revision: &str,
    package: &PackageInfo,
) -> Attribution {
    let mut by = match edited {
        // A release must be noted also where its author cannot be read.
        Some(object) => metadata(hub, object).await.map(|it| last_writer(&it)).unwrap_or_default(),
        None => Attribution {
            manager: repository.is_none().then(|| names::MANAGER.to_owned()),
            ..Attribution::default()
        },
    };
    let of_files = hub.view(|index| {
        let status = index.repositories.read(repository?)?.status.as_ref()?;
        // A revision that comes again, as after a revert, still has the commit that first brought it.
        let is_new = package.releases().iter().all(|release| release.revision != revision);
        let own = index.revisions.read(revision)?.commits.get(repository?).filter(|_| is_new);
        let commit = own.or(status.commit.as_ref())?;
        Some((
            commit.clone(),
            status.recent.iter().find(|it| it.commit == *commit).map(|it| it.author.clone()),
        ))
    });
    if let Some((commit, author)) = of_files.flatten().filter(|_| by.commit.is_none()) {
        (by.commit, by.author) = (Some(commit), author);
    }
    by
}

async fn metadata(hub: &Hub, object: &Reason) -> Option<ObjectMeta> {
    let resource = &hub.cache.kind(&object.kind)?.resource;
    let api: Api<DynamicObject> = match &object.namespace {
        Some(namespace) => Api::namespaced_with(hub.client.clone(), namespace, resource),
        None => Api::all_with(hub.client.clone(), resource),
    };
    api.get_metadata(&object.name).await.ok().map(|it| it.metadata)
}

fn last_writer(object: &ObjectMeta) -> Attribution {
    let writers = object.managed_fields.iter().flatten().filter(|entry| {
        let has = |field: &&str| entry.fields_v1.as_ref().is_some_and(|fields| fields.0[field].is_object());
        ["f:spec", "f:data", "f:stringData"].iter().any(has)
    });
    let manager = writers.max_by_key(|entry| &entry.time).and_then(|entry| entry.manager.clone());
    match SyncedFrom::of(object).filter(|_| manager.as_deref() == Some(SYNC_MANAGER)) {
        Some(SyncedFrom { commit, author, .. }) => {
            Attribution { commit: Some(commit), author: Some(author), manager: None }
        }
        None => Attribution { manager, ..Attribution::default() },
    }
}
