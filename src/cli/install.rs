//! `sower install`.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams},
};
use sower_deliver::{explain, why_unhealthy};

use super::{HubArgs, output};
use crate::{
    input,
    install::{ImageName, Release, Request},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Where a release's build has published its image.
const PUBLISHED: Option<&str> = option_env!("SOWER_IMAGE");

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower install --image registry.example/sower\n  sower install -f values.yaml --set replicas=5 --dry-run"
)]
pub(super) struct Args {
    /// sower's image. Without a tag, that is this program's version [default: the one installed, else the published one]
    #[arg(long)]
    image: Option<ImageName>,
    /// A file of the chart's values, in place of those of the last install; may be repeated, and the last wins
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// A value, over all others; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print what would be installed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The name of the Helm release
    #[arg(long, default_value = "sower", value_name = "NAME", value_parser = super::parse_name)]
    release: String,
    /// How long to wait for the pods
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Go on even if a later version of sower is installed
    #[arg(long)]
    downgrade: bool,
    /// Further flags for `helm upgrade`
    #[arg(last = true, value_name = "FLAG", value_parser = parse_helm_flag)]
    helm: Vec<String>,
}

pub(super) async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<()> {
    let files = (!args.values.is_empty()).then(|| input::package::values(&args.values)).transpose()?;
    let request = Request { files, image: args.image, sets: args.set };
    let (config, client) = hub.reach("hub").await?;
    let release = Release::new(&args.release, hub.helm_flags()).await?;
    let installed = release.installed().await?;
    if let Some(later) =
        installed.as_ref().filter(|installed| installed.is_later_than(VERSION) && !args.downgrade)
    {
        bail!(
            "sower {} is installed, and this program is {VERSION}; use a later one, or add --downgrade",
            later.version
        );
    }
    let values = request.values(installed.as_ref(), VERSION, PUBLISHED).context(
        "no image is published for this build; make one with `sower image REGISTRY/sower --push`, and name it with --image",
    )?;
    let mut flags: Vec<_> = request.sets.iter().map(|set| format!("--set={set}")).chain(args.helm).collect();
    if args.dry_run {
        flags.push("--dry-run=server".to_owned());
        return output::print(&release.apply(&values, &flags).await?);
    }

    let (namespace, address) = (hub.namespace(), config.cluster_url);
    output::note(&match installed {
        Some(installed) => {
            format!("Taking sower from {} to {VERSION} in {namespace} at {address}", installed.version)
        }
        None => format!("Installing sower {VERSION} in {namespace} at {address}"),
    });
    release.apply(&values, &flags).await?;
    await_pods(&client, namespace, &args.release, args.timeout).await?;
    let elsewhere = match hub.is_current_context() {
        true => "",
        false => {
            "\nGive sower and kubectl the same --context and --kubeconfig there, or they use your current context.\n"
        }
    };
    output::print(&format!("sower is ready. {}\n{elsewhere}", release.notes().await?))
}

/// With these, helm would act on another release than the one that sower has checked and waits for.
fn parse_helm_flag(flag: &str) -> Result<String, &'static str> {
    match ["--kube", "--namespace", "-n", "--dry-run"].iter().any(|own| flag.starts_with(own)) {
        true => Err("use sower's own --kubeconfig, --context, --namespace or --dry-run, before the --"),
        false => Ok(flag.to_owned()),
    }
}

/// Waits until the release's Deployment is rolled out, and says what for as that changes.
async fn await_pods(
    client: &Client,
    namespace: &str,
    release: &str,
    timeout: Duration,
) -> anyhow::Result<()> {
    let deployments = Api::<DynamicObject>::namespaced_with(
        client.clone(),
        namespace,
        &ApiResource::erase::<Deployment>(&()),
    );
    let own = ListParams::default()
        .labels(&format!("app.kubernetes.io/name=sower,app.kubernetes.io/instance={release}"));
    let (begun, mut said) = (Instant::now(), String::new());
    loop {
        let why = match deployments.list(&own).await.map(|list| list.items.into_iter().next()) {
            Ok(Some(deployment)) => why_unhealthy(client, &deployment).await,
            Ok(None) => Some("its Deployment is not there".to_owned()),
            Err(error) => Some(explain(&error)),
        };
        let Some(why) = why.map(|why| output::plain(&why)) else { return Ok(()) };
        if begun.elapsed() >= timeout {
            let timeout = humantime::format_duration(timeout);
            bail!(
                "sower is not ready after {timeout}: {why}. The release stays; correct it, and run this again"
            );
        }
        if why != said {
            output::note(&format!("Waiting: {why}"));
            said = why;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
