//! Applies a `sync` folder to the hub. Every change is tried by a dry run before any is made.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api,
    api::{
        ApiResource, DeleteParams, DynamicObject, ListParams, PartialObjectMeta, Patch, PatchParams,
        Preconditions,
    },
};
use sower_deliver::{Failure, explain, is_outdated};
use sower_proto::{Commit, MetaExt, ObjectMeta, Reason, Seed, SyncedFrom, digest, names, stalled};
use sower_runtime::list_all;

use super::{
    Repositories, adopt,
    folder::{Folder, Wanted, synced_by},
    pins,
};
use crate::origin;

const AT_ONCE: usize = 8;
/// How often a Seed is applied again because it has been written since it was read.
const CONFLICTS: usize = 8;

/// By object: the digest of its file's content and of what the hub had, when the two were last seen to agree.
pub(super) type Applied = BTreeMap<Reason, String>;

/// What a folder changes on the hub.
pub(super) struct Changes<'a> {
    writes: Vec<(&'a Reason, &'a Wanted, Step)>,
    prunes: Vec<(Reason, ApiResource, ObjectMeta)>,
    /// What the Repository's status should say besides.
    notes: Vec<String>,
}

/// What an object of the folder needs.
#[derive(PartialEq)]
enum Step {
    /// With the [`agreement`].
    Nothing(String),
    Apply,
    /// The hub has it from someone else.
    Adopt,
}

impl Changes<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.prunes.is_empty()
    }
}

/// It changes with any edit of either side, and not with a status. sower's own annotations are no edit.
fn agreement(wanted: &Wanted, live: &ObjectMeta) -> String {
    let is_written = |key: &&String| !wanted.body["metadata"]["annotations"][key].is_null();
    let annotations: Vec<_> = live
        .annotations
        .iter()
        .flatten()
        .filter(|(key, _)| is_written(key) || !key.starts_with("sower.dev/"))
        .collect();
    digest(&(&wanted.digest, &live.uid, live.generation, &live.labels, annotations))
}

fn failed(what: impl std::fmt::Display) -> Failure {
    Failure(stalled!(SyncFailed, "{what}"))
}

impl Repositories {
    fn api(&self, resource: &ApiResource, id: &Reason) -> Api<DynamicObject> {
        match &id.namespace {
            Some(namespace) => Api::namespaced_with(self.hub.client.clone(), namespace, resource),
            None => Api::all_with(self.hub.client.clone(), resource),
        }
    }

