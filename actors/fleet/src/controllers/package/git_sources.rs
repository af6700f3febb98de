//! Gathers what a Package reads from Repositories: folders and values files.

use std::sync::Arc;

use sower_deliver::{
    Failure,
    git::{Head, Staged, Tree},
    off_thread, revision,
};
use sower_plan::StoreExt;
use sower_proto::{
    Blob, ConditionReason, GitSource, PackageSource, Reported, Repository, StoredFile, StoredSource,
    ValuesFrom, clean_path, condition::Phase, names, placeholder, stalled,
};

use super::{snapshot::Source, sources::Gatherer};
use crate::hub::Requeue;

#[derive(Clone)]
pub(super) struct Checkout {
    tree: Arc<Tree>,
    /// A working tree has none.
    pub(super) commit: Option<String>,
}

impl Gatherer<'_> {
    /// Each folder that `git.path` can stand for. A broken one among sound ones harms only the seeds that ask for it.
    pub(super) async fn folders(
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
        if all.iter().all(|stored| stored.blob.fault.is_some()) {
            let first = all.into_iter().find_map(|stored| stored.blob.fault);
            let why = first
                .unwrap_or_else(|| format!("Repository {}: no folder fits {}", git.repository, git.path));
            return Err(Failure(stalled!(InvalidPackage, "{why}")).into());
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
            let Some(checkout) = self.check_out(name, may_do_without).await? else { return Ok(None) };
            self.trees.insert(name.to_owned(), checkout);
        }
        Ok(self.trees.get(name).map(|checkout| checkout.tree.clone()))
    }

    async fn check_out(&self, name: &str, may_do_without: bool) -> anyhow::Result<Option<Checkout>> {
        if let Some(tree) = self.planned.and_then(|planned| planned.working_trees.get(name)) {
            return Ok(Some(Checkout { tree: tree.clone(), commit: None }));
        }
        let repository = match self.planned {
            Some(planned) => planned.index.repositories.read(name).cloned(),
            // Live, or a Package that `sync` has just written could be read with the commit before.
            None => self.secrets.hub.get::<Repository>(name).await?.and_then(Result::ok),
        };
        // Halfway through a sync, the spec may be of a commit that the last revision is not.
        let status = repository.as_ref().and_then(|it| it.status.as_ref());
        let may_do_without = may_do_without && status.is_none_or(|status| status.applying.is_none());
        let without = |failure: Failure| if may_do_without { Ok(None) } else { Err(failure.into()) };
        let Some(repository) = &repository else {
            let fix = "correct the name, or create it";
            return without(Failure(stalled!(RepositoryMissing, "there is no Repository {name}; {fix}")));
        };
        let subject = format!("Repository {name}");
        let failing = repository
            .verdict()
            .filter(|verdict| verdict.phase == Phase::Stalled)
            .map(|it| Failure(it.about(&subject)));
        let remote = || self.secrets.remote(&repository.spec);
        let head = match (repository.commit(), failing) {
            (None, _) if self.planned.is_some() => remote().await?.resolve().await?,
            (None, Some(failure)) => return without(failure),
            (_, Some(failure))
                if repository.is_in_transition()
                    || (may_do_without && failure.is(ConditionReason::FetchFailed)) =>
            {
                return without(failure);
            }
            (Some(commit), _) if !repository.is_in_transition() || self.planned.is_some() => Head {
                name: status.and_then(|it| it.reference.clone()).unwrap_or_default(),
                ..Head::at(commit)
            },
            _ => return Err(Requeue::Waiting.into()),
        };
        let labels = self.package.metadata.labels.as_ref();
        let is_synced = labels.and_then(|it| it.get(names::SYNCED_LABEL)).is_some_and(|by| by == name);
        match self.checkouts.get(name, &head, remote()).await.map_err(|failure| failure.about(&subject)) {
            Ok(tree) => Ok(Some(Checkout { tree, commit: Some(head.commit) })),
            // Its spec may have come with this very commit.
            Err(failure) if is_synced => Err(failure.into()),
            Err(failure) => without(failure),
        }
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
