//! What an apply must leave as the cluster has it, whatever the manifest says.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{Delivery, Watches};
use crate::{
    Failure, Kind, Manifest, Observed, crd,
    fields::{REPLICAS, carry_over},
    inventory_entry::Entry,
    object::{CRD, MANAGER_PREFIX, STATUS},
    ownership,
};

impl<W: Watches> Delivery<'_, W> {
    /// Where objects of `kind` have their replicas, if `manifest` sets none there.
    pub(super) async fn unset_replicas(
        &self,
        kind: &Kind,
        manifest: &Manifest,
    ) -> Result<Option<String>, Failure> {
        let path = match kind.group_kind().pair() {
            ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") | ("", "ReplicationController") => {
                Some(REPLICAS.to_owned())
            }
            _ => self.cluster.replicas_path(kind).await?,
        };
        Ok(path.filter(|path| manifest.json().pointer(path).is_none_or(Value::is_null)))
    }
}

/// Whether [`preserve`] may change anything, so that the object is worth a read.
pub(super) fn is_due(
    manifest: &Manifest,
    entry: &Entry,
    live: &Observed,
    unset_replicas: Option<&str>,
) -> bool {
    let may_hold = |path| path != REPLICAS || live.claims.iter().any(|it| it.holds_replicas);
    !entry.ignore.is_empty()
        || live.scaled.is_some()
        || unset_replicas.is_some_and(may_hold)
        || entry.id.kind.pair() == CRD
        || manifest.blanks().next().is_some()
}

/// Changes `body`, which is made from `manifest`, so that applying it loses nothing of `live`. Gives what a CRD keeps.
pub(super) fn preserve(
    body: &mut Value,
    manifest: &Manifest,
    entry: &Entry,
    live: &DynamicObject,
    unset_replicas: Option<&str>,
) -> Vec<String> {
    let (whole, scaled) = (json!(live), Observed::new(&entry.id.kind, live).scaled);
    // Without them, an apply would bring back the default of 1 before any autoscaler has acted.
    let is_applier = |managed: &ManagedFieldsEntry| {
        is_installation(managed) || (entry.adopting && ownership::is_deployer(managed))
    };
    let dropped =
        unset_replicas.filter(|path| ownership::owners(live.managed_fields(), path).any(is_applier));
    let is_taken = |path: &&str| {
        *path != STATUS
            || ownership::owners(live.managed_fields(), path).any(|managed| !is_installation(managed))
    };
    carry_over(
        body,
        &whole,
        entry.ignore.iter().map(String::as_str).filter(is_taken).chain(scaled.as_deref()).chain(dropped),
    );
    for (map, key) in filled(manifest, live) {
        body[map].as_object_mut().map(|data| data.remove(key));
    }
    let may_drop = manifest.annotation(crd::MAY_DROP) == Some("true");
    match body.get_mut("spec").filter(|_| entry.id.kind.pair() == CRD && !may_drop) {
        Some(spec) => crd::keep_stored(spec, &whole, entry.goes_back()),
        None => Vec::new(),
    }
}

/// The keys that `manifest` leaves blank, and that someone else has filled.
pub(super) fn filled<'a>(
    manifest: &'a Manifest,
    live: &'a DynamicObject,
) -> impl Iterator<Item = (&'static str, &'a str)> {
    manifest.blanks().filter(|(map, key)| {
        let path = format!("/{map}/{key}");
        live.data[map][key].as_str().is_some_and(|it| !it.is_empty())
            && ownership::owners(live.managed_fields(), &path).any(|managed| !is_installation(managed))
    })
}

fn is_installation(claim: &ManagedFieldsEntry) -> bool {
    claim.manager.as_ref().is_some_and(|manager| manager.starts_with(MANAGER_PREFIX))
}
