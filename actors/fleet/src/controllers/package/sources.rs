//! Gathers a Package's sources and values files. What the last revision has of them is not fetched or built again.

use std::{collections::BTreeMap, sync::Arc};

use kube::Api;
use sower_deliver::{
    Failure, chunks,
    fetch::{self, Present},
    git::{Staged, Tree},
    off_thread, revision,
};
use sower_plan::{Index, PackageInfo, StoreExt};
use sower_proto::{
    Blob, ConditionReason, GitSource, HelmSource, Package, PackageRevisionSpec, PackageSource, Reported,
    Repository, StoredFile, StoredSource, ValuesFrom, clean_path, condition::Phase, placeholder, stalled,
};

use super::snapshot::Source;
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
    fn of(&self, source: &PackageSource) -> impl Iterator<Item = &StoredSource> + use<'_> {
        let mut all = self.spec.content.sources().unwrap_or_default().into_iter();
        let overlay = all.find(|(_, own)| own == source).map(|(overlay, _)| overlay);
        self.sources.iter().filter(move |stored| Some(stored.overlay) == overlay)
    }

    fn at(&self, source: &PackageSource, at: &str) -> Option<&StoredSource> {
        self.of(source).find(|stored| stored.at == at && stored.blob.fault.is_none())
    }

    fn files_of(&self, from: &ValuesFrom) -> Option<Vec<StoredFile>> {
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

#[derive(Clone)]
pub(super) struct Checkout {
    tree: Arc<Tree>,
    /// A working tree has none.
    pub(super) commit: Option<String>,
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

    /// Each version that a Seed asks for. One that cannot be had harms only those Seeds.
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
        let known = |at: &str| self.last.and_then(|last| last.at(source, at)).is_some();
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

    /// Each folder that `git.path` can stand for. With placeholders, a broken one harms only the seeds that ask for it.
    async fn folders(
        &mut self,
        source: &PackageSource,
        git: &GitSource,
    ) -> anyhow::Result<Vec<StoredSource>> {
        let known: Vec<_> = self.last.iter().flat_map(|last| last.of(source)).cloned().collect();
        let Some(tree) = self.tree(&git.repository, !known.is_empty()).await? else { return Ok(known) };
        let about = |failure: Failure| failure.about(&format!("Repository {}", git.repository));
        let mut all = Vec::new();
        for at in paths(&tree, &git.path, true).await.map_err(about)? {
            let stored = match self.folder(source, &tree, &at).await.map_err(about) {
                Err(failure) if source.is_variable() && !failure.0.code().may_pass() => {
                    StoredSource { blob: revision::fault(failure.to_string()), ..StoredSource::default() }
                }
                built => built?,
            };
            all.push(StoredSource { at, ..stored });
        }
        if all.is_empty() {
            return Err(about(Failure(stalled!(InvalidPackage, "no folder fits {}", git.path))).into());
        }
        Ok(all)
    }

    async fn folder(
        &self,
        source: &PackageSource,
        tree: &Arc<Tree>,
        path: &str,
    ) -> Result<StoredSource, Failure> {
        let (tree, own) = (tree.clone(), path.to_owned());
        let (from, staged) =
            off_thread(move || Staged::new(&tree, &own).map(|staged| (staged.digest(), staged))).await?;
        if let Some(known) = self.last.iter().flat_map(|last| &last.sources).find(|known| known.from == from)
        {
            return Ok(known.clone());
        }
        let (is_chart, secrets) = (staged.is_chart(), self.secrets.credentials(source).await?);
        // A chart may wait for a download, and must not keep others waiting meanwhile.
        let _permit = if is_chart { None } else { Some(self.checkouts.builds.acquire().await) };
        let bytes = staged.build(&secrets).await?;
        let stored = off_thread(move || revision::source(bytes, is_chart)).await;
        Ok(StoredSource {
            from,
            ..stored.map_err(|failure| failure.about(if path.is_empty() { "." } else { path }))?
        })
    }

    pub(super) async fn values_files(&mut self) -> anyhow::Result<Vec<StoredFile>> {
        let mut all = Vec::new();
        for (entry, from) in self.package.spec.values_from.iter().enumerate() {
            let Some(repository) = &from.repository else { continue };
            let known = self.last.and_then(|last| last.files_of(from));
            let found = match self.tree(repository, known.is_some()).await? {
                Some(tree) => read_files(tree, from)
                    .await
                    .map_err(|it| it.about(&format!("valuesFrom: Repository {repository}")))?,
                None => known.unwrap_or_default(),
            };
            all.extend(found.into_iter().map(|file| StoredFile { entry, ..file }));
        }
        Ok(all)
    }

    /// The files of the Repository `name`. `None` if the last revision `has_them`, and must serve: an outage of Git holds
    /// up no edit on the hub.
    async fn tree(&mut self, name: &str, has_them: bool) -> anyhow::Result<Option<Arc<Tree>>> {
        if !self.trees.contains_key(name) {
            let may_do_without = has_them && self.mode == Source::Edit;
            match self.check_out(name, may_do_without).await {
                Err(error) if may_do_without && error.is::<Failure>() => return Ok(None),
                checkout => self.trees.insert(name.to_owned(), checkout?),
            };
        }
        Ok(self.trees.get(name).map(|checkout| checkout.tree.clone()))
    }

    async fn check_out(&self, name: &str, may_do_without: bool) -> anyhow::Result<Checkout> {
        if let Some(tree) = self.planned.and_then(|planned| planned.working_trees.get(name)) {
            return Ok(Checkout { tree: tree.clone(), commit: None });
        }
        let repository = match self.planned {
            Some(planned) => planned.index.repositories.read(name).cloned(),
            // Live, or a Package that `sync` has just written could be read with the commit before.
            None => self.secrets.hub.get::<Repository>(name).await?.and_then(Result::ok),
        };
        let missing = || {
            Failure(stalled!(
                RepositoryMissing,
                "there is no Repository {name}; correct the name, or create it"
            ))
        };
        let (repository, subject) = (repository.ok_or_else(missing)?, format!("Repository {name}"));
        let failing = repository
            .verdict()
            .filter(|verdict| verdict.phase == Phase::Stalled)
            .map(|it| Failure(it.about(&subject)));
        let remote = || self.secrets.remote(&repository.spec);
        let commit = match (repository.commit(), failing) {
            (None, _) if self.planned.is_some() => remote().await?.resolve().await?.commit,
            (None, Some(failure)) => return Err(failure.into()),
            (_, Some(failure))
                if repository.is_in_transition()
                    || (may_do_without && failure.is(ConditionReason::FetchFailed)) =>
            {
                return Err(failure.into());
            }
            (Some(commit), _) if !repository.is_in_transition() || self.planned.is_some() => {
                commit.to_owned()
            }
            _ => return Err(Requeue::Waiting.into()),
        };
        let tree =
            self.checkouts.get(name, &commit, remote()).await.map_err(|failure| failure.about(&subject))?;
        Ok(Checkout { tree, commit: Some(commit) })
    }
}

/// What `written` can stand for in `tree`. Without placeholders that is itself, whether it is there or not.
async fn paths(tree: &Arc<Tree>, written: &str, folders: bool) -> Result<Vec<String>, Failure> {
    if !placeholder::is_in(written) {
        let outside = || Failure(stalled!(InvalidPackage, "{written} leads out of the repository"));
        return Ok(vec![clean_path(written).ok_or_else(outside)?]);
    }
    let (tree, written) = (tree.clone(), written.to_owned());
    off_thread(move || tree.matches(&written, folders)).await
}

async fn read_files(tree: Arc<Tree>, from: &ValuesFrom) -> Result<Vec<StoredFile>, Failure> {
    let (paths, is_variable, optional) =
        (paths(&tree, &from.path, false).await?, placeholder::is_in(&from.path), from.optional);
    let read = move |path: &str| -> Result<Option<Blob>, Failure> {
        match tree.file(path)? {
            Some(bytes) => revision::values_file(&bytes).map(Some).map_err(|failure| failure.about(path)),
            None if optional => Ok(None),
            None => Err(Failure(stalled!(
                InvalidPackage,
                "there is no file {path}; add it, or make the entry optional"
            ))),
        }
    };
    let file = move |path: String| {
        let blob = match read(&path) {
            Err(failure) if is_variable => Ok(revision::fault(failure.to_string())),
            read => read.transpose()?,
        };
        Some(blob.map(|blob| StoredFile { entry: 0, path, blob }))
    };
    off_thread(move || paths.into_iter().filter_map(file).collect()).await
}
