//! How long a person waits for `status`, `why` and the dashboard.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use serde_json::Value;
use sower::sandbox::{Process, User, free_port};
use tokio::time::sleep;

use super::fleet::Fleet;
use crate::{
    report::{figure, median},
    usage::Usage,
    world::SOWER,
};

const POLL: Duration = Duration::from_millis(10);
const ROUNDS: usize = 5;

/// The time that a command took, and its MiB at the peak.
type Round = (Duration, f64);

pub(super) async fn run(fleet: &Fleet<'_>) -> anyhow::Result<()> {
    let all = fleet.hub.board.read(|it| it.all);
    let counted = format!("Installations: {all} of {all} ready.");
    rounds("`status`", 2.0, async || command(fleet, &["status"], &counted).await).await?;
    rounds("`why`", 1.0, async || command(fleet, &["why", "s0"], "Configuration base").await).await?;
    rounds("the dashboard's first page", 2.0, async || dashboard(fleet, None).await).await?;
    let (time, peak) = dashboard(fleet, Some(all)).await?;
    figure("the dashboard with all cells: seconds", time.as_secs_f64(), None, "");
    figure("the dashboard with all cells: MiB", peak, None, "");
    Ok(())
}

async fn rounds(what: &str, most: f64, run: impl AsyncFn() -> anyhow::Result<Round>) -> anyhow::Result<()> {
    let (mut times, mut peak) = (Vec::new(), 0.0);
    for _ in 0..ROUNDS {
        let (time, memory) = run().await?;
        times.push(time);
        peak = memory.max(peak);
    }
    let each = format!("{times:.2?}");
    figure(&format!("{what}: seconds"), median(times).as_secs_f64(), Some(most), each);
    figure(&format!("{what}: MiB"), peak, Some(300.0), "");
    Ok(())
}

async fn command(fleet: &Fleet<'_>, arguments: &[&str], says: &str) -> anyhow::Result<Round> {
    let (begun, process, mut peak) = (Instant::now(), start(fleet, arguments)?, 0.0);
    let status = loop {
        peak = Usage::of(&process).map_or(peak, |usage| usage.peak);
        match process.ended() {
            Some(status) => break status,
            None => sleep(POLL).await,
        }
    };
    ensure!(status.success() && process.output().contains(says), "{}", process.output());
    Ok((begun.elapsed(), peak))
}

/// Until its first page, or until it shows that many `cells`.
async fn dashboard(fleet: &Fleet<'_>, cells: Option<usize>) -> anyhow::Result<Round> {
    let (begun, process) =
        (Instant::now(), start(fleet, &["ui", &format!("--http=127.0.0.1:{}", free_port()?)])?);
    let link = loop {
        process.check()?;
        match process.output().split_whitespace().find(|word| word.starts_with("http://")) {
            Some(link) => break link.to_owned(),
            None => sleep(POLL).await,
        }
    };
    let (page, token) = link.split_once('?').context("the link has no token")?;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let ask = async |after: u64| {
        let answer = client.get(format!("{page}api/fleet?{token}&after={after}")).send().await?;
        anyhow::Ok(answer.error_for_status()?.bytes().await?)
    };
    let first = ask(0).await?;
    if let Some(all) = cells {
        let mut answer: Value = serde_json::from_slice(&first)?;
        while answer["fleet"].get("readSoFar") != Some(&Value::Null) {
            answer = serde_json::from_slice(&ask(answer["version"].as_u64().unwrap_or_default()).await?)?;
        }
        let rows = answer["fleet"]["seeds"].as_array().into_iter().flatten();
        let ready: usize = rows.filter_map(|row| Some(row["cells"].as_str()?.matches('R').count())).sum();
        ensure!(ready == all, "the dashboard shows {ready} of {all} as ready");
    }
    Ok((begun.elapsed(), Usage::of(&process)?.peak))
}

fn start(fleet: &Fleet<'_>, arguments: &[&str]) -> anyhow::Result<Process> {
    let (world, mut command) = (fleet.hub.world, Command::new(SOWER));
    command.args(arguments).env("KUBECONFIG", fleet.hub.cluster.kubeconfig_file(User::Admin));
    Process::spawn(command, &world.folder().join(world.name("command-log")))
}
