//! `sower confirm`.

use kube::{Api, ResourceExt};
use serde_json::{Map, Value, json};
use sower_proto::{OrderRecord, Package, Reason, Seed, names};

use super::{
    HubArgs, complete, hub,
    moves::{self, Left},
    orders,
    output::{self, Report},
    recovery::{Done, Recovery},
    removals,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["package", "seed"]).required(true).multiple(true))]
#[command(
    after_help = "Examples:\n  sower confirm ingress\n  sower confirm --seed eu-1\n  sower confirm --seed eu-1 --uninstall --dry-run\n  sower confirm --seed eu-1 --take-back ingress"
)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub(super) struct Args {
    /// Let this Package be uninstalled where its removal is held; with --seed, only there
    #[arg(value_parser = super::parse_name, conflicts_with = "consumer", add = complete::packages())]
    package: Option<String>,
    /// The Seed's name. Alone, it uninstalls nothing: it attaches the cluster again, accepts a new one, or gives add-ons the hub's release
    #[arg(long, value_name = "NAME", value_parser = super::parse_name, add = complete::seeds())]
    seed: Option<String>,
    /// Uninstall what waits for that on the seed: what consumers have left there, held removals and orphans
    #[arg(long, requires = "seed", conflicts_with_all = ["keep_orphans", "take_back"])]
    uninstall: bool,
    /// Let only this consumer's objects go, even if no other seed has them; may be repeated
    #[arg(long, value_name = "KIND/[NAMESPACE/]NAME")]
    consumer: Vec<String>,
    /// Leave the seed's orphans in place, and stop reporting them
    #[arg(long, conflicts_with_all = ["package", "consumer"])]
    keep_orphans: bool,
    /// Only give these ejected add-ons back to sower, or without a name all
    #[arg(long, value_name = "NAME", num_args = 0.., conflicts_with_all = ["package", "consumer", "keep_orphans"])]
    take_back: Option<Vec<String>>,
    /// Print what would be confirmed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: orders::Reason,
    #[command(flatten)]
    format: Report,
}

fn path(consumer: &Reason) -> String {
    consumer.to_string().replacen(' ', "/", 1).to_lowercase()
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (Args { package, seed, dry_run, format, .. }, client) = (args, hub.connect().await?);
    let (None, Some(name)) = (package, seed) else {
        let (mut lines, removals) =
            removals::confirm(&client, package.as_deref(), seed.as_deref(), *dry_run).await?;
        lines.extend(
            lines.is_empty().then(|| {
                format!("Package {} has nothing to confirm", package.as_deref().unwrap_or_default())
            }),
        );
        if !dry_run && !removals.is_empty() {
            let mut order = args.reason.order(&client, "confirm").await;
            (order.seed, order.detail) = (seed.clone(), format!("removals: {}", removals.len()));
            orders::note_afterwards::<Package>(&client, package.as_deref().unwrap_or_default(), &order).await;
        }
        let report = json!({"package": package, "seed": seed, "removals": removals, "dryRun": dry_run});
        return output::print(&format.either(&lines.join("\n"), &report));
    };
    let seeds = Api::all(client.clone());
    let seed = hub::seed(&seeds, name).await?;
    let recovery = Recovery { client: &client, seed: &seed, dry_run: *dry_run };
    let stranger = seed.status.as_ref().and_then(|status| status.found_cluster_id.as_deref());
    let mut confirmed = Confirmed::default();
    if let Some(named) = &args.take_back {
        confirmed.add("takenBack", recovery.take_back(named).await?);
    } else if args.keep_orphans {
        confirmed.add("orphans", recovery.orphans(true).await?);
    } else if args.uninstall || !args.consumer.is_empty() {
        confirmed = uninstall(&recovery, &args.consumer, hub.namespace()).await?;
    } else if let Some(id) = stranger.or(seed.detached()) {
        // The ID ties the confirmation to what was reported, so that it cannot release anything later.
        if !dry_run {
            hub::annotate(&seeds, &seed, names::CONFIRMED_ANNOTATION, id).await?;
        }
        let what = match stranger {
            Some(_) => format!("now stands for the cluster {id}; the one before is left as it is"),
            None => "is attached again".to_owned(),
        };
        confirmed.lines.push(format!("Seed {name} {what}{}", dry(*dry_run)));
        confirmed.fields.insert("confirmed".to_owned(), id.into());
    } else {
        confirmed.add("behind", recovery.behind(true).await?);
        let waiting = uninstall(&Recovery { dry_run: true, ..recovery }, &[], hub.namespace()).await?.lines;
        let hint = format!(
            "add-ons on Seed {name} wait to be uninstalled, which takes `sower confirm --seed {name} --uninstall`"
        );
        match (waiting.is_empty(), confirmed.lines.is_empty()) {
            (true, true) => confirmed.add("takenBack", recovery.take_back(&[]).await?),
            (true, false) => {}
            (false, true) if !dry_run => {
                anyhow::bail!("nothing was confirmed: {hint}; with --dry-run, that lists them")
            }
            (false, _) => confirmed.lines.push(format!("Not confirmed: {hint}")),
        }
    }
    let done =
        confirmed.fields.iter().filter(|(_, value)| value.as_array().is_none_or(|all| !all.is_empty()));
    let done: Vec<_> =
        done.map(|(field, value)| format!("{field}: {}", value.as_array().map_or(1, Vec::len))).collect();
    if !dry_run && !done.is_empty() {
        let order = OrderRecord { detail: done.join(", "), ..args.reason.order(&client, "confirm").await };
        orders::note_afterwards::<Seed>(&client, name, &order).await;
    }
    let mut report = json!({"seed": name, "confirmed": null, "objects": [], "removals": [], "behind": [], "orphans": [], "takenBack": [], "dryRun": dry_run});
    confirmed.fields.into_iter().for_each(|(field, value)| report[field] = value);
    confirmed.lines.extend(confirmed.lines.is_empty().then(|| format!("Seed {name} has nothing to confirm")));
    output::print(&format.either(&confirmed.lines.join("\n"), &report))
}

