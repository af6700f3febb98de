//! Running the hooks of one event. No pass waits for a Job: it ends, and a watch brings the next.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use sower_proto::{digest, names::SKIP_HOOKS_ANNOTATION, reconciling, stalled};

use super::{Delivery, Options, Watches, decide::WriteAction, preserve::preserve};
use crate::{
    Failure, Manifest, ObjectId, Observed, argo,
    health::Health,
    hook::{BEFORE_CREATION, ON_FAILURE, ON_SUCCESS},
    job,
    object::CRD,
    observed::applied_by,
    pods::with_reason,
    progress::Phase,
    record::{Record, damaged},
};

const RETRY_AFTER: SignedDuration = SignedDuration::from_mins(10);

fn running(id: &ObjectId, event: &str, started: Option<Timestamp>, now: Timestamp) -> Failure {
    let waiting = format!("waiting for the {event} hook {id}");
    if started.is_none_or(|started| started.duration_until(now) < job::SLOW_AFTER) {
        return Failure(reconciling!(HookRunning, "{waiting}"));
    }
    let way_out =
        format!("to pass over the {event} hooks, annotate the Installation {SKIP_HOOKS_ANNOTATION}=true");
    Failure(stalled!(HookSlow, "{waiting}, which has run for over 5 minutes; {way_out}"))
}

