//! Turns a package into objects.

pub mod chart;
mod helm;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use sower_proto::{
    PackageSource, PackageSpec, Release, Values,
    placeholder::{self, Placeholder},
};

pub use self::helm::Helm;
use crate::{Capabilities, Failure, Manifest, Owner, off_thread, yaml};

/// The objects of one release on one seed.
#[derive(Clone, Debug, Default)]
pub struct Rendered {
    pub(crate) manifests: Vec<Manifest>,
    /// How many Helm hooks were left out.
    pub(crate) hooks: usize,
}

/// What a sound package holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inspected {
    /// A few words, such as "chart grafana 10.5.15".
    pub summary: String,
    /// The placeholders in its manifests or values.
    pub placeholders: Vec<String>,
}

/// Checks all that can be checked of a package without a seed.
pub fn inspect(package: &PackageSpec) -> Result<Inspected, String> {
    let (summary, objects) = match &package.source {
        PackageSource { helm: Some(helm), manifests: None } => {
            let chart =
                chart::describe(&archive(&helm.archive)?).map_err(|why| format!("helm.archive: {why}"))?;
            (format!("chart {chart}"), vec![package.values.0.clone()])
        }
        PackageSource { helm: None, manifests: Some(text) } => {
            let objects = yaml::objects(text).map_err(|why| format!("manifests: {why}"))?;
            match objects.len() {
                _ if !package.values.is_empty() => {
                    return Err("plain manifests take no values; remove them".into());
                }
                // More likely a failed pipeline than a wish to delete everything that the package had.
                0 => return Err("manifests: there is no object in them".into()),
                1 => ("1 manifest".to_owned(), objects),
                count => (format!("{count} manifests"), objects),
            }
        }
        _ => return Err("give exactly one of manifests and helm".into()),
    };
    Ok(Inspected { summary, placeholders: placeholder::find(&objects)? })
}

/// Renders `package` as `release`, for `owner` on a cluster with `capabilities`.
pub async fn render(
    helm: &Helm,
    package: &PackageSpec,
    release: &Release,
    owner: &Owner,
    capabilities: &Capabilities,
) -> Result<Rendered, Failure> {
    let failed = |why: String| render_failed(release, &why);
    let Some(chart) = &package.source.helm else {
        let (text, substitutions) =
            (package.source.manifests.clone().unwrap_or_default(), release.substitutions.clone());
        return off_thread(move || from_manifests(&text, &substitutions)).await.map_err(failed);
    };
    let values =
        [expand(&package.values.0, &release.substitutions).map_err(failed)?, release.values.0.clone()];
    let archive = archive(&chart.archive).map_err(failed)?;
    let output =
        helm.template(&archive, &values.map(Value::Object), owner, capabilities).await?.map_err(failed)?;
    off_thread(move || from_chart(&output)).await.map_err(failed)
}

fn from_manifests(text: &str, substitutions: &Values) -> Result<Rendered, String> {
    let objects = yaml::objects(text)?;
    let manifests = objects.iter().map(|object| Manifest::new(expand(object, substitutions)?));
    Ok(Rendered { manifests: manifests.collect::<Result<_, _>>()?, hooks: 0 })
}

fn from_chart(output: &str) -> Result<Rendered, String> {
    let mut rendered = Rendered::default();
    for object in yaml::objects(output)? {
        if object["metadata"]["annotations"].get("helm.sh/hook").is_some() {
            rendered.hooks += 1;
        } else {
            rendered.manifests.push(Manifest::new(object)?);
        }
    }
    Ok(rendered)
}

fn expand(object: &yaml::Object, substitutions: &Values) -> Result<yaml::Object, String> {
    placeholder::expand(object, &mut |placeholder: &Placeholder<'_>| {
        let value = substitutions.0.get(placeholder.text).cloned();
        value.ok_or_else(|| format!("the release gives no value for {}", placeholder.text))
    })
}

fn render_failed(release: &Release, why: &str) -> Failure {
    let package = &release.package;
    Failure::stalled(
        "RenderFailed",
        format!("Package {package} does not render: {why}; correct it or its values"),
    )
}

fn archive(encoded: &str) -> Result<Vec<u8>, String> {
    let compact: String = encoded.split_whitespace().collect();
    BASE64_STANDARD
        .decode(compact)
        .map_err(|_| "helm.archive is not base64; `sower package` makes it".to_owned())
}