/// What has been confirmed on a seed, as text and as JSON.
#[derive(Default)]
struct Confirmed {
    lines: Vec<String>,
    fields: Map<String, Value>,
}

impl Confirmed {
    fn add(&mut self, field: &str, (text, json): Done) {
        self.lines.extend(text);
        self.fields.insert(field.to_owned(), json.into());
    }
}

fn dry(dry_run: bool) -> &'static str {
    if dry_run { " (dry run)" } else { "" }
}

/// Confirms what consumers have left, since their extensions wait for that, or else all that is held.
async fn uninstall(recovery: &Recovery<'_>, named: &[String], sower_ns: &str) -> anyhow::Result<Confirmed> {
    let (&Recovery { client, seed, dry_run }, mut confirmed) = (recovery, Confirmed::default());
    confirmed.add("objects", consumers(recovery, named, sower_ns).await?);
    if confirmed.lines.is_empty() {
        confirmed.add("removals", removals::confirm(client, None, Some(&seed.name_any()), dry_run).await?);
        confirmed.add("behind", recovery.behind(false).await?);
        confirmed.add("orphans", recovery.orphans(false).await?);
    }
    Ok(confirmed)
}

/// Lets go of the objects that consumers have left on the seed: those that are `named`, or else all that are safe to.
async fn consumers(
    &Recovery { client, seed, dry_run }: &Recovery<'_>,
    named: &[String],
    sower_ns: &str,
) -> anyhow::Result<Done> {
    let (name, mut done) = (seed.name_any(), Done::default());
    let mut left = moves::left_on(client, seed, sower_ns).await?;
    if let Some(unknown) =
        named.iter().find(|name| left.iter().all(|left| !path(&left.consumer).eq_ignore_ascii_case(name)))
    {
        anyhow::bail!(
            "{unknown} has left nothing on Seed {name}; --uninstall --dry-run lists those that have"
        );
    }
    left.retain(|left| {
        named.is_empty() || named.iter().any(|name| path(&left.consumer).eq_ignore_ascii_case(name))
    });
    for Left { object, consumer, confirmation, risk } in left {
        let risk = risk.filter(|_| named.is_empty());
        if !dry_run && risk.is_none() {
            hub::annotate(&Api::all(client.clone()), &*object, names::LEFT_ANNOTATION, &*confirmation)
                .await?;
        }
        let fate = risk.map_or_else(
            || format!("is removed{}", dry(dry_run)),
            |risk| format!("stays, as {risk}; to remove it, add --consumer {}", path(&consumer)),
        );
        done.0
            .push(format!("{consumer} has left Seed {name}; its Installation {} {fate}", object.name_any()));
        done.1.push(json!({"consumer": consumer, "installation": object.name_any(), "staysBecause": risk}));
    }
    Ok(done)
}
