//! Sorts what helm has printed, or a Package's plain manifests, into the objects of a release. No I/O.

use serde_json::Value;
use sower_proto::digest;

use super::refused;
use crate::{Failure, hook, limits, object::CRD, yaml};

/// helm puts this before each file that it prints.
const SOURCE: &str = "---\n# Source: ";

pub(super) fn objects(text: &str) -> Result<Vec<yaml::Object>, Failure> {
    let objects = yaml::objects(text).map_err(refused)?;
    limits::OBJECTS.check(objects.len()).map(|()| objects)
}

/// Whether `path`, which begins with a chart's name, is in the `crds/` of that chart or of a subchart.
pub(super) fn is_in_crds(path: &str) -> bool {
    let steps: Vec<_> = path.split('/').collect();
    steps.iter().skip(1).step_by(2).find(|it| **it != "charts") == Some(&"crds")
}

/// What helm has printed of `crds/`, which comes first, and the rest.
pub(super) fn split(printed: &str) -> (&str, &str) {
    let path = |at: usize| printed[at + SOURCE.len()..].lines().next().unwrap_or_default();
    let mut files = printed.match_indices(SOURCE).map(|it| it.0);
    // A CRD's file may itself have been printed by helm, so only this chart's templates end them.
    let chart = files.clone().next().and_then(|at| path(at).split('/').next()).unwrap_or_default();
    let is_template = |at: &usize| {
        let is_inner =
            printed[..*at].trim_end().rsplit('\n').next().is_some_and(|it| it.starts_with("# Source: "));
        path(*at).split('/').next() == Some(chart) && !is_in_crds(path(*at)) && !is_inner
    };
    printed.split_at(files.find(is_template).unwrap_or(printed.len()))
}

/// Whether it is a hook that only `helm test` runs.
pub(super) fn is_test(object: &yaml::Object) -> bool {
    let events = object["metadata"]["annotations"][hook::ANNOTATION].as_str();
    events.is_some_and(|all| all.split(',').all(|it| it.trim().to_lowercase().starts_with("test")))
}

/// Names the hooks that have only a `generateName`. Each keeps its name through all releases of the add-on `owner`.
pub(super) fn name_hooks(objects: &mut [yaml::Object], owner: &str) {
    let nameless = objects.iter_mut().map(|it| &mut it["metadata"]).filter(|it| it["name"].is_null());
    for (place, metadata) in nameless.enumerate() {
        let prefix: String = metadata["generateName"].as_str().unwrap_or_default().chars().take(58).collect();
        metadata["name"] = (prefix + &digest(&(owner, place))[..5]).into();
    }
}

/// The `apiVersion` and kind of each version that `object` serves, if it is a CRD.
pub(super) fn apis_of(object: &yaml::Object) -> Vec<(String, String)> {
    let spec = object.get("spec").filter(|_| object["kind"] == CRD.1).unwrap_or(&Value::Null);
    let served = spec["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true);
    let api = |it: &Value| {
        let version = format!("{}/{}", spec["group"].as_str()?, it["name"].as_str()?);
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
        let printed_before = format!("{SOURCE}c/crds/b.yaml\n{}", file("c/templates/crd.yaml"));
        let crds = file("c/crds/a.yaml") + &printed_before + &file("c/charts/crds/crds/x/a.yaml");
        let rest = file("c/charts/crds/templates/crds/a.yaml") + &file("c/templates/a.yaml");
        assert_eq!(split(&(crds.clone() + &rest)), (&*crds, &*rest));
        assert_eq!(split(&rest), ("", &*rest));
    }
}
