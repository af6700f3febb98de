//! What a release adds to its revision: layers of values, and copied Secrets.

use serde_json::json;
use sower_proto::{PackageRevisionSpec, PackageSpec, Release, Values};

use super::{content, expand, growth::Growth};
use crate::{Manifest, yaml::Object};

/// The last wins. `snapshots` are what those of `release` hold.
pub(super) fn layers(
    revision: &PackageRevisionSpec,
    release: &Release,
    snapshots: &[Values],
) -> Result<Vec<Object>, String> {
    let (package, mut growth) = (&revision.content, Growth::default());
    let mut expanded = |values: &Object| expand(values, &release.substitutions, &mut growth);
    let overlays =
        release.overlays.iter().filter_map(|place| package.overlays.get(*place)).map(|it| &it.values);
    let own = [&package.values].into_iter().chain(overlays).map(|values| expanded(&values.0));
    let own = own.collect::<Result<Vec<_>, _>>()?;
    let secrets = release.values_from.iter().zip(snapshots);
    let mut from: Vec<_> = secrets.map(|(secret, values)| (secret.entry, values.0.clone())).collect();
    for file in release.content.iter().flat_map(|it| &it.values_files) {
        from.push((file.entry, expanded(&content::file_values(revision, &file.digest)?)?));
    }
    from.sort_by_key(|(entry, _)| *entry);
    let last = [&release.values, &release.seed_values].map(|values| values.0.clone());
    let all = own.into_iter().chain(from.into_iter().map(|(_, values)| values)).chain(last);
    Ok(all.map(|layer| Values(layer).with_nulls().0).collect())
}

/// The names that the copies are given, in the form in which placeholders are found and replaced.
pub(crate) fn copy_names(package: &PackageSpec) -> impl Iterator<Item = Object> {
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
