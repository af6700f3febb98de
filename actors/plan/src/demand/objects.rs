//! What becomes of a consumer's objects.

use std::sync::Arc;

use sower_proto::{Installation, InstallationSpec, Reason, condition::Verdict, names};

use super::{
    catalog::Catalog,
    requirement::{Provision, Requirement, manifest, object_of},
};
use crate::{Index, Wants, store::StoreExt};

/// What a consumer wants on its own seed, where it has `present`, and what it cannot have.
pub(super) fn wanted(
    catalog: &Catalog<'_>,
    id: &Reason,
    requirements: &[Requirement],
    present: &[&Arc<Installation>],
) -> (Wants, Vec<Verdict>) {
    let (mut wants, mut problems) = (Wants::default(), Vec::new());
    for requirement in requirements {
        let provision = (!requirement.doubtful).then(|| catalog.provide(id, requirement, requirements));
        let is_unmet = match provision {
            Some(Ok(Provision { providers, object: Some(object) })) => {
                wants.objects.push((
                    object,
                    providers
                        .iter()
                        .map(|offer| Reason::new(Reason::REGISTRATION, offer.by.name()))
                        .collect(),
                ));
                continue;
            }
            Some(Err(why)) => {
                problems.push(why);
                true
            }
            _ => false,
        };
        // A typo in one part of a requirement must not cost the object that it was meant for.
        let is_meant = |(kind, name): (&str, &str)| {
            let same = [kind == requirement.need.kind, Some(name) == requirement.name.as_deref()];
            if is_unmet { same.contains(&true) } else { same == [true; 2] }
        };
        let meant = present.iter().filter(|installation| object_of(&installation.spec).is_some_and(is_meant));
        wants.keeps.extend(meant.map(|it| it.spec.object_name()));
    }
    (wants, problems)
}

/// Whether the object of `spec` is to outlive its Installation. That is apart from the release, which may
/// be refused or waiting when the object's turn comes.
pub(crate) fn is_retained(spec: &InstallationSpec, index: &Index) -> bool {
    let Some(object) = manifest(spec).filter(|_| spec.consumer.is_some()) else { return false };
    let type_ = object.get("metadata").map(|metadata| &metadata["labels"][names::TYPE_LABEL]);
    let all = index.registrations.readable().flat_map(|it| &it.registration.spec.resources);
    let mut same = all
        .filter(|resource| {
            let need = &resource.provided.need;
            resource.provided.primary
                && object.get("kind").is_some_and(|given| *given == need.kind)
                && type_.is_some_and(|given| *given == need.type_name())
        })
        .peekable();
    if same.peek().is_none() { spec.retain } else { same.any(|it| it.retain) }
}

/// An entry that has an object for which `bucket` must stay. One that no seed has taken has none.
pub(super) fn entry_with_object<'a>(bucket: &Reason, index: &'a Index) -> Option<&'a Reason> {
    index.consumers.entries(bucket).find(|entry| index.installations.of(entry).next().is_some())
}
