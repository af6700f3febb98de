//! From what helm has printed, or from plain manifests, to the objects of a release. No I/O.

use std::collections::BTreeSet;

use sower_proto::{PackageRevisionSpec, Patch, Release, Values};

use super::{Rendered, chart, content, expand, growth::Growth, output, patch};
use crate::{Failure, limits};

/// What a Package does to its objects.
#[derive(Clone)]
pub(super) struct Finish {
    pub(super) extra_manifests: String,
    pub(super) patches: Vec<Patch>,
    pub(super) substitutions: Values,
    /// Whether a chart keeps its test hooks.
    pub(super) test: bool,
    pub(super) skips_crds: bool,
    pub(super) keeps_all: bool,
}

impl Finish {
    pub(super) fn of(revision: &PackageRevisionSpec, release: &Release) -> Self {
        Self {
            extra_manifests: revision.content.extra_manifests.clone().unwrap_or_default(),
            patches: content::patches(revision, release),
            substitutions: release.substitutions.clone(),
            test: revision.content.test,
            skips_crds: revision.content.skip_crds,
            keeps_all: revision.content.prune == Some(false),
        }
    }

    /// The objects in `text` and the extra ones, with placeholders replaced and patches applied. A chart's text comes
    /// with its `archive`.
    pub(super) fn run(
        &self,
        text: &str,
        archive: Option<&[u8]>,
        (namespace, name): (&str, &str),
    ) -> Result<Rendered, Failure> {
        let is_chart = archive.is_some();
        let (crds, rest) = archive.map_or(("", text), |archive| {
            output::split(text, || chart::crd_files(archive).unwrap_or_default())
        });
        let (mut objects, mut growth) =
            (output::objects(if self.skips_crds { "" } else { crds })?, Growth::default());
        // helm creates the first of a name, and skips the rest.
        let mut seen = BTreeSet::new();
        objects.retain(|object| {
            seen.insert((
                object["kind"].to_string(),
                ["namespace", "name"].map(|key| object["metadata"][key].to_string()),
            ))
        });
        let crds = objects
            .iter()
            .filter_map(|object| Some(object["metadata"]["name"].as_str()?.to_owned()))
            .collect();
        let is_wanted = |object: &_| self.test || !(is_chart && output::is_test(object));
        objects.extend(output::objects(rest)?.into_iter().filter(is_wanted));
        // A chart has had its placeholders replaced in its values.
        let of_chart = if is_chart { objects.len() } else { 0 };
        objects.extend(output::objects(&self.extra_manifests)?);
        limits::OBJECTS.check(objects.len())?;
        output::name_hooks(&mut objects, name);
        for object in &mut objects[of_chart..] {
            *object = expand(object, &self.substitutions, &mut growth).map_err(|why| growth.refusal(why))?;
        }
        patch::apply(&mut objects, &self.patches, &self.substitutions, namespace, &mut growth)
            .map_err(|why| growth.refusal(why))?;
        Ok(Rendered {
            is_tested: self.test,
            keeps_all: self.keeps_all,
            ..Rendered::new(objects, is_chart, crds)?
        })
    }
}
