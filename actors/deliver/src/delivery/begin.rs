//! Taking on a new release: check it against the cluster, then write the record. Nothing is applied here.

use std::collections::{BTreeMap, HashMap, btree_map};

use sower_proto::{Release, digest};

use super::{
    Delivery, Watches, bounded,
    decide::{Need, need},
};
use crate::{
    Failure, Manifest, ObjectId,
    object::asks_to_be_kept,
    off_thread,
    record::{Entry, Record},
    render::Rendered,
};

impl<W: Watches> Delivery<'_, W> {
    /// Makes `release` the one that the record holds. On failure the record, and the cluster, are as before.
    pub async fn begin(&mut self, release: &Release, rendered: &Rendered) -> Result<(), Failure> {
        let manifests = self.place(&rendered.manifests).await?;
        let before = self.record.as_ref().map(|record| &*record.inventory).unwrap_or_default();
        let mut inventory = inventory(before, &manifests);

        let mut served = Vec::new();
        for (place, entry) in inventory.iter().enumerate().filter(|(_, entry)| entry.content.is_some()) {
            // An object may exist under an older version of a CRD that this release upgrades.
            let kind = self.cluster.discovery.find_any(&entry.id.kind, &entry.version).await?;
            served.extend(kind.map(|kind| (place, kind)));
        }
        let reads =
            served.iter().map(|(at, kind)| self.observe(kind, &inventory[*at].id, inventory[*at].seen));
        let reads = bounded(reads.collect()).await;
        let mut just_read = HashMap::new();
        for ((place, _), live) in served.into_iter().zip(reads) {
            let (entry, live) = (&mut inventory[place], live?);
            entry.borrowed |= need(entry, live.as_ref(), &self.manager)? == Need::Borrow;
            just_read.insert(entry.id.clone(), live);
        }

        let manifests: Vec<_> = manifests.into_values().collect();
        let (owner, release, revision) = (self.owner.clone(), digest(release), release.revision.clone());
        let mut record = off_thread(move || Record::new(owner, release, revision, &manifests)).await;
        record.inventory = inventory;
        record.hooks = rendered.hooks;
        record.stored = self.record.as_ref().and_then(|before| before.stored.clone());
        self.store(&mut record).await?;
        (*self.record, self.just_read) = (Some(record), just_read);
        Ok(())
    }

    /// Gives each manifest its namespace, which takes knowing the scope of its kind.
    async fn place(&self, manifests: &[Manifest]) -> Result<BTreeMap<ObjectId, Manifest>, Failure> {
        let defined: HashMap<_, _> = manifests.iter().filter_map(Manifest::defines).collect();
        let mut placed = BTreeMap::new();
        for manifest in manifests {
            let id = manifest.id();
            let namespaced = match defined.get(&id.kind) {
                Some(namespaced) => *namespaced,
                None => self.served(&id, manifest.version()).await?.namespaced,
            };
            let mut manifest = manifest.clone();
            manifest.place(namespaced, &self.owner.namespace);
            match placed.entry(manifest.id()) {
                btree_map::Entry::Vacant(free) => drop(free.insert(manifest)),
                btree_map::Entry::Occupied(twin) if *twin.get() == manifest => {}
                btree_map::Entry::Occupied(twin) => {
                    let message =
                        format!("the package has two different objects that are both {}", twin.key());
                    return Err(Failure::stalled("DuplicateObject", message));
                }
            }
        }
        Ok(placed)
    }
}

/// The objects of the new release, then those that only earlier ones had.
fn inventory(before: &[Entry], manifests: &BTreeMap<ObjectId, Manifest>) -> Vec<Entry> {
    let known: HashMap<_, _> = before.iter().map(|entry| (&entry.id, entry)).collect();
    let wanted = manifests.iter().map(|(id, manifest)| {
        let (before, content) = (known.get(id), Some(digest(manifest)));
        Entry {
            id: id.clone(),
            version: manifest.version().to_owned(),
            fields: before
                .filter(|before| before.content == content)
                .and_then(|before| before.fields.clone()),
            content,
            uid: before.and_then(|before| before.uid.clone()),
            keep: asks_to_be_kept(|key| manifest.annotation(key)),
            borrowed: before.is_some_and(|before| before.borrowed),
            seen: before.and_then(|before| before.seen),
        }
    });
    let left = before.iter().filter(|entry| !manifests.contains_key(&entry.id));
    wanted.chain(left.map(|entry| Entry { content: None, fields: None, ..entry.clone() })).collect()
}
