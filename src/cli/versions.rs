//! `sower versions`.

use serde_json::{Value, json};
use sower_plan::versions::{Member, Running, Spread, counted};
use sower_proto::{LabelSelector, Version};

use super::{
    HubArgs, complete,
    output::{self, Report, plain, sample},
};
use crate::overview::Selection;

/// More versions than this of one Package are only counted.
const SHOWN: usize = 3;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sower versions\n  sower versions -l env=prod\n  sower versions ingress")]
pub(super) struct Args {
    /// Only this Package, with a line for each seed
    #[arg(add = complete::packages())]
    package: Option<String>,
    /// Only the Seeds with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<LabelSelector>,
    #[command(flatten)]
    format: Report,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (mirror, selection) =
        (hub.look().await?, Selection { seeds: args.selector.as_ref(), package: args.package.as_deref() });
    let mut all = mirror.view(|index| {
        let selected = index.installations.all().filter(|it| selection.has(&it.spec, index));
        selection.check(index).map(|()| Spread::all(selected.map(|it| &**it), index))
    })?;
    all.retain(|it| selection.package.is_none_or(|name| name == it.package));
    let stopped = mirror.stopped_since().await;
    let lines = match (&args.package, all.first()) {
        (_, None) => vec!["Nothing is installed.".to_owned()],
        (None, _) => ["PACKAGE\tRUNS\tWANTED\tLAGGING\tPINNED\tUNKNOWN".to_owned()]
            .into_iter()
            .chain(all.iter().map(package))
            .collect(),
        (Some(_), Some(it)) => ["SEED\tADD-ON\tRUNS\tWANTED\tNOTE".to_owned()]
            .into_iter()
            .chain(it.installations.iter().map(seed))
            .collect(),
    };
    let warning =
        stopped.map(|since| format!("No replica of sower runs, so all of this is as it was at {since}.\n"));
    let each = |spread: &Spread| {
        let mut told = json!(spread);
        for (key, seeds) in ["lagging", "pinned", "unknown"].into_iter().zip(exceptions(spread)) {
            told[key] = json!(seeds);
        }
        told
    };
    let json = json!({"packages": all.iter().map(each).collect::<Value>(), "stoppedSince": stopped});
    output::print(&args.format.either(&(warning.unwrap_or_default() + &output::columns(&lines)?), &json))
}

/// The seeds that lag, that are pinned, and that are unknown.
fn exceptions(spread: &Spread) -> [Vec<&str>; 3] {
    let kinds: [fn(&Running) -> bool; 3] = [|it| it.lags, |it| it.pinned, |it| it.unknown.is_some()];
    kinds.map(|is_so| spread.seeds(is_so))
}

fn package(spread: &Spread) -> String {
    let versions =
        [&spread.runs, &spread.wanted].map(|shares| plain(&counted(shares, SHOWN).unwrap_or("-".to_owned())));
    let seeds =
        exceptions(spread).map(|seeds| if seeds.is_empty() { "-".to_owned() } else { sample(&seeds) });
    format!("{}\t{}\t{}", spread.package, versions.join("\t"), seeds.join("\t"))
}

fn seed(Member { seed, name, namespace, running }: &Member) -> String {
    let [runs, wanted] = [&running.runs, &running.wanted]
        .map(|it| plain(&it.as_ref().map_or("-".to_owned(), Version::to_string)));
    let lags = if running.runs == running.wanted { "lags by its values" } else { "lags" };
    let notes = [
        running.lags.then(|| lags.to_owned()),
        running.pinned.then(|| "pinned".to_owned()),
        running.unknown.as_ref().map(|it| plain(&it.words())),
    ];
    format!(
        "{seed}\t{namespace}/{name}\t{runs}\t{wanted}\t{}",
        notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
    )
}
