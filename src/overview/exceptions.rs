//! The overrides and the ejected add-ons of a Seed. They are easily forgotten, so each always has a row.

use serde_json::json;
use sower_plan::{Index, StoreExt, overrides, sources};
use sower_proto::{ConditionReason, Override, Seed, condition::Verdict, ready};

use super::Row;
use crate::suggest;

/// With a `package`, only those that concern it.
pub(super) fn rows(name: &str, seed: &Seed, package: Option<&str>, index: &Index) -> Vec<Row> {
    let on_host = seed.spec.hosted_on.iter().flat_map(|host| index.installations.on(host).readable());
    let own: Vec<_> = index
        .installations
        .on(name)
        .readable()
        .chain(on_host)
        .filter(|installation| installation.spec.subject() == name)
        .collect();
    let is_selected = |add_on: &str| {
        package.is_none_or(|package| {
            package == add_on
                || own.iter().any(|installation| {
                    installation.spec.name == add_on && installation.spec.package() == Some(package)
                })
        })
    };
    let describe = |entry: &Override| {
        let is_installed = own.iter().any(|installation| {
            seed.override_of(&installation.spec.name, &installation.spec.namespace) == Some(entry)
        });
        let named = if is_installed { Vec::new() } else { sources::named(seed, index) };
        match overrides::fault(entry, seed, index) {
            Some(fault) => fault,
            None if seed.override_of(&entry.name, entry.namespace.as_deref().unwrap_or_default())
                != Some(entry) =>
            {
                ready!(Unused, "it has no effect, as a later override has the same name")
            }
            None if is_installed || (entry.skip && named.contains(&entry.name)) => Verdict::ready(
                if entry.skip { ConditionReason::Skipped } else { ConditionReason::Overridden },
                overrides::describe(entry, index),
            ),
            None => {
                let others = named.iter().filter(|name| **name != entry.name);
                let near =
                    suggest::or(&entry.name, others, &format!("see `sower why {name} {}`", entry.name));
                ready!(Unused, "it has no effect, as the seed has no such add-on; {near}")
            }
        }
    };
    let overridden = seed.spec.overrides.iter().map(|override_| (&override_.name, describe(override_)));
    let ejected = own
        .iter()
        .filter(|it| it.is_ejected())
        .map(|installation| (&installation.spec.name, ready!(Ejected, "ejected: sower has let go of it")));
    let row = |(add_on, verdict): (&String, _)| Row::new(add_on, verdict, json!({"seedName": name}));
    overridden.chain(ejected).filter(|row| is_selected(row.0)).map(row).collect()
}
