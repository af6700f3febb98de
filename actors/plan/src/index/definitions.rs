//! When the hub's CRDs were made.

use std::collections::BTreeMap;

use sower_proto::{DemandRule, Time, condition::Verdict, reconciling};

/// By kind: when its CRD was made. `None` if that is gone, or is being deleted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definitions(pub BTreeMap<String, Option<Time>>);

impl Definitions {
    /// Why nothing is removed, while any CRD is missing.
    pub fn hold(&self) -> Option<Verdict> {
        let (kind, _) = self.planned_from().find(|it| it.1.is_none())?;
        Some(reconciling!(KindLost, "it stays, as the hub's {kind} CRD has been deleted"))
    }

    /// Losing these two makes nothing unwanted, and an upgrade from format 1 makes their CRDs.
    fn planned_from(&self) -> impl Iterator<Item = (&String, &Option<Time>)> {
        self.0.iter().filter(|(kind, _)| !["Repository", "Discovery"].contains(&&***kind))
    }

    /// An upgrade from format 1 makes the CRD of DemandRules too, so that counts only `with_rules`.
    pub(crate) fn newest(&self, with_rules: bool) -> Option<(&String, &Time)> {
        let all = self.planned_from().filter(|(kind, _)| with_rules || *kind != DemandRule::KIND);
        let all = all.filter_map(|(kind, at)| Some((kind, at.as_ref()?)));
        all.max_by_key(|it| it.1).filter(|_| self.hold().is_none())
    }
}
