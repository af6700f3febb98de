//! Deletes one object, without taking along volume claims or work in progress.

use kube::{
    ResourceExt,
    api::{DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::json;
use sower_proto::names;

use super::{Delivery, Watches};
use crate::{
    Failure, Kind,
    object::{CLAIM, JOB, ObjectId, STATEFUL_SET, may_be_deleted},
};

/// The field manager of what is changed so that claims stay.
const SPARER: &str = "sower-spare";

impl<W: Watches> Delivery<'_, W> {
    /// Deletes `live`. While that must wait it is an error with `reason`.
    pub(super) async fn delete(
        &self,
        kind: &Kind,
        id: &ObjectId,
        mut live: DynamicObject,
        reason: &str,
    ) -> Result<(), Failure> {
        let is_active = id.kind.pair() == JOB && live.data["status"]["active"].as_i64() > Some(0);
        if is_active && !self.options.skip_hooks && self.is_at_work(id, &live).await? {
            self.watches.follow(kind, vec![id.clone()]).await;
            return Err(Failure::passing(
                reason,
                format!("waiting for the end of {id}; to cut it short, delete it"),
            ));
        }
        let has_claims =
            id.kind.pair() == STATEFUL_SET && live.data["spec"]["volumeClaimTemplates"].is_array();
        if (has_claims || id.kind.is_custom()) && !self.options.takes_claims_along {
            let is_meant =
                reason == "Removing" && may_be_deleted(|key| names::annotation(&live.metadata, key));
            if !is_meant {
                live = if has_claims { self.retain_claims(kind, id, live, reason).await? } else { live };
                self.disown_claims(id, &live).await?;
            }
        }
        self.remote(kind, id).delete(&live).await
    }

    /// Has the StatefulSet `live` retain its claims. Until its controller has seen that, it may take them back.
    async fn retain_claims(
        &self,
        kind: &Kind,
        id: &ObjectId,
        mut live: DynamicObject,
        reason: &str,
    ) -> Result<DynamicObject, Failure> {
        const POLICY: &str = "persistentVolumeClaimRetentionPolicy";
        self.watches.follow(kind, vec![id.clone()]).await;
        if live.data["spec"][POLICY]["whenDeleted"] == "Delete" {
            let patch = json!({"metadata": {"resourceVersion": live.metadata.resource_version}, "spec": {POLICY: {"whenDeleted": "Retain"}}});
            live = self.remote(kind, id).merge_as(SPARER, &patch).await?;
        }
        let is_changed = live.managed_fields().iter().any(|it| it.manager.as_deref() == Some(SPARER));
        if is_changed && live.data["status"]["observedGeneration"].as_i64() < live.metadata.generation {
            self.watches.follow_closely(id);
            return Err(Failure::passing(reason, format!("waiting for {id} to let go of its volume claims")));
        }
        Ok(live)
    }

    /// Takes `owner`, and the StatefulSets that it owns, off the claims that the garbage collector would delete with it.
    async fn disown_claims(&self, id: &ObjectId, owner: &DynamicObject) -> Result<(), Failure> {
        let (kind, all) = (Kind::claims(), ListParams::default());
        let claims = self.cluster.list(&kind, &id.namespace, &all).await?;
        let mut going = Vec::from_iter(owner.uid());
        if id.kind.is_custom()
            && claims.iter().flat_map(ResourceExt::owner_references).any(|it| it.kind == STATEFUL_SET.1)
        {
            let sets =
                Kind::new(&GroupVersionKind::gvk(STATEFUL_SET.0, "v1", STATEFUL_SET.1), "statefulsets", true);
            let sets = self.cluster.list(&sets, &id.namespace, &all).await?.into_iter();
            let owned = sets.filter(|set| {
                set.owner_references().iter().any(|it| Some(&it.uid) == owner.metadata.uid.as_ref())
            });
            going.extend(owned.filter_map(|it| it.metadata.uid));
        }
        for claim in claims.iter().filter(|it| !may_be_deleted(|key| names::annotation(&it.metadata, key))) {
            let staying: Vec<_> =
                claim.owner_references().iter().filter(|it| !going.contains(&it.uid)).collect();
            if staying.len() < claim.owner_references().len() {
                let id = ObjectId::new(CLAIM, &claim.namespace().unwrap_or_default(), &claim.name_any());
                let metadata =
                    json!({"resourceVersion": claim.metadata.resource_version, "ownerReferences": staying});
                self.remote(&kind, &id).merge_as(SPARER, &json!({"metadata": metadata})).await?;
            }
        }
        Ok(())
    }
}
