//! What a revision with `fetched.sources` has for each seed, without the bytes.

use std::collections::BTreeMap;

use sower_proto::{Blob, Fetched, PackageSource, PackageSpec, digest};

/// The sources and values files of one revision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    /// The digest of the Package's fields, besides its source and overlays.
    pub(crate) settings: String,
    /// The digest of the values and patches of each overlay.
    pub(crate) overlays: Vec<String>,
    /// By overlay. The Package's own source is under `None`.
    pub(crate) sources: BTreeMap<Option<usize>, Choices>,
    /// By entry of `valuesFrom`.
    pub(crate) files: BTreeMap<usize, Choices>,
}

/// A path or a version as it is written, and what there is for each text that it may stand for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Choices {
    pub(crate) written: String,
    /// The Repository, if it is a path.
    pub(crate) repository: Option<String>,
    pub(crate) found: BTreeMap<String, Result<Choice, String>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Choice {
    pub(crate) digest: String,
    pub(crate) placeholders: Vec<String>,
    /// Only a chart has one.
    pub(crate) chart_version: Option<String>,
}

impl Contents {
    pub(crate) fn new(package: &PackageSpec, fetched: &Fetched) -> Self {
        let choice = |blob: &Blob, chart_version| match &blob.fault {
            Some(fault) => Err(fault.clone()),
            None => Ok(Choice {
                digest: blob.digest.clone(),
                placeholders: blob.placeholders.clone(),
                chart_version,
            }),
        };
        let sources = package.sources().unwrap_or_default().into_iter().map(|(overlay, source)| {
            let own = fetched.sources.iter().filter(|it| it.overlay == overlay);
            let found = own
                .map(|it| (it.at.clone(), choice(&it.blob, it.chart.as_ref().map(|it| it.version.clone()))));
            let (written, repository) = (source.variable().to_owned(), source.git.map(|git| git.repository));
            (overlay, Choices { written, repository, found: found.collect() })
        });
        let entries = package.values_from.iter().enumerate().filter(|(_, from)| from.repository.is_some());
        let files = entries.map(|(entry, from)| {
            let own = fetched.values_files.iter().filter(|it| it.entry == entry);
            let found = own.map(|it| (it.path.clone(), choice(&it.blob, None))).collect();
            (entry, Choices { written: from.path.clone(), repository: from.repository.clone(), found })
        });
        let rest = PackageSpec { source: PackageSource::default(), overlays: Vec::new(), ..package.clone() };
        Self {
            settings: digest(&rest),
            overlays: package.overlays.iter().map(|it| digest(&(&it.values, &it.patches))).collect(),
            sources: sources.collect(),
            files: files.collect(),
        }
    }

    /// The source of a seed that `overlays` select: the last that one of them has, or else the Package's own.
    pub(crate) fn source_for(&self, overlays: &[usize]) -> Option<&Choices> {
        overlays.iter().rev().find_map(|place| self.sources.get(&Some(*place))).or(self.sources.get(&None))
    }

    /// Those of all its charts.
    pub(crate) fn chart_versions(&self) -> impl Iterator<Item = &str> {
        let all = self.sources.values().flat_map(|choices| choices.found.values().flatten());
        all.filter_map(|choice| choice.chart_version.as_deref())
    }

    /// The version of the source with this digest, if that is a chart.
    pub(crate) fn chart_version(&self, digest: &str) -> Option<&str> {
        let mut all = self.sources.values().flat_map(|choices| choices.found.values().flatten());
        all.find(|choice| choice.digest == digest)?.chart_version.as_deref()
    }
}
