//! `dependsOn`, which in Flux names Kustomizations or HelmReleases, and here add-ons.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Flux;
use crate::import::peers::{AddOn, items, kind, seeds::Seeds, text};

/// The name of each add-on, by the place in `objects` of what it comes from.
pub(super) type Names = BTreeMap<usize, (Seeds, String)>;

impl Flux {
    /// Flux applies nothing of a Kustomization before its dependencies are ready, with all that they have applied.
    pub(super) fn add_dependencies(
        &self,
        place: usize,
        add_on: &mut AddOn,
        names: &Names,
        lost: &BTreeSet<usize>,
    ) {
        let (mut open, mut seen, mut needed) = (vec![place], BTreeSet::new(), BTreeSet::new());
        open.extend(
            std::iter::successors(self.objects[place].parent, |it| self.objects[*it].parent)
                .take(self.objects.len()),
        );
        while let Some(next) = open.pop() {
            let object = &self.objects[next];
            for reference in items(&object.spec()["dependsOn"]).filter(|_| !seen.contains(&next)) {
                let found = self.place_of(kind(&object.value).1, reference, object);
                let is_part = |at: &usize| {
                    Some(*at) == found
                        || self.parents(&self.objects[*at]).any(|it| {
                            found.is_some_and(|found| std::ptr::eq(it, &raw const self.objects[found]))
                        })
                };
                let parts: Vec<_> =
                    names.iter().filter(|it| is_part(it.0) && *it.0 != place).map(|it| it.1).collect();
                if found.is_none() || lost.iter().any(is_part) || parts.iter().any(|it| it.0 != add_on.seeds)
                {
                    let name = text(reference, "/name");
                    add_on.notes.push(format!(
                        "it no longer waits for {name}, which is left out or on another \
                         cluster; add that to `dependsOn` once it is here"
                    ));
                }
                // One that has no add-on still passes on its own dependencies.
                open.extend(found.filter(|_| parts.is_empty()));
                needed.extend(parts.into_iter().filter(|it| it.0 == add_on.seeds).map(|it| it.1.clone()));
            }
            seen.insert(next);
        }
        let is_shared =
            |name: &String| names.values().filter(|it| it.0 == add_on.seeds && it.1 == *name).count() > 1;
        let (shared, needed): (Vec<_>, Vec<_>) = needed.into_iter().partition(is_shared);
        add_on.notes.extend(shared.iter().map(|name| {
            format!(
                "it no longer waits for {name}, as `dependsOn` goes by \
             names and several releases have that one"
            )
        }));
        add_on.extend("dependsOn", needed.into_iter().map(Value::from));
    }
}
