//! `sower rollout status`.

use std::{io::Write, time::Duration};

use anyhow::bail;
use serde_json::{Value, json};
use sower_plan::{
    Index, PackageInfo, StoreExt,
    versions::{Spread, counted},
    why,
};
use sower_proto::{
    MetaExt, Outcome, Rollout, WaveStatus,
    condition::{Phase, Verdict},
};
use tabwriter::TabWriter;

use crate::{
    cli::{
        HubArgs, complete,
        output::{self, Report, plain},
        screen::{Screen, next_change},
    },
    suggest,
};

const BAR: usize = 16;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The Package's name [default: all, in one line each]
    #[arg(value_parser = crate::cli::parse_name, add = complete::packages())]
    package: Option<String>,
    /// Follow it until the Package is Ready, or fail once it is Stalled [default: on a terminal]
    #[arg(short, long, visible_alias = "wait", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", requires = "package")]
    watch: Option<bool>,
    /// How long to follow it
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, requires = "package")]
    timeout: Option<Duration>,
    #[command(flatten)]
    format: Report,
}

pub(super) async fn run(
    Args { package, watch, timeout, format }: &Args,
    hub: &HubArgs,
) -> anyhow::Result<()> {
    let (mirror, mut screen) = (hub.look().await?, Screen::new(format.is_json()));
    crate::cli::hub::note_if_stopped(&mirror).await;
    let Some(name) = package else { return output::print(&mirror.view(|index| list(index, format))?) };
    let show = |index: &Index| match index.packages.get(name) {
        Some(Ok(package)) => {
            anyhow::Ok((format.either(&text(package, index)?, &report(package, index)), verdict(package)))
        }
        Some(Err(unreadable)) => bail!("Package {name}: {}", plain(&unreadable.verdict().message)),
        None => Err(suggest::missing("Package", name, index.packages.keys())),
    };
    if !watch.unwrap_or(screen.redraws() || timeout.is_some()) {
        return output::print(&mirror.view(|index| show(index))?.0);
    }
    let follow = async {
        let mut changes = mirror.version();
        loop {
            let (now, Verdict { phase, reason, .. }) = mirror.view(|index| show(index))?;
            if !format.is_json() || phase != Phase::Reconciling {
                let warning = if mirror.is_current() || format.is_json() {
                    ""
                } else {
                    "The hub does not answer, so this may be out of date.\n"
                };
                screen.show(warning.to_owned() + &now)?;
            }
            match phase {
                Phase::Ready => return Ok(()),
                Phase::Stalled => bail!("Package {name} is stalled ({})", plain(&reason)),
                Phase::Reconciling => next_change(&mut changes).await,
            }
        }
    };
    let followed = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), follow).await;
    followed.unwrap_or_else(|_| bail!("the rollout of Package {name} is not over yet"))
}

fn verdict(package: &PackageInfo) -> Verdict {
    package.verdict().unwrap_or_else(Verdict::unseen)
}

fn report(package: &PackageInfo, index: &Index) -> Value {
    let (Verdict { phase, reason, message }, status) =
        (verdict(package), package.status.clone().unwrap_or_default());
    json!({
        "package": package.metadata.name, "state": format!("{phase:?}"), "reason": reason, "message": message,
        "revision": status.revision, "wanted": status.revision.as_ref().and_then(|it| index.revision_known_as(it).version),
        "runs": Spread::of(package.metadata.name(), index).runs, "paused": package.is_paused(),
        "rollout": status.gate.rollout, "rejected": status.gate.rejected, "heldRemovals": status.gate.held_removals,
    })
}

