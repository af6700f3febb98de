//! Writing one object.

use kube::api::DynamicObject;
use serde_json::{Value, json};
use sower_proto::{ConditionReason, digest, reconciling};

use super::{Delivery, Watches, cascade::SPARER, decide::may_recreate, defaults, preserve};
use crate::{
    Failure, Kind, Manifest, Observed,
    fields::{carry_over, fingerprint, unite},
    inventory_entry::Entry,
    job,
    observed::applied_by,
    ownership,
    remote::Remote,
};

/// An object that is now as its manifest says.
pub(super) struct Written {
    pub(super) observed: Observed,
    /// The digest of its manifest.
    pub(super) content: String,
    /// The digest of our fields, the ignored ones aside.
    pub(super) fields: Option<String>,
    /// False if only ignored fields had changed, and nothing was sent.
    pub(super) changed: bool,
    /// The fields and versions that a CRD has kept, though its manifest lacks them.
    pub(super) kept: Vec<String>,
}

impl<W: Watches> Delivery<'_, W> {
    pub(super) async fn write(
        &self,
        kind: &Kind,
        entry: &Entry,
        manifest: &Manifest,
        live: Option<&Observed>,
        gone_at: Option<u64>,
    ) -> Result<Written, Failure> {
        let (remote, content) = (self.remote(kind, &entry.id), digest(manifest));
        let mut fresh = self.request_body(kind, entry, manifest, &content).await?;
        if entry.expires {
            job::withhold_ttl(&mut fresh);
        }
        let written = |object: &DynamicObject, changed| Written {
            observed: Observed::new(&entry.id.kind, object),
            content: content.clone(),
            fields: self.fields(entry, object, &Value::Null),
            changed,
            kept: Vec::new(),
        };
        let Some(live) = live else {
            if let Some(version) = gone_at {
                fresh["metadata"]["resourceVersion"] = version.to_string().into();
            }
            // Without force, whatever appeared since we looked keeps its fields.
            return Ok(written(&remote.apply(&fresh, &self.manager, false).await?, true));
        };

        if live.is_left_behind() {
            remote.adopt_left_behind(&live.uid, &self.manager).await?;
        }
        let live = &match entry.adopting {
            true => self.inherit(kind, entry, live).await?,
            false => live.clone(),
        };
        let mut body = fresh.clone();
        // The decision was about this object, not about one that has taken its name since.
        body["metadata"]["uid"] = live.uid.clone().into();
        let (unset_replicas, mut kept) = (self.unset_replicas(kind, manifest).await?, Vec::new());
        if preserve::is_due(manifest, entry, live, unset_replicas.as_deref()) {
            let now = remote.get().await?.filter(|now| now.metadata.uid.as_ref() == Some(&live.uid));
            let now = now.ok_or_else(|| overtaken(entry))?;
            let filled: Vec<_> = preserve::filled(manifest, &now).map(|(_, key)| key.to_owned()).collect();
            let now = remote.reassign(now, |claims| ownership::string_data_as_data(claims, &filled)).await?;
            if self.is_intact(entry, manifest, &now) {
                return Ok(Written { fields: entry.fields.clone(), ..written(&now, false) });
            }
            kept = preserve::preserve(&mut body, manifest, entry, &now, unset_replicas.as_deref());
            body["metadata"]["resourceVersion"] = json!(now.metadata.resource_version);
        }
        let repairs = entry.fields.is_some();
        let applied = match defaults::check_headless(&entry.id, &body, live) {
            Err(refusal) if !repairs => Err(refusal),
            _ if entry.borrowed && !repairs => remote.add(&body, &self.manager).await,
            _ => remote.update(&body, &self.manager, live).await,
        };
        let applied = match applied {
            Err(failure) if failure.is(ConditionReason::Rejected) => {
                self.force(&remote, entry, body, live).await?.ok_or(failure)?
            }
            Err(failure) if failure.is(ConditionReason::ImmutableField) => self
                .recreate(kind, entry, manifest, fresh, live, unset_replicas.as_deref())
                .await?
                .ok_or(failure)?,
            applied => applied?,
        };
        let applied = match entry.adopting {
            true => remote.reassign(applied, |all| ownership::own_alone(all, &self.manager)).await?,
            false => applied,
        };
        let applied = remote.drop_patch_ownership(applied).await?;
        let applied =
            match defaults::renewal(&entry.id, &applied, live).filter(|_| !repairs && !entry.adopting) {
                Some(patch) => remote.drop_patch_ownership(remote.merge_by_keys(&patch).await?).await?,
                None if live.is_overwritten => {
                    remote.reassign(applied, ownership::without_rival_string_data).await?
                }
                None => applied,
            };
        Ok(Written { kept, ..written(&applied, true) })
    }

    /// Applies `body`, which the server has refused, without the fields that are in its way. A repair also replaces its
    /// lists whole, as a Service port clashes when someone has changed its number. Gives `None` if nothing is in the way.
    async fn force(
        &self,
        remote: &Remote<'_>,
        entry: &Entry,
        body: Value,
        live: &Observed,
    ) -> Result<Option<DynamicObject>, Failure> {
        let repairs = entry.fields.is_some();
        let mut patch = if repairs { body.clone() } else { json!({}) };
        let fields = remote.invalid_fields(&body, &self.manager).await;
        if !defaults::remove_all(&mut patch, &body, &fields) && !repairs {
            return Ok(None);
        }
        // Admission comes after validation, and may refuse the rest of the release.
        if !repairs {
            let mut whole = body.clone();
            defaults::remove_all(&mut whole, &body, &fields);
            remote.would_merge(&whole).await?;
        }
        let now = remote
            .get()
            .await?
            .filter(|object| Observed::new(&entry.id.kind, object).content == live.content);
        let version = json!(now.ok_or_else(|| overtaken(entry))?.metadata.resource_version);
        let decided_on = Some(&body["metadata"]["resourceVersion"]).filter(|it| !it.is_null());
        patch["metadata"]["resourceVersion"] = decided_on.cloned().unwrap_or(version);
        remote.overwrite(&patch, body, &self.manager).await.map(Some)
    }

    /// The digest of the fields that we have applied to `object` and of `more`, the ignored ones aside.
    fn fields(&self, entry: &Entry, object: &DynamicObject, more: &Value) -> Option<String> {
        let mut claim = applied_by(object, &self.manager)?.clone();
        unite(&mut claim, more);
        let whole = if entry.ignore.is_empty() { Value::Null } else { json!(object) };
        Some(fingerprint(&claim, &whole, &entry.ignore))
    }

    /// Whether others have changed only what is left to them.
    fn is_intact(&self, entry: &Entry, manifest: &Manifest, live: &DynamicObject) -> bool {
        let (observed, mut filled) = (Observed::new(&entry.id.kind, live), json!({}));
        for (map, key) in preserve::filled(manifest, live) {
            filled[format!("f:{map}")][format!("f:{key}")] = json!({});
        }
        observed.content == entry.content
            && !observed.is_overwritten
            && observed
                .claim(&self.manager)
                .is_some_and(|claim| observed.has_replicas_of(claim) || !entry.replicas)
            && [Value::Null, filled].iter().any(|more| self.fields(entry, live, more) == entry.fields)
    }

    /// Takes the fields of the tools that have deployed the object so far, and gives it as it then is.
    async fn inherit(&self, kind: &Kind, entry: &Entry, seen: &Observed) -> Result<Observed, Failure> {
        let remote = self.remote(kind, &entry.id);
        let Some(live) = remote.get().await?.filter(|object| object.metadata.uid.as_ref() == Some(&seen.uid))
        else {
            return Ok(seen.clone());
        };
        let inherit = |all: &[_]| ownership::inherit(all, &self.manager, &kind.resource.api_version);
        Ok(Observed::new(&entry.id.kind, &remote.reassign(live, inherit).await?))
    }

    /// Deletes the object and makes it from `body`. Gives `None` if it may not.
    async fn recreate(
        &self,
        kind: &Kind,
        entry: &Entry,
        manifest: &Manifest,
        mut body: Value,
        observed: &Observed,
        unset_replicas: Option<&str>,
    ) -> Result<Option<DynamicObject>, Failure> {
        let remote = self.remote(kind, &entry.id);
        let live = remote.get().await?.filter(|live| live.metadata.uid.as_ref() == Some(&observed.uid));
        let Some(live) = live.filter(|live| may_recreate(entry, manifest, live, &self.manager)) else {
            return Ok(None);
        };
        // It is made anew for one field, and keeps its size and what others have filled in.
        let filled: Vec<_> =
            preserve::filled(manifest, &live).map(|(map, key)| format!("/{map}/{key}")).collect();
        let replicas = observed.scaled.as_deref().or(unset_replicas);
        carry_over(&mut body, &json!(live), filled.iter().map(String::as_str).chain(replicas));
        // A manifest that is wrong in another way too must not cost the object.
        remote.would_create(&body).await?;
        self.delete(kind, &entry.id, live.clone(), ConditionReason::Recreating).await?;
        self.await_deletion(kind, entry, &live, ConditionReason::Recreating).await?;
        let made = remote.apply(&body, &self.manager, false).await?;
        if filled.is_empty() {
            return Ok(Some(made));
        }
        // As ours alone, the next apply would blank them.
        let mut theirs = json!({"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": {"name": entry.id.name, "uid": made.metadata.uid}});
        for (map, key) in preserve::filled(manifest, &live) {
            theirs[map][key] = live.data[map][key].clone();
        }
        remote.apply(&theirs, SPARER, false).await.map(Some)
    }
}

fn overtaken(entry: &Entry) -> Failure {
    Failure(reconciling!(RequestFailed, "{} has changed since it was read", entry.id))
}
