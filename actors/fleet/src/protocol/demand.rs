//! Asking an executor what its cluster's objects demand. It may be an agent, so its answer is not taken on trust.

use std::sync::Arc;

use sower_deliver::Failure;
use sower_plan::rules::{RuleInfo, on_seed};
use sower_proto::{DemandRule, DemandRuleSpec, LabelSelector, RuleDemand, condition::Verdict};

/// Has `call` answer for `rules`. What it says of any other, or beyond the limits, is dropped.
pub(crate) async fn ask<Answer: Future<Output = Result<Vec<RuleDemand>, Failure>>>(
    rules: &[Arc<RuleInfo>],
    call: impl FnOnce(Vec<DemandRule>) -> Answer,
) -> Result<Vec<RuleDemand>, Verdict> {
    // Which other seeds a rule is for is nothing to this one.
    let sent = rules.iter().map(|it| {
        DemandRule::new(
            it.name(),
            DemandRuleSpec { seed_selector: LabelSelector::default(), ..it.rule.spec.clone() },
        )
    });
    let answers = call(sent.collect()).await.map_err(|failure| failure.0)?;
    let own = |rule: &Arc<RuleInfo>| {
        Some(on_seed::bounded(rule, answers.iter().find(|it| it.rule == rule.name())?.clone()))
    };
    Ok(rules.iter().filter_map(own).collect())
}
