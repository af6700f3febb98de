//! What a release would change on the cluster, by the server's own dry run. Nothing is written.

use std::collections::HashMap;

use kube::api::DynamicObject;
use serde_json::{Value, json};
use sower_proto::{Adopt, ConditionReason, Release, Values, condition::Phase};

use super::{
    Delivery, Watches,
    adopt::{self, would_change},
    begin::inventory,
    bounded,
    decide::{PruneAction, WriteAction, may_recreate, prune_action, write_action},
    defaults,
    mask::Mask,
    preserve::preserve,
};
use crate::{
    Failure, GroupKind, Kind, Manifest, ObjectId, Observed, delivery::adopt::tidy, helm_release::History,
    inventory_entry::Entry, record::Record, remote::Remote, render::Rendered, secret_fields,
    secret_fields::SecretFields,
};

/// For a [`Delivery`] that reads everything from the server.
pub struct Unwatched;

impl Watches for Unwatched {
    async fn follow(&self, _: &Kind, _: Vec<ObjectId>) {}

    fn follow_closely(&self, _: &ObjectId) {}

    fn retain(&self, _: &dyn Fn(&ObjectId) -> bool) {}

    fn get(&self, _: &ObjectId) -> Option<Observed> {
        None
    }

    fn last(&self, _: &ObjectId) -> Option<Observed> {
        None
    }
}

/// What a plan would do to an Installation or to an object. The gravest is first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    /// Stop at it, and change nothing.
    Refuse,
    /// Delete it.
    Delete,
    /// Delete it and make it anew.
    Recreate,
    /// Let go of it, and leave it on the seed.
    Orphan,
    /// Take it over from another tool.
    Adopt,
    /// Change it.
    Update,
    /// Make it.
    Create,
    /// Leave it.
    Keep,
}

/// What would become of one object. Secret values are masked.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Difference {
    /// The object.
    pub id: ObjectId,
    /// What is done to it.
    pub action: Action,
    /// Why it is kept or refused, or what a deletion depends on.
    pub note: Option<String>,
    /// Whether it is refused as invalid, which a change to its CRD may end.
    pub is_invalid: bool,
    /// The fields that an adoption would change.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The object as it is. Null if it is absent, or not shown.
    pub before: Value,
    /// Likewise as it would be.
    pub after: Value,
}

impl Difference {
    fn new(id: &ObjectId, action: Action, note: Option<String>) -> Self {
        Self {
            id: id.clone(),
            action,
            note,
            is_invalid: false,
            paths: Vec::new(),
            before: Value::Null,
            after: Value::Null,
        }
    }

    /// An outage is no refusal: the service would try again.
    fn refused(id: &ObjectId, failure: Failure) -> Result<Self, Failure> {
        if failure.0.phase != Phase::Stalled {
            return Err(failure);
        }
        let is_invalid = failure.is(ConditionReason::Rejected);
        Ok(Self { is_invalid, ..Self::new(id, Action::Refuse, Some(failure.0.message)) })
    }
}

