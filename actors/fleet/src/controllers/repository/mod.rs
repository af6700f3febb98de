//! The actor for a Repository: it polls, checks a new commit, applies its `sync` folder, and then names the commit in
//! its status. That wakes the Packages which read it.

mod accept;
mod adopt;
pub(crate) mod folder;
mod pins;
mod sync;
pub(crate) mod webhook;

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use sower_deliver::{Failure, git::Head};
use sower_proto::{
    Commit, MetaExt, Repository, RepositoryStatus, condition::Verdict, digest, names, ready, reconciling,
    short_commit,
};
use sower_runtime::{ActorType, Backoff, Crash, Next, Pass};

pub use self::adopt::MANAGER as SYNC_MANAGER;
use self::folder::SyncedKind;
use crate::{
    checkouts::Checkouts,
    credentials::SecretReader,
    hub::{Hub, StatusUpdate, or_requeue},
};

/// The first retry of a poll that has failed.
const FIRST_RETRY: Duration = Duration::from_secs(2);

/// A Package may note its release a few commits late, and still needs the author.
const RECENT_COMMITS: usize = 5;

pub(crate) struct Repositories {
    hub: Arc<Hub>,
    checkouts: Arc<Checkouts>,
    kinds: OnceLock<Vec<SyncedKind>>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The digest of all that asks for a poll when it changes, and when the next is due anyway.
    last: Option<(String, Instant)>,
    failures: u32,
    /// What came of the last commit that was checked, by the digest of all that this depends on. With `sync` that is
    /// its folder. So an idle poll fetches nothing.
    checked: Option<(String, Result<Arc<accept::Accepted>, Failure>)>,
    applied: sync::Applied,
}

impl ActorType for Repositories {
    const NAME: &str = "repository";
    type State = State;

    async fn reconcile(&self, pass: &Pass, state: &mut State) -> anyhow::Result<Next> {
        crate::metrics::tag("sower.repository", pass.key());
        or_requeue(Box::pin(self.pass(pass.key(), state)).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.hub.report_crash::<Repository>(crash).await
    }
}

impl Repositories {
    pub(crate) fn new(hub: Arc<Hub>, checkouts: Arc<Checkouts>) -> Self {
        Self { hub, checkouts, kinds: OnceLock::new() }
    }

    async fn pass(&self, name: &str, state: &mut State) -> anyhow::Result<Next> {
        let hub = &self.hub;
        let mut repository = match hub.view(|index| index.repositories.get(name).cloned()).flatten() {
            None => return Ok(Next::Stop),
            Some(Err(bad)) => {
                return hub.report_by_key::<Repository>(name, &bad.verdict()).await.map(|()| Next::Idle);
            }
            Some(Ok(repository)) if repository.metadata.is_deleting() => return Ok(Next::Stop),
            Some(Ok(repository)) => (*repository).clone(),
        };
        let requested_at =
            names::annotation(&repository.metadata, names::REQUESTED_ANNOTATION).map(str::to_owned);
        let terms = self.terms(&repository);
        let asked = digest(&(&terms, &requested_at));
        if let Some((_, due)) =
            state.last.as_ref().filter(|(last, due)| *last == asked && Instant::now() < *due)
        {
            return Ok(Next::After(due.saturating_duration_since(Instant::now())));
        }
        let polled = self.poll(&mut repository, &terms, state).await;
        let mut status = RepositoryStatus { requested_at, ..repository.status.clone().unwrap_or_default() };
        let (verdict, interval) = match polled {
            Ok((head, commit, note)) => {
                if status.recent.first() != Some(&commit) {
                    status.recent.insert(0, commit);
                    status.recent.truncate(RECENT_COMMITS);
                }
                let verdict = ready!(Accepted, "{}{note}", words(&head));
                (status.commit, status.applying) = (Some(head.commit), None);
                (status.reference, status.accepted_under) =
                    (Some(head.name).filter(|it| !it.is_empty()), Some(repository.spec.terms()));
                state.failures = 0;
                (verdict, repository.spec.interval())
            }
            Err(error) => {
                let (failure, most): (Failure, _) = (error.downcast()?, repository.spec.interval());
                let stays = repository
                    .commit()
                    .map(|commit| format!(". Commit {} stays in use", short_commit(commit)));
                state.failures += 1;
                let retry = Backoff { first: FIRST_RETRY.min(most), most }.delay(state.failures);
                (
                    Verdict::stalled(&failure.0.reason, format!("{failure}{}", stays.unwrap_or_default())),
                    retry,
                )
            }
        };
        self.report(&mut repository, &verdict, status).await?;
        state.last = Some((asked, Instant::now() + interval));
        Ok(Next::After(interval))
    }

    /// The digest of all, besides the commit, that decides whether a commit is accepted.
    fn terms(&self, repository: &Repository) -> String {
        let (metadata, secrets) = (&repository.metadata, repository.spec.secret_names());
        let versions: Vec<_> =
            secrets.map(|name| self.hub.cache.secret(name)?.resource_version.clone()).collect();
        digest(&(
            &metadata.uid,
            metadata.generation,
            names::annotation(metadata, names::CONFIRMED_ANNOTATION),
            versions,
        ))
    }

    /// The commit to follow, its author, and what else the status should say. An error that is a [`Failure`] is the Repository's own.
    async fn poll(
        &self,
        repository: &mut Repository,
        terms: &str,
        state: &mut State,
    ) -> anyhow::Result<(Head, Commit, String)> {
        let remote = SecretReader::of(&self.hub).remote(&repository.spec).await?;
        let head = remote.resolve().await?;
        crate::metrics::tag("sower.commit", &head.commit);
        let key = digest(&(terms, &head.name, &head.commit, &head.tag_object));
        let checked = match state.checked.take().filter(|(known, _)| *known == key) {
            Some((_, known)) => known,
            None => self.accept(repository, &remote, &head).await,
        };
        let is_final = checked.as_ref().err().is_none_or(|failure| !accept::may_pass(failure));
        state.checked = is_final.then(|| (key, checked.clone()));
        let accept::Accepted { commit, folder } = &*checked?;
        let Some(spec) = repository.spec.sync.clone() else {
            return Ok((head, commit.clone(), String::new()));
        };

        let changes =
            self.plan_sync(repository.metadata.name(), folder, spec.prune, &mut state.applied).await?;
        let mut status = repository.status.clone().unwrap_or_default();
        if !changes.is_empty()
            && (status.commit.as_ref() != Some(&head.commit) || repository.commit().is_none())
        {
            // A Package must not be read with the files of the commit before its own.
            status.applying = Some(head.commit.clone());
            self.report(repository, &reconciling!(Syncing, "applying {}", words(&head)), status).await?;
        }
        let note = self.sync(changes, commit, &mut state.applied).await?;
        Ok((head, commit.clone(), format!("; {}{note}", folder.summary())))
    }

    async fn report(
        &self,
        repository: &mut Repository,
        verdict: &Verdict,
        status: RepositoryStatus,
    ) -> anyhow::Result<()> {
        let (metadata, before) = (&repository.metadata, repository.status.as_ref());
        let update =
            StatusUpdate::new::<Repository>(metadata, before, verdict, &[], status).often_reconciling();
        let written = update.status::<Repository>();
        self.hub.write_status(update).await?;
        repository.status = written.or(repository.status.take());
        Ok(())
    }
}

/// Such as "commit 5f2c9a01bd of main".
fn words(head: &Head) -> String {
    let name = head.tag().or(head.name.strip_prefix("refs/heads/")).map(|name| format!(" of {name}"));
    format!("commit {}{}", short_commit(&head.commit), name.unwrap_or_default())
}
