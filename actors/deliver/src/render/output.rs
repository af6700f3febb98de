//! Sorts what helm has printed, or a Package's plain manifests, into the objects of a release. No I/O.

use std::cell::LazyCell;

use serde_json::Value;
use sower_proto::digest;

use super::unreadable;
use crate::{Failure, limits, object::CRD, yaml, yaml::HOOK_ANNOTATION};

/// helm puts this before each file that it prints.
const SOURCE: &str = "---\n# Source: ";

pub(crate) fn objects(text: &str) -> Result<Vec<yaml::Object>, Failure> {
    let objects = yaml::try_objects(text).map_err(|error| unreadable(&error))?;
    limits::OBJECTS.check(objects.len()).map(|()| objects)
}

/// Whether `path`, which begins with a chart's name, is in the `crds/` of that chart or of a subchart.
pub(super) fn is_in_crds(path: &str) -> bool {
    let steps: Vec<_> = path.split('/').collect();
    steps.iter().skip(1).step_by(2).find(|step| **step != "charts") == Some(&"crds")
}

/// What helm has printed of `crds/`, which comes first, and the rest. `files` gives the texts of that folder's files:
/// one that helm has once printed has lines like helm's own, so only its text tells where it ends.
pub(super) fn split(printed: &str, files: impl FnOnce() -> Vec<String>) -> (&str, &str) {
    let (files, mut rest) = (LazyCell::new(files), printed);
    while let Some((path, text)) = rest.strip_prefix(SOURCE).and_then(|rest| rest.split_once('\n'))
        && is_in_crds(path)
    {
        let known =
            files.iter().map(|it| it.trim_end()).filter(|file| text.starts_with(file)).map(str::len).max();
        let after = &text[known.unwrap_or_default()..];
        rest = &after[after.find(SOURCE).unwrap_or(after.len())..];
    }
    printed.split_at(printed.len() - rest.len())
}

/// Whether it is a hook that only `helm test` runs.
pub(super) fn is_test(object: &yaml::Object) -> bool {
    let events = object["metadata"]["annotations"][HOOK_ANNOTATION].as_str();
    events.is_some_and(|all| all.split(',').all(|event| event.trim().to_lowercase().starts_with("test")))
}

/// Names the hooks that have only a `generateName`. Each keeps its name through all releases of the add-on `owner`.
pub(super) fn name_hooks(objects: &mut [yaml::Object], owner: &str) {
    let nameless = objects
        .iter_mut()
        .map(|object| &mut object["metadata"])
        .filter(|metadata| metadata["name"].is_null());
    for (place, metadata) in nameless.enumerate() {
        let prefix: String = metadata["generateName"].as_str().unwrap_or_default().chars().take(58).collect();
        metadata["name"] = (prefix + &digest(&(owner, place))[..5]).into();
    }
}

/// The `apiVersion` and kind of each version that `object` serves, if it is a CRD.
pub(super) fn apis_of(object: &yaml::Object) -> Vec<(String, String)> {
    let spec = object.get("spec").filter(|_| object["kind"] == CRD.1).unwrap_or(&Value::Null);
    let served =
        spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
    let api = |served: &Value| {
        let version = format!("{}/{}", spec["group"].as_str()?, served["name"].as_str()?);
        Some((version, spec["names"]["kind"].as_str()?.to_owned()))
    };
    served.filter_map(api).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crds_end_where_the_first_template_begins() {
        let file = |path: &str| format!("{SOURCE}{path}\na: b\n");
        let printed_before = file("c/templates/one.yaml") + &file("c/templates/two.yaml");
        let files = || vec!["a: b\n".to_owned(), printed_before.clone()];
        let crds = file("c/crds/a.yaml")
            + &format!("{SOURCE}c/crds/b.yaml\n{printed_before}\n")
            + &file("c/charts/crds/crds/x/a.yaml");
        let rest = file("c/charts/crds/templates/crds/a.yaml") + &file("c/templates/a.yaml");
        assert_eq!(split(&(crds.clone() + &rest), files), (&*crds, &*rest));
        assert_eq!(split(&rest, files), ("", &*rest));
    }
}
