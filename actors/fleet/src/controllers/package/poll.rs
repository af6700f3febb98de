//! Keeps a Package up with its sources: on its interval, and when a Repository has another commit. A failure leaves the
//! present revision in use.

use std::time::{Duration, Instant};

use sower_deliver::Failure;
use sower_plan::{Index, PackageInfo, StoreExt};
use sower_proto::{
    ConditionReason, Package, Reported,
    condition::{POLLED, SNAPSHOTTED, Verdict},
    digest, names,
};
use sower_runtime::Backoff;

use super::{Packages, part, parts, snapshot::Source, snapshot_task::SnapshotTask};
use crate::hub::{Requeue, StatusUpdate};

/// For a poll that could not reach its source. No retry waits longer than the interval.
const RETRY: Backoff = Backoff { first: Duration::from_secs(5), most: Duration::from_mins(10) };
/// A commit must not wait so long.
const RETRY_COMMIT: Duration = Duration::from_mins(1);
/// So many in a row may fail to reach it before the Package says so.
const QUIET_FAILURES: u32 = 2;

/// What a Package's revision depends on in the index, besides the Package's spec.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Upstream {
    /// The digest of its Repositories' commits, and of the versions that Seeds ask for.
    inputs: String,
    /// Its annotation that asks for a poll.
    requested_at: Option<String>,
    /// Whether a Repository is between two commits.
    pub(super) must_wait: bool,
}

impl Upstream {
    pub(super) fn of(info: &PackageInfo, index: &Index) -> Self {
        let repositories: Vec<_> =
            info.repositories.iter().map(|name| index.repositories.read(name)).collect();
        // Without a commit, the Package repeats what the Repository says.
        let states = repositories
            .iter()
            .map(|it| it.map(|it| it.commit().ok_or_else(|| it.verdict().map(|it| it.message))));
        let is_stalled = |verdict: Verdict| verdict.phase == sower_proto::condition::Phase::Stalled;
        Self {
            inputs: digest(&(states.collect::<Vec<_>>(), info.versions_asked(index))),
            requested_at: names::annotation(&info.metadata, names::REQUESTED_ANNOTATION).map(str::to_owned),
            must_wait: repositories
                .iter()
                .flatten()
                .any(|it| it.is_in_transition() && !it.verdict().is_some_and(is_stalled)),
        }
    }
}

/// The polls of one generation of a Package. The first is due at once.
#[derive(Default)]
pub(super) struct Poll {
    task: Option<(SnapshotTask, Source)>,
    /// Of asking a registry or a chart repository.
    polls: Attempts,
    /// Of following a commit, or the Seeds' versions. Each may fail while the other works.
    follows: Attempts,
    /// What the last one began with.
    seen: Option<Upstream>,
    /// The `inputs` that the last success began with.
    taken: Option<String>,
    /// Whether the last one ended in an error of the hub, which may have stored its revision or its status all the same.
    is_in_doubt: bool,
}

#[derive(Default)]
struct Attempts {
    next: Option<Instant>,
    failures: u32,
    /// What the Package says of them.
    failure: Option<Verdict>,
}

impl Poll {
    /// Whether the hub may have a new revision that the cached status does not name.
    pub(super) fn is_unfinished(&self) -> bool {
        self.task.is_some() || self.is_in_doubt
    }

    /// When the actor must wake for it. A task that runs wakes it itself, and so does a Repository that is waited for.
    pub(super) fn due_at(&self) -> Option<Instant> {
        let is_waiting = self.task.is_some() || self.seen.as_ref().is_some_and(|seen| seen.must_wait);
        self.polls.next.into_iter().chain(self.follows.next).min().filter(|_| !is_waiting)
    }

    fn due(&self, now: &Upstream) -> Option<Source> {
        let is_past = |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now());
        match &self.seen {
            Some(seen) if seen.requested_at == now.requested_at && !is_past(self.polls.next) => {
                (seen != now || is_past(self.follows.next)).then_some(Source::Follow)
            }
            _ => Some(Source::Poll),
        }
    }

    fn attempts(&mut self, source: Source) -> &mut Attempts {
        if source == Source::Poll { &mut self.polls } else { &mut self.follows }
    }
}

