//! The actor for a Package: it makes revisions, keeps the gate, and deletes what nothing needs.

mod attribution;
pub(crate) mod behind;
mod chunks;
mod collect;
mod gate;
mod git_sources;
pub(crate) mod history;
pub(crate) mod naming;
mod poll;
pub(crate) mod snapshot;
mod snapshot_task;
pub(crate) mod sources;
pub(crate) mod values;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sower_deliver::Failure;
use sower_plan::{Entry, PackageInfo};
use sower_proto::{
    MetaExt, ObjectMeta, Package, PackageStatus, Reported,
    condition::{self, POLLED, Phase, SNAPSHOTTED, Verdict},
    reconciling,
};
use sower_runtime::{ActorType, Backoff, Crash, Family, Next, Pass};

use self::{
    poll::{Poll, Upstream},
    snapshot::Source,
    snapshot_task::SnapshotTask,
};
use crate::{
    checkouts::Checkouts,
    hub::{Hub, Requeue, or_requeue},
    in_flight::PlansInFlight,
    renders::Renders,
};

const HISTORY: usize = 10;
/// A Package that goes while in use keeps its history so long, as `sower restore` makes it anew.
const MAY_RETURN: Duration = Duration::from_mins(1);
const FETCH_AGAIN: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_mins(1) };

pub(crate) struct Packages {
    pub(crate) hub: Arc<Hub>,
    pub(crate) in_flight: Arc<PlansInFlight>,
    pub(crate) renders: Arc<Renders>,
    pub(crate) checkouts: Arc<Checkouts>,
    pub(crate) family: Family,
    /// How long an unwanted Installation stays.
    pub(crate) removal_grace: Duration,
}

/// The attempts at a snapshot of one spec. Every Installation wakes this actor, and must not have it fetch again.
#[derive(Default)]
struct FetchBackoff {
    /// The Package's UID and generation.
    of: (Option<String>, Option<i64>),
    snapshot_task: Option<SnapshotTask>,
    failures: u32,
    /// After a failure, `None` means that only a change to the Package, or to `upstream`, can help.
    again_at: Option<Instant>,
    /// What the last attempt began with.
    upstream: Upstream,
    poll: Poll,
}

#[derive(Default)]
pub(crate) struct State {
    backoff: FetchBackoff,
    gate: gate::Memory,
    missing_since: Option<Instant>,
    asked: history::Known,
    users: collect::KnownUsers,
}

impl ActorType for Packages {
    const NAME: &str = "package";
    /// Every Installation's progress wakes it.
    const DEBOUNCE: Duration = Duration::from_millis(100);
    type State = State;

