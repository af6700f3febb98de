//! What planning needs of a Registration.

use std::collections::BTreeMap;

use serde_json::Value;
use sower_proto::{Expression, MetaExt, ObjectMeta, Registration, Seed, Validation, digest};

use crate::store::HasMetadata;

/// A Registration, with what is costly to work out from it.
#[derive(Debug)]
pub struct RegistrationInfo {
    /// The object.
    pub registration: Registration,
    pub(crate) spec_digest: String,
    /// By their text.
    rules: BTreeMap<String, Result<Expression, String>>,
}

impl From<Registration> for RegistrationInfo {
    fn from(mut registration: Registration) -> Self {
        (registration.metadata.managed_fields, registration.metadata.annotations) = (None, None);
        let rules = registration.spec.resources.iter().flat_map(|resource| &resource.validate);
        let rules = rules.map(|validation| (validation.rule.clone(), compile(&validation.rule))).collect();
        Self { spec_digest: digest(&registration.spec), rules, registration }
    }
}

impl HasMetadata for RegistrationInfo {
    fn object_meta(&self) -> &ObjectMeta {
        &self.registration.metadata
    }
}

impl RegistrationInfo {
    pub(crate) fn name(&self) -> &str {
        self.registration.metadata.name()
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.registration.metadata.is_deleting()
    }

    pub(crate) fn selects(&self, seed: &Seed) -> Result<bool, String> {
        self.registration.spec.seed_selector.matches(seed.metadata.labels.as_ref())
    }

    /// Of two primaries the lower one serves: the older, unless it is being deleted.
    pub(crate) fn rank(&self) -> impl Ord {
        let created = self.registration.metadata.creation_timestamp.as_ref();
        (self.is_deleting(), created.is_none(), created, self.name())
    }

    /// What is wrong with a rule, if anything.
    pub(crate) fn broken_rule(&self) -> Option<&String> {
        self.rules.values().find_map(|rule| rule.as_ref().err())
    }

    /// Says why `object` may not be asked for, if it may not.
    pub(crate) fn validate(&self, rules: &[Validation], object: &Value) -> Result<(), String> {
        rules.iter().try_for_each(|Validation { rule, message }| match &self.rules[rule] {
            Ok(expression) => match expression.holds(object) {
                Ok(true) => Ok(()),
                Ok(false) => Err(message.clone().unwrap_or_else(|| format!("`{rule}` is not true"))),
                Err(why) => Err(format!("`{rule}` {why}")),
            },
            Err(_) => Err("one of its rules is broken".to_owned()),
        })
    }
}

/// A rule that is too costly for any object is found here, and not again for each Shoot at each plan.
pub(crate) fn compile(rule: &str) -> Result<Expression, String> {
    let expression = Expression::compile(rule)?;
    expression.holds(&Value::Null).map_err(|why| format!("`{rule}` {why}"))?;
    Ok(expression)
}
