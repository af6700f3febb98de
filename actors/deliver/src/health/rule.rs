//! Health by a Package's own rule, in CEL.

use cel::{Context, Program, Value};
use kube::api::DynamicObject;
use serde_json::json;
use sower_proto::HealthRule;

use super::Health;

/// The parser recurses, and must not run out of stack.
const DEEPEST: usize = 12;

/// Says what is wrong with `rule`, if anything.
pub(crate) fn check(rule: &HealthRule) -> Result<(), String> {
    for expression in std::iter::once(&rule.ready).chain(&rule.failed) {
        compile(expression).map_err(|why| format!("health of {}: `{expression}` {why}", rule.kind))?;
    }
    Ok(())
}

/// A rule that cannot be worked out, as when a field is still missing, is not true.
pub(crate) fn health(rule: &HealthRule, object: &DynamicObject) -> Health {
    let (whole, mut context) = (json!(object), Context::default());
    for (name, value) in [
        ("self", &whole),
        ("metadata", &whole["metadata"]),
        ("spec", &whole["spec"]),
        ("status", &whole["status"]),
    ] {
        // JSON always converts.
        let _ = context.add_variable(name, if value.is_null() { json!({}) } else { value.clone() });
    }
    let holds =
        |text: &str| compile(text).is_ok_and(|it| matches!(it.execute(&context), Ok(Value::Bool(true))));
    match (
        super::unseen(object.metadata.generation, whole["status"]["observedGeneration"].as_i64()),
        &rule.failed,
    ) {
        (Some(unseen), _) => unseen,
        (None, Some(failed)) if holds(failed) => Health::Failed(format!("`{failed}` is true")),
        _ if holds(&rule.ready) => Health::Healthy,
        _ => Health::Progressing(format!("`{}` is not true", rule.ready)),
    }
}

fn compile(expression: &str) -> Result<Program, String> {
    let depths = expression.chars().scan(0_usize, |depth, c| {
        *depth = (*depth + usize::from("([{".contains(c))).saturating_sub(usize::from(")]}".contains(c)));
        Some(*depth)
    });
    if depths.max() > Some(DEEPEST) {
        return Err(format!("nests more than {DEEPEST} brackets"));
    }
    Program::compile(expression).map_err(|error| {
        format!("is not valid CEL: {}", error.to_string().lines().next().unwrap_or_default())
    })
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

    #[test]
    fn a_rule_that_is_no_cel_is_refused_and_none_that_fits_the_schema_overflows_the_stack() {
        assert!(check(&rule("status.phase = 1")).unwrap_err().contains("not valid CEL"));
        assert!(check(&rule(&"(".repeat(1000))).unwrap_err().contains("brackets"));
        let object = serde_json::from_value(json!({"metadata": {}})).unwrap();
        for long in
            ["1+".repeat(511) + "1", "a?a:".repeat(255) + "a", "!".repeat(1023) + "a", "a.".repeat(511) + "a"]
        {
            assert!(matches!(health(&rule(&long), &object), Health::Progressing(_)));
        }
    }
}
