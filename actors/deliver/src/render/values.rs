//! What a release adds to its revision: layers of values, and copied Secrets.

use serde_json::json;
use sower_proto::{PackageSpec, Release, Values};

use super::{expand, growth::Growth};
use crate::{Manifest, yaml::Object};

/// The last wins. `snapshots` are what those of `release` hold.
pub(super) fn layers(
    package: &PackageSpec,
    release: &Release,
    snapshots: &[Values],
) -> Result<Vec<Object>, String> {
    let overlays =
        release.overlays.iter().filter_map(|place| package.overlays.get(*place)).map(|it| &it.values);
    let mut growth = Growth::default();
    let own = [&package.values]
        .into_iter()
        .chain(overlays)
        .map(|values| expand(&values.0, &release.substitutions, &mut growth));
    let extra =
        snapshots.iter().take(release.values_from.len()).chain([&release.values, &release.seed_values]);
    own.chain(extra.map(|values| Ok(values.0.clone())))
        .map(|layer| Ok(Values(layer?).with_nulls().0))
        .collect()
}

/// The names that the copies are given, in the form in which placeholders are found and replaced.
pub(super) fn copy_names(package: &PackageSpec) -> impl Iterator<Item = Object> {
    package
        .secrets
        .iter()
        .map(|copy| Object::from_iter([("name".to_owned(), json!(copy.name.as_ref().unwrap_or(&copy.from)))]))
}

pub(super) fn copies(
    package: &PackageSpec,
    release: &Release,
    snapshots: &[Values],
) -> Result<Vec<Manifest>, String> {
    let names: Vec<_> = copy_names(package).collect();
    let all = release.secrets.iter().zip(snapshots.iter().skip(release.values_from.len()));
    all.filter_map(|(copy, snapshot)| Some((names.get(copy.entry)?, snapshot)))
        .map(|(name, snapshot)| {
            let mut secret = snapshot.0.clone();
            let head = [
                ("apiVersion", json!("v1")),
                ("kind", json!("Secret")),
                ("metadata", expand(name, &release.substitutions, &mut Growth::default())?.into()),
            ];
            secret.extend(head.map(|(key, value)| (key.to_owned(), value)));
            Manifest::new(secret)
        })
        .collect()
}
