//! How one revision differs from another, in words that name no value. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use sower_proto::{ChartName, PackageRevisionSpec, Release, StoredFile, Values, changes::of_values, digest};

use crate::render::content::file_values;

/// One difference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Such as "chart 1.2.0 -> 1.3.0".
    pub words: String,
    /// The Repository and the path, if it is in Git.
    pub path: Option<(String, String)>,
}

/// One side of a comparison: a revision, and the release that chooses from it, unless all seeds are meant.
#[derive(Clone, Copy)]
pub struct Side<'a>(pub &'a PackageRevisionSpec, pub Option<&'a Release>);

/// One chart or set of manifests.
struct Source<'a> {
    digest: String,
    chart: Option<&'a ChartName>,
    path: Option<(String, String)>,
}

impl<'a> Side<'a> {
    /// By what tells it from the revision's others. For one seed there is only one.
    fn sources(self) -> BTreeMap<String, Source<'a>> {
        let Self(revision, release) = self;
        let Some(fetched) = revision.composed() else {
            let digest = revision
                .fetched
                .as_ref()
                .map_or_else(|| digest(&revision.content.source), |it| it.digest.clone());
            return [(String::new(), Source { digest, chart: revision.chart.as_ref(), path: None })].into();
        };
        let (written, chosen) =
            (revision.content.sources().unwrap_or_default(), release.and_then(|it| it.content.as_ref()));
        let own =
            fetched.sources.iter().filter(|it| chosen.is_none_or(|content| content.source == it.blob.digest));
        own.map(|stored| {
            let source = written.iter().find(|(overlay, _)| *overlay == stored.overlay).map(|it| &it.1);
            let path =
                source.and_then(|it| it.git.as_ref()).map(|git| (git.repository.clone(), stored.at.clone()));
            let name = match stored.overlay {
                _ if chosen.is_some() => String::new(),
                _ if source.is_some_and(sower_proto::PackageSource::is_variable) => {
                    format!(" for {}", stored.at)
                }
                Some(place) => format!(" of overlays[{place}]"),
                None => String::new(),
            };
            (name, Source { digest: stored.blob.digest.clone(), chart: stored.chart.as_ref(), path })
        })
        .collect()
    }

    /// By Repository and path.
    fn files(self) -> BTreeMap<(String, String), &'a StoredFile> {
        let Self(revision, release) = self;
        let is_chosen = |file: &&StoredFile| {
            let mut chosen = release.iter().flat_map(|it| &it.content).flat_map(|it| &it.values_files);
            release.is_none() || chosen.any(|it| (it.entry, &it.digest) == (file.entry, &file.blob.digest))
        };
        let all = revision.composed().into_iter().flat_map(|it| &it.values_files).filter(is_chosen);
        let written = all.filter_map(|file| Some((revision.content.values_from.get(file.entry)?, file)));
        // Several seeds' files may hold the same, so a release does not say which is its own.
        let path = |from: &sower_proto::ValuesFrom, file: &StoredFile| {
            if release.is_some() { from.path.clone() } else { file.path.clone() }
        };
        written
            .map(|(from, file)| ((from.repository.clone().unwrap_or_default(), path(from, file)), file))
            .collect()
    }

    /// The values of all overlays, or of those that select the seed.
    fn overlay(self, place: usize) -> Option<&'a sower_proto::Overlay> {
        self.0
            .content
            .overlays
            .get(place)
            .filter(|_| self.1.is_none_or(|release| release.overlays.contains(&place)))
    }
}

/// From the chart down to the patches.
pub fn between(before: Side<'_>, after: Side<'_>) -> Vec<Change> {
    let (had, has, none) = (&before.0.content, &after.0.content, Values::default());
    let mut words = Vec::from_iter(of_values("values", &had.values, &has.values));
    for place in 0..had.overlays.len().max(has.overlays.len()) {
        let both = [before, after].map(|side| side.overlay(place));
        let [old, new] = both.map(|overlay| overlay.map_or(&none, |it| &it.values));
        words.extend(of_values(&format!("values of overlays[{place}]"), old, new));
        let [old, new] = both.map(|overlay| overlay.map(|it| &*it.patches).unwrap_or_default());
        words.extend((old != new).then(|| format!("patches of overlays[{place}]")));
        let [old, new] = both.map(|overlay| overlay.map(|it| &it.seed_selector));
        words.extend(
            (after.1.is_none() && old.zip(new).is_some_and(|(a, b)| a != b))
                .then(|| format!("seedSelector of overlays[{place}]")),
        );
    }
    let [old, new] = [had, has].map(|spec| {
        let rest = sower_proto::PackageSpec { source: sower_proto::PackageSource::default(), ..spec.clone() };
        json!(rest).as_object().cloned().unwrap_or_default()
    });
    let fields: BTreeSet<_> =
        old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect();
    words.extend(fields.into_iter().filter(|key| !["values", "overlays"].contains(&&***key)).cloned());
    let mut all = sources(before, after);
    words.extend(
        (all.is_empty() && after.1.is_none() && had.sources() != has.sources())
            .then(|| "source, with the same content".to_owned()),
    );
    all.extend(words.into_iter().map(|words| Change { words, path: None }));
    all.extend(files(before, after));
    all
}

fn sources(before: Side<'_>, after: Side<'_>) -> Vec<Change> {
    let had = before.sources();
    let change = |(name, new): (String, Source<'_>)| {
        let old = had.get(&name);
        let what = match (old.and_then(|it| it.chart), new.chart) {
            _ if old.is_some_and(|it| it.digest == new.digest) => return None,
            (Some(old), Some(new)) if old == new => format!("files of the chart{name}"),
            (Some(old), Some(new)) if old.name == new.name => {
                format!("chart{name} {} -> {}", old.version, new.version)
            }
            (_, Some(new)) => format!("chart{name} -> {} {}", new.name, new.version),
            (_, None) => format!("manifests{name}"),
        };
        Some(Change { words: what, path: new.path })
    };
    after.sources().into_iter().filter_map(change).collect()
}

fn files(before: Side<'_>, after: Side<'_>) -> Vec<Change> {
    let (had, has) = (before.files(), after.files());
    let change = |key: &(String, String)| {
        let both = [(before, had.get(key)), (after, has.get(key))];
        let [old, new] = both.map(|(_, file)| file.map(|it| &it.blob.digest));
        if old == new {
            return None;
        }
        // One that is in chunks, or cannot be read, is named without its keys.
        let values = both.map(|(side, file)| {
            file.map_or(Some(Values::default()), |it| file_values(side.0, &it.blob.digest).ok().map(Values))
        });
        let subject = format!("values in {}", key.1);
        let keys = if let [Some(old), Some(new)] = &values { of_values(&subject, old, new) } else { None };
        Some(Change { words: keys.unwrap_or(subject), path: Some(key.clone()) })
    };
    had.keys().chain(has.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
}
