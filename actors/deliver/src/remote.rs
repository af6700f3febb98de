//! Requests for single objects on one cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::{
    Api,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
    core::response::StatusCause,
};
use serde_json::{Value, json};
use sower_proto::{names, reconciling, stalled};

use crate::{
    Failure, Kind, ObjectId, Observed, already_exists,
    discovery::Discovery,
    failure::{has_code, is_immutable, status, without_values},
    object::{CONTENT_ANNOTATION, KEPT, MANAGER_PREFIX, SECRET},
};

/// The field manager of writes that are not applies.
const OVERWRITER: &str = "sower-repair";
/// How often a write is sent that others' writes overtake.
const ATTEMPTS: usize = 5;

/// An apply refuses unknown fields in any case. Validation would only have the server parse the body once more,
/// for keys that are there twice, and ours has none.
fn by(manager: &str) -> PatchParams {
    PatchParams::apply(manager).validation_ignore()
}

/// The address of one object.
pub(crate) struct Remote<'a> {
    discovery: &'a Discovery,
    kind: &'a Kind,
    id: &'a ObjectId,
    api: Api<DynamicObject>,
    /// Whether the server's words about it are withheld.
    pub(crate) is_secret: bool,
}

impl<'a> Remote<'a> {
    pub(crate) fn new(
        discovery: &'a Discovery,
        kind: &'a Kind,
        id: &'a ObjectId,
        api: Api<DynamicObject>,
    ) -> Self {
        Self { discovery, kind, id, api, is_secret: id.kind.pair() == SECRET }
    }

    pub(crate) async fn get(&self) -> Result<Option<DynamicObject>, Failure> {
        let error = match self.api.get(&self.id.name).await {
            Ok(object) => return Ok(Some(object)),
            Err(error) if has_code(&error, 404) => error,
            Err(error) => return Err(self.failure("read", error)),
        };
        // A 404 that does not name the object may be about its path, and says nothing of the object.
        let named = status(&error)
            .and_then(|it| it.details.as_ref())
            .is_some_and(|details| details.name == self.id.name);
        if named || self.discovery.ask(&self.id.kind, &self.kind.resource.version).await?.is_some() {
            return Ok(None);
        }
        let message =
            format!("cannot read {}: {} is no longer served", self.id, self.kind.resource.api_version);
        Err(Failure(reconciling!(RequestFailed, "{message}")))
    }

    /// Applies `body` on the server. With `force`, it takes fields from other managers.
    pub(crate) async fn apply(
        &self,
        body: &Value,
        manager: &str,
        force: bool,
    ) -> Result<DynamicObject, Failure> {
        let params = PatchParams { force, ..by(manager) };
        let applied = self.api.patch(&self.id.name, &params, &Patch::Apply(body)).await;
        applied.map_err(|error| self.failure("apply", error))
    }

    /// Applies `body` by force to the object that was seen as `live`, unless that has been given other
    /// content since. So a request that is held up on its way cannot undo a later one.
    pub(crate) async fn update(
        &self,
        body: &Value,
        manager: &str,
        live: &Observed,
    ) -> Result<DynamicObject, Failure> {
        let (params, mut body) = (by(manager).force(), body.clone());
        // A version that is there already guards fields that were carried over.
        let mut left = if body["metadata"]["resourceVersion"].is_null() { ATTEMPTS } else { 1 };
        if left > 1 {
            body["metadata"]["resourceVersion"] = json!(live.version.map(|it| it.to_string()));
        }
        loop {
            let error = match self.api.patch(&self.id.name, &params, &Patch::Apply(&body)).await {
                Ok(applied) => return Ok(applied),
                Err(error) => error,
            };
            left -= 1;
            let now = if left > 0 && has_code(&error, 409) { self.get().await? } else { None };
            match now.filter(|object| Observed::new(&self.id.kind, object).content == live.content) {
                Some(now) => body["metadata"]["resourceVersion"] = json!(now.metadata.resource_version),
                None => return Err(self.failure("apply", error)),
            }
        }
    }

    /// The fields that the server will not have, when it refuses to apply `body`. One that it misses has no name.
    pub(crate) async fn invalid_fields(&self, body: &Value, manager: &str) -> Vec<String> {
        let tried = self.api.patch(&self.id.name, &by(manager).force().dry_run(), &Patch::Apply(body)).await;
        let details = tried.as_ref().err().and_then(status).and_then(|it| it.details.as_ref());
        details
            .iter()
            .flat_map(|it| &it.causes)
            .map(
                |cause| {
                    if cause.reason == "FieldValueRequired" { String::new() } else { cause.field.clone() }
                },
            )
            .collect()
    }

