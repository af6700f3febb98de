//! The change to one entry of a Seed's `overrides`, as a JSON patch. No I/O.

use serde_json::{Value, json};
use sower_proto::{Inputs, Override, Seed};

pub(super) struct AddOn {
    pub(super) name: String,
    pub(super) namespace: String,
    /// Whether another on the seed has its name.
    pub(super) has_namesake: bool,
}

pub(super) enum Edit {
    Pin { add_on: AddOn, revision: String, inputs: Inputs, reason: String },
    Unpin(AddOn),
}

impl Edit {
    fn add_on(&self) -> &AddOn {
        let (Self::Pin { add_on, .. } | Self::Unpin(add_on)) = self;
        add_on
    }

    /// The override that counts for the add-on, and its place.
    fn present<'a>(&self, seed: &'a Seed) -> Option<(usize, &'a Override)> {
        let counts = seed.override_of(&self.add_on().name, &self.add_on().namespace)?;
        Some((seed.spec.overrides.iter().rposition(|it| it == counts)?, counts))
    }

    /// Whether it changes a pin that someone has written by hand.
    pub(super) fn meets_written_pin(&self, seed: &Seed) -> bool {
        self.present(seed).is_some_and(|(_, it)| {
            it.inputs.is_none() && (it.revision.is_some() || (it.pins() && matches!(self, Self::Unpin(_))))
        })
    }

    /// The Package of a hotfix that was there before the pin.
    pub(super) fn kept_package<'a>(&self, seed: &'a Seed) -> Option<&'a String> {
        self.present(seed).filter(|(_, it)| it.inputs.is_some())?.1.package.as_ref()
    }

    /// None, if `seed` is as asked.
    pub(super) fn steps(&self, seed: &Seed) -> anyhow::Result<Vec<Value>> {
        let (AddOn { name, namespace, has_namesake }, present) = (self.add_on(), self.present(seed));
        let mut entry =
            present.map_or_else(|| Override { name: name.clone(), ..Override::default() }, |it| it.1.clone());
        match self {
            Self::Pin { .. } if entry.skip => anyhow::bail!("its override skips {name}"),
            Self::Pin { revision, inputs, reason, .. } => {
                (entry.revision, entry.inputs, entry.reason) =
                    (Some(revision.clone()), Some(inputs.clone()), reason.clone());
            }
            Self::Unpin(_) if !entry.pins() => return Ok(Vec::new()),
            Self::Unpin(_) => {
                // A hotfix by another Package was there before the pin, and stays.
                entry.package.take_if(|_| entry.inputs.is_none());
                (entry.revision, entry.inputs, entry.reason) = (None, None, String::new());
            }
        }
        // One that is for its namesakes too stays as it is, and a later one is for this add-on alone.
        let is_shared = *has_namesake && entry.namespace.is_none();
        if is_shared {
            entry.namespace = Some(namespace.clone());
        }
        let hides_another =
            |place: usize| seed.spec.overrides[..place].iter().any(|it| it.name == *name && it.pins());
        let is_empty = !entry.pins() && !entry.skip && entry.values.is_empty();
        Ok(vec![match present.filter(|_| !is_shared) {
            Some((place, _)) if is_empty && !hides_another(place) => {
                json!({"op": "remove", "path": format!("/spec/overrides/{place}")})
            }
            Some((place, _)) => {
                json!({"op": "replace", "path": format!("/spec/overrides/{place}"), "value": entry})
            }
            None if seed.spec.overrides.is_empty() => {
                json!({"op": "add", "path": "/spec/overrides", "value": [entry]})
            }
            None => json!({"op": "add", "path": "/spec/overrides/-", "value": entry}),
        }])
    }
}