    async fn reconcile(&self, pass: &Pass, state: &mut State) -> anyhow::Result<Next> {
        crate::metrics::tag("sower.package", pass.key());
        or_requeue(self.pass(pass.key(), state).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.hub.report_crash::<Package>(crash).await
    }
}

impl Packages {
    async fn pass(&self, name: &str, state: &mut State) -> anyhow::Result<Next> {
        let (hub, State { backoff, gate, missing_since, asked, users }) = (&self.hub, state);
        let Some(entry) = self.read(name) else { return Ok(Next::Stop) };
        *missing_since = entry.is_none().then(|| missing_since.unwrap_or_else(Instant::now));
        let live = entry.iter().flatten().find(|it| !it.is_deleting());
        let of = live
            .map(|package| (package.metadata.uid.clone(), package.metadata.generation))
            .unwrap_or_default();
        if backoff.of != of {
            *backoff = FetchBackoff { of, ..FetchBackoff::default() };
        }
        let next_in = match entry {
            None => {
                if hub.get::<Package>(name).await?.is_some() {
                    return Err(Requeue::Conflict.into());
                }
                // Its Installations must still be able to go.
                let next_in = self.run_gate(name, gate).await?;
                let is_used =
                    hub.view(|index| index.installations.is_used(name)).ok_or(Requeue::NotSynced)?;
                let spared_for =
                    missing_since.filter(|_| is_used).and_then(|time| MAY_RETURN.checked_sub(time.elapsed()));
                if spared_for.is_none() {
                    self.collect(name, None).await?;
                }
                return Ok(next_in.into_iter().chain(spared_for).min().map_or(Next::Stop, Next::After));
            }
            Some(Err(unreadable)) if !unreadable.metadata.is_deleting() => {
                hub.report_by_key::<Package>(name, &unreadable.verdict()).await?;
                None
            }
            Some(Err(unreadable)) => self.finalize(name, &unreadable.metadata).await.map(|()| None)?,
            Some(Ok(info)) if info.is_deleting() => {
                let next_in = self.run_gate(name, gate).await?;
                self.finalize(name, &info.metadata).await?;
                next_in
            }
            Some(Ok(info)) => {
                hub.add_finalizer::<Package>(&info.metadata).await?;
                // A rollback must not wait for these to work.
                let prepared =
                    self.snapshot_if_due(name, &info, backoff).await.and(values::snapshot(hub, name).await);
                let noted = self.note_release(name, asked).await;
                let next_in = self.run_gate(name, gate).await?;
                let is_noted = prepared.and(noted)?;
                let history = self
                    .read(name)
                    .flatten()
                    .and_then(|entry| Some(entry.ok()?.status.as_ref()?.history.clone()));
                let mut spared_for = None;
                // A task's revision is in no history yet. Its end wakes this actor.
                if backoff.snapshot_task.is_none() && !backoff.poll.is_unfinished() {
                    let history = &history.ok_or(Requeue::NotSynced)?;
                    self.collect(name, Some(collect::Live { history, is_noted, known: users })).await?;
                    spared_for = self.collect_chunks(name, false).await?;
                }
                let again_at =
                    backoff.again_at.filter(|_| backoff.snapshot_task.is_none()).or(backoff.poll.due_at());
                next_in
                    .into_iter()
                    .chain(spared_for)
                    .chain(again_at.map(|at| at.saturating_duration_since(Instant::now())))
                    .min()
            }
        };
        Ok(next_in.map_or(Next::Idle, Next::After))
    }

    #[allow(clippy::option_option, reason = "the index may be incomplete, and the Package missing from it")]
    fn read(&self, name: &str) -> Option<Option<Entry<PackageInfo>>> {
        self.hub.view(|index| index.packages.get(name).cloned())
    }

    async fn snapshot_if_due(
        &self,
        name: &str,
        info: &PackageInfo,
        backoff: &mut FetchBackoff,
    ) -> anyhow::Result<()> {
        let hub = &self.hub;
        let upstream = hub.view(|index| Upstream::of(info, index)).ok_or(Requeue::NotSynced)?;
        if info
            .revision
            .iter()
            .any(|revision| hub.view(|index| index.revisions.contains_key(revision)) == Some(true))
        {
            (backoff.snapshot_task, backoff.failures, backoff.again_at) = (None, 0, None);
            return self.poll_if_due(name, info, upstream, &mut backoff.poll).await;
        }
        backoff.poll = Poll::default();
        if backoff.snapshot_task.is_none() {
            let is_resting = backoff.failures > 0 && backoff.again_at.is_none_or(|at| Instant::now() < at);
            if upstream.must_wait {
                // The Repository wakes this actor.
                (backoff.again_at, backoff.upstream) = (None, upstream);
                return Ok(());
            } else if is_resting && backoff.upstream == upstream {
                return Ok(());
            }
            backoff.upstream = upstream.clone();
        }
        let package = self.whole(name, info).await?;
        let snapshot_task = backoff
            .snapshot_task
            .get_or_insert_with(|| SnapshotTask::begin(self, package.clone(), Source::Edit));
        let Some(result) = snapshot_task.result().await else {
            if backoff.failures == 0 {
                hub.report(
                    &*package,
                    &snapshot_task::under_way(&package),
                    &[],
                    package.status.clone().unwrap_or_default(),
                )
                .await?;
            }
            return Ok(());
        };
        backoff.snapshot_task = None;
        let failure = self.report_snapshot(&package, result).await?;
        backoff.failures = if failure.is_some() { backoff.failures + 1 } else { 0 };
        let may_pass =
            failure.is_some_and(|failure| failure.0.code().may_pass() || backoff.upstream != upstream);
        backoff.again_at = may_pass.then(|| Instant::now() + FETCH_AGAIN.delay(backoff.failures));
        Ok(())
    }

