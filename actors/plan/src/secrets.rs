//! Which Secrets a Package needs snapshots of. A release names immutable snapshots, so a rollback brings the old values back.

use std::collections::BTreeSet;

use crate::{
    Index, ValuesSource, expand, index::secrets::Secrets, overrides, resolve, secret_reference::Reference,
    store::StoreExt,
};

impl Secrets {
    /// What the present revision of `package` would read, for any Seed, and those that Seeds are pinned to.
    pub fn sources(&self, package: &str, index: &Index) -> BTreeSet<ValuesSource> {
        let (current, mut sources) = (resolve::revision(package, index).ok().map(|it| it.1), BTreeSet::new());
        for seed in index.seeds.readable() {
            let pinned = overrides::revisions(seed, index).filter(|revision| revision.package == package);
            let references = current.into_iter().chain(pinned).flat_map(|revision| Reference::all(revision));
            sources.extend(references.filter_map(|reference| {
                self.source(reference.key, expand::text(reference.name, seed).ok()?)
            }));
        }
        sources
    }
}
