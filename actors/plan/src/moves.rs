//! A new name or namespace. It is easily changed by mistake, so what is in the old place waits for a confirmation.

use std::collections::BTreeMap;

use sower_proto::{Approval, Installation, InstallationSpec, MetaExt, Reason};

use crate::{Store, store::StoreExt};

/// Marks each unwanted Installation for which one is just being planned in another place.
pub(crate) fn mark(planned: &mut BTreeMap<String, InstallationSpec>, present: &Store<Installation>) {
    let found = |name: &String| present.read(name);
    let is_new = |(name, spec): &(&String, &InstallationSpec)| {
        spec.is_wanted() && found(name).is_none_or(|it| it.spec.is_unwanted())
    };
    let mut moves = Vec::new();
    for (name, spec) in
        planned.iter().filter(|(_, spec)| spec.is_unwanted() && !spec.orphan && spec.package().is_some())
    {
        let Some(before) = found(name).filter(|it| !it.metadata.is_deleting()) else {
            continue;
        };
        let successors =
            planned.iter().filter(is_new).map(|it| it.1).filter(|spec| succeeds(spec, &before.spec));
        let best =
            successors.min_by_key(|next| (spec.moved_to != Some(next.place()), next.name != spec.name));
        moves.extend(best.map(|spec| (name.clone(), spec.place())));
    }
    for (name, place) in moves {
        if let Some(spec) = planned.get_mut(&name).filter(|spec| spec.moved_to.as_ref() != Some(&place)) {
            (spec.moved_to, spec.removal) = (Some(place), Some(Approval::Held));
        }
    }
    for spec in planned.values_mut().filter(|it| it.is_wanted()) {
        spec.moved_to = None;
    }
}

/// Two sources may well use one Package for different things, so that alone makes no move.
pub(crate) fn succeeds(new: &InstallationSpec, old: &InstallationSpec) -> bool {
    let Some(package) = new.wanted().map(|it| &*it.package).filter(|it| !it.is_empty()) else { return false };
    // One rule asks for many extensions, so it is no sign that two are the same.
    let is_shared = |reason: &Reason| !reason.is_rule() && new.reasons.contains(reason);
    let has_source = old.moved_to.is_some() || old.reasons.iter().any(is_shared);
    new.guest == old.guest
        && (new.name == old.name
            || ((old.package() == Some(package) || old.pinned || new.pinned) && has_source))
}