    /// Sends a strategic merge patch, which only built-in kinds take.
    pub(crate) async fn merge_by_keys(&self, patch: &Value) -> Result<DynamicObject, Failure> {
        self.patch(OVERWRITER, &Patch::Strategic(patch)).await
    }

    /// Applies `body` after the merge `patch`, which names the version that it was decided on. Apply alone keeps the
    /// fields and list items that others have added, and fails if they clash with ours.
    pub(crate) async fn overwrite(
        &self,
        patch: &Value,
        mut body: Value,
        manager: &str,
    ) -> Result<DynamicObject, Failure> {
        body["metadata"]["resourceVersion"] = json!(self.merge(patch).await?.metadata.resource_version);
        self.apply(&body, manager, true).await
    }

    /// Drops the claim that patches have left on `live`. It would keep fields that a later release lacks.
    pub(crate) async fn drop_patch_ownership(
        &self,
        mut live: DynamicObject,
    ) -> Result<DynamicObject, Failure> {
        if live
            .metadata
            .managed_fields
            .iter()
            .flatten()
            .all(|managed| managed.manager.as_deref() != Some(OVERWRITER))
        {
            return Ok(live);
        }
        let others = |all: &[ManagedFieldsEntry]| {
            all.iter().filter(|managed| managed.manager.as_deref() != Some(OVERWRITER)).cloned().collect()
        };
        let mut left = ATTEMPTS;
        loop {
            left -= 1;
            let failure = match self.reassign(live.clone(), others).await {
                Err(failure) if left > 0 => failure,
                done => return done,
            };
            // A controller writes the status as soon as the spec has changed.
            let is_same = |object: &DynamicObject| {
                (&object.metadata.uid, object.metadata.generation)
                    == (&live.metadata.uid, live.metadata.generation)
            };
            live = self.get().await?.filter(is_same).ok_or(failure)?;
        }
    }

    /// Marks `live` as left behind, so that a later Installation may take it up.
    pub(crate) async fn mark_kept(&self, live: &DynamicObject) -> Result<(), Failure> {
        let annotations = json!({CONTENT_ANNOTATION: KEPT});
        let metadata = json!({"resourceVersion": live.metadata.resource_version, "annotations": annotations});
        self.merge(&json!({"metadata": metadata})).await.map(drop)
    }

    /// Gives `manager` the fields of an object that was left behind, so that applying it is an upgrade,
    /// and no earlier Installation counts as a sharer.
    pub(crate) async fn adopt_left_behind(&self, uid: &str, manager: &str) -> Result<(), Failure> {
        let is_left =
            |object: &DynamicObject| names::annotation(&object.metadata, CONTENT_ANNOTATION) == Some(KEPT);
        let Some(live) =
            self.get().await?.filter(|object| object.metadata.uid.as_deref() == Some(uid) && is_left(object))
        else {
            return Ok(());
        };
        let mut claims = live.metadata.managed_fields.unwrap_or_default();
        let mut new_manager = Some(manager.to_owned());
        claims.retain_mut(|claim| match claim.manager.as_deref().unwrap_or_default() {
            OVERWRITER => false,
            earlier if earlier.starts_with(MANAGER_PREFIX) => {
                claim.manager = new_manager.take();
                claim.manager.is_some()
            }
            _ => true,
        });
        let metadata = json!({"resourceVersion": live.metadata.resource_version, "managedFields": claims});
        self.merge(&json!({"metadata": metadata})).await.map(drop)
    }

    /// Applies `body`, and takes fields from sower's own managers only.
    pub(crate) async fn add(&self, body: &Value, manager: &str) -> Result<DynamicObject, Failure> {
        let is_ours = |cause: &StatusCause| {
            let rival = cause.message.split('"').nth(1).unwrap_or_default();
            rival.starts_with(MANAGER_PREFIX) || rival == OVERWRITER
        };
        let applied = self.api.patch(&self.id.name, &PatchParams::apply(manager), &Patch::Apply(body)).await;
        let causes = applied
            .as_ref()
            .err()
            .and_then(status)
            .filter(|status| status.code == 409)
            .and_then(|it| it.details.as_ref());
        match causes.is_some_and(|details| !details.causes.is_empty() && details.causes.iter().all(is_ours)) {
            true => self.apply(body, manager, true).await,
            false => applied.map_err(|error| self.failure("apply", error)),
        }
    }

    async fn merge(&self, patch: &Value) -> Result<DynamicObject, Failure> {
        self.merge_as(OVERWRITER, patch).await
    }

