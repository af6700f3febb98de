//! Lets a Job run to its end, and be seen to.

use jiff::Timestamp;
use kube::api::{DynamicObject, ListParams};
use serde_json::json;
use sower_proto::MetaExt;

use super::{Delivery, Watches};
use crate::{
    Failure, Kind,
    inventory_entry::Entry,
    job,
    object::{JOB, ObjectId},
};

impl<W: Watches> Delivery<'_, W> {
    /// Whether deleting the Job or Pod `live` would cut its work short. Past its deadline, one in which nothing runs, as
    /// for want of its image, must not hold up the fix.
    pub(super) async fn is_at_work(&self, id: &ObjectId, live: &DynamicObject) -> Result<bool, Failure> {
        if job::has_ended(&id.kind, live) || live.metadata.is_deleting() {
            return Ok(false);
        }
        if job::is_in_time(live, Timestamp::now()) || job::is_executing(live) {
            return Ok(true);
        }
        if id.kind.pair() != JOB || live.data["status"]["active"].as_i64().unwrap_or(0) == 0 {
            return Ok(false);
        }
        let own = format!(
            "batch.kubernetes.io/controller-uid={}",
            live.metadata.uid.as_deref().unwrap_or_default()
        );
        let (pods, own) = (Kind::core("Pod", "pods", true), ListParams::default().labels(&own));
        Ok(self.cluster.list(&pods, &id.namespace, &own).await?.iter().any(job::is_executing))
    }

    /// Gives the Job of `entry` its TTL. The record must say by now how it has ended.
    pub(super) async fn let_expire(&self, entry: &Entry) -> Result<(), Failure> {
        let kind = self.served(&entry.id, &entry.version).await?;
        let remote = self.remote(&kind, &entry.id);
        let live = remote.get().await?.filter(|object| object.metadata.uid == entry.uid);
        if let Some(ttl) = live.as_ref().and_then(job::withheld_ttl) {
            let patch = json!({"metadata": {"uid": entry.uid}, "spec": {job::TTL: ttl}});
            remote.merge_as("sower-ttl", &patch).await?;
        }
        Ok(())
    }
}
