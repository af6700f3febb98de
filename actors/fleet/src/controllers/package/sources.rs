//! Gathers a Package's sources. What the last revision has of them is not fetched or built again.

use std::{collections::BTreeMap, sync::Arc};

use kube::Api;
use sower_deliver::{
    Failure, chunks,
    fetch::{self, Present},
    git::Tree,
    off_thread, revision,
};
use sower_plan::{Index, PackageInfo};
use sower_proto::{
    HelmSource, Package, PackageRevisionSpec, PackageSource, StoredFile, StoredSource, ValuesFrom, stalled,
};

use super::{git_sources::Checkout, snapshot::Source};
use crate::{checkouts::Checkouts, credentials::SecretReader, hub::Requeue};

/// Of the chart versions that seeds ask for by placeholders, no more are fetched.
const MOST_VERSIONS: usize = 64;

/// The hub as `sower plan` has it.
#[derive(Clone, Copy)]
pub struct Planned<'a> {
    /// With the files applied.
    pub index: &'a Index,
    /// By Repository: the files that stand in for its commit.
    pub working_trees: &'a BTreeMap<String, Arc<Tree>>,
}

/// An earlier revision, and its sources.
pub(super) struct Earlier {
    pub(super) spec: PackageRevisionSpec,
    pub(super) sources: Vec<StoredSource>,
}

impl Earlier {
    /// What it has of the source that is written as `source`.
    pub(super) fn of(&self, source: &PackageSource) -> impl Iterator<Item = &StoredSource> + use<'_> {
        let mut all = self.spec.content.sources().unwrap_or_default().into_iter();
        let overlay = all.find(|(_, own)| own == source).map(|(overlay, _)| overlay);
        self.sources.iter().filter(move |stored| Some(stored.overlay) == overlay)
    }

    fn at(&self, source: &PackageSource, at: &str) -> Option<&StoredSource> {
        self.of(source).find(|stored| stored.at == at && stored.blob.fault.is_none())
    }

    pub(super) fn files_of(&self, from: &ValuesFrom) -> Option<Vec<StoredFile>> {
        let entry = self.spec.content.values_from.iter().position(|own| own == from)?;
        Some(self.spec.composed()?.values_files.iter().filter(|file| file.entry == entry).cloned().collect())
    }
}

pub(super) struct Gatherer<'a> {
    pub(super) secrets: SecretReader<'a>,
    pub(super) checkouts: &'a Checkouts,
    pub(super) planned: Option<Planned<'a>>,
    pub(super) name: &'a str,
    pub(super) package: &'a Package,
    pub(super) mode: Source,
    pub(super) last: Option<&'a Earlier>,
    /// The revision that the seeds returned to, if the last was rolled back.
    pub(super) good: Option<&'a Earlier>,
    /// Each Repository is read once, so that all of a revision is from one commit.
    pub(super) trees: BTreeMap<String, Checkout>,
}

