//! Asks a Package's source for something newer, on its interval. A failure leaves the present revision in use.

use std::time::{Duration, Instant};

use sower_deliver::Failure;
use sower_plan::PackageInfo;
use sower_proto::{
    Package,
    condition::{POLLED, SNAPSHOTTED, Verdict},
};
use sower_runtime::Backoff;

use super::{Packages, part, parts, snapshot::Source, snapshot_task::SnapshotTask};
use crate::hub::{Requeue, StatusUpdate};

/// The first retry of a poll that could not reach its source.
const FIRST_RETRY: Duration = Duration::from_secs(5);

/// So many in a row may fail to reach it before the Package says so.
const QUIET_FAILURES: u32 = 2;

/// The polls of one generation of a Package. The first is due at once.
#[derive(Default)]
pub(super) struct Poll {
    task: Option<SnapshotTask>,
    next: Option<Instant>,
    failures: u32,
}

impl Poll {
    pub(super) fn is_running(&self) -> bool {
        self.task.is_some()
    }

    /// When the actor must wake for it. A task that runs wakes it itself.
    pub(super) fn due_at(&self) -> Option<Instant> {
        self.next.filter(|_| self.task.is_none())
    }
}

impl Packages {
    /// `info` has a revision of its present spec.
    pub(super) async fn poll_if_due(
        &self,
        name: &str,
        info: &PackageInfo,
        poll: &mut Poll,
    ) -> anyhow::Result<()> {
        let Some(interval) = info.interval else { return Ok(()) };
        let Some(task) = &mut poll.task else {
            if poll.next.is_none_or(|next| Instant::now() >= next) {
                let (hub, renders, package) =
                    (self.hub.clone(), self.renders.clone(), self.whole(name, info).await?);
                poll.task =
                    Some(SnapshotTask::begin(hub, renders, self.family.clone(), package, Source::Poll));
            }
            return Ok(());
        };
        let Some(result) = task.result().await else { return Ok(()) };
        // It counts as failed until its result is stored, so that an error of the hub does not repeat the download at once.
        let retry = Backoff { first: FIRST_RETRY.min(interval), most: interval };
        poll.failures += 1;
        (poll.task, poll.next) = (None, Some(Instant::now() + retry.delay(poll.failures)));
        match result.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(newer) if info.revision.as_ref() != Ok(&newer.0) => {
                self.report_snapshot(&*self.whole(name, info).await?, Ok(newer)).await?;
            }
            Ok(_) => self.report_poll(info, None).await?,
            Err(Ok(failure)) if failure.0.code().may_pass() => {
                let is_lasting = poll.failures > QUIET_FAILURES;
                return if is_lasting { self.report_poll(info, Some(&failure)).await } else { Ok(()) };
            }
            Err(Ok(failure)) => self.report_poll(info, Some(&failure)).await?,
            Err(Err(of_hub)) => return Err(of_hub),
        }
        (poll.failures, poll.next) = (0, Some(Instant::now() + interval));
        Ok(())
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
