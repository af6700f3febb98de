//! Brings what a seed's own objects ask for into its status, from which it is planned.

use std::{sync::Arc, time::Duration};

use sower_plan::rules::{RuleInfo, on_seed};
use sower_proto::{RuleDemand, Seed, condition::Phase};
use sower_runtime::Backoff;
use tokio::time::Instant;

use crate::protocol::{Execute, demand::ask};

/// No watch tells of a kind that begins to be served.
const LOOK_AGAIN: Backoff = Backoff { first: Duration::from_secs(1), most: Duration::from_mins(1) };

#[derive(Default)]
pub(super) struct DemandSync {
    /// The name and the digest of each rule that the executor was last asked about.
    asked: Vec<(String, String)>,
    answers: Vec<RuleDemand>,
    due: Option<Instant>,
    failures: u32,
}

impl DemandSync {
    /// Something on the seed may have changed.
    pub(super) fn forget(&mut self) {
        self.due = Some(Instant::now());
    }

    /// Brings forward the next try, if anything is unknown.
    pub(super) fn retry(&mut self) {
        self.due = self.due.map(|_| Instant::now());
    }

    /// Asks the executor, if that is due. Gives the time until it next is.
    pub(super) async fn read(&mut self, executor: &dyn Execute, rules: &[Arc<RuleInfo>]) -> Option<Duration> {
        let asked: Vec<_> = rules.iter().map(|rule| (rule.name().to_owned(), rule.digest.clone())).collect();
        let is_due = self.due.take_if(|at| *at <= Instant::now()).is_some();
        if asked != self.asked || (is_due && !asked.is_empty()) {
            let answers = ask(rules, |rules| executor.follow_demand(rules)).await;
            let has_failed = answers.as_ref().map_or(true, |all| all.iter().any(|it| it.unknown.is_some()));
            self.failures = if has_failed { self.failures.saturating_add(1) } else { 0 };
            (self.asked, self.due) =
                (asked, has_failed.then(|| Instant::now() + LOOK_AGAIN.delay(self.failures)));
            match answers {
                Ok(answers) => self.answers = answers,
                // A lost connection says nothing new.
                Err(why) if why.phase != Phase::Stalled => {}
                Err(why) => self.answers = rules.iter().map(|rule| on_seed::failed(rule, &why)).collect(),
            }
        }
        self.due.map(|at| at.duration_since(Instant::now()))
    }
}

/// The entries for `rules`. One that has no answer in `sync` stays as the status of `seed` has it.
pub(super) fn status(rules: &[Arc<RuleInfo>], sync: Option<&DemandSync>, seed: &Seed) -> Vec<RuleDemand> {
    let saved = seed.status.as_ref().map(|status| &*status.demand).unwrap_or_default();
    let answers = sync.map(|it| &*it.answers).unwrap_or_default();
    rules
        .iter()
        .filter_map(|rule| on_seed::find(rule, answers).or_else(|| on_seed::find(rule, saved)))
        .cloned()
        .collect()
}
