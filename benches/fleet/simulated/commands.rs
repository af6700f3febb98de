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
use crate::{report::figure, usage::Usage, world::SOWER};

const POLL: Duration = Duration::from_millis(10);

pub(super) async fn run(fleet: &Fleet<'_>) -> anyhow::Result<()> {
    let all = fleet.hub.board.read(|it| it.all);
    let (counted, explained) =
        (format!("Installations: {all} of {all} ready."), "Configuration base".to_owned());
    for (arguments, says, most) in [(&["status"][..], counted, 2.0), (&["why", "s0"], explained, 1.0)] {
        let (begun, process, mut peak) = (Instant::now(), start(fleet, arguments)?, 0.0);
        let status = loop {
            peak = Usage::of(&process).map_or(peak, |usage| usage.peak);
            match process.ended() {
                Some(status) => break status,
                None => sleep(POLL).await,
            }
        };
        ensure!(status.success() && process.output().contains(&says), "{}", process.output());
        print(&format!("`{}`", arguments[0]), begun.elapsed(), Some(most), peak);
    }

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
    print("the dashboard's first page", begun.elapsed(), Some(2.0), Usage::of(&process)?.peak);
    let mut answer: Value = serde_json::from_slice(&first)?;
    while answer["fleet"].get("readSoFar") != Some(&Value::Null) {
        answer = serde_json::from_slice(&ask(answer["version"].as_u64().unwrap_or_default()).await?)?;
    }
    print("the dashboard with all cells", begun.elapsed(), None, Usage::of(&process)?.peak);
    let rows = answer["fleet"]["seeds"].as_array().into_iter().flatten();
    let ready: usize = rows.filter_map(|row| Some(row["cells"].as_str()?.matches('R').count())).sum();
    ensure!(ready == all, "the dashboard shows {ready} of {all} as ready");
    Ok(())
}

fn start(fleet: &Fleet<'_>, arguments: &[&str]) -> anyhow::Result<Process> {
    let (world, mut command) = (fleet.hub.world, Command::new(SOWER));
    command.args(arguments).env("KUBECONFIG", fleet.hub.cluster.kubeconfig_file(User::Admin));
    Process::spawn(command, &world.folder().join(world.name("command-log")))
}

fn print(what: &str, time: Duration, most: Option<f64>, peak: f64) {
    figure(&format!("{what}: seconds"), time.as_secs_f64(), most, "");
    figure(&format!("{what}: MiB"), peak, most.and(Some(300.0)), "");
}
