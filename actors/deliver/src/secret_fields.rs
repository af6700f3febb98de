//! Which parts of a render come from Secrets. No I/O.
//!
//! A chart can cut, hash or encode a value, so no search for it would do. Instead the chart is rendered once more with
//! decoys in place of the values. What both renders have is public, and all else is taken to be secret.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{GroupKind, Manifest, ObjectId};

/// The path that stands for all values of an object.
pub(crate) const EVERYWHERE: &str = "";

/// What a chart is given for a secret text.
pub(crate) const DECOY: &str = "xsecretx";

/// A key, a number or a line of text, after its path. In a path, `*` is any item of a list and `~` the keys of a map.
type Atom = (String, String);

/// Calls `visit` with the path and the text of each atom of `value`, and puts what that gives in its place.
pub(crate) fn replace_atoms(
    value: &mut Value,
    path: &str,
    visit: &mut impl FnMut(&str, &str) -> Option<String>,
) {
    match value {
        Value::String(text) => {
            let lines = text.split('\n').map(|line| visit(path, line).unwrap_or_else(|| line.to_owned()));
            *text = lines.collect::<Vec<_>>().join("\n");
        }
        Value::Number(number) => {
            if let Some(other) = visit(path, &number.to_string()) {
                *value = other.into();
            }
        }
        Value::Array(items) => {
            for item in items {
                replace_atoms(item, &format!("{path}/*"), visit);
            }
        }
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                replace_atoms(&mut field, &format!("{path}/{key}"), visit);
                fields.insert(visit(&format!("{path}/~"), &key).unwrap_or(key), field);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// Each with how often `manifest` has it.
pub(crate) fn atoms(manifest: &Manifest) -> BTreeMap<Atom, usize> {
    let mut all = BTreeMap::new();
    replace_atoms(&mut manifest.json().clone(), "", &mut |path, text| {
        *all.entry((path.to_owned(), text.to_owned())).or_default() += 1;
        None
    });
    all
}

pub(crate) fn is_key(path: &str) -> bool {
    path.ends_with("/~")
}

/// What is known of one object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SecretFields {
    /// Where it has something secret.
    pub(crate) paths: BTreeSet<String>,
    pub(crate) public: BTreeSet<Atom>,
    /// The lines in which a decoy has turned up as it is.
    pub(crate) frames: BTreeSet<Atom>,
}

impl SecretFields {
    /// `text`, which is at `path`, as a public start, a secret part and a public end.
    pub(crate) fn split<'a>(&self, path: &str, text: &'a str) -> [&'a str; 3] {
        let fit = |(_, frame): &Atom| {
            let (start, end) = (frame.split_once(DECOY)?.0, frame.rsplit_once(DECOY)?.1);
            let secret = text.strip_prefix(start)?.strip_suffix(end)?;
            Some([&text[..start.len()], secret, &text[text.len() - end.len()..]])
        };
        let fits = self.frames.iter().filter(|frame| frame.0 == path).filter_map(fit);
        fits.min_by_key(|parts| parts[1].len()).unwrap_or(["", text, ""])
    }
}

/// What is known of all objects of a render. They have no namespace yet, so those of one kind and name count as one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RenderSecrets {
    objects: BTreeMap<(GroupKind, String), SecretFields>,
    /// The names and namespaces that are secret.
    pub(crate) names: Vec<String>,
}

impl RenderSecrets {
    /// Takes in how `real` differs from `decoys`. Without those, only its keys and kinds are public.
    pub(crate) fn compare(&mut self, real: &[&Manifest], decoys: Option<&[&Manifest]>) {
        let mut unpaired: BTreeMap<_, _> =
            decoys.unwrap_or_default().iter().map(|manifest| (manifest.id(), atoms(manifest))).collect();
        let keys = unpaired.values().flat_map(BTreeMap::keys).filter(|atom| is_key(&atom.0));
        let keys: BTreeSet<_> = keys.map(|it| it.1.clone()).collect();
        let same: Vec<_> = real.iter().map(|manifest| unpaired.remove(&manifest.id())).collect();
        for (manifest, same) in real.iter().zip(same) {
            let id = manifest.id();
            // Its name may be what differs.
            let renamed = || unpaired.extract_if(.., |other, _| other.kind == id.kind).next().map(|it| it.1);
            let (decoy, mut found) = (same.or_else(renamed).unwrap_or_default(), SecretFields::default());
            for (atom, count) in atoms(manifest) {
                let is_public = match &*atom.0 {
                    "/apiVersion" | "/kind" | "/~" | "/metadata/~" => true,
                    path if is_key(path) => decoys.is_none() || keys.contains(&atom.1),
                    _ => atom.1.is_empty() || decoy.get(&atom).is_some_and(|seen| *seen >= count),
                };
                if is_public {
                    found.public.insert(atom);
                } else {
                    self.names.extend(
                        ["/metadata/name", "/metadata/namespace"].contains(&&*atom.0).then_some(atom.1),
                    );
                    found.paths.insert(atom.0);
                }
            }
            let fields = self.objects.entry((id.kind, id.name)).or_insert_with(|| found.clone());
            fields.paths.extend(found.paths);
            fields.frames.extend(decoy.into_keys().filter(|atom| atom.1.contains(DECOY)));
            fields.public.retain(|atom| found.public.contains(atom));
        }
    }

    pub(crate) fn of(&self, id: &ObjectId) -> Option<&SecretFields> {
        self.objects.get(&(id.kind.clone(), id.name.clone()))
    }
}
