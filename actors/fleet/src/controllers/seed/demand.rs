//! Brings what a seed's own objects ask for into its status, from which it is planned.

use std::time::Duration;

use sower_plan::rules::on_seed;
use sower_proto::{RuleDemand, Seed, condition::Phase};
use sower_runtime::Backoff;
use tokio::time::Instant;

use crate::protocol::{DemandQuestion, Execute, SeedRules};

/// No watch tells of a kind that begins to be served.
const LOOK_AGAIN: Backoff = Backoff { first: Duration::from_secs(1), most: Duration::from_mins(1) };

#[derive(Default)]
pub(super) struct DemandSync {
    /// What the executor was last asked.
    asked: DemandQuestion,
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
    pub(super) async fn read(&mut self, executor: &dyn Execute, rules: &SeedRules) -> Option<Duration> {
        let is_due = self.due.take_if(|at| *at <= Instant::now()).is_some();
        if rules.question != self.asked || (is_due && !rules.all.is_empty()) {
            let answers = rules.accept(executor.follow_demand(rules.question.clone()).await);
            let has_failed = answers.as_ref().map_or(true, |all| all.iter().any(|it| it.unknown.is_some()));
            self.failures = if has_failed { self.failures.saturating_add(1) } else { 0 };
            (self.asked, self.due) = (
                rules.question.clone(),
                has_failed.then(|| Instant::now() + LOOK_AGAIN.delay(self.failures)),
            );
            match answers {
                Ok(answers) => self.answers = answers,
                // A lost connection says nothing new.
                Err(why) if why.phase != Phase::Stalled => {}
                Err(why) => self.answers = rules.all.iter().map(|rule| on_seed::failed(rule, &why)).collect(),
            }
        }
        self.due.map(|at| at.duration_since(Instant::now()))
    }
}

/// The entries for `rules`. One that has no answer in `sync` stays as the status of `seed` has it.
pub(super) fn status(rules: &SeedRules, sync: Option<&DemandSync>, seed: &Seed) -> Vec<RuleDemand> {
    let saved = seed.status.as_ref().map(|status| &*status.demand).unwrap_or_default();
    let answers = sync.map(|it| &*it.answers).unwrap_or_default();
    rules
        .all
        .iter()
        .filter_map(|rule| on_seed::find(rule, answers).or_else(|| on_seed::find(rule, saved)))
        .cloned()
        .collect()
}