impl<W: Watches> Delivery<'_, W> {
    /// To be called before another release begins. It is an error while that must wait for the hooks of this one.
    ///
    /// An install goes on to its end, since no upgrade would run its other hooks. So do the hooks after an upgrade.
    pub async fn finish_hooks(&mut self) -> Result<(), Failure> {
        let mut reached = None;
        // A hook may end just after it was looked at, so this goes on until it gets no further.
        while let Some(record) = self.record.as_ref() {
            if let Err(wait) = self.await_hooks(record).await {
                self.superseded = Some(wait.clone());
                return Err(wait);
            }
            let (progress, Options { rollback, skip_hooks, .. }) = (&record.progress, self.options);
            let step = (progress.phase, progress.done);
            if !progress.must_go_on() || rollback || skip_hooks || reached.replace(step) == Some(step) {
                break;
            }
            self.is_finishing = true;
            Box::pin(self.converge()).await;
            self.is_finishing = false;
        }
        Ok(())
    }

    /// An error while a hook of the present phase is at work. A test changes nothing, and is not waited for.
    pub(super) async fn await_hooks(&self, record: &Record) -> Result<(), Failure> {
        let is_done = record.progress.phase == Phase::Done;
        if is_done && !record.progress.untested {
            return Ok(());
        }
        let event = if is_done { argo::POST_SYNC } else { record.progress.event() };
        let due = self.due(record).into_iter().map(|place| &record.hooks[place]);
        for hook in due.filter(|hook| hook.runs() && (!is_done || hook.events.iter().any(|it| it == event))) {
            let (id, kind) = (&hook.entry.id, self.served(&hook.entry.id, &hook.entry.version).await?);
            self.watches.follow(&kind, vec![id.clone()]).await;
            let live = self
                .remote(&kind, id)
                .get()
                .await?
                .filter(|object| applied_by(object, &self.manager).is_some());
            if let Some(live) = live
                && self.is_at_work(id, &live).await?
            {
                return Err(running(id, event, record.progress.started, Timestamp::now()));
            }
        }
        Ok(())
    }

    /// The places of the hooks that run in the present phase.
    pub(super) fn due(&self, record: &Record) -> Vec<usize> {
        let is_due =
            |place: &usize| record.hooks[*place].events.iter().any(|event| record.progress.is_due(event));
        (0..record.hooks.len()).filter(is_due).filter(|_| !self.options.skip_hooks).collect()
    }

    /// If the record is in `phase`, runs that phase's hooks and then enters `next`.
    pub(super) async fn run_hooks(
        &self,
        record: &mut Record,
        phase: Phase,
        next: Phase,
    ) -> Result<(), Failure> {
        if record.progress.phase != phase {
            return Ok(());
        }
        let due = self.due(record);
        self.run_in_order(record, &due).await?;
        self.clean_up(record, &due, ON_SUCCESS).await?;
        record.progress.enter(next);
        record.unsaved = true;
        Ok(())
    }

    /// Runs those of the hooks at `due` that have yet to succeed. They are the first of the present phase.
    pub(super) async fn run_in_order(&self, record: &mut Record, due: &[usize]) -> Result<(), Failure> {
        if let Some(next) = due.get(record.progress.done).map(|place| &record.hooks[*place]) {
            let is_post_sync =
                record.progress.phase == Phase::Done && next.events.iter().any(|it| it == argo::POST_SYNC);
            let event = if is_post_sync { argo::POST_SYNC } else { record.progress.event() };
            let manifests = record.unpack(&self.record_id)?.hooks;
            self.retry_if_due(record, due, event).await?;
            self.cluster.ensure_namespace(&self.owner.namespace).await?;
            while let Some(&place) = due.get(record.progress.done) {
                let manifest =
                    manifests.get(place).ok_or_else(|| damaged(&self.record_id, "it lacks a hook"))?;
                let id = record.hooks[place].entry.id.clone();
                match self.run_hook(record, place, manifest).await? {
                    Health::Healthy => record.progress.done += 1,
                    Health::Progressing(_) => {
                        let Failure(mut wait) =
                            running(&id, event, record.progress.started, Timestamp::now());
                        if self.options.asks_pods {
                            wait.message =
                                with_reason(wait.message, self.pod_reason(&record.hooks[place].entry).await);
                        }
                        return Err(Failure(wait));
                    }
                    Health::Failed(why) | Health::Warning(why) => {
                        // Now, as a delete policy may take its pods away.
                        let why = with_reason(why, self.pod_reason(&record.hooks[place].entry).await);
                        record.progress.failed =
                            Some((format!("the {event} hook {id} failed: {why}"), Timestamp::now()));
                        self.store(record).await?;
                        self.retry_if_due(record, due, event).await?;
                    }
                }
            }
            // Before their objects go, or a crash would run them again.
            self.store(record).await?;
        }
        Ok(())
    }

    /// Runs the test hooks of a release that is healthy.
    pub(super) async fn run_tests(&self, record: &mut Record) -> Result<(), Failure> {
        self.run_hooks(record, Phase::Done, Phase::Done).await?;
        record.progress.untested = false;
        Ok(())
    }

    /// After a failure, all hooks of the event run again, once some time has passed or someone has deleted
    /// the one that failed. Until then this is an error.
    async fn retry_if_due(&self, record: &mut Record, due: &[usize], event: &str) -> Result<(), Failure> {
        let Some((why, at)) = record.progress.failed.clone() else { return Ok(()) };
        let succeeded = &due[..record.progress.done];
        let failed = &due[record.progress.done..=record.progress.done];
        self.clean_up(record, failed, ON_FAILURE).await?;
        self.clean_up(record, succeeded, ON_SUCCESS).await?;

        let hook = &record.hooks[failed[0]];
        let kind = self.served(&hook.entry.id, &hook.entry.version).await?;
        self.watches.follow(&kind, vec![hook.entry.id.clone()]).await;
        let stays = !hook.has(ON_FAILURE) && !hook.entry.expires;
        let was_deleted = stays && self.observe(&kind, &hook.entry).await?.is_none();
        if self.is_finishing || (!was_deleted && at.duration_until(Timestamp::now()) < RETRY_AFTER) {
            let again = if stays { ", or at once if you delete it" } else { "" };
            let message = format!(
                "{why}; it runs again after 10 minutes{again}. To pass over the {event} hooks, annotate the \
                 Installation {SKIP_HOOKS_ANNOTATION}=true"
            );
            return Err(Failure(stalled!(HookFailed, "{message}")));
        }
        let progress = &mut record.progress;
        progress.attempt = digest(&progress.attempt);
        progress.enter(progress.phase);
        self.store(record).await
    }

    /// Takes the next step with one hook. Only Jobs and Pods have anything to finish.
    pub(super) async fn run_hook(
        &self,
        record: &mut Record,
        place: usize,
        manifest: &Manifest,
    ) -> Result<Health, Failure> {
        let (hook, mut entry) = (&record.hooks[place], record.hooks[place].entry.clone());
        let runs = hook.runs();
        // Making an equal ServiceAccount or Secret anew would do nothing, and others may share it.
        let content = match runs || entry.id.kind.is_custom() {
            true => digest(&(manifest, &record.progress.attempt, record.progress.event())),
            false => digest(manifest),
        };
        let is_ordinary =
            record.inventory.iter().any(|other| other.id == entry.id && other.content.is_some());
        let kind = self.served_soon(&entry).await?;
        if runs {
            self.watches.follow(&kind, vec![entry.id.clone()]).await;
        }
        let remote = self.remote(&kind, &entry.id);
        let outcome = |seen: &Observed| match (runs, seen.has_ended) {
            (false, _) => Health::Healthy,
            (true, false) => Health::Progressing(String::new()),
            (true, true) => seen.health.clone(),
        };
        let live = remote.get().await?;
        let observed = live.as_ref().map(|live| Observed::new(&entry.id.kind, live));
        let started = entry.content.replace(content.clone()).as_ref() == Some(&content);
        match (&live, &observed) {
            (Some(_), Some(seen))
                if seen.content == entry.content && (runs || seen.claim(&self.manager).is_some()) =>
            {
                // A crash may have come between making it and noting that.
                if runs && !started {
                    self.note_run(record, place, content, seen).await?;
                }
                return Ok(outcome(seen));
            }
            // Helm would delete the release's own object here.
            (Some(_), _) if is_ordinary && record.progress.phase <= Phase::Done => {
                return Ok(Health::Healthy);
            }
            (None, _) if started => {
                let last = self.watches.last(&entry.id).or_else(|| self.watches.get(&entry.id));
                // A watch that still shows it unfinished has not caught up.
                if self.watches.get(&entry.id).is_some_and(|watched| !watched.has_ended) {
                    return Ok(Health::Progressing(String::new()));
                }
                match last.filter(|live| Some(&live.uid) == entry.uid.as_ref()) {
                    Some(last) if last.has_ended => return Ok(last.health),
                    None if entry.expires => {
                        return Ok(Health::Failed("it went before it was seen to end".into()));
                    }
                    _ if runs && self.is_finishing => {
                        return Ok(Health::Failed("it was deleted before its end".into()));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        let mut hook_is_replaced = false;
        match self.write_action(&entry, observed.as_ref())? {
            WriteAction::Borrow => return Ok(Health::Healthy),
            WriteAction::Create => {}
            // What an uninstall has kept is a key, or may be.
            _ if !runs && observed.as_ref().is_some_and(Observed::is_left_behind) => {}
            _ if entry.id.kind.pair() != CRD && (runs || hook.has(BEFORE_CREATION)) => {
                let kept = self.remove(&entry, &HashSet::new(), &HashSet::new()).await?;
                hook_is_replaced = kept.is_none();
                if kept.is_some() && runs {
                    let message = format!(
                        "the hook {} is annotated to be kept, and cannot run again until you delete it",
                        entry.id
                    );
                    return Err(Failure(stalled!(HookFailed, "{message}")));
                }
            }
            _ => {}
        }
        if let Some(left) = observed.filter(Observed::is_left_behind) {
            remote.adopt_left_behind(&left.uid, &self.manager).await?;
        }
        // Under the phase before, a crash would have this run taken for that phase's, and cleaned up.
        if runs && record.unsaved {
            self.store(record).await?;
        }
        let mut body = self.request_body(&kind, &entry, manifest, &content).await?;
        job::default_labels(&mut body, manifest);
        if entry.expires {
            job::withhold_ttl(&mut body);
        }
        if let Some(live) = live.as_ref().filter(|_| !runs && !hook_is_replaced) {
            preserve(&mut body, manifest, &entry, live, None);
        }
        let seen = Observed::new(&entry.id.kind, &remote.apply(&body, &self.manager, live.is_some()).await?);
        self.note_run(record, place, content, &seen).await?;
        Ok(outcome(&seen))
    }

    /// Notes that the hook at `place` has been made from `content`.
    async fn note_run(
        &self,
        record: &mut Record,
        place: usize,
        content: String,
        made: &Observed,
    ) -> Result<(), Failure> {
        let entry = &mut record.hooks[place].entry;
        (entry.content, entry.fields) = (Some(content.clone()), Some(content));
        (entry.uid, entry.memory.seen) = (Some(made.uid.clone()), made.version);
        if record.hooks[place].runs() {
            record.progress.started = Some(Timestamp::now());
            self.store(record).await?;
        }
        Ok(())
    }

    /// Deletes those of `hooks` that have `policy`, the last first, and lets the others expire.
    async fn clean_up(&self, record: &Record, hooks: &[usize], policy: &str) -> Result<(), Failure> {
        let is_ordinary =
            |id: &ObjectId| record.inventory.iter().any(|entry| entry.id == *id && entry.content.is_some());
        for hook in hooks.iter().rev().map(|place| &record.hooks[*place]) {
            let is_needed = hook.entry.id.kind.pair() == CRD
                || (is_ordinary(&hook.entry.id) && record.progress.phase <= Phase::Done);
            if hook.has(policy) && !is_needed {
                self.remove(&hook.entry, &HashSet::new(), &HashSet::new()).await?;
            } else if hook.entry.expires {
                self.let_expire(&hook.entry).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use sower_proto::ConditionReason;

    use super::*;

    #[test]
    fn a_hook_that_does_not_end_stalls_and_names_the_way_out() {
        let after = |second| {
            running(
                &ObjectId::default(),
                "pre-delete",
                Some(Timestamp::UNIX_EPOCH),
                Timestamp::from_second(second).unwrap(),
            )
        };
        assert!(after(299).is(ConditionReason::HookRunning));
        assert!(
            after(300).is(ConditionReason::HookSlow)
                && after(300).0.code().ends_with_an_event()
                && after(300).0.message.contains("skip-hooks")
        );
    }
}