    /// The live Package, if it is still the one that `info` describes.
    async fn whole(&self, name: &str, info: &PackageInfo) -> anyhow::Result<Arc<Package>> {
        let package = self.hub.get::<Package>(name).await?.and_then(Result::ok);
        let identity = |metadata: &ObjectMeta| (metadata.uid.clone(), metadata.generation);
        Ok(package
            .filter(|package| identity(&package.metadata) == identity(&info.metadata))
            .ok_or(Requeue::NotSynced)?)
    }

    /// Puts the `result` of a snapshot in the status. Gives why the spec is not sound, if it is not.
    async fn report_snapshot(
        &self,
        package: &Package,
        result: anyhow::Result<(String, Verdict)>,
    ) -> anyhow::Result<Option<Failure>> {
        let (hub, mut fields) = (&self.hub, package.status.clone().unwrap_or_default());
        let (verdict, failure) = match result {
            Ok((revision, verdict)) => {
                fields.history.retain(|earlier| *earlier != revision);
                fields.history.insert(0, revision.clone());
                fields.history.truncate(HISTORY);
                fields.revision = Some(revision);
                (verdict, None)
            }
            Err(error) => {
                let failure: Failure = error.downcast()?;
                (
                    Verdict::stalled(
                        &failure.0.reason,
                        format!("{failure}. What is installed stays as it is"),
                    ),
                    Some(failure),
                )
            }
        };
        // It must not be Ready for a moment before the gate has seen what the change means.
        let is_gates = PackageInfo::from(package).is_gated()
            || fields.gate.held_removals.is_some()
            || !fields.gate.rejected.is_empty();
        let unseen = (is_gates && failure.is_none())
            .then(|| reconciling!(Pending, "waiting for the seeds to be planned"));
        hub.report(package, unseen.as_ref().unwrap_or(&verdict), &[(SNAPSHOTTED, &verdict)], fields).await?;
        Ok(failure)
    }

    /// Lets a deleted Package go after its last Installation.
    async fn finalize(&self, name: &str, package: &ObjectMeta) -> anyhow::Result<()> {
        let (hub, users) = (&self.hub, self.needed_by(name).await?);
        let Some(first) = users.first() else {
            self.collect(name, None).await?;
            self.collect_chunks(name, true).await?;
            return hub.remove_finalizer::<Package>(package).await;
        };
        let is_held = self.read(name).flatten().is_some_and(|entry| {
            entry.iter().any(|package| package.gate().is_some_and(|it| it.held_removals.is_some()))
        });
        let fix = match is_held {
            true => format!("their removal is held until `sower confirm {name}`"),
            false => "take it out of the Configurations and other sources that name it".to_owned(),
        };
        let message = format!(
            "the deletion waits for the Installations that use it, {} in all, such as {first}; to keep the Package, run `sower restore package {name}`; otherwise {fix}",
            users.len()
        );
        hub.report_by_key::<Package>(name, &reconciling!(InUse, "{message}")).await
    }
}

/// The conditions that a Package has besides the usual three.
fn parts<'a>(snapshot: &'a Verdict, polled: Option<&'a Verdict>) -> Vec<(&'static str, &'a Verdict)> {
    [(SNAPSHOTTED, snapshot)].into_iter().chain(polled.map(|polled| (POLLED, polled))).collect()
}

/// What the condition `type_` says of the present spec, if it has caught up with that.
fn part(status: &PackageStatus, type_: &str, generation: Option<i64>) -> Option<Verdict> {
    let found = condition::find(Package::conditions_in(status), type_)
        .filter(|condition| condition.observed_generation == generation)?;
    let phase = if found.status == "True" { Phase::Ready } else { Phase::Stalled };
    Some(Verdict { phase, reason: found.reason.clone(), message: found.message.clone() })
}