    /// It only reads, and asks for dry runs.
    pub(super) async fn plan_sync<'a>(
        &self,
        name: &str,
        folder: &'a Folder,
        prune: bool,
        applied: &mut Applied,
    ) -> Result<Changes<'a>, Failure> {
        let live = self.labelled(name).await?;
        applied.retain(|id, _| folder.objects.contains_key(id));
        let is_known = |id, wanted| {
            live.get(id).is_some_and(|(_, live)| applied.get(id) == Some(&agreement(wanted, live)))
        };
        let doubtful = folder.objects.iter().filter(|(id, wanted)| !is_known(*id, wanted));
        let each: Vec<_> = doubtful
            .map(|(id, wanted)| self.try_out(name, id, wanted, live.get(id).map(|it| &it.1)))
            .collect();
        let tried: Vec<_> = stream::iter(each).buffered(AT_ONCE).try_collect().await?;

        let mut changes = Changes { writes: Vec::new(), prunes: Vec::new(), notes: Vec::new() };
        for (id, wanted, step) in tried {
            match step {
                Step::Nothing(agreed) => drop(applied.insert(id.clone(), agreed)),
                step => changes.writes.push((id, wanted, step)),
            }
        }
        // What others name comes first.
        changes.writes.sort_by_key(|(id, ..)| (id.kind != "Repository", id.kind != "Package"));
        for (id, (resource, live)) in live {
            if live.is_deleting() && folder.objects.contains_key(&id) {
                changes.notes.push(format!("{id} is being deleted, and is made anew after that"));
            } else if prune
                && folder
                    .prunes(&id, &live, name)
                    .map_err(|why| failed(format!("nothing is applied: {why}")))?
            {
                // A deletion cannot be taken back by the next commit, and would stop the Package's rollouts meanwhile.
                let is_in_use = |index: &sower_plan::Index| index.installations.is_used(&id.name);
                match id.kind == "Package" && self.hub.view(|index| is_in_use(index)) != Some(false) {
                    true => changes.notes.push(format!("{id} is pruned once no seed has it")),
                    false => changes.prunes.push((id, resource, live)),
                }
            }
        }
        Ok(changes)
    }

    /// The objects that have the label of the Repository `name`.
    async fn labelled(&self, name: &str) -> Result<BTreeMap<Reason, (ApiResource, ObjectMeta)>, Failure> {
        let each = self.kinds().iter().map(async |kind| {
            let (resource, labels) =
                (&kind.resource, format!("{}={name},!{}", names::SYNCED_LABEL, names::COPY_LABEL));
            let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(self.hub.client.clone(), resource);
            let listed = list_all(&api, ListParams::default().labels(&labels)).await;
            let listed = listed
                .map_err(|error| failed(format!("cannot list {}: {}", resource.plural, explain(&error))))?;
            let entry = |PartialObjectMeta { metadata, .. }: PartialObjectMeta<DynamicObject>| {
                let id = Reason {
                    namespace: metadata.namespace.clone(),
                    ..Reason::new(&resource.kind, metadata.name())
                };
                (id, (resource.clone(), metadata))
            };
            Ok::<Vec<_>, Failure>(listed.into_iter().map(entry).collect())
        });
        Ok(futures::future::try_join_all(each).await?.into_iter().flatten().collect())
    }

    /// Finds out by a dry run what `wanted` needs.
    async fn try_out<'a>(
        &self,
        name: &str,
        id: &'a Reason,
        wanted: &'a Wanted,
        labelled: Option<&ObjectMeta>,
    ) -> Result<(&'a Reason, &'a Wanted, Step), Failure> {
        let refused = |why: String| failed(format!("nothing is applied: {}: {id}: {why}", wanted.file));
        if labelled.is_none() {
            let api = self.api(&wanted.resource, id);
            let found = api.get_metadata_opt(&id.name).await.map_err(|error| refused(explain(&error)))?;
            // The two would undo each other's work without end.
            if let Some(other) =
                found.as_ref().and_then(|it| synced_by(id, &it.metadata)).filter(|other| *other != name)
            {
                return Err(refused(format!(
                    "Repository {other} has applied it; to hand it over, remove its label {}",
                    names::SYNCED_LABEL
                )));
            }
            if found.is_some() {
                adopt::try_out(&api, &id.name, &wanted.body)
                    .await
                    .map_err(|error| refused(explain(&error)))?;
                return Ok((id, wanted, Step::Adopt));
            }
        }
        let result = agreement(wanted, &self.apply(id, wanted, None).await.map_err(refused)?);
        let is_same = labelled.is_some_and(|live| agreement(wanted, live) == result);
        Ok((id, wanted, if is_same { Step::Nothing(result) } else { Step::Apply }))
    }

    /// Without the `commit` that it is from, it is a dry run.
    async fn apply(
        &self,
        id: &Reason,
        wanted: &Wanted,
        commit: Option<&Commit>,
    ) -> Result<ObjectMeta, String> {
        let (mut body, mut carried, dry_run) = (wanted.body.clone(), ObjectMeta::default(), commit.is_none());

        if let Some(Commit { commit, author }) = commit.cloned() {
            let from = serde_json::json!(SyncedFrom { commit, author, file: wanted.file.clone() });
            body["metadata"]["annotations"][names::SYNCED_FROM_ANNOTATION] = from.to_string().into();
        }
        origin::carry(&mut carried);
        for (key, value) in carried.annotations.into_iter().flatten() {
            body["metadata"]["annotations"][key] = value.into();
        }
        let params =
            PatchParams { dry_run, ..PatchParams::apply(adopt::MANAGER).force().validation_strict() };
        let mut tries = 0;
        loop {
            let mut body = body.clone();
            if id.kind == "Seed" && body["spec"].is_object() {
                let live = self.hub.get::<Seed>(&id.name).await.map_err(|error| format!("{error:#}"))?;
                pins::keep(&mut body, live.and_then(Result::ok).as_deref());
            }
            match self.api(&wanted.resource, id).patch_metadata(&id.name, &params, &Patch::Apply(body)).await
            {
                Err(kube::Error::Api(status)) if status.code == 409 && tries < CONFLICTS => tries += 1,
                applied => return applied.map(|object| object.metadata).map_err(|error| explain(&error)),
            }
        }
    }

    /// Makes the `changes`. Nothing is pruned unless all else is written. Gives what the status should say besides.
    pub(super) async fn sync(
        &self,
        changes: Changes<'_>,
        commit: &Commit,
        applied: &mut Applied,
    ) -> Result<String, Failure> {
        for same_kind in changes.writes.chunk_by(|a, b| a.0.kind == b.0.kind) {
            let each = same_kind.iter().map(async |(id, wanted, step)| {
                if *step == Step::Adopt {
                    adopt::take_over(&self.api(&wanted.resource, id), &id.name, &wanted.resource.api_version)
                        .await
                        .map_err(|error| failed(format!("cannot take over {id}: {}", explain(&error))))?;
                }
                let written = self
                    .apply(id, wanted, Some(commit))
                    .await
                    .map_err(|why| failed(format!("cannot apply {id}: {why}")))?;
                tracing::info!(object = %id, file = wanted.file, "synced");
                Ok::<_, Failure>(((*id).clone(), agreement(wanted, &written)))
            });
            let written: Vec<_> =
                stream::iter(each.collect::<Vec<_>>()).buffered(AT_ONCE).try_collect().await?;
            applied.extend(written);
        }
        for (id, resource, live) in changes.prunes {
            let same = DeleteParams::default()
                .preconditions(Preconditions { uid: live.uid, resource_version: None });
            match self.api(&resource, &id).delete(&id.name, &same).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(error) if is_outdated(&error) => {}
                Err(error) => return Err(failed(format!("cannot prune {id}: {}", explain(&error)))),
                Ok(_) => tracing::info!(object = %id, "pruned"),
            }
        }
        Ok(match &*changes.notes {
            [] => String::new(),
            [only] => format!("; {only}"),
            [first, more @ ..] => format!("; {first} (and {} more)", more.len()),
        })
    }
}
