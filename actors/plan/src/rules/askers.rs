//! The objects that ask under one rule.

use std::sync::Arc;

use imbl::OrdMap;
use sower_proto::condition::Verdict;

use super::{Ask, RuleInfo};
use crate::store::Links;

/// Those on the hub, or on one seed. An object is known by `NAME` or `NAMESPACE/NAME`. A clone shares them all.
#[derive(Clone, Debug, Default)]
pub struct Askers {
    pub(super) digest: String,
    /// Why there may be others.
    pub unknown: Option<Verdict>,
    asks: OrdMap<Arc<str>, Arc<Ask>>,
    by_seed: Links<String, Arc<str>>,
    /// By the object whose type they take.
    by_lender: Links<String, Arc<str>>,
}

impl Askers {
    /// None, under the present spec of `rule`.
    pub fn new(rule: &RuleInfo) -> Self {
        Self { digest: rule.digest.clone(), ..Self::default() }
    }

    /// Adds, replaces or (with `None`) removes one. Returns whether that is a change.
    pub fn set(&mut self, key: &str, ask: Option<Ask>) -> bool {
        let before = self.asks.get(key).cloned();
        if before.as_deref() == ask.as_ref() {
            return false;
        }
        let (key, both) = (Arc::<str>::from(key), [before.as_deref(), ask.as_ref()]);
        let [had, has] = both.map(|ask| ask.into_iter().flat_map(|it| &it.seeds).cloned());
        self.by_seed.relink(&key, had, has);
        let [had, has] = both.map(|ask| ask.into_iter().flat_map(|it| &it.borrowed).map(|it| it.1.clone()));
        self.by_lender.relink(&key, had, has);
        match ask {
            Some(ask) => self.asks.insert(key, ask.into()),
            None => self.asks.remove(&key),
        };
        true
    }

    /// Whether only single objects can differ between the two.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.digest, &self.unknown) == (&other.digest, &other.unknown)
    }

    /// Whether the object `key` asks for anything.
    pub fn has(&self, key: &str) -> bool {
        self.asks.contains_key(key)
    }

    /// The Seeds that the object `key` names. An empty name stands for any.
    pub fn seeds_of(&self, key: &str) -> &[String] {
        self.get(key).map(|ask| &*ask.seeds).unwrap_or_default()
    }

    /// The Seeds of the objects that take their type from `lender`, which is `RULE/KEY`.
    pub fn seeds_that_borrow(&self, lender: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.by_lender.get(lender).flat_map(|key| self.seeds_of(key))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Ask> {
        self.asks.get(key).map(|ask| &**ask)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &Ask)> {
        self.asks.iter().map(|(key, ask)| (&**key, &**ask))
    }

    /// Those that name `seed`, or may.
    pub(crate) fn on(&self, seed: &str) -> impl Iterator<Item = (&str, &Ask)> + use<'_> {
        let keys = self.by_seed.get(seed).chain(self.by_seed.get(""));
        keys.filter_map(|key| Some((&**key, self.get(key)?)))
    }
}
