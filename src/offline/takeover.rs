//! Whether a seed's add-ons would be taken over from another tool as they are.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sower_deliver::{Action, Difference, previous_owner::PreviousOwner};

use super::outcome::Planned;

/// What a diff has found of one add-on that may adopt.
#[derive(Default)]
pub(crate) struct Adoption {
    /// What would be different afterwards.
    changes: Vec<String>,
    owners: BTreeSet<PreviousOwner>,
    is_known: bool,
}

impl Adoption {
    pub(crate) fn new(differences: &[Difference], owners: BTreeSet<PreviousOwner>) -> Self {
        let change = |Difference { id, action, note, paths, .. }: &Difference| match action {
            _ if !paths.is_empty() => Some(format!("{id} at {}", paths.join(", "))),
            Action::Adopt | Action::Keep | Action::Orphan => None,
            Action::Refuse => Some(note.clone().unwrap_or_else(|| format!("{id} would be refused"))),
            Action::Create => Some(format!("{id} is not there, and would be made")),
            Action::Update => Some(format!("{id} would be changed")),
            Action::Delete | Action::Recreate => Some(format!("{id} would be deleted")),
        };
        let is_new = !differences.is_empty() && differences.iter().all(|it| it.action == Action::Create);
        let changes = match is_new {
            true => vec!["it is not there, and would be installed".to_owned()],
            false => differences.iter().filter_map(change).collect(),
        };
        Self { changes, owners, is_known: true }
    }
}

/// The verdict on one seed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Takeover {
    pub(crate) seed_name: String,
    /// The add-ons that would be taken over unchanged.
    pub(crate) unchanged: Vec<String>,
    /// The others, each with what would change.
    pub(crate) changed: BTreeMap<String, Vec<String>>,
    /// Those that could not be tried.
    pub(crate) unknown: Vec<String>,
    /// Nothing of theirs is adopted until they are stopped.
    pub(crate) active_owners: BTreeSet<PreviousOwner>,
}

/// One for each seed on which something may adopt.
pub(crate) fn verdicts(installations: &[Planned]) -> Vec<Takeover> {
    let mut seeds = BTreeMap::new();
    for (spec, adoption) in installations.iter().filter_map(|it| Some((&it.spec, it.adoption.as_ref()?))) {
        let seed = seeds.entry(&spec.seed_name).or_insert_with(|| Takeover {
            seed_name: spec.seed_name.clone(),
            unchanged: Vec::new(),
            changed: BTreeMap::new(),
            unknown: Vec::new(),
            active_owners: BTreeSet::new(),
        });
        seed.active_owners.extend(adoption.owners.iter().cloned());
        match &*adoption.changes {
            _ if !adoption.is_known => seed.unknown.push(spec.name.clone()),
            [] => seed.unchanged.push(spec.name.clone()),
            changes => seed.changed.entry(spec.name.clone()).or_default().extend_from_slice(changes),
        }
    }
    seeds.into_values().collect()
}
