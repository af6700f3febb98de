//! `sower rollout status`.

use std::{io::Write, time::Duration};

use anyhow::{anyhow, bail};
use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use serde_json::{Value, json};
use sower_plan::why;
use sower_proto::{
    Package, Reported, RolloutState, WaveStatus,
    condition::{Phase, Verdict},
};
use tabwriter::TabWriter;

use super::Target;
use crate::cli::{
    hub,
    output::{self, plain},
    screen::Screen,
};

const BAR: usize = 16;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    target: Target,
    /// Follow it until the Package is Ready, or fail once it is Stalled [default: on a terminal]
    #[arg(short, long, visible_alias = "wait", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    watch: Option<bool>,
    /// How long to follow it
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

pub(super) async fn run(args: &Args, api: Api<Package>) -> anyhow::Result<()> {
    let Target { package: name, format } = &args.target;
    let (package, mut screen) = (hub::package(&api, name).await?, Screen::new(format.is_json()));
    let show = |package: &Package| anyhow::Ok(format.either(&text(package)?, &report(package)));
    if !args.watch.unwrap_or(screen.redraws() || args.timeout.is_some()) {
        return output::print(&show(&package)?);
    }
    let follow = async {
        let mut changes = std::pin::pin!(watch_object(api, name).default_backoff());
        while let Some(change) = changes.next().await {
            let package = match change {
                Ok(package) => package.ok_or_else(|| anyhow!("Package {name} was deleted"))?,
                Err(error) => {
                    output::note(&plain(&format!("cannot watch Package {name}, and trying again: {error}")));
                    screen.forget();
                    continue;
                }
            };
            let (now, phase) = (show(&package)?, verdict(&package).phase);
            if !format.is_json() || phase != Phase::Reconciling {
                screen.show(now)?;
            }
            match phase {
                Phase::Ready => break,
                Phase::Stalled => bail!("Package {name} is stalled ({})", plain(&verdict(&package).reason)),
                Phase::Reconciling => {}
            }
        }
        Ok(())
    };
    let followed = tokio::time::timeout(args.timeout.unwrap_or(Duration::MAX), follow).await;
    followed.unwrap_or_else(|_| bail!("the rollout of Package {name} is not over yet"))
}

fn verdict(package: &Package) -> Verdict {
    package.verdict().unwrap_or_else(Verdict::unseen)
}

fn report(package: &Package) -> Value {
    let Verdict { phase, reason, message } = verdict(package);
    let status = package.status.clone().unwrap_or_default();
    json!({
        "package": package.name_any(),
        "state": format!("{phase:?}"),
        "reason": reason,
        "message": message,
        "revision": status.revision,
        "rollout": status.gate.rollout,
        "rejected": status.gate.rejected,
        "heldRemovals": status.gate.held_removals,
    })
}

fn text(package: &Package) -> anyhow::Result<String> {
    let Verdict { phase, reason, message } = verdict(package);
    let status = package.status.clone().unwrap_or_default();
    let mut out = TabWriter::new(Vec::new()).padding(2).ansi(true);
    let revision = status.revision.map(|revision| format!(" at {revision}")).unwrap_or_default();
    writeln!(
        out,
        "{}: {} ({})\n{}",
        plain(&format!("Package {}{revision}", package.name_any())),
        output::state(phase),
        plain(&reason),
        plain(&message)
    )?;
    let policy = package.spec.policies.rollout.as_ref();
    let is_shown =
        |state| matches!(state, RolloutState::Progressing | RolloutState::Failed | RolloutState::Complete);
    match status.gate.rollout {
        Some(rollout) if is_shown(rollout.state) => {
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
        None if policy.is_none() => {
            writeln!(out, "It has no spec.rollout, so there are no waves and no rollback.")?;
        }
        _ => {}
    }
    if !status.gate.rejected.is_empty() {
        writeln!(out, "\nREJECTED\tAT\tCAUSE")?;
    }
    for it in status.gate.rejected {
        writeln!(out, "{}\t{}\t{}", plain(&it.revision), it.at.0, plain(&it.cause))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_full_only_when_every_seed_is_in_it() {
        assert_eq!(bar(&WaveStatus { seeds: 100, done: 99, ..WaveStatus::default() }), "[###############.]");
        assert_eq!(
            bar(&WaveStatus { seeds: 4, done: 2, failed: 1, updating: 1, ..WaveStatus::default() }),
            "[########!!!!>>>>]"
        );
    }
}
