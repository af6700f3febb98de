//! Asking an executor what its cluster's objects demand. It may be an agent, so its answer is not taken on trust.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use sower_deliver::Failure;
use sower_plan::{
    Index,
    rules::{RuleInfo, on_seed},
};
use sower_proto::{DemandRule, DemandRuleSpec, LabelSelector, Need, RuleDemand, Seed, condition::Verdict};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DemandQuestion {
    pub(crate) rules: Vec<DemandRule>,
    /// What Registrations provide. That comes first in an answer.
    pub(crate) registered: BTreeSet<Need>,
}

/// The rules that read one seed's objects.
pub(crate) struct SeedRules {
    pub(crate) all: Vec<Arc<RuleInfo>>,
    pub(crate) question: DemandQuestion,
}

impl SeedRules {
    pub(crate) fn of(seed: &Seed, index: &Index) -> Self {
        let all = on_seed::rules(seed, index);
        // Which other seeds a rule is for is nothing to this one.
        let rules = all.iter().map(|it| {
            DemandRule::new(
                it.name(),
                DemandRuleSpec { seed_selector: LabelSelector::default(), ..it.rule.spec.clone() },
            )
        });
        let registered = if all.is_empty() { BTreeSet::new() } else { on_seed::registered(index) };
        Self { question: DemandQuestion { rules: rules.collect(), registered }, all }
    }

    /// An executor's `answer`, without what it says of other rules or beyond the limits.
    pub(crate) fn accept(
        &self,
        answer: Result<Vec<RuleDemand>, Failure>,
    ) -> Result<Vec<RuleDemand>, Verdict> {
        let answer = answer.map_err(|failure| failure.0)?;
        let own = |rule: &Arc<RuleInfo>| {
            Some(on_seed::bounded(rule, answer.iter().find(|it| it.rule == rule.name())?.clone()))
        };
        Ok(self.all.iter().filter_map(own).collect())
    }
}
