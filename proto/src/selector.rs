//! Label selectors.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::check_label;

/// Chooses objects by their labels. All parts must match; an empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: Operator,
    /// At least one for In and NotIn; none for the other operators.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// How a requirement tests its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
}

impl LabelSelector {
    /// Says what Kubernetes would refuse in this selector.
    pub fn check(&self) -> Result<(), String> {
        self.match_labels.iter().try_for_each(|(key, value)| check_label(key, value))?;
        for Requirement { key, values, .. } in &self.match_expressions {
            check_label(key, "")?;
            values.iter().try_for_each(|value| check_label(key, value))?;
        }
        self.check_operators()
    }

    /// As `check`, for a selector on claims, whose keys and values may be any text.
    pub fn check_operators(&self) -> Result<(), String> {
        for Requirement { key, operator, values } in &self.match_expressions {
            match (matches!(operator, Operator::In | Operator::NotIn), values.is_empty()) {
                (true, true) => return Err(format!("{operator:?} on {key} needs at least one value")),
                (false, false) => return Err(format!("{operator:?} on {key} takes no values")),
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether `labels` match. A broken selector is an error, because "no match" would remove things.
    pub fn matches(&self, labels: Option<&BTreeMap<String, String>>) -> Result<bool, String> {
        self.check().map(|()| self.accepts(|key| labels?.get(key)))
    }

    /// Whether it matches what `label` gives for each key. It must have been checked.
    pub fn accepts<'a>(&self, label: impl Fn(&str) -> Option<&'a String>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|Requirement { key, operator, values }| match operator {
                Operator::In => label(key).is_some_and(|value| values.contains(value)),
                Operator::NotIn => label(key).is_none_or(|value| !values.contains(value)),
                Operator::Exists => label(key).is_some(),
                Operator::DoesNotExist => label(key).is_none(),
            })
    }

    /// The keys that it asks about.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|it| &it.key))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn on_prod(selector: Value) -> Result<bool, String> {
        let selector: LabelSelector = serde_json::from_value(selector).unwrap();
        selector.matches(Some(&[("env".into(), "prod".into())].into()))
    }

    fn expression(key: &str, operator: &str, values: &[&str]) -> Result<bool, String> {
        on_prod(json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]}))
    }

    #[test]
    fn each_operator_means_what_it_does_in_kubernetes() {
        assert_eq!(on_prod(json!({})), Ok(true));
        assert_eq!(on_prod(json!({"matchLabels": {"env": "prod", "zone": "a"}})), Ok(false));
        for (key, present) in [("env", true), ("zone", false)] {
            assert_eq!(expression(key, "In", &["dev", "prod"]), Ok(present));
            assert_eq!(expression(key, "NotIn", &["prod"]), Ok(!present));
            assert_eq!(expression(key, "Exists", &[]), Ok(present));
            assert_eq!(expression(key, "DoesNotExist", &[]), Ok(!present));
        }
    }

    #[test]
    fn a_broken_selector_is_an_error_and_not_a_mismatch() {
        assert!(expression("env", "In", &[]).is_err());
        assert!(expression("env", "Exists", &["prod"]).is_err());
        assert!(on_prod(json!({"matchLabels": {"env": "prod,dev"}})).is_err());
    }
}
