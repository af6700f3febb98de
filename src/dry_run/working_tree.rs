//! Which Repositories a checkout stands in for. No I/O.

use anyhow::bail;
use sower_plan::{Index, StoreExt};
use sower_proto::{Repository, clean_path};

use crate::input::checkout::Checkout;

/// The `sync` folders of those that the hub has. A merge applies these, and no other file of the checkout.
pub(crate) fn sync_folders(checkout: &Checkout, named: &[String], index: &Index) -> Vec<String> {
    // Its errors are reported once the files' own Repositories are known.
    let names = repositories(checkout, named, index).unwrap_or_default();
    names
        .iter()
        .filter_map(|name| clean_path(&index.repositories.read(name)?.spec.sync.as_ref()?.path))
        .collect()
}

/// Those that are `named`, or else those that the checkout is a clone of.
pub(super) fn repositories(
    checkout: &Checkout,
    named: &[String],
    index: &Index,
) -> anyhow::Result<Vec<String>> {
    if let Some(unknown) = named.iter().find(|name| index.repositories.read(name).is_none()) {
        bail!("neither the hub nor the files have a Repository {unknown}");
    }
    if !named.is_empty() {
        return Ok(named.to_vec());
    }
    let all = index.repositories.readable_by_key();
    let mut clones: Vec<(_, &Repository)> =
        all.filter(|(_, it)| checkout.is_clone_of(&it.spec.url)).map(|(name, it)| (name, &**it)).collect();
    let names =
        |all: &[(&String, &Repository)]| all.iter().map(|(name, _)| (*name).clone()).collect::<Vec<_>>();
    // A change reaches one branch, and the Repositories that follow the others stay as they are.
    if clones.iter().any(|(_, it)| it.spec.reference != clones[0].1.spec.reference) {
        let all = names(&clones).join(", ");
        clones.retain(|(_, it)| it.spec.reference.branch.as_ref() == Some(&checkout.branch));
        if clones.is_empty() {
            bail!(
                "the Repositories {all} follow different refs of this checkout; name the one that it is for with --repository"
            );
        }
    }
    Ok(names(&clones))
}
