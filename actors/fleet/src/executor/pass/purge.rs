//! Strips the finalizers that block the removal of a module.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch},
};
use serde_json::json;
use sower_deliver::{Failure, Kind};

use super::Pass;
use crate::{executor::usage_watch::Users, hub::by_sower};

/// Without it, the garbage collector would delete the dependents that someone has asked it to spare.
const ORPHAN: &str = "orphan";

impl Pass<'_> {
    /// The kinds whose objects are to lose their finalizers now: those that the module alone has defined
    /// with `crds`, less the skip list.
    pub(super) async fn purged_kinds(&self, crds: &[String]) -> Result<Vec<Arc<Kind>>, Failure> {
        let spec = &self.installation.spec;
        let purge = spec.as_module().and_then(|module| module.purge.as_ref());
        let Some(purge) = purge.filter(|purging| purging.at.0 <= Timestamp::now() && !spec.orphan) else {
            return Ok(Vec::new());
        };
        let (mut kinds, manager) = (Vec::new(), self.cluster.manager(&spec.namespace, &spec.name));
        for kind in self.cluster.kinds_defined_by(crds).await? {
            if !purge.skip.iter().any(|entry| names(entry, &kind))
                && self.cluster.has_defined_alone(&manager, &kind).await?
            {
                kinds.push(kind);
            }
        }
        Ok(kinds)
    }

    /// While the module runs, only objects that are being deleted lose theirs, or it would put them back.
    pub(super) async fn purge(&self, kinds: &[Arc<Kind>], module_is_gone: bool) -> Result<(), Failure> {
        for kind in kinds {
            let read = |users: &Users| {
                let held = users.iter().filter(|(_, user)| {
                    user.finalizers.iter().any(|finalizer| finalizer != ORPHAN)
                        && (user.is_deleting || module_is_gone)
                });
                held.map(|(id, user)| (id.clone(), user.clone())).collect::<Vec<_>>()
            };
            for (id, user) in
                self.executor.usage.count(&self.installation.name_any(), kind, true, read).await?
            {
                let api: Api<DynamicObject> = match &*id.namespace {
                    "" => Api::all_with(self.cluster.client().clone(), &kind.resource),
                    namespace => {
                        Api::namespaced_with(self.cluster.client().clone(), namespace, &kind.resource)
                    }
                };
                let (staying, stripped): (Vec<_>, Vec<_>) =
                    user.finalizers.into_iter().partition(|finalizer| finalizer == ORPHAN);
                let staying = Some(staying).filter(|it| !it.is_empty());
                let patch = Patch::Merge(json!({"metadata": {"uid": user.uid, "finalizers": staying}}));
                match api.patch_metadata(&id.name, &by_sower(), &patch).await {
                    Err(kube::Error::Api(status)) if status.code == 404 => continue,
                    patched => patched.map_err(|error| {
                        Failure::request(&format!("strip the finalizers of {id}"), &error)
                    })?,
                };
                self.hub.note_purge(format!("stripped {} from {id}", stripped.join(", "))).await?;
            }
        }
        Ok(())
    }
}

/// Whether an entry of a skip list, `NAME.GROUP`, names `kind`.
fn names(entry: &str, Kind { resource, .. }: &Kind) -> bool {
    entry.split_once('.').is_some_and(|(name, group)| {
        group.eq_ignore_ascii_case(&resource.group)
            && ["*", &resource.plural, &resource.kind]
                .iter()
                .any(|spelling| spelling.eq_ignore_ascii_case(name))
    })
}

#[cfg(test)]
mod tests {
    use kube::api::GroupVersionKind;

    use super::*;

    #[test]
    fn a_skip_list_names_a_kind_by_its_group_and_any_of_its_names() {
        let kind = Kind::new(&GroupVersionKind::gvk("example.com", "v1", "Widget"), "widgets", true);
        assert!(
            ["widgets.example.com", "widget.Example.com", "*.example.com"]
                .iter()
                .all(|name| names(name, &kind))
        );
        assert!(
            !["widgets", "widgets.com", "gadgets.example.com", "*.a.example.com"]
                .iter()
                .any(|name| names(name, &kind))
        );
    }
}
