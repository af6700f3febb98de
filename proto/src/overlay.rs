//! What a group of seeds gets in place of, or on top of, what a Package gives the rest.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LabelSelector, PackageSource, Patch, Values, names, placeholder};

/// Values, patches or another source for some of the seeds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overlay {
    /// The seeds. Default: all.
    #[serde(default)]
    pub seed_selector: LabelSelector,
    /// Helm values. Strings may hold `${seed...}` placeholders.
    #[serde(default)]
    pub values: Values,
    /// Fields that are laid over the Package's source. Of the overlays that select a seed, the last with one counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceOverlay>,
    /// Changes to the rendered objects, after the Package's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
}

/// Other fields for the kind of source that the Package has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct SourceOverlay {
    /// Over `source.git`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitOverlay>,
    /// Over `source.helm`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<HelmOverlay>,
    /// Over `source.oci`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oci: Option<OciOverlay>,
}

/// Another folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitOverlay {
    /// Another Repository, as for another branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub repository: Option<String>,
    /// Another path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub path: Option<String>,
}

/// Another chart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HelmOverlay {
    /// Another version or range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Another chart of the chart repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<String>,
    /// Another chart repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^https?://[^@/]+(/|$)"))]
    pub repository: Option<String>,
    /// Another reference in a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^oci://"))]
    pub oci: Option<String>,
}

/// Another artifact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OciOverlay {
    /// Its reference.
    #[serde(rename = "ref")]
    pub reference: String,
}

impl Overlay {
    /// The placeholders in its values and patches.
    pub fn placeholders(&self) -> Result<Vec<String>, String> {
        let patches: Vec<_> = self.patches.iter().map(Patch::fields).collect();
        placeholder::find([&self.values.0].into_iter().chain(&patches))
    }
}

impl SourceOverlay {
    /// `source` with these fields.
    pub fn over(&self, source: &PackageSource) -> Result<PackageSource, &'static str> {
        const UNFIT: &str = "it can set only fields that the Package's own source has";
        fn set(field: Option<&mut String>, to: Option<&String>) -> Result<(), &'static str> {
            to.map_or(Ok(()), |to| field.map(|field| field.clone_from(to)).ok_or(UNFIT))
        }
        let mut source = source.clone();
        if let Some(over) = &self.git {
            let git = source.git.as_mut().ok_or(UNFIT)?;
            set(Some(&mut git.repository), over.repository.as_ref())?;
            set(Some(&mut git.path), over.path.as_ref())?;
        }
        if let Some(over) = &self.oci {
            set(source.oci.as_mut().map(|oci| &mut oci.reference), Some(&over.reference))?;
        }
        if let Some(over) = &self.helm {
            let helm = source.helm.as_mut().filter(|helm| helm.archive.is_none()).ok_or(UNFIT)?;
            set(helm.chart.as_mut(), over.chart.as_ref())?;
            set(helm.repository.as_mut(), over.repository.as_ref())?;
            set(helm.oci.as_mut(), over.oci.as_ref())?;
            // A version may stand in the reference or beside it. The overlay's wins, wherever it stands.
            let tag = helm.oci.as_deref().and_then(tag_start);
            match (&over.version, tag) {
                (Some(version), _) => {
                    helm.oci.iter_mut().zip(tag).for_each(|(reference, tag)| reference.truncate(tag));
                    helm.version = Some(version.clone());
                }
                (None, Some(_)) if over.oci.is_some() => helm.version = None,
                (None, _) => {}
            }
        }
        Ok(source)
    }
}

/// Where the tag or the digest of `reference` begins.
fn tag_start(reference: &str) -> Option<usize> {
    let last = reference.rfind('/')?;
    reference[last..].find([':', '@']).map(|start| last + start)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn over(source: Value, overlay: Value) -> Result<Value, &'static str> {
        from_value::<SourceOverlay>(overlay).unwrap().over(&from_value(source).unwrap()).map(|it| json!(it))
    }

    #[test]
    fn an_overlays_version_wins_wherever_either_is_written() {
        let [tagged, beside] = [
            json!({"helm": {"oci": "oci://r:5/a:1"}}),
            json!({"helm": {"oci": "oci://r:5/a", "version": "2"}}),
        ];
        assert_eq!(over(tagged.clone(), json!({"helm": {"version": "2"}})), Ok(beside.clone()));
        assert_eq!(over(beside, tagged.clone()), Ok(tagged));
    }

    #[test]
    fn an_overlay_cannot_change_the_kind_of_source() {
        let version = json!({"helm": {"version": "2"}});
        assert!(over(json!({"git": {"repository": "a"}}), version.clone()).is_err());
        assert!(over(json!({"helm": {"archive": ""}}), version).is_err());
        assert!(over(json!({"helm": {"oci": "oci://r/a:1"}}), json!({"helm": {"chart": "b"}})).is_err());
    }
}
