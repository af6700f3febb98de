//! What a release would change on the cluster, by the server's own dry run. Nothing is written.

use serde_json::{Value, json};
use sower_proto::{Release, Values};

use super::{
    Delivery, Watches,
    begin::inventory,
    bounded,
    decide::{Fate, Need, fate, may_recreate, need},
    mask::Mask,
};
use crate::{
    Failure, Kind, Manifest, ObjectId, Observed,
    cluster::IMMUTABLE,
    fields::{REPLICAS, carry_over},
    object::CONTENT_ANNOTATION,
    record::{Entry, Record},
    render::Rendered,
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

/// What would become of one object. Secret values are masked.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// The object.
    pub id: ObjectId,
    /// `create`, `update`, `recreate`, `delete`, `keep` or `refuse`.
    pub action: &'static str,
    /// Why it is kept or refused, or what a deletion depends on.
    pub note: Option<String>,
    /// The object as it is. Null if it is absent, or not shown.
    pub before: Value,
    /// Likewise as it would be.
    pub after: Value,
}

impl Difference {
    fn new(id: &ObjectId, action: &'static str, note: Option<String>) -> Self {
        Self { id: id.clone(), action, note, before: Value::Null, after: Value::Null }
    }
}

impl<W: Watches> Delivery<'_, W> {
    /// The objects that would change if the record were to hold `rendered`; an empty one uninstalls.
    /// `secrets` are the Secret values of this release and of the last.
    pub async fn preview(&self, rendered: &Rendered, secrets: &[Values]) -> Result<Vec<Difference>, Failure> {
        let defined = rendered.manifests.iter().filter_map(Manifest::defines).collect();
        let (mut manifests, nothing) =
            (self.place_all(&rendered.manifests, &defined).await?, Record::default());
        let (entries, _) = inventory(self.record.as_ref().unwrap_or(&nothing), rendered, &mut manifests, &[]);
        let each = entries.iter().map(|entry| self.difference(entry, manifests.get(&entry.id)));
        let all = bounded(each.collect()).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut all: Vec<_> = all.into_iter().flatten().collect();
        let mut mask = Mask::new(
            secrets,
            &rendered.looked_up,
            manifests.values().map(Manifest::json).chain(all.iter().flat_map(|it| [&it.before, &it.after])),
        );
        all.retain_mut(|it| {
            for object in [&mut it.before, &mut it.after] {
                tidy(object, self.cluster.label());
            }
            let differs = it.action != "update" || it.before != it.after;
            mask.hide_change(&mut it.before, &mut it.after);
            (it.id.name, it.note) = (mask.text(&it.id.name), it.note.as_ref().map(|it| mask.text(it)));
            differs
        });
        Ok(all)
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
            return Ok(manifest
                .map(|it| Difference { after: it.json().clone(), ..Difference::new(id, "create", None) }));
        };
        let remote = self.remote(&kind, id);
        let live = remote.get().await?;
        let Some(manifest) = manifest else {
            let Some(live) = live else { return Ok(None) };
            let (action, note) = match fate(entry, &live, &self.manager, &self.cluster.namespace) {
                Fate::Forget => return Ok(None),
                _ if self.options.retain => ("keep", Some("it is retained")),
                Fate::LetGo => ("keep", Some("it is shared, or was there before")),
                Fate::Keep(why) => ("keep", Some(why)),
                Fate::DeleteIfUnused => ("delete", Some("unless it still has objects")),
                Fate::Delete => ("delete", None),
            };
            return Ok(Some(Difference::new(id, action, note.map(str::to_owned))));
        };
        let observed = live.as_ref().map(|it| Observed::new(&id.kind, it));
        match need(entry, observed.as_ref(), &self.manager, |_| false) {
            Ok(Need::Nothing) => return Ok(None),
            Ok(Need::Create) if entry.expires && entry.fields.is_some() => return Ok(None),
            // Whether the other is about to change in the same way is not known here.
            Err(refusal) if !refusal.is("ObjectConflict") => {
                return Ok(Some(Difference::new(id, "refuse", Some(refusal.0.message))));
            }
            _ => {}
        }
        let (mut body, before) = (manifest.marked(self.cluster.label(), ""), json!(live));
        let scaled = observed.is_some_and(|it| it.scaled).then_some(REPLICAS);
        if live.is_some() {
            carry_over(&mut body, &before, entry.ignore.iter().map(String::as_str).chain(scaled));
        }
        let (action, after) = match (remote.would_apply(&body, &self.manager).await, &live) {
            (Ok(after), None) => ("create", after.map_or(body, |it| json!(it))),
            (Ok(after), Some(_)) => ("update", json!(after)),
            (Err(refusal), Some(live))
                if refusal.is(IMMUTABLE) && may_recreate(entry, manifest, live, &self.manager) =>
            {
                ("recreate", body)
            }
            (Err(refusal), _) => return Ok(Some(Difference::new(id, "refuse", Some(refusal.0.message)))),
        };
        Ok(Some(Difference { before, after, ..Difference::new(id, action, None) }))
    }
}

/// Takes out what the server and sower keep for themselves.
fn tidy(object: &mut Value, label: &str) {
    let own = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
    let annotations = [CONTENT_ANNOTATION, "kubectl.kubernetes.io/last-applied-configuration"];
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
