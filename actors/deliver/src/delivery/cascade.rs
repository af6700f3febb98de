//! Deletes one object, without taking along volume claims or work in progress.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Resource, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::json;
use sower_proto::{ConditionReason, names};

use super::{Delivery, Watches};
use crate::{
    Failure, Kind,
    object::{CLAIM, JOB, NAMESPACE, ObjectId, POD, STATEFUL_SET, may_be_deleted},
};

/// No operator's chain of owners is longer.
const MOST_OWNERS_ABOVE: usize = 8;
/// The field manager of what is changed so that data stays.
pub(super) const SPARER: &str = "sower-spare";

impl<W: Watches> Delivery<'_, W> {
    /// Deletes `live`. While that must wait it is an error with `reason`.
    pub(super) async fn delete(
        &self,
        kind: &Kind,
        id: &ObjectId,
        mut live: DynamicObject,
        reason: ConditionReason,
    ) -> Result<(), Failure> {
        let is_active = id.kind.pair() == JOB && live.data["status"]["active"].as_i64() > Some(0);
        if is_active && !self.options.skip_hooks && self.is_at_work(id, &live).await? {
            self.watches.follow(kind, vec![id.clone()]).await;
            return Err(Failure::reconciling(
                reason,
                format!("waiting for the end of {id}; to cut it short, delete it"),
            ));
        }
        let has_claims =
            id.kind.pair() == STATEFUL_SET && live.data["spec"]["volumeClaimTemplates"].is_array();
        if (has_claims || id.kind.is_custom()) && !self.options.takes_claims_along {
            let is_meant = reason == ConditionReason::Removing
                && may_be_deleted(|key| names::annotation(&live.metadata, key));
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
        reason: ConditionReason,
    ) -> Result<DynamicObject, Failure> {
        const POLICY: &str = "persistentVolumeClaimRetentionPolicy";
        self.watches.follow(kind, vec![id.clone()]).await;
        if live.data["spec"][POLICY]["whenDeleted"] == "Delete" {
            let patch = json!({"metadata": {"resourceVersion": live.metadata.resource_version}, "spec": {POLICY: {"whenDeleted": "Retain"}}});
            live = self.remote(kind, id).merge_as(SPARER, &patch).await?;
        }
        let is_changed =
            live.managed_fields().iter().any(|managed| managed.manager.as_deref() == Some(SPARER));
        if is_changed && live.data["status"]["observedGeneration"].as_i64() < live.metadata.generation {
            self.watches.follow_closely(id);
            return Err(Failure::reconciling(
                reason,
                format!("waiting for {id} to let go of its volume claims"),
            ));
        }
        Ok(live)
    }

    /// Takes the claims that the garbage collector would delete with `root` away from their owners.
    async fn disown_claims(&self, id: &ObjectId, root: &DynamicObject) -> Result<(), Failure> {
        let (kind, mut above) = (Kind::claims(), HashMap::new());
        let claims = self.cluster.list(&kind, &id.namespace, &ListParams::default()).await?;
        for claim in
            claims.iter().filter(|object| !may_be_deleted(|key| names::annotation(&object.metadata, key)))
        {
            let (namespace, mut staying) = (claim.namespace().unwrap_or_default(), Vec::new());
            for owner in claim.owner_references() {
                let goes = Some(&owner.uid) == root.metadata.uid.as_ref()
                    || (id.kind.is_custom() && self.is_below(owner, &namespace, root, &mut above).await?);
                staying.extend((!goes).then(|| owner.clone()));
            }
            if staying.len() == claim.owner_references().len() {
                continue;
            }
            // An operator may put its reference back. The collector spares what has one owner left.
            if id.kind.is_custom() && staying.iter().all(|owner| owner.kind != NAMESPACE.1) {
                let kind = Kind::core(NAMESPACE.1, "namespaces", false);
                let id = ObjectId::new(NAMESPACE, "", &namespace);
                staying.extend(
                    self.remote(&kind, &id).get().await?.and_then(|object| object.owner_ref(&kind.resource)),
                );
            }
            let metadata =
                json!({"resourceVersion": claim.metadata.resource_version, "ownerReferences": staying});
            let id = ObjectId::new(CLAIM, &namespace, &claim.name_any());
            self.remote(&kind, &id).merge_as(SPARER, &json!({"metadata": metadata})).await?;
        }
        Ok(())
    }

    /// Whether `root` owns `object` through any chain. `above` remembers the owners of each object, by UID.
    async fn is_below(
        &self,
        object: &OwnerReference,
        namespace: &str,
        root: &DynamicObject,
        above: &mut HashMap<String, Vec<OwnerReference>>,
    ) -> Result<bool, Failure> {
        let mut level = vec![object.clone()];
        for _ in 0..MOST_OWNERS_ABOVE {
            // A Pod's claim is its scratch space.
            for object in std::mem::take(&mut level).into_iter().filter(|owner| owner.kind != POD.1) {
                if Some(&object.uid) == root.metadata.uid.as_ref() {
                    return Ok(true);
                }
                if !above.contains_key(&object.uid) {
                    above.insert(object.uid.clone(), self.owners_of(&object, namespace).await?);
                }
                level.extend_from_slice(&above[&object.uid]);
            }
        }
        Ok(false)
    }

    async fn owners_of(
        &self,
        object: &OwnerReference,
        namespace: &str,
    ) -> Result<Vec<OwnerReference>, Failure> {
        let (group, version) = names::split_api_version(&object.api_version);
        let mut id = ObjectId::new((group, &object.kind), namespace, &object.name);
        let Some(kind) = self.cluster.discovery.find_any(&id.kind, version).await? else {
            return Ok(Vec::new());
        };
        if !kind.namespaced {
            id.namespace.clear();
        }
        let live = self
            .remote(&kind, &id)
            .get()
            .await?
            .filter(|live| live.metadata.uid.as_ref() == Some(&object.uid));
        Ok(live.and_then(|it| it.metadata.owner_references).unwrap_or_default())
    }
}
