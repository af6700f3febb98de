//! Which Secrets a Package needs snapshots of. A release names immutable snapshots, so a rollback brings the old values back.

use std::{collections::BTreeSet, sync::Arc};

use sower_proto::Seed;

use crate::{
    Has, Index, ValuesSource, expand, index::secrets::Secrets, overrides, resolve,
    secret_reference::Reference, store::StoreExt,
};

impl Secrets {
    /// What the present revision of `package` would read, for any Seed, and those that Seeds are pinned to.
    pub fn sources(&self, package: &str, index: &Index) -> BTreeSet<ValuesSource> {
        let current = resolve::revision(package, index).into_iter().flat_map(|it| Reference::all(it.1));
        // Any one seed shows what all get.
        let current = current.flat_map(|reference| {
            let seeds = index.seeds.readable().take(if reference.is_per_seed() { usize::MAX } else { 1 });
            seeds.map(move |seed| (reference, seed))
        });
        let pinned = index.seeds.with(&Has::Overrides).flat_map(|seed| {
            let own = overrides::revisions(seed, index).filter(|revision| revision.package == package);
            own.flat_map(|revision| Reference::all(revision)).map(move |reference| (reference, seed))
        });
        let source = |(reference, seed): (Reference<'_>, &Arc<Seed>)| {
            self.source(reference.key, expand::text(reference.name, seed).ok()?)
        };
        current.chain(pinned).filter_map(source).collect()
    }
}
