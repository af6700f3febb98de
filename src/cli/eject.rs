//! `sower eject`.

use std::time::Duration;

use anyhow::{anyhow, bail};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use sower_plan::summary;
use sower_proto::{Installation, MetaExt, Seed, names};
use tokio::time::{Instant, sleep};

use super::{
    HubArgs, hub,
    output::{self, Report, plain},
};

#[derive(clap::Args)]
#[command(
    after_help = "Nothing is deleted or restarted. A chart becomes a Helm release of the same name.\n\n\
    Examples:\n  sower eject eu-1 ingress\n  sower eject eu-1"
)]
pub(super) struct Args {
    /// The Seed's name
    #[arg(value_parser = super::parse_name, add = super::complete::seeds())]
    seed: String,
    /// The add-on, as NAME or NAMESPACE/NAME [default: all, and the seed gets no new one]
    #[arg(add = super::complete::packages())]
    name: Option<String>,
    /// How long to wait before failing; it is still ejected once the seed answers
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Print what would be ejected, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Report,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let client = hub.connect().await?;
    let seed = hub::seed(&Api::all(client.clone()), &args.seed).await?;
    if seed.is_leaving() {
        bail!(
            "Seed {} is being deleted or is detached; `sower seed remove --orphan` leaves its add-ons in place",
            args.seed
        );
    }
    let mut chosen = choose(args, &client).await?;
    if !args.dry_run {
        if args.name.is_none() {
            hub::annotate(&Api::all(client.clone()), &seed, names::EJECT_ANNOTATION, "true").await?;
        }
        eject(args, &client, &mut chosen).await?;
    }
    let (name, fate) = (&args.seed, if args.dry_run { "would be ejected" } else { "is ejected" });
    let mut lines: Vec<_> = chosen
        .iter()
        .map(|installation| format!("{} {fate} from Seed {name}", installation.spec.place()))
        .collect();
    lines.extend(args.name.is_none().then(|| format!("Seed {name} {fate}, and gets no new add-on")));
    lines.extend((!args.dry_run).then(|| {
        let add_on = args.name.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
        format!(
            "`helm list` shows the charts now; `sower confirm --seed {name} --take-back{add_on}` undoes this"
        )
    }));
    let each = |installation: &Installation| json!({"installation": installation.name_any(), "namespace": installation.spec.namespace, "name": installation.spec.name});
    let report =
        json!({"seed": name, "ejected": chosen.iter().map(each).collect::<Vec<_>>(), "dryRun": args.dry_run});
    output::print(&args.format.either(&lines.join("\n"), &report))
}

async fn choose(args: &Args, client: &Client) -> anyhow::Result<Vec<Installation>> {
    let mut all = hub::installations_for(client, &args.seed).await?;
    // A reporter is of no use without sower, and goes with its Seed.
    all.retain(|installation| {
        installation.spec.wanted().is_some_and(|it| !it.is_reporter()) && !installation.metadata.is_deleting()
    });
    match &args.name {
        Some(name) => hub::called(all, &args.seed, name),
        None => Ok(all),
    }
}

/// Asks for it, and waits. `chosen` gains those that are made meanwhile.
async fn eject(args: &Args, client: &Client, chosen: &mut Vec<Installation>) -> anyhow::Result<()> {
    let (api, begun) = (Api::<Installation>::all(client.clone()), Instant::now());
    let mut open = chosen.clone();
    loop {
        for it in
            open.iter().filter(|installation| !names::is_set(&installation.metadata, names::EJECT_ANNOTATION))
        {
            hub::annotate_all(
                &api,
                it,
                json!({names::EJECT_ANNOTATION: "true", names::CONFIRMED_ANNOTATION: null}),
            )
            .await?;
        }
        let is_chosen = |installation: &Installation| {
            chosen.iter().any(|other| other.name_any() == installation.name_any())
        };
        // One that nothing wants goes from the hub as soon as it is ejected.
        open = match args.name {
            None => choose(args, client).await?,
            Some(_) => {
                hub::installations_for(client, &args.seed).await?.into_iter().filter(is_chosen).collect()
            }
        };
        let new: Vec<_> = open.iter().filter(|installation| !is_chosen(installation)).cloned().collect();
        chosen.extend(new);
        open.retain(|it| !it.is_ejected());
        match open.first() {
            None => return Ok(()),
            Some(first) if begun.elapsed() >= args.timeout => return Err(unfinished(first, client).await),
            Some(_) => sleep(Duration::from_millis(250)).await,
        }
    }
}

async fn unfinished(installation: &Installation, client: &Client) -> anyhow::Error {
    let seed = Api::<Seed>::all(client.clone()).get(&installation.spec.seed_name).await;
    let why = seed
        .ok()
        .and_then(|seed| summary::out_of_reach(&seed))
        .unwrap_or_else(|| summary::installation(installation));
    let place = installation.spec.place();
    anyhow!(
        "{place} is not ejected yet ({}); it will be once sower can, so do not use helm on it before that",
        plain(&why.message)
    )
}