impl<W: Watches> Delivery<'_, W> {
    /// The objects that would change if the record were to hold `rendered`; an empty one uninstalls.
    /// `secrets` are the Secret values of this release and of the last. `coming` are the kinds that others bring.
    pub async fn preview(
        &mut self,
        rendered: &Rendered,
        secrets: &[Values],
        coming: &HashMap<GroupKind, bool>,
    ) -> Result<Vec<Difference>, Failure> {
        self.conceal(rendered);
        let defined = coming.clone().into_iter().chain(rendered.defines()).collect();
        let mut manifests = self.place_all(&rendered.manifests, &defined).await?;
        let nothing = Record::default();
        let before = self.record.as_ref().unwrap_or(&nothing);
        self.keep_existing(before, rendered, &mut manifests)?;
        let (entries, _) = inventory(before, rendered, &mut manifests, &[]);
        let each = entries.iter().map(|entry| self.difference(entry, manifests.get(&entry.id)));
        let all = bounded(each.collect()).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut all: Vec<_> = all.into_iter().flatten().collect();
        all.extend(self.helm_differences(&entries, rendered).await?);
        let mut mask = Mask::new(
            secrets,
            &rendered.looked_up,
            manifests
                .values()
                .map(Manifest::json)
                .chain(all.iter().flat_map(|difference| [&difference.before, &difference.after])),
        );
        all.retain_mut(|difference| {
            for object in [&mut difference.before, &mut difference.after] {
                tidy(object, self.cluster.label());
            }
            let differs = difference.action != Action::Update || difference.before != difference.after;
            if let Some((entry, manifest)) =
                entries.iter().find(|entry| entry.id == difference.id).zip(manifests.get(&difference.id))
            {
                let all_public = || SecretFields {
                    public: secret_fields::atoms(manifest).into_keys().collect(),
                    ..SecretFields::default()
                };
                let mut fields =
                    rendered.secret_fields.of(&difference.id).cloned().unwrap_or_else(all_public);
                fields.paths.clone_from(&entry.secret);
                // A record of format 1 does not say where its values went.
                fields.paths.extend(
                    (before.has_secret_values() && !before.reads_secrets)
                        .then(|| secret_fields::EVERYWHERE.to_owned()),
                );
                // The chart may have left that to sower.
                let namespace = ("/metadata/namespace".to_owned(), self.owner.namespace.clone());
                fields.public.insert(namespace);
                for object in [&mut difference.before, &mut difference.after] {
                    mask.hide_at(object, &fields);
                }
            }
            mask.hide_change(&mut difference.before, &mut difference.after);
            for text in [&mut difference.id.name, &mut difference.id.namespace]
                .into_iter()
                .chain(&mut difference.note)
                .chain(&mut difference.paths)
            {
                *text = mask.text(&self.cluster.secret_names().conceal(text));
            }
            differs
        });
        Ok(all)
    }

    /// What becomes of the Helm release that is taken over, and of the objects that only it has.
    async fn helm_differences(
        &self,
        entries: &[Entry],
        rendered: &Rendered,
    ) -> Result<Vec<Difference>, Failure> {
        let Some((id, _)) = self.helm.as_ref().and_then(History::newest) else { return Ok(Vec::new()) };
        let hooks = self.place_all(&rendered.hooks, &rendered.defines()).await.unwrap_or_default();
        let left = match self.leftovers(&entries.iter().map(|it| &it.id).chain(hooks.keys()).collect()).await
        {
            Err(refusal) if refusal.is(ConditionReason::AdoptionRefused) => {
                return Ok(vec![Difference::new(&id, Action::Refuse, Some(refusal.0.message))]);
            }
            left => left?,
        };
        let note = format!("helm forgets the release; a copy of this stays as {}", self.backup_id());
        let each = left.iter().filter_map(|(entry, live)| self.removal(entry, live)).map(|difference| {
            match difference.action {
                Action::Delete if self.policy() == Adopt::IfUnchanged => Difference::new(
                    &difference.id,
                    Action::Refuse,
                    Some(would_change(&[format!("{} would be deleted", difference.id)]).0.message),
                ),
                _ => difference,
            }
        });
        Ok(each.chain([Difference::new(&id, Action::Adopt, Some(note))]).collect())
    }

    fn removal(&self, entry: &Entry, live: &DynamicObject) -> Option<Difference> {
        let (action, note) = match prune_action(entry, live, &self.manager, &self.cluster.namespace) {
            PruneAction::Forget => return None,
            _ if self.options.retain => (Action::Keep, Some("it is retained")),
            PruneAction::LetGo => (Action::Keep, Some("it is shared, or was there before")),
            PruneAction::Keep(why) => (Action::Keep, Some(why)),
            PruneAction::DeleteIfUnused => (Action::Delete, Some("unless it still has objects")),
            PruneAction::Delete => (Action::Delete, None),
        };
        Some(Difference::new(&entry.id, action, note.map(str::to_owned)))
    }

    async fn adoption(
        &self,
        kind: &Kind,
        entry: &Entry,
        manifest: &Manifest,
        live: &DynamicObject,
    ) -> Result<Difference, Failure> {
        let takeover = match self.try_adopting(kind, entry, manifest, live).await {
            Ok(takeover) => takeover,
            Err(refusal) => return Difference::refused(&entry.id, refusal),
        };
        let paths = takeover.changes(self.cluster.label());
        let (action, note) = match self.policy() {
            _ if takeover
                .failure
                .as_ref()
                .is_some_and(|failure| failure.is(ConditionReason::ImmutableField)) =>
            {
                (Action::Recreate, None)
            }
            _ if let Some(failure) = takeover.failure => {
                return Difference::refused(&entry.id, failure);
            }
            _ if paths.is_empty() => {
                return Ok(Difference::new(&entry.id, Action::Adopt, Some("unchanged".to_owned())));
            }
            Adopt::IfUnchanged => {
                (Action::Refuse, Some(would_change(&[adopt::describe(&entry.id, &paths)]).0.message))
            }
            _ => (Action::Adopt, None),
        };
        Ok(Difference {
            before: takeover.before,
            after: takeover.after,
            paths,
            ..Difference::new(&entry.id, action, note)
        })
    }

    /// Whether `differences`, which `preview` has given for `rendered`, take over an add-on that is installed.
    pub fn takes_over(&self, rendered: &Rendered, differences: &[Difference]) -> bool {
        let is_adopted = |id: &ObjectId| {
            differences.iter().any(|difference| {
                (&difference.id.kind, &difference.id.name) == (&id.kind, &id.name)
                    && difference.action == Action::Adopt
            })
        };
        let entries = rendered.manifests.iter().map(|manifest| Entry {
            adopting: is_adopted(&manifest.id()),
            id: manifest.id(),
            ..Entry::default()
        });
        self.may_adopt() && (self.helm.is_some() || adopt::is_running(&entries.collect::<Vec<_>>()))
    }

    /// The release in the record, which may be older than any that the hub names.
    pub fn recorded(&self) -> Option<&Release> {
        self.record.as_ref().map(|it| &it.release)
    }

    async fn difference(
        &self,
        entry: &Entry,
        manifest: Option<&Manifest>,
    ) -> Result<Option<Difference>, Failure> {
        let (id, kind) = (&entry.id, self.cluster.discovery.find_any(&entry.id.kind, &entry.version).await?);
        // Its CRD comes with it.
        let Some(kind) = kind else {
            return Ok(manifest.map(|manifest| Difference {
                after: manifest.json().clone(),
                ..Difference::new(id, Action::Create, None)
            }));
        };
        let remote = self.remote(&kind, id);
        let live = remote.get().await?;
        let Some(manifest) = manifest else {
            return Ok(live.and_then(|object| self.removal(entry, &object)));
        };
        let observed = live.as_ref().map(|object| Observed::new(&id.kind, object));
        let needed = write_action(entry, observed.as_ref(), &self.manager, |_| false);
        let is_foreign = entry.adopting
            || needed.as_ref().map_or_else(
                |failure| failure.is(ConditionReason::ObjectExists),
                |action| matches!(action, WriteAction::Borrow | WriteAction::Leave),
            );
        if let Some(live) = live.as_ref().filter(|object| is_foreign && self.adopts(entry, object)) {
            return self.adoption(&kind, entry, manifest, live).await.map(Some);
        }
        match needed {
            Ok(WriteAction::Nothing | WriteAction::Leave) => return Ok(None),
            Ok(WriteAction::Create) if entry.expires && entry.fields.is_some() => return Ok(None),
            // Whether the other is about to change in the same way is not known here.
            Err(refusal) if !refusal.is(ConditionReason::ObjectConflict) => {
                return Ok(Some(Difference::new(id, Action::Refuse, Some(refusal.0.message))));
            }
            _ => {}
        }
        let (body, before) = (self.body(&kind, manifest, entry, live.as_ref()).await?, json!(live));
        let tried = match observed.iter().try_for_each(|live| defaults::check_headless(id, &body, live)) {
            Ok(()) => self.try_applying(&remote, &body, live.as_ref()).await,
            Err(refusal) => Err(refusal),
        };
        let (action, after) = match (tried, &live) {
            (Ok(after), None) => (Action::Create, after.map_or(body, |object| json!(object))),
            (Ok(after), Some(_)) => (
                Action::Update,
                json!(after.zip(observed).map(|(after, before)| defaults::renewed(id, &after, &before))),
            ),
            (Err(refusal), Some(live))
                if refusal.is(ConditionReason::ImmutableField)
                    && may_recreate(entry, manifest, live, &self.manager) =>
            {
                (Action::Recreate, body)
            }
            (Err(refusal), _) => return Difference::refused(id, refusal).map(Some),
        };
        Ok(Some(Difference { before, after, ..Difference::new(id, action, None) }))
    }
    /// What a write of `body` would make of `live`, also where a default is in its way. `None` if its namespace is missing.
    pub(super) async fn try_applying(
        &self,
        remote: &Remote<'_>,
        body: &Value,
        live: Option<&DynamicObject>,
    ) -> Result<Option<DynamicObject>, Failure> {
        let refusal = match remote.would_apply(body, &self.manager).await {
            Err(refusal) if refusal.is(ConditionReason::Rejected) && live.is_some() => refusal,
            tried => return tried,
        };
        let (mut patch, fields) = (body.clone(), remote.invalid_fields(body, &self.manager).await);
        if defaults::remove_all(&mut patch, body, &fields) {
            remote.would_merge(&patch).await.map(Some)
        } else {
            Err(refusal)
        }
    }

    /// What would be applied for `manifest` over `live`.
    pub(super) async fn body(
        &self,
        kind: &Kind,
        manifest: &Manifest,
        entry: &Entry,
        live: Option<&DynamicObject>,
    ) -> Result<Value, Failure> {
        let mut body = self.request_body(kind, entry, manifest, "").await?;
        if let Some(live) = live {
            preserve(&mut body, manifest, entry, live, self.unset_replicas(kind, manifest).await?.as_deref());
        }
        Ok(body)
    }
}
