//! `sower package`.

use std::path::PathBuf;

use anyhow::{anyhow, bail};
use sower_deliver::render::inspect;
use sower_proto::{Package, PackageSpec};

use super::{
    HubArgs,
    output::{self, Objects},
};
use crate::input;

/// kubectl's client-side apply copies the object into an annotation, and annotations hold this much.
const LARGEST_ANNOTATION: usize = 256 << 10;
/// etcd takes 1.5 MiB by default. The rest is for metadata and status.
const LARGEST_OBJECT: usize = 1400 << 10;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  sower package dns external-dns-1.21.1.tgz -f values.yaml | kubectl apply --server-side -f -"
)]
pub(super) struct Args {
    /// The name of the Package
    #[arg(value_parser = super::parse_name)]
    name: String,
    /// A chart's folder or .tgz file, a file or folder of manifests, or - for standard input
    source: PathBuf,
    /// A file of Helm values; may be repeated, and the last wins
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The namespace to install into [default: each seed's sower namespace]
    #[arg(long, value_name = "NAME", value_parser = parse_target)]
    target_namespace: Option<String>,
    #[command(flatten)]
    format: Objects,
}

pub(super) fn run(args: Args, hub: &HubArgs) -> anyhow::Result<()> {
    let Args { name, source, values, target_namespace, format } = args;
    if hub.namespace.is_some() && target_namespace.is_none() {
        output::note("note: --namespace is sower's own on the hub; --target-namespace says where to install");
    }
    let spec = PackageSpec {
        source: input::package::source(&source)?,
        namespace: target_namespace,
        values: input::package::values(&values)?,
    };
    inspect(&spec).map_err(|why| anyhow!("cannot package {}: {why}", source.display()))?;

    let package = Package::new(&name, spec);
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
    format.print(&[package])
}

fn parse_target(text: &str) -> Result<String, &'static str> {
    // With a placeholder in it, only a seed can tell.
    if text.contains("${seed.") { Ok(text.to_owned()) } else { super::parse_namespace(text) }
}