impl Gatherer<'_> {
    pub(super) async fn sources(&mut self) -> anyhow::Result<Vec<StoredSource>> {
        let (mut all, written) = (Vec::new(), self.package.spec.content().sources());
        for (overlay, source) in written.map_err(|why| Failure(stalled!(InvalidPackage, "{why}")))? {
            let found = match &source.git {
                Some(git) => self.folders(&source, git).await,
                None if source.is_variable() => self.versions(&source, overlay).await,
                None => self.single(&source).await.map(|only| vec![only]).map_err(Into::into),
            };
            let about = |error: anyhow::Error| match (overlay, error.downcast_ref::<Failure>()) {
                (Some(place), Some(failure)) => failure.about(&format!("overlays[{place}]")).into(),
                _ => error,
            };
            all.extend(found.map_err(about)?.into_iter().map(|stored| StoredSource { overlay, ..stored }));
        }
        Ok(all)
    }

    async fn single(&self, source: &PackageSource) -> Result<StoredSource, Failure> {
        if source.access().is_some() {
            return self.download(source, source.variable()).await;
        }
        let Some(chunked) = &source.chunks else {
            let source = source.clone();
            return off_thread(move || {
                revision::packed(&source).and_then(|(bytes, is_chart)| revision::source(bytes, is_chart))
            })
            .await;
        };
        if let Some(known) = self.last.and_then(|last| last.at(source, "")) {
            return Ok(known.clone());
        }
        let SecretReader { hub, planned } = self.secrets;
        let read = chunks::read(
            &Api::namespaced(hub.client.clone(), &hub.namespace),
            planned,
            self.name,
            &chunked.chunks,
        )
        .await;
        let bytes = read.map_err(|failure| Failure(stalled!(FetchFailed, "{failure}")))?.map_err(|why| {
            let fix =
                format!("apply all that `sower package {} --namespace {}` prints", self.name, hub.namespace);
            Failure(stalled!(SecretMissing, "chunks: {why}; {fix}"))
        })?;
        let is_chart = chunked.chart;
        off_thread(move || revision::source(bytes, is_chart)).await
    }

    /// Each version that a Seed asks for. A new one that cannot be had harms only those Seeds.
    async fn versions(
        &self,
        source: &PackageSource,
        overlay: Option<usize>,
    ) -> anyhow::Result<Vec<StoredSource>> {
        let info = PackageInfo::from(self.package);
        let asked = match self.planned {
            Some(planned) => info.versions_asked(planned.index),
            None => self.secrets.hub.view(|index| info.versions_asked(index)).ok_or(Requeue::NotSynced)?,
        };
        // Under any spec, so that an edit such as another `verify` cannot replace it by a fault.
        let known = |at: &str| {
            let mut earlier = self.last.iter().flat_map(|last| &last.sources);
            earlier.any(|it| (it.overlay, &*it.at) == (overlay, at) && it.blob.fault.is_none())
        };
        let mut asked: Vec<_> = asked.into_iter().filter(|it| it.0 == overlay).map(|it| it.1).collect();
        asked.sort_by_key(|at| !known(at));
        let mut all = Vec::new();
        for (count, at) in asked.into_iter().enumerate() {
            let found = match count < MOST_VERSIONS {
                true => self.download(source, &at).await,
                false => {
                    Err(Failure(stalled!(TooLarge, "the Seeds ask for more than {MOST_VERSIONS} versions")))
                }
            };
            all.push(match found {
                Err(failure) if known(&at) => return Err(failure.into()),
                Err(failure) => StoredSource {
                    blob: revision::fault(format!("version {at}: {failure}")),
                    at,
                    ..StoredSource::default()
                },
                Ok(stored) => stored,
            });
        }
        all.sort_by(|a, b| a.at.cmp(&b.at));
        Ok(all)
    }

    /// From a registry or a chart repository, with `at` for its version.
    async fn download(&self, written: &PackageSource, at: &str) -> Result<StoredSource, Failure> {
        let (source, known) = (written.at(at), self.last.and_then(|last| last.at(written, at)));
        // A `version` such as `1.2` that the index has in just those words is exact.
        let is_range = |known: &StoredSource| {
            known
                .resolved
                .as_deref()
                .is_some_and(|found| source.helm.as_ref().and_then(HelmSource::range) != Some(found))
        };
        let has_interval = self.package.spec.source.access().is_some_and(|access| access.interval.is_some());
        if let Some(known) =
            known.filter(|known| self.mode != Source::Poll || !(has_interval || is_range(known)))
        {
            return Ok(known.clone());
        }
        let floor =
            self.good.and_then(|good| good.at(written, at)).or(known).and_then(|it| it.resolved.as_deref());
        let present = known.map(|known| Present { resolved: known.resolved.as_deref(), floor });
        let found = fetch::fetch(&source, &self.secrets.credentials(&source).await?, present).await?;
        let Some(found) = found.filter(|found| {
            known.is_none_or(|it| (&it.from, &it.resolved) != (&found.digest, &found.resolved))
        }) else {
            return Ok(known.cloned().unwrap_or_default());
        };
        let stored = off_thread(move || revision::source(found.content, source.helm.is_some())).await?;
        Ok(StoredSource { at: at.to_owned(), from: found.digest, resolved: found.resolved, ..stored })
    }
}