    pub(crate) async fn merge_as(&self, manager: &str, patch: &Value) -> Result<DynamicObject, Failure> {
        self.patch(manager, &Patch::Merge(patch)).await
    }

    async fn patch(&self, manager: &str, patch: &Patch<&Value>) -> Result<DynamicObject, Failure> {
        let params = PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() };
        self.api.patch(&self.id.name, &params, patch).await.map_err(|error| self.failure("patch", error))
    }

    /// What applying `body` by force would make of the object. `None` if its namespace is not there yet.
    pub(crate) async fn would_apply(
        &self,
        body: &Value,
        manager: &str,
    ) -> Result<Option<DynamicObject>, Failure> {
        match self
            .api
            .patch(&self.id.name, &PatchParams::apply(manager).force().dry_run(), &Patch::Apply(body))
            .await
        {
            Err(error) if has_code(&error, 404) => Ok(None),
            tried => tried.map(Some).map_err(|error| self.failure("apply", error)),
        }
    }

    /// What the merge `patch` would make of the object.
    pub(crate) async fn would_merge(&self, patch: &Value) -> Result<DynamicObject, Failure> {
        let tried =
            self.api.patch(&self.id.name, &PatchParams::default().dry_run(), &Patch::Merge(patch)).await;
        tried.map_err(|error| self.failure("apply", error))
    }

    /// Changes who owns which field of `live`, provided that it has not changed since it was read.
    pub(crate) async fn reassign(
        &self,
        live: DynamicObject,
        edit: impl FnOnce(&[ManagedFieldsEntry]) -> Vec<ManagedFieldsEntry>,
    ) -> Result<DynamicObject, Failure> {
        let before = live.metadata.managed_fields.as_deref().unwrap_or_default();
        let after = edit(before);
        if after == before {
            return Ok(live);
        }
        self.merge(
            &json!({"metadata": {"resourceVersion": live.metadata.resource_version, "managedFields": after}}),
        )
        .await
    }

    /// `object` with the defaults that the server would give it.
    pub(crate) async fn would_replace(&self, object: Value) -> Result<DynamicObject, Failure> {
        let dry = PostParams { dry_run: true, ..PostParams::default() };
        self.api
            .replace(&self.id.name, &dry, &self.typed(object)?)
            .await
            .map_err(|error| self.failure("try out", error))
    }

    fn typed(&self, object: Value) -> Result<DynamicObject, Failure> {
        serde_json::from_value(object)
            .map_err(|_| Failure(stalled!(Rejected, "{} has unsound metadata", self.id)))
    }

    /// Whether the server would create `body`, were the name free. It checks the name last.
    pub(crate) async fn would_create(&self, body: &Value) -> Result<(), Failure> {
        let object = self.typed(body.clone())?;
        match self.api.create(&PostParams { dry_run: true, ..PostParams::default() }, &object).await {
            Err(error) if !already_exists(&error) => Err(self.failure("make anew", error)),
            _ => Ok(()),
        }
    }

    /// Gives up the fields of `manager` on `live`, provided that it has not changed since it was read.
    pub(crate) async fn let_go(&self, live: &DynamicObject, manager: &str) -> Result<(), Failure> {
        let (resource, metadata) = (&self.kind.resource, &live.metadata);
        let nothing = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": self.id.name, "uid": metadata.uid, "resourceVersion": metadata.resource_version},
        });
        self.apply(&nothing, manager, false).await.map(drop)
    }

    /// Deletes `live`, provided that it has not changed since it was read.
    pub(crate) async fn delete(&self, live: &DynamicObject) -> Result<(), Failure> {
        let (uid, resource_version) = (live.metadata.uid.clone(), live.metadata.resource_version.clone());
        let params = DeleteParams::background().preconditions(Preconditions { resource_version, uid });
        match self.api.delete(&self.id.name, &params).await {
            Err(error) if !has_code(&error, 404) => Err(self.failure("delete", error)),
            _ => Ok(()),
        }
    }

    fn failure(&self, verb: &str, error: kube::Error) -> Failure {
        let immutable = is_immutable(&error);
        let error = if self.is_secret { without_values(error) } else { error };
        let failure = Failure::request(&format!("{verb} {}", self.id), &error);
        let fix = match self.id.kind.holds_data() {
            true => "undo that change, since making it anew would lose its data",
            false => {
                "undo that change, or annotate the object sower.dev/recreate to have it deleted and made anew"
            }
        };
        if immutable { Failure(stalled!(ImmutableField, "{failure}; {fix}")) } else { failure }
    }
}
