//! `sower status`.

mod summary;
mod tables;

use std::time::Duration;

use anyhow::bail;
use sower_proto::LabelSelector;
use sower_runtime::Presence;
use tokio::time::Instant;

use super::{
    Exit, HubArgs, complete, output,
    screen::{Screen, next_change},
};
use crate::overview::{Fleet, Selection, State, stuck};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower status\n  sower status -l env=prod --watch\n  sower status --package ingress --wait --timeout 15m"
)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub(super) struct Args {
    /// Only the Seeds with these labels, and what is on them
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<LabelSelector>,
    /// Only this Package, and its Installations
    #[arg(short, long, value_name = "NAME", add = complete::packages())]
    package: Option<String>,
    /// Show every row, and not only the worst 20 of each kind
    #[arg(short = 'A', long)]
    all: bool,
    /// Show it again whenever it changes
    #[arg(short, long, group = "follow")]
    watch: bool,
    /// Exit with 0 if all that is selected is Ready, with 3 if any is Stalled, 4 if Reconciling and 5 if Unknown
    #[arg(long, conflicts_with = "follow")]
    check: bool,
    /// Return once all that is selected is Ready; fail once any is stalled for good
    #[arg(long, group = "follow")]
    wait: bool,
    /// How long to wait before failing [default: 10m], or to watch
    #[arg(long, value_name = "TIME", requires = "follow", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// The format to print
    #[arg(short, long, value_enum, default_value = "table", value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Json,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let selection = Selection { seeds: args.selector.as_ref(), package: args.package.as_deref() };
    let is_a_glance = !(args.all || args.watch || args.wait || args.check) && args.output == Format::Table;
    if is_a_glance
        && selection.package.is_none()
        && selection.seeds.is_none()
        && let Some(text) = summary::of_large(hub).await?
    {
        return output::print(&text);
    }
    let (mirror, mut screen, begun) =
        (hub.look().await?, Screen::new(args.output == Format::Json), Instant::now());
    mirror.view(|index| selection.check(index))?;
    let (mut changes, mut refusals) = (mirror.version(), stuck::Refusals::default());
    let limit = args.timeout.or(args.wait.then_some(Duration::from_mins(10)));
    loop {
        let presence = mirror.presence().await;
        let (fleet, is_current) =
            (mirror.view(|index| Fleet::of(index, selection, presence)), mirror.is_current());

        let stuck = (args.wait && is_current && fleet.state == State::Stalled)
            .then(|| mirror.view(|index| refusals.find(index, selection)))
            .flatten();
        let is_ready = args.wait
            && is_current
            && fleet.state == State::Ready
            && mirror.view(|index| selection.is_settled(index));
        let is_late = limit.is_some_and(|limit| begun.elapsed() >= limit);
        let is_last = is_ready || is_late || stuck.is_some() || !(args.watch || args.wait);
        if is_last || args.watch || screen.redraws() {
            let warning =
                if is_current { "" } else { "The hub does not answer, so this may be out of date.\n" };
            screen.show(match args.output {
                Format::Json => serde_json::to_string_pretty(&fleet)? + "\n",
                Format::Table => warning.to_owned() + &tables::text(&fleet, args.all)?,
            })?;
        }
        match limit {
            _ if let Some(why) = stuck => bail!("it is stalled for good; {}", output::plain(&why)),
            _ if args.check
                && presence == Some(Presence::Never)
                && fleet.state == State::Ready
                && !fleet.installations.is_empty() =>
            {
                let why = format!("no replica of sower has run in the namespace {}", hub.namespace());
                return Err(Exit(5, format!("it is Unknown; {why}")).into());
            }
            _ if args.check => return check(&fleet),
            Some(limit) if args.wait && is_late && !is_ready => {
                bail!(
                    "not all is Ready after {}{}",
                    humantime::format_duration(limit),
                    output::plain(&fleet.worst().unwrap_or_default())
                )
            }
            _ if is_last || (args.watch && screen.has_left()) => return Ok(()),
            _ => {}
        }
        next_change(&mut changes).await;
    }
}

fn check(fleet: &Fleet) -> anyhow::Result<()> {
    let code = match fleet.state {
        State::Ready => return Ok(()),
        State::Stalled => 3,
        State::Reconciling => 4,
        State::Unknown => 5,
    };
    Err(Exit(code, format!("it is {:?}{}", fleet.state, output::plain(&fleet.worst().unwrap_or_default())))
        .into())
}
