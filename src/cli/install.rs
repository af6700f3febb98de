//! `sower install`.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
};
use sower_deliver::{explain, why_unhealthy};

use serde_json::{Value, json};
use sower_proto::Repository;

use super::{HubArgs, output, repository};
use crate::{
    input,
    install::{ImageName, Release, Request},
    offline,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Where a release's build has published its image.
const PUBLISHED: Option<&str> = option_env!("SOWER_IMAGE");

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower install --image registry.example/sower\n  sower install -f values.yaml --set replicas=5 --dry-run\n  sower install --repository https://git.example/platform.git --path fleet"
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
    #[command(flatten, next_help_heading = "Following Git")]
    git: Git,
}

#[derive(clap::Args)]
struct Git {
    /// The URL of a Git repository that the hub's own objects come from
    #[arg(long, value_name = "URL", requires = "path")]
    repository: Option<String>,
    /// The folder there that has them. What is taken out of it later is pruned
    #[arg(long, value_name = "DIR", requires = "repository")]
    path: Option<String>,
    /// The branch to follow [default: the repository's own default]
    #[arg(long, value_name = "NAME", requires = "repository")]
    branch: Option<String>,
    /// The name of the Repository, which Packages refer to [default: the last part of the URL]
    #[arg(long, value_name = "NAME", requires = "repository", value_parser = super::parse_name)]
    repository_name: Option<String>,
    /// A Secret in sower's namespace with the login
    #[arg(long, value_name = "NAME", requires = "repository")]
    secret_name: Option<String>,
    /// A Secret there with a certificate authority in ca.crt
    #[arg(long, value_name = "NAME", requires = "repository")]
    ca_secret: Option<String>,
    /// Allow an http:// URL
    #[arg(long, requires = "repository")]
    plain_http: bool,
}

impl Git {
    /// The name of the Repository to apply, and the Repository.
    fn object(&self) -> anyhow::Result<Option<(String, Value)>> {
        let Some(url) = &self.repository else { return Ok(None) };
        let last =
            url.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default().trim_end_matches(".git");
        let name = self.repository_name.clone().unwrap_or_else(|| last.to_lowercase().replace('_', "-"));
        let spec = json!({
            "url": url, "ref": {"branch": self.branch}, "secretName": self.secret_name, "caSecret": self.ca_secret,
            "plainHttp": self.plain_http.then_some(true), "sync": {"path": self.path, "prune": true},
        });
        let mut object = json!({"apiVersion": offline::API_VERSION, "kind": "Repository", "metadata": {"name": name}, "spec": spec});
        offline::check(&mut object).map_err(|why| match why.split(' ').next() {
            // Not quoted: it may have a password in it.
            Some("spec.url") => anyhow!(
                "--repository must be https://HOST/PATH or USER@HOST:PATH; a login goes in --secret-name"
            ),
            Some("metadata.name") => {
                anyhow!("the URL gives no name for the Repository; choose one with --repository-name")
            }
            _ => anyhow!("the Repository: {why}"),
        })?;
        Ok(Some((name, object)))
    }
}

/// Applies the Repository, and gives what it says of its first commit.
async fn follow(client: &Client, name: &str, object: &Value, timeout: Duration) -> anyhow::Result<String> {
    let (api, params) = (Api::<Repository>::all(client.clone()), PatchParams::apply("sower-install").force());
    let applied = api.patch(name, &params, &Patch::Apply(object)).await;
    applied.map_err(|error| {
        anyhow!("sower is ready, but Repository {name} cannot be applied: {}", explain(&error))
    })?;
    let found = repository::poll(client.clone(), name, timeout).await;
    Ok(repository::says(&found.context("sower is ready, and keeps trying")?) + "\n")
}

pub(super) async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<()> {
    let files = (!args.values.is_empty()).then(|| input::package::values(&args.values)).transpose()?;
    let repository = args.git.object()?;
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
        let more = repository.map(|(_, object)| serde_saphyr::to_string(&object)).transpose()?;
        let more = more.map(|yaml| format!("---\n{yaml}")).unwrap_or_default();
        return output::print(&(release.apply(&values, &flags).await? + &more));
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
    let follows = match &repository {
        Some((name, object)) => follow(&client, name, object, args.timeout).await?,
        None => String::new(),
    };
    let elsewhere = match hub.is_current_context() {
        true => "",
        false => {
            "\nGive sower and kubectl the same --context and --kubeconfig there, or they use your current context.\n"
        }
    };
    output::print(&format!("sower is ready. {}\n{elsewhere}{follows}", release.notes().await?))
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