impl Packages {
    /// `info` has a revision of its present spec.
    pub(super) async fn poll_if_due(
        &self,
        name: &str,
        info: &PackageInfo,
        upstream: Upstream,
        poll: &mut Poll,
    ) -> anyhow::Result<()> {
        if info.interval.is_none() && !info.is_composed {
            return Ok(());
        }
        if let Some((task, source)) = &mut poll.task {
            let (Some(result), source) = (task.result().await, *source) else { return Ok(()) };
            poll.task = None;
            let has_revision = self.end_poll(name, info, poll, source, result).await;
            poll.is_in_doubt = has_revision.is_err();
            // Its status is about to change, and that wakes this actor.
            if has_revision? {
                return Ok(());
            }
        }
        if upstream.must_wait {
            poll.seen.iter_mut().for_each(|seen| seen.must_wait = true);
        } else if let Some(source) = poll.due(&upstream) {
            poll.task = Some((SnapshotTask::begin(self, self.whole(name, info).await?, source), source));
            poll.seen = Some(upstream);
        }
        Ok(())
    }

    /// Returns whether there is another revision.
    async fn end_poll(
        &self,
        name: &str,
        info: &PackageInfo,
        poll: &mut Poll,
        source: Source,
        result: anyhow::Result<(String, Verdict)>,
    ) -> anyhow::Result<bool> {
        // It counts as failed until its result is stored, so that an error of the hub does not repeat the download at once.
        let interval = info.interval.filter(|_| source == Source::Poll);
        let most = interval.unwrap_or(RETRY_COMMIT).min(RETRY.most);
        let (attempts, after) = (poll.attempts(source), |wait: Duration| Instant::now() + wait);
        attempts.failures += 1;
        attempts.next = Some(after(Backoff { first: RETRY.first.min(most), most }.delay(attempts.failures)));
        let failure = match result.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(found) => return self.note_success(name, info, poll, source, found).await,
            Err(Ok(failure)) => failure,
            Err(Err(of_hub)) => return Err(of_hub),
        };
        // An outage may be over in a moment. A signature that is refused is no outage.
        if attempts.failures > QUIET_FAILURES || !failure.is(ConditionReason::FetchFailed) {
            let message = format!("{failure}. The present revision stays in use");
            attempts.failure = Some(Verdict::stalled(&failure.0.reason, message));
        }
        self.report_poll(info, poll).await?;
        if !failure.0.code().may_pass() {
            let attempts = poll.attempts(source);
            (attempts.failures, attempts.next) = (0, interval.map(after));
        }
        // A commit must not wait for a registry.
        let is_behind = poll.taken.as_ref() != poll.seen.as_ref().map(|seen| &seen.inputs);
        if source == Source::Poll && info.is_composed && is_behind {
            poll.follows.next.get_or_insert_with(Instant::now);
        }
        Ok(false)
    }

    /// Returns whether `found` is another revision.
    async fn note_success(
        &self,
        name: &str,
        info: &PackageInfo,
        poll: &mut Poll,
        source: Source,
        found: (String, Verdict),
    ) -> anyhow::Result<bool> {
        let is_newer = info.revision.as_ref() != Ok(&found.0);
        (poll.attempts(source).failure, poll.follows.failure) = (None, None);
        match is_newer {
            true => drop(self.report_snapshot(&*self.whole(name, info).await?, Ok(found)).await?),
            false => self.report_poll(info, poll).await?,
        }
        poll.taken = poll.seen.as_ref().map(|seen| seen.inputs.clone());
        // That status lacks `Polled`, which one more look brings back.
        let next = (is_newer && poll.polls.failure.is_some()).then(Instant::now);
        poll.follows = Attempts { next, ..Attempts::default() };
        if source == Source::Poll {
            poll.polls =
                Attempts { next: info.interval.map(|wait| Instant::now() + wait), ..Attempts::default() };
        }
        Ok(is_newer)
    }

    /// Sets or clears the condition `Polled`. The gate works out `Ready` from it.
    async fn report_poll(&self, info: &PackageInfo, poll: &Poll) -> anyhow::Result<()> {
        let (status, generation) = (info.status.clone().unwrap_or_default(), info.metadata.generation);
        let polled = poll.follows.failure.clone().or_else(|| poll.polls.failure.clone());
        if polled == part(&status, POLLED, generation) {
            return Ok(());
        }
        let (overall, snapshot) =
            info.verdict().zip(part(&status, SNAPSHOTTED, generation)).ok_or(Requeue::NotSynced)?;
        let parts = parts(&snapshot, polled.as_ref());
        let update =
            StatusUpdate::new::<Package>(&info.metadata, info.status.as_ref(), &overall, &parts, status);
        self.hub.write_status(update).await
    }
}
