//! An extension's own objects must not keep it installed, nor two extensions' objects each other.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{InstallationSpec, Reason, names};

use super::{catalog::Catalog, rules::Asked};
use crate::{resolve, store::StoreExt};

/// An object that asks for what has delivered it, directly or through others, with the Registrations that it is of. It
/// counts only while one of those is wanted anyway.
pub(super) type Circular<'a> = (Asked<'a>, Vec<&'a str>);

/// Takes those out of `asked`.
pub(super) fn extract<'a>(asked: &mut Vec<Asked<'a>>, catalog: &Catalog<'a>) -> Vec<Circular<'a>> {
    if asked.iter().all(|it| it.delivered_by.is_empty()) {
        return Vec::new();
    }
    let extensions = extensions(catalog);
    // One that any other add-on has delivered too is there for that.
    let owners = |it: &Asked<'_>| {
        let each = it
            .delivered_by
            .iter()
            .map(|manager| extensions.get(manager).filter(|all| !all.is_empty()).cloned());
        each.collect::<Option<Vec<_>>>().unwrap_or_default().concat()
    };
    let providers =
        |it: &Asked<'_>| catalog.offers(&it.need).iter().map(|offer| offer.by.name()).collect::<Vec<_>>();
    let mut keeps = dependencies(catalog);
    for it in &*asked {
        for owner in owners(it) {
            keeps.entry(owner).or_default().extend(providers(it));
        }
    }
    let is_circular = |it: &mut Asked<'_>| {
        let (mut open, mut reached) = (providers(it), BTreeSet::new());
        while let Some(next) = open.pop() {
            if reached.insert(next) {
                open.extend(keeps.get(next).into_iter().flatten());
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

fn present<'a>(catalog: &Catalog<'a>) -> impl Iterator<Item = &'a InstallationSpec> {
    catalog.index.installations.on(catalog.seed_name()).readable().map(|it| &it.spec)
}

fn registrations(spec: &InstallationSpec) -> impl Iterator<Item = &str> {
    spec.extensions.iter().map(|it| &*it.registration)
}

/// By field manager: the Registrations of each add-on, unless another source wants that too. Those that are not installed
/// are among them, as an uninstall leaves some objects.
fn extensions<'a>(catalog: &Catalog<'a>) -> BTreeMap<String, Vec<&'a str>> {
    let (&Catalog { seed, index, .. }, mut all) = (catalog, BTreeMap::<_, Vec<_>>::new());
    let manager =
        |spec: &InstallationSpec| names::field_manager(&seed.spec.namespace, &spec.namespace, &spec.name);
    for info in index.registrations.readable().filter(|info| info.selects(seed) == Ok(true)) {
        let install = info.registration.spec.install.as_ref();
        if let Some(spec) = install.and_then(|install| resolve::installation(install, seed, index).ok()) {
            all.entry(manager(&spec)).or_default().push(info.name());
        }
    }
    for spec in present(catalog) {
        let is_on_demand =
            spec.reasons.iter().all(|reason| reason.kind == Reason::REGISTRATION || reason.is_rule());
        all.insert(manager(spec), registrations(spec).filter(|_| is_on_demand).collect());
    }
    all
}

/// By Registration: those whose add-ons its own depends on, and so keeps.
fn dependencies<'a>(catalog: &Catalog<'a>) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for spec in present(catalog) {
        for needed in spec.release.iter().flat_map(|release| &release.depends_on) {
            for dependent in registrations(spec) {
                let providers = present(catalog).filter(|other| other.name == *needed);
                all.entry(dependent).or_default().extend(providers.flat_map(registrations));
            }
        }
    }
    all
}
