//! Keeps a Package up with its sources: on its interval, and when a Repository has another commit. A failure leaves the
//! present revision in use.

use std::time::{Duration, Instant};

use sower_deliver::Failure;
use sower_plan::{Index, PackageInfo, StoreExt};
use sower_proto::{
    Package, Reported,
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
    /// When a registry or a chart repository is asked next.
    next: Option<Instant>,
    /// When to follow a commit again, if that has failed.
    retry: Option<Instant>,
    /// What the last one began with.
    seen: Option<Upstream>,
    failures: u32,
}

impl Poll {
    pub(super) fn is_running(&self) -> bool {
        self.task.is_some()
    }

    /// When the actor must wake for it. A task that runs wakes it itself, and so does a Repository that is waited for.
    pub(super) fn due_at(&self) -> Option<Instant> {
        let is_waiting = self.task.is_some() || self.seen.as_ref().is_some_and(|seen| seen.must_wait);
        self.next.into_iter().chain(self.retry).min().filter(|_| !is_waiting)
    }

    fn due(&self, now: &Upstream) -> Option<Source> {
        let is_past = |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now());
        match &self.seen {
            Some(seen) if seen.requested_at == now.requested_at && !is_past(self.next) => {
                (seen != now || is_past(self.retry)).then_some(Source::Follow)
            }
            _ => Some(Source::Poll),
        }
    }

    fn schedule(&mut self, source: Source, after: Option<Duration>) {
        let at = after.map(|after| Instant::now() + after);
        (self.retry, self.next) = if source == Source::Poll { (None, at) } else { (at, self.next) };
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
            // Its status is about to change, and that wakes this actor.
            if self.end_poll(name, info, poll, source, result).await? {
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
        poll.failures += 1;
        poll.schedule(source, Some(Backoff { first: RETRY.first.min(most), most }.delay(poll.failures)));
        let is_newer = result.as_ref().is_ok_and(|newer| info.revision.as_ref() != Ok(&newer.0));
        match result.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(newer) if is_newer => {
                drop(self.report_snapshot(&*self.whole(name, info).await?, Ok(newer)).await?);
            }
            Ok(_) => self.report_poll(info, None).await?,
            Err(Ok(failure)) if failure.0.code().may_pass() => {
                // An outage may be over in a moment. A signature that is refused is no outage.
                if poll.failures > QUIET_FAILURES || !failure.is(sower_proto::ConditionReason::FetchFailed) {
                    self.report_poll(info, Some(&failure)).await?;
                }
                return Ok(false);
            }
            Err(Ok(failure)) => self.report_poll(info, Some(&failure)).await?,
            Err(Err(of_hub)) => return Err(of_hub),
        }
        poll.failures = 0;
        poll.schedule(source, interval);
        Ok(is_newer)
    }

    /// Sets or clears the condition `Polled`. The gate works out `Ready` from it.
    async fn report_poll(&self, info: &PackageInfo, failure: Option<&Failure>) -> anyhow::Result<()> {
        let (status, generation) = (info.status.clone().unwrap_or_default(), info.metadata.generation);
        let polled = failure.map(|failure| {
            Verdict::stalled(&failure.0.reason, format!("{failure}. The present revision stays in use"))
        });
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
