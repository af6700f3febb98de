//! What an import has not carried over.

use std::collections::{BTreeMap, BTreeSet};

use super::symbol;

/// What holds for many objects is said once, with each of them.
#[derive(Default)]
pub(crate) struct Report {
    notes: BTreeMap<String, BTreeSet<String>>,
    /// By cause: the add-ons, each with its object.
    left_out: BTreeMap<String, BTreeSet<(String, String)>>,
    carried: BTreeSet<String>,
}

impl Report {
    pub(super) fn note(&mut self, place: &str, note: &str) {
        self.notes.entry(symbol::as_placeholders(note)).or_default().insert(place.to_owned());
    }

    pub(super) fn leave_out(&mut self, add_on: &str, place: &str, why: &str) {
        self.left_out
            .entry(symbol::as_placeholders(why))
            .or_default()
            .insert((add_on.to_owned(), place.to_owned()));
    }

    pub(super) fn carry(&mut self, add_on: &str) {
        self.carried.insert(add_on.to_owned());
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.left_out.is_empty()
    }

    /// The gravest come last, where they are seen.
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (note, places) in &self.notes {
            lines.push(format!("note: {note}"));
            lines.extend(places.iter().map(|place| format!("  {place}")));
        }
        for (why, add_ons) in &self.left_out {
            lines.push(format!("left out: {why}"));
            lines.extend(add_ons.iter().map(|(name, place)| format!("  {name}, from {place}")));
        }
        lines
    }

    /// The last line. An add-on counts only if it was carried over for all of its seeds.
    pub(crate) fn count(&self) -> Option<String> {
        let lost: BTreeSet<_> = self.left_out.values().flatten().map(|it| &it.0).collect();
        let whole = self.carried.iter().filter(|it| !lost.contains(it)).count();
        let all = whole + lost.len();
        (all > 0 || !self.notes.is_empty())
            .then(|| format!("Carried over {whole} of {all} add-on{}.", if all == 1 { "" } else { "s" }))
    }
}
