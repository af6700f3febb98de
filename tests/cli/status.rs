//! Following the fleet with `sower status`, and what all commands do with their output.

use std::process::Stdio;

use serde_json::json;
use sower::sandbox::Process;
use tokio::process::Command;

use crate::rig::{Rig, SOWER, eventually, failed, mentions, run, succeeded};

#[tokio::test]
async fn a_wait_ends_only_when_what_is_selected_has_the_change_and_a_watch_follows_it() {
    let rig = Rig::in_waves(2).await;
    rig.release("1", &json!({})).await;
    rig.install(&["app"]).await;
    let watch =
        Process::spawn(rig.cli_command(&["status", "--watch"]), &rig.folder.join("watch.log")).unwrap();
    let shows = async |text| {
        eventually(async || Some(watch.output()).filter(|output| output.contains(text)).ok_or(watch.output()))
            .await
    };
    shows("Ready. Seeds: 2 of 2 ready.").await;
    for (version, selection) in [("2", &[][..]), ("3", &["--package=app"]), ("4", &["-l", "wave in (1,2)"])] {
        rig.release(version, &json!({})).await;
        succeeded(rig.cli(&[&["status", "--wait"], selection].concat(), "").await);
        assert_eq!(rig.versions().await, format!("{version} {version}"));
    }

    rig.hub.label("Seed", "b", json!({"tag": "broken"})).await;
    rig.release("${seed.labels.tag:-5}", &json!({})).await;
    assert!(!shows("0 of 1 replicas are available").await.contains('\x1b'));
    assert_eq!(
        rig.json(&["status", "--wait", "-l", "wave=1"], "").await["seeds"].as_array().unwrap().len(),
        1
    );
    mentions(
        &failed(rig.cli(&["status", "--wait", "--timeout=1s"], "").await, 1),
        &["not all is Ready after 1s", "b-app"],
    );
    mentions(&failed(rig.cli(&["status", "--wait", "-l", "wave=3"], "").await, 1), &["no Seed matches"]);
    for command in [&["status", "-p", "apps"][..], &["rollout", "status", "ap"], &["why", "a", "App"]] {
        mentions(&failed(rig.cli(command, "").await, 1), &["did you mean app?"]);
    }
}

#[tokio::test]
async fn colour_is_for_terminals_that_want_it_and_a_closed_pipe_is_no_error() {
    let rig = Rig::with_seeds(1).await;
    for (no_color, is_coloured) in [("", true), ("1", false)] {
        let (mut script, status) = (Command::new("script"), rig.cli_command(&[]));
        script.envs(
            status
                .get_envs()
                .filter(|variable| variable.0 != "PATH")
                .map(|(key, value)| (key, value.unwrap())),
        );
        script.args(["-qec", r#""$SOWER" status"#, "/dev/null"]).envs([
            ("SOWER", SOWER),
            ("NO_COLOR", no_color),
            ("TERM", "xterm"),
        ]);
        assert_eq!(succeeded(run(&mut script, "").await).contains("\x1b[3"), is_coloured);
    }
    for arguments in
        [&["status", "--watch"][..], &["why", "a"], &["tree"], &["crds"], &["completions", "bash"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::from(rig.cli_command(arguments));
        succeeded(
            command.stdout(writer).stderr(Stdio::piped()).spawn().unwrap().wait_with_output().await.unwrap(),
        );
    }
}
