//! Taking over what helm, kubectl or Argo CD has installed, where it is.

use std::collections::{BTreeSet, HashSet};

use kube::api::DynamicObject;
use serde_json::{Value, json};
use sower_proto::{Adopt, ConditionReason, names, stalled};

use super::{
    Delivery, Watches,
    begin::Manifests,
    bounded,
    decide::{PruneAction, may_recreate, prune_action},
};
use crate::{
    Failure, Kind, Manifest, ObjectId, Observed,
    fields::differences,
    helm_release,
    helm_release::{History, release_of},
    inventory_entry::Entry,
    job,
    object::{CONTENT_ANNOTATION, LAST_APPLIED, NAMESPACE, SECRET, Stage},
    ownership,
    previous_owner::{self, Mark},
    progress::Phase,
    record::Record,
    render::Rendered,
    yaml::HOOK_ANNOTATION,
};

/// One object as it is, and as it would be once it has been taken over.
pub(super) struct Takeover {
    pub(super) before: Value,
    pub(super) after: Value,
    /// Why the dry run failed, if it did.
    pub(super) failure: Option<Failure>,
}

impl Takeover {
    /// The paths that would change. By which tool an object is known makes no difference to what it does.
    pub(super) fn changes(&self, label: &str) -> Vec<String> {
        let [before, after] = [&self.before, &self.after].map(|side| {
            let mut object = side.clone();
            for map in ["labels", "annotations"] {
                let all = object["metadata"][map].as_object().into_iter().flatten();
                object["metadata"][map] = Value::Object(
                    all.filter(|mark| !is_mark(mark.0))
                        .map(|(key, value)| (key.clone(), value.clone()))
                        .collect(),
                );
            }
            tidy(&mut object, label);
            object
        });
        differences(&before, &after)
    }
}

fn is_mark(key: &str) -> bool {
    [helm_release::MANAGED_BY, "app.kubernetes.io/instance"].contains(&key)
        || ["meta.helm.sh/", "argocd.argoproj.io/", ".toolkit.fluxcd.io/", "projectsveltos.io/"]
            .iter()
            .any(|marker| key.contains(marker))
}

fn refused(message: impl std::fmt::Display) -> Failure {
    Failure(stalled!(AdoptionRefused, "{message}"))
}

/// What `adopt: IfUnchanged` says. It names paths and no values, as it goes into a status.
pub(super) fn would_change(changes: &[String]) -> Failure {
    let more = changes
        .len()
        .checked_sub(5)
        .filter(|left_out| *left_out > 0)
        .map(|left_out| format!("; and {left_out} more"))
        .unwrap_or_default();
    refused(format!(
        "adopt is IfUnchanged, and it would change: {}{more}; `sower plan --diff` shows how. Correct the values, or set adopt to Always",
        changes[..changes.len().min(5)].join("; ")
    ))
}

pub(super) fn describe(id: &ObjectId, paths: &[String]) -> String {
    let more = if paths.len() > 3 { " and more" } else { "" };
    format!("{id} at {}{more}", paths[..paths.len().min(3)].join(", "))
}

