//! Writes of objects and of their finalizers.

use std::collections::BTreeMap;

use kube::{
    CustomResourceExt,
    api::{ApiResource, DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sower_proto::{
    Installation, MetaExt, ObjectMeta, Reported,
    names::{FINALIZER, MANAGER, REQUESTED_ANNOTATION, WATCH_CHECK_ANNOTATION},
};

use super::{
    client::{HttpRequest, Hub, path},
    error::Requeue,
};
use crate::origin;

pub(crate) fn by_sower() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}

pub(crate) fn posted_by_sower() -> PostParams {
    PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() }
}

/// The merge patch that puts sower's finalizer on or takes it off, if one is needed and allowed.
pub(crate) fn finalizer_patch(metadata: &ObjectMeta, wanted: bool) -> Option<Value> {
    let mut finalizers = metadata.finalizers.clone().unwrap_or_default();
    if finalizers.iter().any(|name| name == FINALIZER) == wanted || (wanted && metadata.is_deleting()) {
        return None;
    }
    finalizers.retain(|name| name != FINALIZER);
    finalizers.extend(wanted.then(|| FINALIZER.to_owned()));
    // The patch replaces the whole list, so the version keeps it from dropping one that was just added.
    Some(json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": finalizers}}))
}

/// The merge patch that makes `after` of `before`, unless they are equal.
fn difference(before: &Value, after: Value) -> Option<Value> {
    match (before, after) {
        (before, after) if *before == after => None,
        (Value::Object(before), Value::Object(after)) => {
            let mut patch: Map<_, _> = before
                .keys()
                .filter(|key| !after.contains_key(*key))
                .map(|key| (key.clone(), Value::Null))
                .collect();
            for (key, field) in after {
                patch.extend(difference(before.get(&key).unwrap_or(&Value::Null), field).map(|it| (key, it)));
            }
            Some(patch.into())
        }
        (_, after) => Some(after),
    }
}

fn body<K: Reported + Serialize + Clone>(object: &K) -> serde_json::Result<Vec<u8>> {
    let mut object = object.clone();
    origin::carry(object.meta_mut());
    serde_json::to_vec(&object)
}

impl Hub {
    pub(crate) async fn create<K: Reported + Serialize + Clone>(&self, object: &K) -> anyhow::Result<()> {
        let body = body(object)?;
        let request = |path: Request, _: &str| path.create(&posted_by_sower(), body);
        self.write("create", &ApiResource::erase::<K>(&()), object.meta(), Box::new(request)).await
    }

    pub(crate) async fn replace<K: Reported + Serialize + Clone>(&self, object: &K) -> anyhow::Result<()> {
        let body = body(object)?;
        let request = |path: Request, name: &str| path.replace(name, &posted_by_sower(), body);
        self.write("update", &ApiResource::erase::<K>(&()), object.meta(), Box::new(request)).await
    }

    /// Makes the object `wanted`, provided that it is still `present`. Fields that this sower does not know stay.
    pub(crate) async fn update<K: Reported + Serialize>(
        &self,
        present: &K,
        wanted: &K,
    ) -> anyhow::Result<()> {
        match difference(&json!(present), json!(wanted)) {
            Some(patch) => self.merge_patch::<K>(present.meta(), patch).await,
            None => Ok(()),
        }
    }

    /// Applies `patch`, provided that the object is still as `metadata` has it.
    pub(crate) async fn merge_patch<K: Reported>(
        &self,
        metadata: &ObjectMeta,
        mut patch: Value,
    ) -> anyhow::Result<()> {
        patch["metadata"]["resourceVersion"] = json!(metadata.resource_version);
        let request = |path: Request, name: &str| path.patch(name, &by_sower(), &Patch::Merge(patch));
        self.write("update", &ApiResource::erase::<K>(&()), metadata, Box::new(request)).await
    }

    /// Deletes the object, provided that it is still as `metadata` has it.
    pub(crate) async fn delete<K: Reported>(&self, metadata: &ObjectMeta) -> anyhow::Result<()> {
        let (uid, resource_version) = (metadata.uid.clone(), metadata.resource_version.clone());
        let params = DeleteParams::default().preconditions(Preconditions { resource_version, uid });
        let request = |path: Request, name: &str| path.delete(name, &params);
        self.write("delete", &ApiResource::erase::<K>(&()), metadata, Box::new(request)).await
    }

    /// Has a Repository or a Package look at its source now, on whichever replica has its actor.
    pub(crate) async fn request_poll<K: Reported>(&self, object: &ObjectMeta) -> anyhow::Result<()> {
        let annotations =
            Some([(REQUESTED_ANNOTATION.to_owned(), jiff::Timestamp::now().to_string())].into());
        let mut metadata = ObjectMeta { annotations, ..ObjectMeta::default() };
        origin::carry(&mut metadata);
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let request = |path: Request, name: &str| path.patch(name, &by_sower(), &patch);
        self.write("annotate", &ApiResource::erase::<K>(&()), object, Box::new(request)).await
    }

    /// Does nothing to an object that has sower's finalizer, or is being deleted.
    pub(crate) async fn add_finalizer<K: Reported>(&self, metadata: &ObjectMeta) -> anyhow::Result<()> {
        self.set_finalizer(&ApiResource::erase::<K>(&()), metadata, true).await
    }

    pub(crate) async fn remove_finalizer<K: Reported>(&self, metadata: &ObjectMeta) -> anyhow::Result<()> {
        self.set_finalizer(&ApiResource::erase::<K>(&()), metadata, false).await
    }

    pub(crate) async fn set_finalizer(
        &self,
        kind: &ApiResource,
        metadata: &ObjectMeta,
        wanted: bool,
    ) -> anyhow::Result<()> {
        let Some(patch) = finalizer_patch(metadata, wanted) else { return Ok(()) };
        let _permit = self.finalizer_writes.acquire(&kind.kind).await;
        let request = |path: Request, name: &str| path.patch(name, &by_sower(), &Patch::Merge(patch));
        self.write("set the finalizers of", kind, metadata, Box::new(request)).await
    }

    /// Returns once the cache has every change that was made to any Installation before this call. A watch keeps their order,
    /// so it is enough to see a write to `one` of them arrive. A list would cost as much as the fleet is large.
    pub(crate) async fn await_installations(&self, one: &ObjectMeta) -> anyhow::Result<()> {
        let (kind, watched_since) = (&Installation::api_resource(), self.cache.current_since());
        let mark = sower_deliver::random_hex(8)?;
        let patch = json!({"metadata": {"annotations": {WATCH_CHECK_ANNOTATION: mark}}});
        let request = |path: Request, name: &str| path.patch(name, &by_sower(), &Patch::Merge(patch));
        let (written, has_arrived) = self.write_and_see("annotate", kind, one, Box::new(request)).await?;
        anyhow::ensure!(
            written.annotations.get(WATCH_CHECK_ANNOTATION) == Some(&mark),
            "the hub's admission drops the annotation {WATCH_CHECK_ANNOTATION} from Installations; let it stay"
        );
        let is_unbroken = watched_since.is_some() && watched_since == self.cache.current_since();
        Ok((has_arrived && is_unbroken).then_some(()).ok_or(Requeue::NotSynced)?)
    }

    /// Sends what `request` makes of the kind's path and the object's name.
    pub(super) async fn write(
        &self,
        verb: &str,
        kind: &ApiResource,
        object: &ObjectMeta,
        request: Box<MakeRequest<'_>>,
    ) -> anyhow::Result<()> {
        self.write_and_see(verb, kind, object, request).await.map(drop)
    }

    /// Likewise, and gives the answer, and whether the cache shows the write.
    async fn write_and_see(
        &self,
        verb: &str,
        kind: &ApiResource,
        object: &ObjectMeta,
        request: Box<MakeRequest<'_>>,
    ) -> anyhow::Result<(Written, bool)> {
        let name = object.name.as_deref().unwrap_or_default();
        let request = request(path(kind, object.namespace.as_deref()), name);
        self.fence.give_way().await;
        let answer: Answer = self.send(&format!("{verb} {} {name}", kind.kind), request).await?;
        let is_seen = self.cache.catch_up(kind, answer.metadata.resource_version.as_deref()).await;
        Ok((answer.metadata, is_seen))
    }
}

type MakeRequest<'a> = dyn FnOnce(Request, &str) -> HttpRequest + Send + 'a;

/// Only this of the answer to a write is read, as its spec may not be readable.
#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    metadata: Written,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    resource_version: Option<String>,
    annotations: BTreeMap<String, String>,
}
