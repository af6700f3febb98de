//! `sower confirm`.

use kube::{Api, ResourceExt};
use serde_json::json;
use sower_proto::{Reason, names};

use super::{
    HubArgs, hub,
    moves::{self, Left},
    output::{self, Report},
    removals,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["package", "seed"]).required(true).multiple(true))]
#[command(after_help = "Examples:\n  sower confirm ingress\n  sower confirm --seed eu-1")]
pub(super) struct Args {
    /// Let this Package be uninstalled where its removal is held; with --seed, only there
    #[arg(value_parser = super::parse_name, conflicts_with = "consumer")]
    package: Option<String>,
    /// The Seed's name. After a move, that is the old one
    #[arg(long, value_name = "NAME", value_parser = super::parse_name)]
    seed: Option<String>,
    /// Let only this consumer's objects go, even if no other seed has them; may be repeated
    #[arg(long, value_name = "KIND/[NAMESPACE/]NAME")]
    consumer: Vec<String>,
    /// Print what would be confirmed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Report,
}

fn path(consumer: &Reason) -> String {
    consumer.to_string().replacen(' ', "/", 1).to_lowercase()
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (Args { package, seed, consumer: named, dry_run, format }, client) = (args, hub.connect().await?);
    let (None, Some(name)) = (package, seed) else {
        let (mut lines, removals) =
            removals::confirm(&client, package.as_deref(), seed.as_deref(), *dry_run).await?;
        lines.extend(
            lines.is_empty().then(|| {
                format!("Package {} has nothing to confirm", package.as_deref().unwrap_or_default())
            }),
        );
        let report = json!({"package": package, "seed": seed, "removals": removals, "dryRun": dry_run});
        return output::print(&format.either(&lines.join("\n"), &report));
    };
    let seeds = Api::all(client.clone());
    let seed = hub::seed(&seeds, name).await?;
    let stranger = seed.status.as_ref().and_then(|status| status.found_cluster_id.as_deref());
    // The ID ties the confirmation to what was reported, so that it cannot release anything later.
    let id = stranger.or(seed.detached()).filter(|_| named.is_empty());
    let (mut lines, mut objects) = (Vec::new(), Vec::new());
    let dry = if *dry_run { " (dry run)" } else { "" };
    // One thing at a time: whoever accepts a cluster has not agreed to delete anything.
    if let Some(id) = id {
        if !dry_run {
            hub::annotate(&seeds, &seed, names::CONFIRMED_ANNOTATION, id).await?;
        }
        lines.push(match stranger {
            Some(_) => {
                format!("Seed {name} now stands for the cluster {id}; the one before is left as it is{dry}")
            }
            None => format!("Seed {name} is attached again{dry}"),
        });
    } else {
        let mut left = moves::left_on(&client, &seed, hub.namespace()).await?;
        if let Some(unknown) =
            named.iter().find(|it| left.iter().all(|left| !path(&left.consumer).eq_ignore_ascii_case(it)))
        {
            anyhow::bail!(
                "{unknown} has left nothing on Seed {name}; without --consumer, --dry-run lists those that have"
            );
        }
        left.retain(|left| {
            named.is_empty() || named.iter().any(|it| path(&left.consumer).eq_ignore_ascii_case(it))
        });
        for Left { object, consumer, confirmation, risk } in left {
            let risk = risk.filter(|_| named.is_empty());
            if !dry_run && risk.is_none() {
                hub::annotate(&Api::all(client.clone()), &*object, names::LEFT_ANNOTATION, &*confirmation)
                    .await?;
            }
            let fate = risk.map_or_else(
                || format!("is removed{dry}"),
                |risk| format!("stays, as {risk}; to remove it, add --consumer {}", path(&consumer)),
            );
            lines.push(format!(
                "{consumer} has left Seed {name}; its Installation {} {fate}",
                object.name_any()
            ));
            objects
                .push(json!({"consumer": consumer, "installation": object.name_any(), "staysBecause": risk}));
        }
    }
    let mut removals = Vec::new();
    if lines.is_empty() {
        (lines, removals) = removals::confirm(&client, None, Some(name), *dry_run).await?;
    }
    lines.extend(lines.is_empty().then(|| format!("Seed {name} has nothing to confirm")));
    let report =
        json!({"seed": name, "confirmed": id, "objects": objects, "removals": removals, "dryRun": dry_run});
    output::print(&format.either(&lines.join("\n"), &report))
}
