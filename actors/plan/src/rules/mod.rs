//! DemandRules, and what is kept of the objects that they read. `demand/rules.rs` plans from that.
//!
//! ```text
//! object ──RuleInfo::ask──> Ask ──> Askers ──on the hub──────────────────────> Index.rules
//!                                      └─────on a seed──> RuleDemand ──> Seed.status.demand
//! ```

mod ask;
mod askers;
mod info;
pub mod on_seed;

use imbl::OrdMap;

pub use self::{ask::Ask, askers::Askers, info::RuleInfo};
use crate::Store;

/// The DemandRules, and the hub's objects that ask under them.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// By name.
    pub all: Store<RuleInfo>,
    /// By rule. One that is absent has not been read yet.
    pub askers: OrdMap<String, Askers>,
    /// The reader may not list the rules, so each one that an Installation names is unknown.
    pub are_hidden: bool,
}

impl Rules {
    /// The objects of `rule`, if they were read under its present spec.
    pub fn askers_of(&self, rule: &RuleInfo) -> Option<&Askers> {
        self.askers.get(rule.name()).filter(|askers| askers.digest == rule.digest)
    }
}
