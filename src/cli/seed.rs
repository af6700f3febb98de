//! `sower seed`.

use std::{fs::OpenOptions, io::Write, os::unix::fs::OpenOptionsExt, path::PathBuf, time::Duration};

use anyhow::Context;
use serde_json::json;
use sower_proto::names;

use super::{
    HubArgs,
    output::{self, Format, Objects},
    retire,
};
use crate::{input, join::Invitation, register::NewSeed};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a Seed, with a Secret for its kubeconfig or a token for its agent
    #[command(
        after_help = "Examples:\n  sower seed add eu-1 --from eu-1.kubeconfig --label env=prod\n  sower seed add edge-1 --agent | kubectl --context edge-1 apply -f -"
    )]
    Add(Add),
    /// Delete a Seed and the Secret that `seed add` made, and wait until its add-ons are uninstalled
    #[command(after_help = "Examples:\n  sower seed remove eu-1\n  sower seed remove eu-1 --orphan")]
    Remove(retire::Args),
}

#[derive(clap::Args)]
pub(super) struct Add {
    /// The name of the Seed, and of its Secret
    #[arg(value_parser = super::parse_name)]
    name: String,
    /// The cluster's kubeconfig, or - for standard input
    #[arg(long, value_name = "KUBECONFIG", required_unless_present = "agent")]
    from: Option<PathBuf>,
    /// The context in it [default: its current one]
    #[arg(long, value_name = "NAME")]
    from_context: Option<String>,
    /// Have the cluster dial the hub, and print the manifests of its agent, with a token for one use
    #[arg(long, conflicts_with_all = ["from", "from_context", "dry_run"])]
    agent: bool,
    /// Write only the hub's address, its authority's hash and the token, for `sower agent`
    #[arg(long, value_name = "FILE", requires = "agent", conflicts_with = "from")]
    join_file: Option<PathBuf>,
    /// How long the token may be used
    #[arg(long, value_name = "TIME", default_value = "1h", conflicts_with = "from", value_parser = humantime::parse_duration)]
    expires_in: Duration,
    /// A label for the Seed; may be repeated
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = parse_label)]
    labels: Vec<(String, String)>,
    /// sower's namespace on that cluster
    #[arg(long, default_value = names::DEFAULT_NAMESPACE, value_name = "NAME", value_parser = super::parse_namespace)]
    seed_namespace: String,
    /// Print the objects, credentials included, and create nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Objects,
}

pub(super) async fn run(command: Command, hub: &HubArgs) -> anyhow::Result<()> {
    match command {
        Command::Add(args) => add(args, hub).await,
        Command::Remove(args) => retire::run(&args, hub).await,
    }
}

async fn add(add: Add, hub: &HubArgs) -> anyhow::Result<()> {
    let Some(from) = add.from.clone() else { return invite(add, hub).await };
    let Add { name, from_context, labels, seed_namespace, dry_run, format, .. } = add;
    let kubeconfig = input::kubeconfig::for_seed(&from, from_context.as_deref())?;
    let labels = labels.into_iter().collect();
    let new = NewSeed::new(&name, labels, kubeconfig, hub.namespace(), &seed_namespace);
    if dry_run {
        return format.print(&[json!(new.secret), json!(new.seed)]);
    }
    match (new.create(&hub.connect().await?).await?, format.output) {
        (_, Format::Json) => format.print(&[new.seed]),
        (true, _) => output::print(&format!("Seed {name} added; `sower status` shows how it is doing\n")),
        (false, _) => output::print(&format!("Seed {name} was already there\n")),
    }
}

async fn invite(
    Add { name, labels, seed_namespace, join_file, expires_in, format, .. }: Add,
    hub: &HubArgs,
) -> anyhow::Result<()> {
    let client = hub.connect().await?;
    let mut invitation =
        Invitation::new(&client, hub.namespace(), &name, labels.into_iter().collect(), &seed_namespace)
            .await?;
    // First, so that a path that is wrong changes nothing on the hub.
    if let Some(path) = &join_file {
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
        file.and_then(|mut file| writeln!(file, "{:#}", json!(invitation.file)))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let manifests = join_file.is_none().then(|| invitation.as_pod()).transpose()?;
    invitation.issue(&client, hub.namespace(), expires_in).await?;
    let (url, lasts) = (&invitation.file.url, humantime::format_duration(expires_in));
    output::note(&format!(
        "Seed {name} waits for its agent, which must be able to reach {url}. The token serves once, within {lasts}."
    ));
    if invitation.seed.spec.agent.is_none() {
        output::note("The agent does nothing until the Seed has `agent: {}` in place of its kubeconfig.");
    }
    manifests.map_or(Ok(()), |manifests| format.print(&manifests))
}

fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    names::check_label(key, value).map(|()| (key.to_owned(), value.to_owned()))
}