/// The Packages that have a gate, have had a rollout, or are still being delivered. The worst is first.
fn list(index: &Index, format: &Report) -> anyhow::Result<String> {
    let is_listed = |it: &PackageInfo| {
        let is_delivered = it
            .releases()
            .first()
            .is_none_or(|it| matches!(it.ending.outcome, Outcome::Complete | Outcome::Unused));
        it.is_gated()
            || !is_delivered
            || it.gate().is_some_and(|gate| gate.rollout.is_some() || gate.held_removals.is_some())
    };
    let mut all: Vec<_> = index.packages.readable().filter(|it| is_listed(it)).collect();
    all.sort_by_key(|it| std::cmp::Reverse(verdict(it).phase));
    let row = |package: &&std::sync::Arc<PackageInfo>| {
        let (name, newest, Verdict { phase, message, .. }) =
            (package.metadata.name(), package.releases().first(), verdict(package));
        let release = newest.map_or("-\t-\t-".to_owned(), |it| {
            format!(
                "{}\t{}\t{:.0}",
                plain(it.known_as().short()),
                output::state(it.ending.outcome),
                it.ending.ended_at.as_ref().map_or(it.at.0, |at| at.0)
            )
        });
        let runs = counted(&Spread::of(name, index).runs, 2).unwrap_or("-".to_owned());
        let failure = newest
            .filter(|it| phase == Phase::Ready && it.ending.outcome == Outcome::Failed)
            .map(|it| &it.ending.cause);
        let paused = if package.is_paused() { "paused; " } else { "" };
        format!(
            "{name}\t{}\t{}\t{release}\t{paused}{}",
            output::state(phase),
            plain(&runs),
            plain(failure.unwrap_or(&message))
        )
    };
    let heading = if all.is_empty() {
        "No Package has a rollout."
    } else {
        "PACKAGE\tSTATE\tRUNS\tWANTED\tOUTCOME\tSINCE\tSTATUS"
    };
    let rows: Vec<_> = [heading.to_owned()].into_iter().chain(all.iter().map(row)).collect();
    Ok(format.either(
        &output::columns(&rows)?,
        &json!({"rollouts": all.iter().map(|it| report(it, index)).collect::<Value>()}),
    ))
}

fn text(package: &PackageInfo, index: &Index) -> anyhow::Result<String> {
    let (name, Verdict { phase, reason, message }) = (package.metadata.name(), verdict(package));
    let (status, mut out) =
        (package.status.clone().unwrap_or_default(), TabWriter::new(Vec::new()).padding(2).ansi(true));
    writeln!(out, "Package {name}: {} ({})\n{}", output::state(phase), plain(&reason), plain(&message))?;
    let spread = Spread::of(name, index);
    let wanted = status.revision.map_or("-".to_owned(), |it| index.revision_known_as(&it).to_string());
    let unknown = Some(spread.seeds(|it| it.unknown.is_some()))
        .filter(|it| !it.is_empty())
        .map(|it| format!("; not known on {}", output::seeds(&it)));
    writeln!(
        out,
        "Wanted: {}\nRuns: {}{}",
        plain(&wanted),
        plain(&counted(&spread.runs, 4).unwrap_or("nothing".to_owned())),
        unknown.unwrap_or_default()
    )?;
    let policy = package.policies.rollout.as_ref();
    // Counts under selectors that have been edited since would be of other seeds.
    let is_shown =
        |it: &Rollout| !it.is_taken_back() && it.selectors == policy.cloned().unwrap_or_default().selectors();
    match status.gate.rollout {
        Some(rollout) if is_shown(&rollout) => {
            writeln!(out, "\nWAVE\tSELECTS\tPROGRESS\tDONE\tUPDATING\tWAITING\tFAILED\tAWAY")?;
            for (place, counts) in rollout.waves.iter().enumerate() {
                let wave = policy.and_then(|policy| policy.waves.get(place));
                let WaveStatus { seeds, done, updating, waiting, failed, away } = *counts;
                if wave.is_some() || seeds > 0 {
                    let (number, selects, bar) = (place + 1, plain(&why::selects(wave, place)), bar(counts));
                    writeln!(
                        out,
                        "{number}\t{selects}\t{bar}\t{done}/{seeds}\t{updating}\t{waiting}\t{failed}\t{away}"
                    )?;
                }
            }
        }
        None if policy.is_none() => writeln!(
            out,
            "It has no spec.rollout, so there are no waves, and it goes back only by `sower rollout undo`."
        )?,
        _ => {}
    }
    if !status.gate.rejected.is_empty() {
        writeln!(out, "\nREJECTED\tAT\tCAUSE")?;
    }
    for it in status.gate.rejected {
        writeln!(
            out,
            "{}\t{}\t{}",
            plain(&index.revision_known_as(&it.revision).to_string()),
            it.at.0,
            plain(&it.cause)
        )?;
    }
    Ok(String::from_utf8(out.into_inner()?)?.trim_end().to_owned())
}

fn bar(counts: &WaveStatus) -> String {
    let (mut bar, mut sum) = (String::new(), 0);
    for (count, mark) in [(counts.done, "#"), (counts.failed, "!"), (counts.updating, ">")] {
        sum += count;
        bar += &mark.repeat((sum * BAR / counts.seeds.max(1)).min(BAR).saturating_sub(bar.len()));
    }
    format!("[{bar:.<BAR$}]")
}
