//! What one pass finds, and the verdicts that come of it. No I/O.

use sower_proto::{ConditionReason, Release, condition::Verdict, ready, reconciling, stalled};

use super::Outcome;
use crate::{
    Failure, ObjectId, Observed, failure::down_webhook, health::Health, inventory_entry::Entry,
    record::Record,
};

#[derive(Default)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Findings {
    /// An object that a watch has seen go could not be made again.
    pub(super) was_misled: bool,
    pub(super) has_namespace: bool,
    pub(super) failures: Vec<Verdict>,
    /// They hold nothing else up.
    pub(super) fights: Vec<Verdict>,
    /// What is not healthy, each with its object if that has pods.
    pub(super) health: Vec<(Option<ObjectId>, Verdict)>,
    pub(super) repaired: Vec<ObjectId>,
    pub(super) kept: Vec<String>,
    pub(super) apis_changed: bool,
    /// Whether what a controller says of a custom resource may quote a Secret.
    pub(super) withholds: bool,
}

impl Findings {
    pub(super) fn note<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|Failure(verdict)| self.failures.push(verdict)).ok()
    }

    /// The webhooks that did not answer, if nothing else has failed.
    pub(super) fn down_webhooks(&self) -> Vec<&str> {
        let is_down = |verdict: &&Verdict| verdict.reason == ConditionReason::WebhookDown;
        let names = self.failures.iter().map(|verdict| down_webhook(&Some(verdict).filter(is_down)?.message));
        names.collect::<Option<_>>().unwrap_or_default()
    }

    /// Returns whether `entry` now has something that must be stored.
    pub(super) fn saw(&mut self, entry: &mut Entry, live: &Observed) -> bool {
        (entry.uid, entry.memory.seen) = (Some(live.uid.clone()), live.version);
        match live.terminating && !entry.expires {
            true => self.judge(
                entry,
                Health::Progressing("it is being deleted, and is made again once it is gone".into()),
            ),
            false => self.judge(entry, live.health.clone()),
        }
    }

    /// Returns whether `entry` now has something that must be stored.
    pub(super) fn judge(&mut self, entry: &mut Entry, health: Health) -> bool {
        let before = entry.failed.take();
        let is_quoted = self.withholds && entry.id.kind.is_custom() && entry.health.is_none();
        let verdict = match if is_quoted { health.withheld() } else { health } {
            Health::Healthy => None,
            Health::Progressing(why) => Some(reconciling!(Progressing, "{}: {why}", entry.id)),
            Health::Warning(why) => Some(stalled!(Warning, "{}: {why}", entry.id)),
            Health::Failed(why) => {
                // The Job will not be there to ask.
                entry.failed = entry.expires.then(|| why.clone());
                Some(stalled!(Unhealthy, "{}: {why}", entry.id))
            }
        };
        self.health
            .extend(verdict.map(|verdict| (entry.id.kind.has_pods().then(|| entry.id.clone()), verdict)));
        entry.failed != before
    }

    pub(super) fn outcome(self, record: &Record) -> Outcome {
        let Self { failures, fights, health, repaired, kept, apis_changed, .. } = self;
        let objects = match record.inventory.iter().filter(|entry| entry.content.is_some()).count() {
            1 => "1 object".to_owned(),
            count => format!("{count} objects"),
        };
        let waits_for_pods = record.progress.untested
            || health.iter().any(|(workload, _)| workload.is_some())
            || failures.iter().any(|verdict| verdict.reason == ConditionReason::HookRunning);
        let healthy = Verdict::worst(health.into_iter().map(|(_, verdict)| verdict));
        let healthy = healthy.unwrap_or_else(|| match failures.is_empty() {
            true => ready!(Healthy, "{objects} healthy"),
            false => reconciling!(NotApplied, "not every object could be checked"),
        });
        let applied = Verdict::worst(failures.into_iter().chain(fights));
        let applied = applied.unwrap_or_else(|| ready!(Applied, "{objects} applied"));
        let Release { revision, depends_on, version, .. } = record.release.clone();
        Outcome {
            applied,
            healthy,
            revision,
            depends_on,
            version,
            repaired,
            kept,
            apis_changed,
            waits_for_pods,
        }
    }
}