impl<W: Watches> Delivery<'_, W> {
    /// What is ejected and given back is taken as it is found.
    pub(super) fn policy(&self) -> Adopt {
        let was_ours = self.is_in(Phase::Ejected) && self.record.iter().any(|it| it.progress.adopts);
        if was_ours { Adopt::Always } else { self.options.adopt }
    }

    /// Whether its next release may take over what is there, as no release before it has.
    pub fn may_adopt(&self) -> bool {
        !self.policy().is_never()
            && (self.record.iter().all(|it| it.progress.is_adopting()) || self.is_in(Phase::Ejected))
    }

    /// Looks for a Helm release of its name. If there is one, the first release is an upgrade.
    pub async fn find_helm_release(&mut self) -> Result<(), Failure> {
        if self.may_adopt() {
            let history = History::read(self.cluster, &self.owner.namespace, &self.owner.name).await?;
            if let Some((id, status)) = history
                .newest()
                .filter(|version| version.1.starts_with("pending") || version.1 == "uninstalling")
            {
                return Err(refused(format!(
                    "helm is at work on it: {id} is {status}; let that end, or roll it back"
                )));
            }
            self.helm = history.newest().is_some().then_some(history);
        }
        Ok(())
    }

    /// Who has delivered what `rendered` would take over, by the objects' own account.
    pub async fn marks(&self, rendered: &Rendered) -> Result<BTreeSet<Mark>, Failure> {
        if !self.may_adopt() {
            return Ok(BTreeSet::new());
        }
        // Those may be another add-on's, and then stay so.
        let is_shared = |id: ObjectId| id.kind.pair() == NAMESPACE || rendered.crds.contains(&id.name);
        let own = rendered.manifests.iter().filter(|it| !is_shared(it.id()));
        let release = Mark::Release(self.owner.namespace.clone(), self.owner.name.clone());
        let mut marks = BTreeSet::from_iter(self.helm.as_ref().map(|_| release));
        for found in bounded(own.map(|manifest| self.find(manifest)).collect()).await {
            marks.extend(found?.iter().flat_map(|(_, live)| previous_owner::marks(&live.metadata)));
        }
        Ok(marks)
    }

    /// The object in the place of `manifest`, which may name no namespace.
    pub(super) async fn find(
        &self,
        manifest: &Manifest,
    ) -> Result<Option<(ObjectId, DynamicObject)>, Failure> {
        let Some(kind) = self.cluster.discovery.find_any(&manifest.id().kind, manifest.version()).await?
        else {
            return Ok(None);
        };
        let mut placed = manifest.clone();
        placed.place(kind.namespaced, &self.owner.namespace);
        let id = placed.id();
        Ok(self.cluster.object(&kind, &id).get().await?.map(|live| (id, live)))
    }

    fn is_of_helm(&self, live: &DynamicObject) -> bool {
        release_of(&live.metadata) == Some((&self.owner.namespace, &self.owner.name))
    }

    /// What taking over `live` for `manifest` would do. It is an error if it may not be.
    pub(super) async fn try_adopting(
        &self,
        kind: &Kind,
        entry: &Entry,
        manifest: &Manifest,
        live: &DynamicObject,
    ) -> Result<Takeover, Failure> {
        let (id, remote) = (&entry.id, self.remote(kind, &entry.id));
        if let Some(owner) =
            live.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
        {
            return Err(refused(format!(
                "{id} is controlled by {} {}, which would fight for it",
                owner.kind, owner.name
            )));
        }
        if let Some((namespace, name)) = release_of(&live.metadata).filter(|_| !self.is_of_helm(live))
            && History::read(self.cluster, namespace, name).await?.newest().is_some()
        {
            let fix = "to take that over, give the install its name and namespace";
            return Err(refused(format!("{id} is of the Helm release {name} in {namespace}; {fix}")));
        }
        let (before, body) = (json!(live), self.body(kind, manifest, entry, Some(live)).await?);
        let tried = async {
            let applied = match remote.would_apply(&body, &self.manager).await {
                Ok(Some(applied)) => applied,
                Ok(None) => return Ok(body.clone()),
                // A default may be in the way.
                Err(_) => return Ok(json!(self.try_applying(&remote, &body, Some(live)).await?)),
            };
            let mut after = json!(applied);
            ownership::drop_inherited(
                &mut after,
                applied.metadata.managed_fields.as_deref().unwrap_or_default(),
            );
            // Much of what is dropped comes back as a default.
            Ok::<_, Failure>(if after == json!(applied) {
                after
            } else {
                json!(remote.would_replace(after).await?)
            })
        };
        match tried.await {
            Ok(after) => Ok(Takeover { before, after, failure: None }),
            Err(failure) if self.policy() != Adopt::Always => Err(failure),
            Err(failure)
                if failure.is(ConditionReason::ImmutableField)
                    && !may_recreate(entry, manifest, live, &self.manager) =>
            {
                Err(failure)
            }
            // It may need a CRD or a webhook that the release upgrades first.
            Err(failure) => Ok(Takeover { before, after: body, failure: Some(failure) }),
        }
    }

    /// Whether `live`, which someone else made, is to be taken over. A Namespace has much that is no part of the add-on.
    pub(super) fn adopts(&self, entry: &Entry, live: &DynamicObject) -> bool {
        let has_owner = release_of(&live.metadata).is_some() || live.metadata.owner_references.is_some();
        let is_others = entry.id.kind.pair() == NAMESPACE || (entry.yields && has_owner);
        !self.policy().is_never() && (!is_others || self.is_of_helm(live))
    }

    /// What the Helm release has that `wanted` lacks. An upgrade by helm would delete it too.
    pub(super) async fn leftovers(
        &self,
        wanted: &HashSet<&ObjectId>,
    ) -> Result<Vec<(Entry, DynamicObject)>, Failure> {
        let Some(history) = &self.helm else { return Ok(Vec::new()) };
        let manifests = history.manifests().await?;
        let (mut left, mut any_wanted) = (Vec::<(Entry, _)>::new(), false);
        for (manifest, found) in manifests
            .iter()
            .zip(bounded(manifests.iter().map(|manifest| self.find(manifest)).collect()).await)
        {
            let Some((id, live)) = found? else { continue };
            any_wanted |= wanted.contains(&id);
            if !wanted.contains(&id) && self.is_of_helm(&live) && left.iter().all(|known| known.0.id != id) {
                let (version, uid) = (manifest.version().to_owned(), live.metadata.uid.clone());
                left.push((Entry { id, version, uid, ..Entry::default() }, live));
            }
        }
        if !any_wanted && !left.is_empty() {
            let (name, fix) =
                (&self.owner.name, "check the chart and its values, or give the install another name");
            return Err(refused(format!(
                "the Helm release {name} has none of its objects, and all of that would be deleted; {fix}"
            )));
        }
        Ok(left)
    }

    /// Puts into `record` all that it takes over. `foreign` are the places in its inventory of objects that others made.
    pub(super) async fn adopt(
        &self,
        record: &mut Record,
        manifests: &Manifests,
        foreign: &[usize],
    ) -> Result<(), Failure> {
        let examine = async |entry: &Entry| {
            let Some((_, live)) =
                self.find(&manifests[&entry.id]).await?.filter(|found| self.adopts(entry, &found.1))
            else {
                return Ok(None);
            };
            let kind = self.cluster.discovery.find_any(&entry.id.kind, &entry.version).await?;
            let Some(kind) = kind else { return Ok(None) };
            let takeover = self.try_adopting(&kind, entry, &manifests[&entry.id], &live).await?;
            Ok::<_, Failure>(Some((live.metadata.uid, takeover.changes(self.cluster.label()))))
        };
        let examined =
            bounded(foreign.iter().map(|place| examine(&record.inventory[*place])).collect()).await;
        let mut changes = Vec::new();
        for (place, found) in foreign.iter().zip(examined) {
            let (entry, Some((uid, paths))) = (&mut record.inventory[*place], found?) else { continue };
            (entry.uid, entry.adopting) = (uid, true);
            changes.extend((!paths.is_empty()).then(|| describe(&entry.id, &paths)));
        }
        let wanted = record
            .inventory
            .iter()
            .filter(|it| it.content.is_some())
            .chain(record.hooks.iter().map(|it| &it.entry))
            .map(|it| &it.id);
        let left = self.leftovers(&wanted.collect()).await?;
        let goes = |(entry, live): &&(Entry, _)| {
            matches!(
                prune_action(entry, live, &self.manager, &self.cluster.namespace),
                PruneAction::Delete | PruneAction::DeleteIfUnused
            )
        };
        changes.extend(left.iter().filter(goes).map(|dropped| format!("{} would be deleted", dropped.0.id)));
        if self.policy() == Adopt::IfUnchanged && !changes.is_empty() {
            return Err(would_change(&changes));
        }
        if self.may_adopt() {
            self.adopt_hooks(record).await?;
            let is_installed = self.helm.is_some() || is_running(&record.inventory);
            record.progress.adopts |= is_installed || record.inventory.iter().any(|it| it.adopting);
            record.progress.upgrade |= is_installed;
        }
        for entry in left.into_iter().map(|it| it.0).chain(self.helm.iter().flat_map(History::entries)) {
            record.inventory.retain(|other| other.id != entry.id);
            record.inventory.push(entry);
        }
        record.helm = self.helm.as_ref().and_then(History::newest).map(|it| it.0).or(record.helm.take());
        Ok(())
    }

    /// What earlier hooks have left would be in the way of the next.
    async fn adopt_hooks(&self, record: &mut Record) -> Result<(), Failure> {
        for entry in record.hooks.iter_mut().map(|it| &mut it.entry).filter(|it| it.uid.is_none()) {
            let Some(kind) = self.cluster.discovery.find_any(&entry.id.kind, &entry.version).await? else {
                continue;
            };
            let live = self.cluster.object(&kind, &entry.id).get().await?.filter(|object| {
                names::annotation(&object.metadata, HOOK_ANNOTATION).is_some()
                    && Observed::new(&entry.id.kind, object).claims.is_empty()
            });
            entry.uid = live.and_then(|it| it.metadata.uid);
        }
        Ok(())
    }

    /// Where the copy of the Helm release's last Secret is.
    pub(super) fn backup_id(&self) -> ObjectId {
        ObjectId { name: format!("{}.helm", self.record_id.name), ..self.record_id.clone() }
    }

    /// Copies the Helm release's last Secret before it is pruned. It has the values, which nothing else may have.
    pub(super) async fn back_up_helm(&self, record: &Record) -> Result<(), Failure> {
        let Some(id) =
            record.helm.as_ref().filter(|id| record.inventory.iter().any(|entry| entry.id == **id))
        else {
            return Ok(());
        };
        let (kind, backup) = (Kind::core(SECRET.1, "secrets", true), self.backup_id());
        if let Some(live) = self.cluster.object(&kind, id).get().await? {
            let metadata = json!({"name": backup.name, "annotations": {"sower.dev/copy-of": format!("{}/{}", id.namespace, id.name)}});
            let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "sower.dev/helm-release", "data": live.data["data"]});
            self.cluster.object(&kind, &backup).apply(&body, &self.manager, true).await?;
        }
        Ok(())
    }
}

/// Whether what is taken over amounts to the add-on. A Secret that was made for it beforehand does not.
pub(super) fn is_running(inventory: &[Entry]) -> bool {
    let has_workloads = inventory.iter().any(|entry| entry.stage() == Stage::Workloads);
    let counts = |stage: Stage| if has_workloads { stage == Stage::Workloads } else { stage > Stage::Copies };
    inventory.iter().any(|entry| entry.adopting && counts(entry.stage()))
}

/// Takes out what the server and sower keep for themselves.
pub(crate) fn tidy(object: &mut Value, label: &str) {
    let own = names::SET_BY_SERVERS;
    let annotations = [CONTENT_ANNOTATION, job::TTL_ANNOTATION, LAST_APPLIED];
    for (map, keys) in [
        ("", &["status"][..]),
        ("/metadata/labels", &[label]),
        ("/metadata/annotations", &annotations),
        ("/metadata", &own),
    ] {
        if let Some(Value::Object(fields)) = object.pointer_mut(map) {
            fields
                .retain(|key, value| !keys.contains(&&**key) && (map != "/metadata" || *value != json!({})));
        }
    }
    object.sort_all_objects();
}
