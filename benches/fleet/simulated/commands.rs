//! How long a person waits for `status`, `why` and the dashboard.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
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
        print(&format!("`{}`", arguments[0]), begun.elapsed(), most, peak);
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
    let started = begun.elapsed();
    let (page, token) = link.split_once('?').context("the link has no token")?;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    client.get(format!("{page}api/fleet?{token}")).send().await?.error_for_status()?.bytes().await?;
    print("the dashboard's first page", begun.elapsed(), 2.0, Usage::of(&process)?.peak);
    figure("of which until it prints its link", started.as_secs_f64(), None, "");
    Ok(())
}

fn start(fleet: &Fleet<'_>, arguments: &[&str]) -> anyhow::Result<Process> {
    let (world, mut command) = (fleet.hub.world, Command::new(SOWER));
    command.args(arguments).env("KUBECONFIG", fleet.hub.cluster.kubeconfig_file(User::Admin));
    Process::spawn(command, &world.folder().join(world.name("command-log")))
}

fn print(what: &str, time: Duration, most: f64, peak: f64) {
    figure(&format!("{what}: seconds"), time.as_secs_f64(), Some(most), "");
    figure(&format!("{what}: MiB"), peak, Some(300.0), "");
}
