//! `sower package`.

mod update;

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use serde_json::{Value, json};
use sower_deliver::{fetch::has_version, revision};
use sower_proto::{
    Access, Adopt, GitSource, HelmSource, OciSource, Package, PackageSource, PackageSpec, Period, Policies,
};

use super::{
    HubArgs,
    output::{self, Objects},
};
use crate::input;

/// kubectl's client-side apply copies the object into an annotation, and annotations hold this much.
const LARGEST_ANNOTATION: usize = 256 << 10;
/// etcd takes 1.5 MiB by default. The rest is for metadata and status.
const LARGEST_OBJECT: usize = 1300 << 10;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower package dns external-dns-1.21.1.tgz -f values.yaml | kubectl apply --server-side -f -\n  sower package --update dns.yaml external-dns-1.22.0.tgz\n  sower package --update ingress.yaml --version 4.12.0"
)]
pub(super) struct Args {
    /// The name of the Package; with --update, only if the file has several
    #[arg(required_unless_present_any = ["update", "agent"])]
    name: Option<String>,
    /// A chart's folder or .tgz file, a file or folder of manifests, - for standard input,
    /// oci://HOST/PATH:TAG, or the URL of a chart repository
    #[arg(required_unless_present_any = ["update", "agent"])]
    source: Option<PathBuf>,
    /// Change the source of the Package in this file, and keep the rest of it as it is written
    #[arg(long, value_name = "FILE", conflicts_with_all = ["values", "target_namespace", "adopt", "depends_on", "output"])]
    update: Option<PathBuf>,
    /// Print the Package, and a Configuration, that upgrade the seeds' agents to this image
    #[arg(long, value_name = "IMAGE", conflicts_with_all = ["name", "update", "repository", "values", "target_namespace", "adopt", "depends_on", "Remote"])]
    agent: Option<String>,
    /// The source is a folder in this Repository on the hub, which the Package then follows
    #[arg(long, value_name = "NAME", value_parser = super::parse_name, conflicts_with = "Remote")]
    repository: Option<String>,
    /// A file of Helm values; may be repeated, and the last wins
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The namespace to install into [default: each seed's sower namespace]
    #[arg(long, value_name = "NAME", value_parser = parse_target)]
    target_namespace: Option<String>,
    /// Whether to take over objects, or a Helm release, that are already there
    #[arg(long, value_name = "WHEN", default_value = "Never", value_parser = parse_adopt)]
    adopt: Adopt,
    /// The name of an Installation that must be healthy first; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = super::parse_name)]
    depends_on: Vec<String>,
    #[command(flatten)]
    format: Objects,
    #[command(flatten, next_help_heading = "Registries and repositories")]
    remote: Remote,
}

#[derive(clap::Args, Default, PartialEq)]
struct Remote {
    /// The chart's name in the repository [default: the Package's name]
    #[arg(long, value_name = "NAME")]
    chart: Option<String>,
    /// The chart's version, or a range such as '>=1.2 <2'
    #[arg(long)]
    version: Option<String>,
    /// How often to look for something newer [default: 10m for a range, else never]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| Period::try_from(text.to_owned()))]
    interval: Option<Period>,
    /// The OCI artifact holds plain manifests, not a chart
    #[arg(long)]
    manifests: bool,
    /// A Secret on the hub with the login
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,
    /// A Secret on the hub with a certificate authority in ca.crt
    #[arg(long, value_name = "NAME")]
    ca_secret: Option<String>,
    /// Speak to the registry without TLS
    #[arg(long)]
    plain_http: bool,
}

impl Remote {
    /// The source that `address` names, or `None` for a local path. The hub fetches it, not this command.
    fn source(self, package: &str, address: &str) -> anyhow::Result<Option<PackageSource>> {
        let is_unset = self == Self::default();
        let Self { chart, version, interval, manifests, pull_secret, ca_secret, plain_http } = self;
        let access = Access { pull_secret, ca_secret, plain_http, interval, verify: None };
        let mut source = PackageSource::default();
        match (address.split_once("://"), &chart, &version, manifests) {
            (None, ..) if is_unset => return Ok(None),
            (None, ..) => {
                bail!("{address} is a local path, and the flags for registries and repositories do not apply")
            }
            (Some(("oci", reference)), None, None, true) => {
                source.oci = Some(OciSource { reference: reference.to_owned(), layer: None, access });
            }
            (Some(("oci", reference)), None, _, false) if version.is_none() || !has_version(reference) => {
                source.helm = Some(HelmSource {
                    oci: Some(address.to_owned()),
                    version,
                    access,
                    ..HelmSource::default()
                });
            }
            (Some(("oci", _)), ..) => {
                bail!(
                    "write the chart and version in the reference, as oci://HOST/PATH:VERSION, or oci://HOST/PATH with --version"
                )
            }
            (Some(("http" | "https", _)), _, Some(_), false) => {
                let repository = Some(address.to_owned());
                let chart = chart.or_else(|| Some(package.to_owned()));
                source.helm =
                    Some(HelmSource { repository, chart, version, access, ..HelmSource::default() });
            }
            _ => bail!(
                "a URL must be that of a chart repository, with --version; download any other file first"
            ),
        }
        Ok(Some(source))
    }
}

pub(super) fn run(args: Args, hub: &HubArgs) -> anyhow::Result<()> {
    let Args {
        name,
        source,
        update,
        agent,
        repository,
        values,
        target_namespace,
        adopt,
        depends_on,
        format,
        remote,
    } = args;
    if let Some(image) = agent {
        return format.print(&crate::join::to_upgrade(&image)?);
    }
    if let Some(file) = update {
        // A lone word is the source, but `--version` goes only with a URL.
        let is_name = remote.version.is_some() && name.as_ref().is_some_and(|it| !it.contains("://"));
        let (name, source) =
            if source.is_some() || is_name { (name, source) } else { (None, name.map(PathBuf::from)) };
        return update::run(&file, name.as_deref(), source, repository, remote, hub.namespace());
    }
    let (name, source) = (name.unwrap_or_default(), source.unwrap_or_default());
    if let Err(why) = super::parse_name(&name) {
        return Err(super::Exit(2, format!("invalid value {name:?} for <NAME>: {why}")).into());
    }
    if hub.namespace.is_some() && target_namespace.is_none() {
        output::note("note: --namespace is sower's own on the hub; --target-namespace says where to install");
    }
    let spec = PackageSpec {
        source: read_source(&name, &source, repository, remote)?,
        depends_on,
        namespace: target_namespace,
        values: input::package::values(&values)?.with_nulls_spelt_out(),
        policies: Policies { adopt, ..Policies::default() },
        ..PackageSpec::default()
    };
    let mut package = Package::new(&name, spec);
    let mut objects = check(&mut package, &source, hub.namespace())?;
    objects.push(json!(package));
    format.print(&objects)
}

fn read_source(
    name: &str,
    source: &Path,
    repository: Option<String>,
    remote: Remote,
) -> anyhow::Result<PackageSource> {
    let path = source.to_string_lossy().into_owned();
    match repository {
        Some(repository) => Ok(PackageSource {
            git: Some(GitSource { repository, path, ..GitSource::default() }),
            ..PackageSource::default()
        }),
        None => remote.source(name, &path)?.map_or_else(|| input::package::source(source), Ok),
    }
}

/// Refuses what a hub would. If `package` is too large, what it has read from `source` moves to the Secrets that this gives.
fn check(package: &mut Package, source: &Path, sower_ns: &str) -> anyhow::Result<Vec<Value>> {
    let (name, mut objects) = (package.metadata.name.clone().unwrap_or_default(), Vec::new());
    if package.spec.source.is_inline() {
        let refused = |why| anyhow!("cannot package {}: {why}", source.display());
        revision::inspect(&name, package.spec.clone()).map_err(refused)?;
        if serde_json::to_vec(&package)?.len() >= LARGEST_OBJECT {
            objects = crate::input::package::move_to_chunks(&name, &mut package.spec.source, sower_ns)
                .map_err(refused)?;
            output::note(&format!(
                "note: this Package is large, and comes with Secrets for {sower_ns}; they need `kubectl apply --server-side`"
            ));
        }
    }
    match serde_json::to_vec(&package)?.len() {
        size @ LARGEST_OBJECT.. => {
            bail!(
                "the Package would be {} KiB, and a hub stores at most {}; split it",
                size >> 10,
                LARGEST_OBJECT >> 10
            )
        }
        LARGEST_ANNOTATION.. => {
            output::note("note: this Package is large; it needs `kubectl apply --server-side`");
        }
        _ => {}
    }
    Ok(objects)
}

fn parse_adopt(text: &str) -> Result<Adopt, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "use Never, IfUnchanged or Always")
}

fn parse_target(text: &str) -> Result<String, &'static str> {
    // With a placeholder in it, only a seed can tell.
    if text.contains("${seed.") { Ok(text.to_owned()) } else { super::parse_namespace(text) }
}
