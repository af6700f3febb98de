//! Who provides what on one seed.

use std::collections::BTreeMap;

use serde_json::Value;
use sower_proto::{
    ConditionReason, Expression, Need, Reason, Registration, Resource, Seed, Validation, condition::Verdict,
    digest, names,
};

use crate::{Consumer, Index};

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
        let rules = rules.map(|it| (it.rule.clone(), compile(&it.rule))).collect();
        Self { spec_digest: digest(&registration.spec), rules, registration }
    }
}

/// A rule that is too costly for any object is found here, and not again for each Shoot at each plan.
fn compile(rule: &str) -> Result<Expression, String> {
    let expression = Expression::compile(rule)?;
    expression.holds(&Value::Null).map_err(|why| format!("`{rule}` {why}"))?;
    Ok(expression)
}

impl RegistrationInfo {
    pub(crate) fn name(&self) -> &str {
        self.registration.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.registration.metadata.deletion_timestamp.is_some()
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

/// One resource of one Registration.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'a> {
    pub(crate) by: &'a RegistrationInfo,
    pub(crate) resource: &'a Resource,
    pub(crate) standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Serves,
    /// Another Registration is the primary.
    Outranked,
    NotSelected,
    BrokenSelector,
}

pub(crate) struct Catalog<'a> {
    pub(crate) seed: &'a Seed,
    pub(crate) index: &'a Index,
    /// By folded need. The primary that serves comes first.
    offers: BTreeMap<Need, Vec<Offer<'a>>>,
    /// The resources with `autoEnable`, of any Registration.
    pub(crate) automatic: Vec<&'a Resource>,
}

impl<'a> Catalog<'a> {
    pub(crate) fn new(seed: &'a Seed, index: &'a Index) -> Self {
        let (mut offers, mut automatic) = (BTreeMap::<_, Vec<Offer<'_>>>::new(), Vec::new());
        for by in index.registrations.values().flatten() {
            let standing = match by.selects(seed) {
                Ok(true) => Standing::Serves,
                Ok(false) => Standing::NotSelected,
                Err(_) => Standing::BrokenSelector,
            };
            for resource in &by.registration.spec.resources {
                automatic.extend(resource.auto_enable.as_ref().map(|_| resource));
                let same = offers.entry(resource.provided.need.folded()).or_default();
                if same.last().is_none_or(|last| last.by.name() != by.name()) {
                    same.push(Offer { by, resource, standing });
                }
            }
        }
        for same in offers.values_mut() {
            same.sort_by_key(|it| (!it.resource.provided.primary, it.by.rank()));
            let primaries = same.iter_mut().filter(|it| it.resource.provided.primary);
            // One whose selector is broken may be the primary, and no other takes its place meanwhile.
            let rivals = primaries.filter(|it| it.standing != Standing::NotSelected).skip(1);
            rivals.for_each(|it| it.standing = Standing::Outranked);
        }
        Self { seed, index, offers, automatic }
    }

    pub(crate) fn seed_name(&self) -> &'a str {
        self.seed.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn offers(&self, need: &Need) -> &[Offer<'a>] {
        self.offers.get(&need.folded()).map(Vec::as_slice).unwrap_or_default()
    }

    /// The Registrations that serve `need` here, or why it goes unserved.
    pub(crate) fn providers(&self, need: &Need) -> Result<Vec<Offer<'a>>, Verdict> {
        let (offers, seed) = (self.offers(need), self.seed_name());
        if let Some(broken) = offers.iter().find(|it| it.standing == Standing::BrokenSelector) {
            let message = format!("{need}: the seedSelector of Registration {} is broken", broken.by.name());
            return Err(Verdict::stalled(ConditionReason::InvalidSelector, message));
        }
        // One that is being deleted serves only where it still is.
        let is_here =
            |name| self.index.installations.on(seed).values().flatten().any(|it| it.spec.is_for(name));
        let serves = |it: &&Offer<'a>| {
            it.standing == Standing::Serves && (!it.by.is_deleting() || is_here(it.by.name()))
        };
        let serving: Vec<_> = offers.iter().filter(serves).copied().collect();
        let why = match offers.first() {
            _ if !serving.is_empty() => return Ok(serving),
            None => format!("no Registration provides {need}; correct the kind and type, or register it"),
            Some(Offer { by, .. }) if by.is_deleting() => {
                format!("{need} is provided only by Registration {}, which is being deleted", by.name())
            }
            Some(Offer { by, .. }) => {
                format!("Registration {} provides {need}, but not on Seed {seed}", by.name())
            }
        };
        Err(Verdict::stalled(ConditionReason::NoProvider, why))
    }

    /// All that a consumer which cannot be read may require, folded. A Shoot has `listed` some.
    pub(crate) fn possible_needs(&self, id: &Reason, listed: &[Need]) -> Vec<Need> {
        if id.kind != Consumer::SHOOT {
            return self.offers.keys().filter(|need| need.kind == id.kind).cloned().collect();
        }
        let automatic = self.automatic.iter().map(|it| &it.provided.need);
        listed.iter().chain(&self.seed.spec.shoots_require).chain(automatic).map(Need::folded).collect()
    }

    /// Whether the seed takes consumers from the hub's `namespace`.
    pub(crate) fn grants(&self, namespace: Option<&String>) -> bool {
        namespace.is_none_or(|it| names::grants(&self.seed.spec.shoots_from, &self.index.namespace, it))
    }
}
