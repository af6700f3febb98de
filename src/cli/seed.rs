//! `sower seed`.

use std::path::PathBuf;

use serde_json::json;
use sower_proto::names;

use super::{
    HubArgs,
    output::{self, Format, Objects},
    retire,
};
use crate::{input, register::NewSeed};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a Seed, and a Secret with its kubeconfig
    #[command(after_help = "Example:\n  sower seed add eu-1 --from eu-1.kubeconfig --label env=prod")]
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
    #[arg(long, value_name = "KUBECONFIG")]
    from: PathBuf,
    /// The context in it [default: its current one]
    #[arg(long, value_name = "NAME")]
    from_context: Option<String>,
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
    let Add { name, from, from_context, labels, seed_namespace, dry_run, format } = add;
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

fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    names::check_label(key, value).map(|()| (key.to_owned(), value.to_owned()))
}
