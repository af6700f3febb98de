//! Writes of statuses.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{
    api::{ApiResource, GetParams, Patch},
    core::Request,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sower_proto::{
    ObjectMeta, Reported,
    condition::{self, Verdict},
};
use sower_runtime::{Cause, Crash, Family, trace};
use tracing::Instrument;

use super::{
    client::{Hub, path},
    error::{crashing, is_requeue},
    events,
    status_update::StatusUpdate,
    write::by_sower,
};
use crate::hub::status_update::Severity;

/// How long after a queued write has failed its actor tries again.
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// For an event on a Seed's copy. Other seeds' statuses wait for the permit.
const COPY_DEADLINE: Duration = Duration::from_secs(2);

/// What must be as it was read for a status to be written. The UID always must, which keeps it off a new object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Precondition {
    Uid,
    Version,
}

impl Hub {
    /// Gives `object` the status `fields`, with conditions from `overall` and `parts`, if it lacks that.
    pub(crate) async fn report<K: Reported>(
        &self,
        object: &K,
        overall: &Verdict,
        parts: &[(&str, &Verdict)],
        fields: K::Status,
    ) -> anyhow::Result<()> {
        self.write_status(StatusUpdate::new::<K>(object.meta(), object.status(), overall, parts, fields))
            .await
    }

    /// Writes a status that something is decided from, and returns once the cache shows it.
    pub(crate) async fn write_status(&self, update: StatusUpdate) -> anyhow::Result<()> {
        let Some(_permit) = self.statuses.permit(&update).await else { return Ok(()) };
        let is_state = self.cache.kind(&update.kind.kind).is_some_and(|kind| kind.keeps_state_in_status);
        self.send_status(&update, if is_state { Precondition::Version } else { Precondition::Uid }).await
    }

    /// Queues a status that only informs. If the write fails, the actor `key` of `family` is woken. After a write or a
    /// conflict the watch does that, on whichever replica has the actor by then.
    pub(crate) fn queue_status(self: &Arc<Self>, update: StatusUpdate, family: &Family, key: &str) {
        let Some(ticket) = self.statuses.push(update) else { return };
        let (hub, family, key, parent) = (self.clone(), family.clone(), key.to_owned(), trace::current());
        self.status_tasks.spawn(async move {
            let Some((update, permit)) = hub.statuses.pop(ticket).await else { return };
            let span = tracing::info_span!(parent: None, "write status", key);
            parent.inspect(|parent| trace::resume(&span, parent));
            // The version keeps it from undoing a later status, also that of another replica.
            let written = Box::pin(hub.send_status(&update, Precondition::Version)).instrument(span).await;
            drop(permit);
            if let Some(error) = written.err().filter(|error| !is_requeue(error)) {
                tracing::warn!(key, retry_in = ?RETRY_AFTER, "{error:#}");
                tokio::time::sleep(RETRY_AFTER).await;
                family.wake(&key, &Cause::untraced("retry after an error"));
            }
        });
    }

    async fn send_status(&self, update: &StatusUpdate, precondition: Precondition) -> anyhow::Result<()> {
        let StatusUpdate { kind, object, status, copy, .. } = update;
        self.patch_status(kind, object, "/status", json!(status), precondition).await?;
        let Some(transition) = update.transition() else { return Ok(()) };
        let severity = update.severity();
        events::log(kind, object, severity.unwrap_or(Severity::Normal), transition);
        if let Some(severity) = severity {
            events::record(&self.client, kind, object, severity, transition).await;
        }
        if let (Some(Severity::Warning), Some((executor, copy))) = (severity, copy)
            && let Some(executor) = executor.upgrade()
            && let Ok(Err(failure)) =
                tokio::time::timeout(COPY_DEADLINE, executor.warn(copy.clone(), transition.clone())).await
        {
            tracing::warn!("cannot record an event: {failure}");
        }
        Ok(())
    }

    /// Replaces one field of a status that exists.
    pub(crate) async fn set_status_field<K: Reported>(
        &self,
        object: &ObjectMeta,
        field: &str,
        value: &impl Serialize,
    ) -> anyhow::Result<()> {
        let (kind, at) = (ApiResource::erase::<K>(&()), format!("/status/{field}"));
        self.patch_status(&kind, object, &at, json!(value), Precondition::Uid).await
    }

    async fn patch_status(
        &self,
        kind: &ApiResource,
        object: &ObjectMeta,
        at: &str,
        value: Value,
        precondition: Precondition,
    ) -> anyhow::Result<()> {
        let mut patch = vec![
            json!({"op": "test", "path": "/metadata/uid", "value": object.uid}),
            json!({"op": "add", "path": at, "value": value}),
        ];
        if precondition == Precondition::Version {
            patch.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": object.resource_version}));
        }
        let patch = Patch::Json::<()>(serde_json::from_value(patch.into())?);
        let request = |path: Request, name: &str| path.patch_subresource("status", name, &by_sower(), &patch);
        self.write("write the status of", kind, object, Box::new(request)).await
    }

    /// Sets the kstatus conditions of an object that is not at hand, or whose spec cannot be read. `key` is `NAME` or
    /// `NAMESPACE/NAME`.
    pub(crate) async fn report_by_key<K: Reported>(
        &self,
        key: &str,
        overall: &Verdict,
    ) -> anyhow::Result<()> {
        self.edit_status::<K>(&ApiResource::erase::<K>(&()), key, overall, &|_| {}).await
    }

    pub(crate) async fn report_crash<K: Reported>(&self, crash: &Crash) -> anyhow::Result<()> {
        self.report_by_key::<K>(&crash.key, &crashing(crash)).await
    }

    /// As `report_by_key`, for a `kind` whose status has the fields of `K`'s, and with one more change to that.
    pub(crate) async fn edit_status<K: Reported>(
        &self,
        kind: &ApiResource,
        key: &str,
        overall: &Verdict,
        edit: &(dyn Fn(&mut K::Status) + Sync),
    ) -> anyhow::Result<()> {
        let (object, before) = self.read_status(kind, key).await?;
        let before: Option<K::Status> = serde_json::from_value(before)?;
        let mut status = before.clone().unwrap_or_default();
        let previous = K::conditions_in(&status);
        let mut conditions =
            condition::conditions(overall, &[], previous, object.generation, Timestamp::now());
        let others = previous.iter().filter(|other| condition::find(&conditions, &other.type_).is_none());
        conditions.extend(others.cloned().collect::<Vec<_>>());
        K::observe(&mut status, object.generation, conditions);
        edit(&mut status);
        self.write_status(StatusUpdate::to::<K>(&object, before.as_ref(), status).of_kind(kind)).await
    }

    /// Reads only the parts of an object that are sound even if its spec is not.
    async fn read_status(&self, kind: &ApiResource, key: &str) -> anyhow::Result<(ObjectMeta, Value)> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            uid: Option<String>,
            generation: Option<i64>,
            resource_version: Option<String>,
        }
        #[derive(Deserialize)]
        struct Answer {
            metadata: Identity,
            #[serde(default)]
            status: Value,
        }
        let (namespace, name) =
            key.split_once('/').map_or((None, key), |(namespace, name)| (Some(namespace), name));
        let request = path(kind, namespace).get(name, &GetParams::default());
        let Answer { metadata: Identity { uid, generation, resource_version }, status } =
            self.send(&format!("read {} {name}", kind.kind), request).await?;
        let (name, namespace) = (Some(name.to_owned()), namespace.map(str::to_owned));
        Ok((
            ObjectMeta { name, namespace, uid, generation, resource_version, ..ObjectMeta::default() },
            status,
        ))
    }
}
