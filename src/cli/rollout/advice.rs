//! What to commit after going back, so that what is asked for is what runs.

use std::collections::{BTreeMap, BTreeSet};

use kube::{Api, Client};
use serde_json::{Value, json};
use sower_deliver::changes::{Side, between};
use sower_proto::{
    Package, PackageRelease, PackageRevision, PackageRevisionSpec, SyncedFrom, Values, short_commit,
};

use crate::cli::history::who;

/// Lines for people. Those that take a revision are left out where that cannot be read.
pub(super) async fn to_agree(hub: &Client, package: &Package, back: &PackageRelease) -> Vec<String> {
    let releases = package.status.as_ref().map(|it| &*it.releases).unwrap_or_default();
    let Some(newest) = releases.first().filter(|it| it.number > back.number) else { return Vec::new() };
    let mut lines = vec![format!(
        "{} is still asked for. sower holds against that until something else is. To ask for what runs, take back:",
        newest.known_as().short()
    )];
    for release in releases.iter().take_while(|it| it.number > back.number) {
        let by = who(&release.by).map(|who| format!(", by {who}")).unwrap_or_default();
        lines.push(format!("  #{}{by}: {}", release.number, release.changes.join("; ")));
    }
    let api = Api::<PackageRevision>::all(hub.clone());
    if let Ok((asked, good)) = futures::try_join!(api.get(&newest.revision), api.get(&back.revision)) {
        let file = SyncedFrom::of(&package.metadata).map_or("the Package".to_owned(), |it| it.file);
        lines.extend(edits(&asked.spec, &good.spec, &file));
    }
    lines
}

/// The edits that make `good` of `asked`. `file` is where the Package is written.
fn edits(asked: &PackageRevisionSpec, good: &PackageRevisionSpec, file: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut paths = BTreeMap::<_, BTreeSet<_>>::new();
    for (repository, path) in
        between(Side(asked, None), Side(good, None)).into_iter().filter_map(|it| it.path)
    {
        paths.entry(repository).or_default().insert(if path.is_empty() { ".".to_owned() } else { path });
    }
    for (repository, paths) in paths {
        let commit = good.composed().and_then(|it| it.commits.get(&repository));
        if let Some((commit, paths)) = commit.zip(shlex::try_join(paths.iter().map(String::as_str)).ok()) {
            lines.push(format!(
                "In Repository {repository}, commit the result of: git restore --source={} -- {paths}",
                short_commit(commit)
            ));
        }
    }
    let [had, has] =
        [good, asked].map(|it| Values(json!(it.content.source).as_object().cloned().unwrap_or_default()));
    let before = Value::Object(had.0.clone());
    for path in had.differences(&has) {
        let (field, value) = (path.join("."), path.iter().fold(&before, |parent, key| &parent[key]));
        lines.push(match value {
            Value::Null => format!("In {file}, remove spec.source.{field}"),
            _ if ["helm.archive", "manifests"].contains(&&*field) || path[0] == "chunks" => {
                format!("In {file}, put the earlier source back: sower package --update FILE SOURCE")
            }
            value => format!("In {file}, set spec.source.{field} to {value}"),
        });
    }
    let [had, has] = [good, asked].map(|it| {
        it.fetched.as_ref().and_then(|it| it.version.as_ref().or(it.sources.first()?.resolved.as_ref()))
    });
    if let Some((had, has)) =
        had.zip(has).filter(|_| had != has && good.content.source == asked.content.source)
    {
        lines.push(format!(
            "In {file}, narrow spec.source.helm.version, so that it gives {had} and not {has}"
        ));
    }
    lines.dedup();
    lines
}
