//! Commits and tags that the real git has signed.

use std::process::Command;

use serde_json::json;

use crate::rig::{Git, Rig, config_map, mentions, ssh_key, succeeded};

#[tokio::test]
#[ignore = "needs ssh-keygen and gpg"]
async fn only_what_a_listed_key_has_signed_is_followed_and_the_last_verified_commit_stays() {
    let rig = Rig::with_seeds(1).await;
    let git = Git::new(&rig, &[("app.yaml", &config_map("app", "unsigned"))]).await;
    let gpg = |arguments: &[&str]| {
        succeeded(
            Command::new("gpg").arg("--batch").args(arguments).env("HOME", &rig.folder).output().unwrap(),
        )
    };
    for name in ["pgp@example.com", "stranger@example.com"] {
        gpg(&["--passphrase=", "--quick-generate-key", name, "ed25519", "sign"]);
    }
    let (trusted, _) = (ssh_key(&rig, "ssh"), ssh_key(&rig, "stranger"));
    let sign_with = |key: &str| {
        git.run(&["config", "gpg.format", if key.contains('@') { "openpgp" } else { "ssh" }]);
        git.run(&[
            "config",
            "user.signingKey",
            &if key.contains('@') { key.to_owned() } else { format!("../{key}") },
        ]);
        git.run(&["config", "commit.gpgSign", "true"]);
    };
    let refused = async |why: &str, stays: &str| {
        mentions(&rig.look().await.unwrap_err(), &[why]);
        rig.hub.stalled("Repository", "platform", "VerificationFailed").await;
        rig.no_backlog().await;
        assert_eq!(rig.versions().await, stays);
    };

    // A commit that was accepted before signatures were asked for serves no Package after that.
    rig.follow(&git, json!({})).await;
    rig.secret_with(
        "signers",
        json!({"team.pub": trusted, "team.asc": gpg(&["--armor", "--export", "pgp@example.com"])}),
    )
    .await;
    rig.hub.put("Repository", "platform", git.spec(json!({"verify": {"secretName": "signers"}}))).await;
    rig.git_package("app", "", json!({})).await;
    rig.want(&["app"]).await;
    rig.hub.says("Package", "app", "VerificationFailed", "is not signed").await;

    for (key, stranger) in [("ssh", "stranger"), ("pgp@example.com", "stranger@example.com")] {
        sign_with(key);
        rig.push(&git, &[("app.yaml", &config_map("app", key))]).await;
        rig.seeds[0].holds("app", key).await;
        sign_with(stranger);
        git.commit(&[("app.yaml", &config_map("app", stranger))]);
        refused("a key that is not in the Secret", key).await;
    }

    sign_with("ssh");
    git.run(&["config", "commit.gpgSign", "false"]);
    git.commit(&[("app.yaml", &config_map("app", "tagged"))]);
    git.run(&["tag", "--sign", "--message=Release", "v1.0.0"]);
    rig.follow(&git, json!({"ref": {"semver": "*"}, "verify": {"secretName": "signers"}})).await;
    rig.seeds[0].holds("app", "tagged").await;
    git.run(&["update-ref", "refs/tags/v2.0.0", "refs/tags/v1.0.0"]);
    refused("another name", "tagged").await;
    git.commit(&[("app.yaml", &config_map("app", "unsigned"))]);
    git.run(&["tag", "--annotate", "--message=Release", "v3.0.0"]);
    refused("(tag v3.0.0) is not signed", "tagged").await;
    rig.secret_with("signers", json!({"team.pub": "", "team.asc": "none"})).await;
    rig.hub
        .says("Repository", "platform", "VerificationFailed", "neither SSH public keys nor OpenPGP keys")
        .await;
    succeeded(Command::new("gpgconf").args(["--kill", "all"]).env("HOME", &rig.folder).output().unwrap());
}
