//! What others may learn from a record.

use std::collections::{BTreeSet, HashSet};

use sower_proto::push::Subject;

use super::{Delivery, Watches};
use crate::{
    Failure, ObjectId,
    inventory_entry::Entry,
    object::{CRD, SECRET},
    progress::Phase,
    record::Record,
};

impl<W: Watches> Delivery<'_, W> {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.record.iter().flat_map(Record::entries)
    }

    /// The objects that are to be pruned, or if it `is_going` all of them.
    pub fn leaving(&self, is_going: bool) -> Vec<ObjectId> {
        let inventory = self.record.iter().flat_map(|it| &it.inventory);
        inventory.filter(|entry| is_going || entry.content.is_none()).map(|it| it.id.clone()).collect()
    }

    /// Says which of those stay for other add-ons to take over. After an error, none is removed in this pass.
    pub fn leave(&mut self, objects: Result<HashSet<ObjectId>, Failure>) {
        self.handed_over = objects;
    }

    /// The version of the module that the record holds.
    pub fn version(&self) -> Option<&str> {
        self.record.as_ref().filter(|record| record.progress.phase <= Phase::Done)?.release.version.as_deref()
    }

    /// The names of the CRDs in the record.
    pub fn crds(&self) -> Vec<String> {
        self.entries().filter(|entry| entry.id.kind.pair() == CRD).map(|it| it.id.name.clone()).collect()
    }

    /// Whether it looks at an object that is not its own, and so has no label that a watch would find.
    pub fn has_unwatched(&self) -> bool {
        self.entries().any(|entry| entry.once && entry.borrowed)
    }

    /// What must be watched to see every change to its objects. Secrets are named one by one, so that
    /// nobody needs the right to list them all.
    pub async fn subjects(&self) -> Result<Vec<Subject>, Failure> {
        let (mut subjects, mut kinds) = (BTreeSet::new(), BTreeSet::new());
        for Entry { id, version, .. } in self.entries() {
            if id.kind.pair() == SECRET {
                let unless_secret = |name: &String| {
                    (self.cluster.secret_names().conceal(name) == *name).then(|| name.clone())
                };
                let (namespace, name) = (unless_secret(&id.namespace), unless_secret(&id.name));
                subjects.insert(Subject { namespace, name, ..Subject::new("", "v1", "secrets") });
            } else if kinds.insert((&id.kind, version)) {
                let kind = self.cluster.discovery.find(&id.kind, version).await?;
                subjects
                    .extend(kind.map(|kind| Subject::new(&id.kind.group, version, &kind.resource.plural)));
            }
        }
        Ok(subjects.into_iter().collect())
    }
}
