//! An extension's own objects must not keep it installed, nor two extensions' objects each other.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{Reason, names};

use super::{catalog::Catalog, rules::Asked};
use crate::store::StoreExt;

/// An object that asks for what has delivered it, directly or through others, with the Registrations that it is of. It
/// counts only while one of those is wanted anyway.
pub(super) type Circular<'a> = (Asked<'a>, Vec<&'a str>);

/// Takes those out of `asked`.
pub(super) fn extract<'a>(asked: &mut Vec<Asked<'a>>, catalog: &Catalog<'a>) -> Vec<Circular<'a>> {
    if asked.iter().all(|it| it.delivered_by.is_none()) {
        return Vec::new();
    }
    let extensions = extensions(catalog);
    let owners =
        |it: &Asked<'_>| it.delivered_by.and_then(|by| extensions.get(by)).cloned().unwrap_or_default();
    let providers =
        |it: &Asked<'_>| catalog.offers(&it.need).iter().map(|offer| offer.by.name()).collect::<Vec<_>>();
    let mut asks_for = BTreeMap::<_, BTreeSet<_>>::new();
    for it in &*asked {
        for owner in owners(it) {
            asks_for.entry(owner).or_default().extend(providers(it));
        }
    }
    let is_circular = |it: &mut Asked<'_>| {
        let (mut open, mut reached) = (providers(it), BTreeSet::new());
        while let Some(next) = open.pop() {
            if reached.insert(next) {
                open.extend(asks_for.get(next).into_iter().flatten());
            }
        }
        owners(it).iter().any(|owner| reached.contains(owner))
    };
    let with_owners = |it| {
        let owners = owners(&it);
        (it, owners)
    };
    asked.extract_if(.., is_circular).map(with_owners).collect()
}

/// By field manager: the Registrations of each add-on that no other source wants.
fn extensions<'a>(catalog: &Catalog<'a>) -> BTreeMap<String, Vec<&'a str>> {
    let specs = catalog.index.installations.on(catalog.seed_name()).readable().map(|it| &it.spec);
    specs
        .filter(|spec| {
            spec.reasons.iter().all(|reason| reason.kind == Reason::REGISTRATION || reason.is_rule())
        })
        .map(|spec| {
            let manager = names::field_manager(&catalog.seed.spec.namespace, &spec.namespace, &spec.name);
            (manager, spec.extensions.iter().map(|it| &*it.registration).collect())
        })
        .collect()
}
