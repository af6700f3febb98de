//! A commit against the same edit on the hub, and what a Repository costs while nothing changes.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use sower::{proto::names::DEFAULT_NAMESPACE, sandbox::git_routes};
use tokio::process::Command;

use crate::{
    hub::{Hub, stop},
    objects::configuration,
    report::{Report, figure, median},
    world::World,
};

const TOKEN: &str = "benchmark";

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn manifest(name: &str, value: usize) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value.to_string()}}).to_string()
}

fn from_git(name: &str) -> Value {
    object("Package", name, &json!({"source": {"git": {"repository": "bench", "path": name}}}))
}

struct Repository<'a> {
    world: &'a World,
    folder: PathBuf,
    url: String,
}

impl<'a> Repository<'a> {
    async fn serve(world: &'a World) -> anyhow::Result<Self> {
        let (folder, listener) =
            (world.folder().join(world.name("git")), tokio::net::TcpListener::bind("127.0.0.1:0").await?);
        let url = format!("http://{}/", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, git_routes(&folder.join(".git"))).into_future());
        world.run(Command::new("git").arg("init").arg(&folder)).await?;
        Ok(Self { world, folder, url })
    }

    /// Gives each of the folders `names` a ConfigMap that holds `value`.
    async fn commit(&self, names: &[String], value: usize) -> anyhow::Result<()> {
        for name in names {
            fs::create_dir_all(self.folder.join(name))?;
            fs::write(self.folder.join(name).join("all.json"), manifest(name, value))?;
        }
        for step in ["add .", "-c user.name=Bench -c user.email=bench@example.com commit -m Change"] {
            self.world.run(Command::new("git").arg("-C").arg(&self.folder).args(step.split(' '))).await?;
        }
        Ok(())
    }

    fn object(&self, interval: &str) -> Value {
        object(
            "Repository",
            "bench",
            &json!({"url": self.url, "plainHttp": true, "interval": interval, "webhook": {"secretName": "hook"}}),
        )
    }
}

/// Puts a `git` into `folder` that notes its verbs. Gives the file of those.
fn counting_git(world: &World, folder: &Path) -> anyhow::Result<PathBuf> {
    let (log, git, path) = (folder.join("runs"), folder.join("git"), world.binaries.path());
    let [quoted_log, path] =
        [log.as_os_str(), &path].map(|text| shlex::try_quote(&text.to_string_lossy()).map(String::from));
    fs::create_dir(folder)?;
    fs::write(&git, format!("#!/bin/sh\necho \"$1\" >> {}\nPATH={} exec git \"$@\"\n", quoted_log?, path?))?;
    fs::set_permissions(&git, fs::Permissions::from_mode(0o755))?;
    Ok(log)
}

pub(crate) async fn run(world: &World, report: &mut Report) -> anyhow::Result<()> {
    let ((hub, sower), git) = (Hub::start(world).await?, Repository::serve(world).await?);
    let (seeds, rounds, packages) = world.size((4, 1, 10), (100, 7, 200));
    let names: Vec<_> = (0..packages).map(|number| format!("p{number}")).collect();
    let inline =
        |value| object("Package", "inline", &json!({"source": {"manifests": manifest("inline", value)}}));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hook", "namespace": DEFAULT_NAMESPACE}, "stringData": {"token": TOKEN}});
    git.commit(&names, 0).await?;
    hub.add_seeds(0..seeds).await?;
    hub.apply(&[secret, git.object("1h"), inline(0), from_git(&names[0])]).await?;
    hub.deliver(&[configuration("base", &["inline", &names[0]])], 2 * seeds).await?;

    let client = reqwest::Client::builder().no_proxy().build()?;
    let mut value = 0;
    for (count, most) in [(1, Some(1.0)), (packages, None)] {
        hub.apply(&names[..count].iter().map(|name| from_git(name)).collect::<Vec<_>>()).await?;
        let (mut edits, mut commits) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            value += 1;
            hub.settle().await?;
            edits.push(hub.deliver(&[inline(value)], seeds).await?);
            git.commit(&names[..1], value).await?;
            hub.settle().await?;
            let (before, begun) = (hub.board.read(|it| it.deliveries), Instant::now());
            let webhook = client
                .post(format!("http://{}/webhooks/bench", sower.address()))
                .header("X-Gitlab-Token", TOKEN);
            webhook.send().await?.error_for_status()?;
            hub.board.reaches(|it| it.deliveries, before + seeds).await?;
            commits.push(begun.elapsed());
        }
        let (edit, commit) = (median(edits), median(commits));
        let detail = format!(
            "{commit:.2?} against {edit:.2?} to {seeds} seeds, a ratio of {:.2}",
            commit.div_duration_f64(edit)
        );
        figure(
            &format!("seconds that a commit adds; Packages on it: {count}"),
            commit.as_secs_f64() - edit.as_secs_f64(),
            most,
            detail,
        );
    }

    stop(sower).await?;
    let (folder, mut command) = (world.folder().join(world.name("counting")), hub.command());
    let log = counting_git(world, &folder)?;
    command.env("PATH", &folder);
    let _sower = hub.serve(command).await?;
    hub.apply(&[git.object("1s")]).await?;
    hub.settle().await?;
    let runs = || fs::read_to_string(&log).unwrap_or_default().lines().map(str::to_owned).collect::<Vec<_>>();
    let (earlier, meter, intervals) = (runs().len(), hub.meter()?, world.size(3, 30));
    tokio::time::sleep(Duration::from_secs(intervals.try_into()?)).await;
    let (polls, others): (Vec<_>, Vec<_>) =
        runs().split_off(earlier).into_iter().partition(|verb| verb == "ls-remote");
    anyhow::ensure!(!polls.is_empty(), "no poll was counted");
    report.count(
        &format!("ls-remote in {intervals} intervals, {packages} Packages"),
        polls.len(),
        intervals,
        "",
    );
    report.count("other runs of git meanwhile", others.len(), 0, others.join(", "));
    report.requests("writes meanwhile", &meter.writes()?, 0);
    Ok(())
}
