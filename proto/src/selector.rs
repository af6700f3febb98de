//! Label selectors.

use std::{collections::BTreeMap, fmt, str::FromStr};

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

    /// The first of its parts that what `label` gives does not match, in words.
    pub fn objection<'a>(&self, label: impl Fn(&str) -> Option<&'a String>) -> Option<String> {
        let labels = self.match_labels.iter().map(|(key, value)| Self {
            match_labels: [(key.clone(), value.clone())].into(),
            ..Self::default()
        });
        let expressions = self
            .match_expressions
            .iter()
            .map(|requirement| Self { match_expressions: vec![requirement.clone()], ..Self::default() });
        let part = labels.chain(expressions).find(|part| !part.accepts(&label))?;
        let key = part.keys().next()?;
        let has = label(key).map_or_else(|| format!("no {key}"), |value| format!("{key}={value}"));
        Some(format!("asks for {part}, and the Seed has {has}"))
    }

    /// The keys that it asks about.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|it| &it.key))
    }
}

/// As `kubectl --selector` takes it.
impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions =
            self.match_expressions.iter().map(|Requirement { key, operator, values }| match operator {
                Operator::In => format!("{key} in ({})", values.join(",")),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
            });
        f.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut depth = 0;
        let is_between = |letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            letter == ',' && depth == 0
        };
        let requirement = |part: &str| {
            let one = |(key, value): (&str, &str), operator| {
                (key.trim().to_owned(), operator, vec![value.trim().to_owned()])
            };
            let set = || {
                let (head, values) = part.strip_suffix(')')?.split_once('(')?;
                let (key, word) = head.trim().split_once(' ')?;
                let operator = [("in", Operator::In), ("notin", Operator::NotIn)]
                    .into_iter()
                    .find(|known| known.0 == word.trim())?
                    .1;
                Some((key.to_owned(), operator, values.split(',').map(|it| it.trim().to_owned()).collect()))
            };
            let (key, operator, values) = (part.split_once("!=").map(|split| one(split, Operator::NotIn)))
                .or_else(|| {
                    part.split_once("==").or(part.split_once('=')).map(|split| one(split, Operator::In))
                })
                .or_else(set)
                .or_else(|| {
                    Some((part.strip_prefix('!')?.trim().to_owned(), Operator::DoesNotExist, Vec::new()))
                })
                .unwrap_or_else(|| (part.to_owned(), Operator::Exists, Vec::new()));
            Requirement { key, operator, values }
        };
        let parts = text.split(is_between).map(str::trim).filter(|_| !text.trim().is_empty());
        let selector = Self { match_expressions: parts.map(requirement).collect(), ..Self::default() };
        selector.check().map(|()| selector)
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
    fn text_is_read_as_kubectl_reads_it() {
        let read = |text: &str| text.parse::<LabelSelector>().map(|it| it.to_string());
        assert_eq!(
            read("a=1, b!=2,c in (3, 4),!d,e,f==5").unwrap(),
            "a in (1),b notin (2),c in (3,4),!d,e,f in (5)"
        );
        assert!(["a b", "a=1,", "a in (1", "a>1"].into_iter().all(|text| read(text).is_err()));
    }

    #[test]
    fn a_broken_selector_is_an_error_and_not_a_mismatch() {
        assert!(expression("env", "In", &[]).is_err());
        assert!(expression("env", "Exists", &["prod"]).is_err());
        assert!(on_prod(json!({"matchLabels": {"env": "prod,dev"}})).is_err());
    }
}
