//! Moves that the hub will not have, as when an admission webhook protects a seed's Installations, or is down.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sower_proto::{InstallationSpec, condition::Verdict, stalled};

use super::Decision;
use crate::Index;

/// The Installations of one Package whose last move was denied, by name.
#[derive(Clone, Debug, Default)]
pub struct Denials(BTreeMap<String, Denial>);

#[derive(Clone, Debug)]
struct Denial {
    at: Timestamp,
    seed: String,
    why: String,
    /// One failure may be bad luck, which no status tells of.
    is_repeated: bool,
}

impl Denials {
    /// The hub has denied the move to `spec`.
    pub fn insert(&mut self, spec: &InstallationSpec, at: Timestamp, why: String) {
        let (name, seed) = (spec.object_name(), spec.seed_name.clone());
        let is_repeated = self.0.contains_key(&name);
        self.0.insert(name, Denial { at, seed, why, is_repeated });
    }

    /// The hub has accepted the move to `spec`.
    pub fn remove(&mut self, spec: &InstallationSpec) {
        self.0.remove(&spec.object_name());
    }

    /// Forgets them all once `decision` leaves the gate nothing to do.
    pub fn clear_if_done(&mut self, decision: &Decision) {
        if decision.moves.is_empty() && decision.status.rollout.as_ref().is_none_or(|it| !it.is_open()) {
            self.0.clear();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn last_at(&self, installation: &str) -> Option<Timestamp> {
        self.0.get(installation).map(|denial| denial.at)
    }

    /// What the Package says while `decision` tries one of them again. They take turns, and it names the same one throughout.
    pub(super) fn verdict(&self, decision: &Decision, index: &Index) -> Option<Verdict> {
        let (_, Denial { seed, why, .. }) =
            self.0.iter().find(|(name, it)| it.is_repeated && index.installations.load(name).is_some())?;
        let is_retry = decision.moves.iter().any(|(_, spec)| self.0.contains_key(&spec.object_name()));
        is_retry.then(|| stalled!(HubRequestFailed, "Seed {seed}: {why}"))
    }
}
