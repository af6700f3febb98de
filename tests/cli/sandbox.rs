//! `sower sandbox`, as a new user meets it.

use std::{path::Path, process::Command};

use sower::sandbox::{Process, Signal};

use crate::rig::{Rig, SOWER, eventually, mentions, run, succeeded};

async fn start(rig: &Rig, arguments: &[&str]) -> (Process, String) {
    let mut command = Command::new(SOWER);
    command.arg("sandbox").args(arguments);
    let sandbox = Process::spawn(command, &rig.folder.join("sandbox.log")).unwrap();
    let welcome = eventually(async || {
        sandbox.check().unwrap();
        Some(sandbox.output()).filter(|output| output.contains("Ctrl-C")).ok_or("starting")
    })
    .await;
    (sandbox, welcome)
}

/// The ID and parent of every process that has not ended.
fn processes() -> Vec<(u32, u32)> {
    let listing = succeeded(Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat="]).output().unwrap());
    let living = listing
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|fields| !fields[2].starts_with('Z'));
    living.map(|fields| (fields[0].parse().unwrap(), fields[1].parse().unwrap())).collect()
}

/// Sends `signal` to the sandbox alone, and waits for all of its children to end.
async fn end(sandbox: &Process, signal: Signal, servers: usize) {
    let children: Vec<_> =
        processes().into_iter().filter(|process| process.1 == sandbox.id()).map(|it| it.0).collect();
    assert!(children.len() > servers, "{children:?}");
    sandbox.signal(signal).unwrap();
    eventually(async || {
        processes().into_iter().find(|process| children.contains(&process.0)).map_or(Ok(()), Err)
    })
    .await;
}

#[tokio::test]
async fn the_example_fleet_is_ready_its_suggestions_work_and_ctrl_c_leaves_no_process() {
    let rig = Rig::idle().await;
    let folder = rig.folder.join("it's a sandbox");
    let (sandbox, welcome) = start(&rig, &["--dir", folder.to_str().unwrap()]).await;
    mentions(&welcome, &["hub     127.0.0.1:", "seed-3  127.0.0.1:", "# 3.", "no pods run"]);

    let commands = welcome.lines().filter(|line| {
        ["  export ", "  kubectl ", "  sower "].iter().any(|command| line.starts_with(command))
    });
    let script = commands.collect::<Vec<_>>().join("\n");
    let mut shell = tokio::process::Command::new("sh");
    let printed = succeeded(run(shell.args(["-ec", &script]).env("HOME", &rig.folder), "").await);
    let printed = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    mentions(
        &printed,
        &[
            "baseline Ready 3/3",
            "deployment.apps/hello condition met",
            "seed-3-node-agent-",
            "hello in hello on seed-1: Waiting",
        ],
    );

    end(&sandbox, Signal::INT, 12).await;
    assert!(eventually(async || sandbox.ended().ok_or("running")).await.success());
    assert!(folder.join("sower.log").exists());
}

#[tokio::test]
async fn a_sandbox_shows_its_three_replicas_on_its_dashboard_and_killed_leaves_no_process_and_no_folder() {
    let rig = Rig::idle().await;
    let (sandbox, welcome) = start(&rig, &["--seeds=0", "--empty", "--replicas=3"]).await;
    mentions(&welcome, &["sower-3 is process"]);
    let dashboard = welcome.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    eventually(async || {
        let actors =
            client.get(dashboard.replace("/?", "/api/actors?")).send().await.unwrap().text().await.unwrap();
        (actors.matches(r#""shards":"#).count() == 3).then_some(()).ok_or(actors)
    })
    .await;
    let kubeconfig = welcome.split_whitespace().find_map(|word| word.strip_prefix("KUBECONFIG=")).unwrap();
    let folder = Path::new(kubeconfig).parent().unwrap();
    assert!(folder.exists());
    end(&sandbox, Signal::KILL, 3).await;
    assert!(!folder.exists());
}
