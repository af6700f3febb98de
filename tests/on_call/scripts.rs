//! What scripts and shells get.

use serde_json::json;
use tokio::process::Command;

use crate::rig::{Rig, SOWER, config_map, mentions, run, succeeded};

#[tokio::test]
async fn waiting_fails_at_what_no_retry_ends_and_not_after_its_correction() {
    let rig = Rig::with_seeds(1).await;
    rig.ship("1.0.0", json!({})).await;
    rig.want(&["ap"]).await;
    mentions(&rig.refuses("status --wait", 1).await, &["stalled for good", "there is no Package ap"]);
    rig.want(&["app"]).await;
    rig.says("status --wait").await;
    rig.ship("1.1.0", json!({"values": {"broken": true}})).await;
    mentions(
        &rig.refuses("status --wait --package app", 1).await,
        &["stalled for good", "1.0.0 runs; 1.1.0", "broken"],
    );
    rig.newest_is(2, "Failed").await;
    // Without a policy, the release before is the one to go back to.
    mentions(&rig.steer(&["undo"]).await, &["rolled back to 1.0.0", "put the earlier source back"]);
    rig.ship("1.2.0", json!({})).await;
    rig.says("status --wait").await;
    assert_eq!(rig.versions().await, "1.2.0---");
}

#[tokio::test]
async fn completion_offers_the_names_on_the_hub_that_the_line_names() {
    let rig = Rig::with_seeds(2).await;
    rig.package("ingress", &config_map("ingress", "1")).await;
    let (script, command) = (succeeded(rig.cli(&["completions", "bash"], "").await), rig.cli_command(&[]));
    let kubeconfig = command.get_envs().find(|it| it.0 == "KUBECONFIG").unwrap().1.unwrap().to_str().unwrap();
    let offered = async |line: &str| {
        let words: Vec<_> = line.split(' ').map(|word| format!("'{word}'")).collect();
        let ask = format!(
            "{script}\nCOMP_WORDS=({}); COMP_CWORD={}; _clap_complete_sower sower {}; echo \"${{COMPREPLY[@]}}\"",
            words.join(" "),
            words.len() - 1,
            words.last().unwrap()
        );
        let path = format!("{}:/usr/bin:/bin", std::path::Path::new(SOWER).parent().unwrap().display());
        let mut bash = Command::new("bash");
        let printed =
            succeeded(run(bash.env("PATH", path).env("KUBECONFIG", rig.folder.join("absent")), &ask).await);
        printed.split_whitespace().filter(|word| !word.starts_with('-')).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(offered("sower wh").await, "why");
    assert_eq!(offered(&format!("sower --kubeconfig {kubeconfig} why ")).await, "a b");
    assert_eq!(offered(&format!("sower --kubeconfig {kubeconfig} rollout undo in")).await, "ingress");
    assert_eq!(offered(&format!("sower history --kubeconfig={kubeconfig} --seed ")).await, "a b");
    assert_eq!(offered("sower why ").await, "");
}
