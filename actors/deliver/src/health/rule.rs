//! Health by a Package's own rule, in CEL.

use kube::api::DynamicObject;
use serde_json::json;
use sower_proto::{Expression, HealthRule, TooCostly};

use super::Health;

/// Says what is wrong with `rule`, if anything.
pub(crate) fn check(rule: &HealthRule) -> Result<(), String> {
    for text in std::iter::once(&rule.ready).chain(&rule.failed) {
        Expression::compile(text).map_err(|why| format!("health of {}: {why}", rule.kind))?;
    }
    Ok(())
}

pub(crate) fn health(rule: &HealthRule, object: &DynamicObject) -> Health {
    let whole = json!(object);
    if let Some(unseen) =
        super::unseen(object.metadata.generation, whole["status"]["observedGeneration"].as_i64())
    {
        return unseen;
    }
    let holds =
        |text: &str| Expression::compile(text).map_or(Ok(false), |expression| expression.holds(&whole));
    let judge = || {
        Ok(match &rule.failed {
            Some(failed) if holds(failed)? => Health::Failed(format!("`{failed}` is true")),
            _ if holds(&rule.ready)? => Health::Healthy,
            _ => Health::Progressing(format!("`{}` is not true", rule.ready)),
        })
    };
    judge()
        .unwrap_or_else(|why: TooCostly| Health::Failed(format!("the Package's rule for its health {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(ready: &str) -> HealthRule {
        HealthRule { kind: "A".into(), ready: ready.into(), failed: Some("status.phase == 'Failed'".into()) }
    }

    #[test]
    fn a_rule_reads_the_object_and_a_missing_field_is_not_yet_healthy() {
        let of = |status| {
            let object = json!({"metadata": {"generation": 2}, "spec": {"n": 2}, "status": status});
            let rule = rule("status.phase == 'Ready' && status.n >= spec.n && status.n == 2");
            health(&rule, &serde_json::from_value(object).unwrap())
        };
        assert_eq!(of(json!({"phase": "Ready", "n": 2})), Health::Healthy);
        assert!(matches!(of(json!({"phase": "Failed"})), Health::Failed(_)));
        for status in [
            json!(null),
            json!({"phase": "Ready", "n": 1}),
            json!({"phase": "Ready", "n": 2, "observedGeneration": 1}),
        ] {
            assert!(matches!(of(status), Health::Progressing(_)));
        }
    }
}
