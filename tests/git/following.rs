//! A Repository's refs, logins and polls.

use std::fs;

use serde_json::json;

use crate::rig::{Git, LOGIN, Rig, canary, config_map, eventually, mentions, ssh_key, succeeded, workload};

fn release(version: &str) -> String {
    config_map("app", version) + &workload("Deployment", "app", &format!("app:{version}"))
}

#[tokio::test]
async fn a_commit_passes_the_waves_a_bad_one_is_rolled_back_and_one_that_changes_nothing_writes_nothing() {
    let mut rig = Rig::in_waves(2).await;
    let git =
        Git::new(&rig, &[("app/all.yaml", &release("1")), ("other/all.yaml", &config_map("other", "1"))])
            .await;
    rig.follow(&git, json!({})).await;
    let mut policies = canary(json!({}));
    policies["rollout"]["progressDeadline"] = "2s".into();
    rig.git_package("app", "app", policies).await;
    rig.git_package("other", "./other/", json!({})).await;
    rig.install(&["app", "other"]).await;

    let fetches = git.server.lock().fetches;
    let good = rig.push(&git, &[("app/all.yaml", &release("2"))]).await;
    rig.versions_become("2 2").await;
    rig.settled().await;
    assert_eq!(git.server.lock().fetches, fetches + 1, "one fetch serves both Packages");
    mentions(
        &succeeded(rig.cli(&["why", "b", "app"], "").await),
        &["Repository platform", &format!("It runs {good}")],
    );
    mentions(&succeeded(rig.cli(&["status"], "").await), &["REPOSITORY", &format!("{good} (2)")]);

    let untouched = rig.seeds[1].writes();
    rig.push(&git, &[("app/all.yaml", &release("broken"))]).await;
    rig.rollout_says("RolledBack").await;
    rig.versions_become("2 2").await;
    assert_eq!(rig.seeds[1].writes(), untouched);

    // Neither a comment nor another folder makes it new. `other` shows when the commit has been read.
    let rejected = rig.hub.get("Package", "app").await["status"].take();
    rig.push(
        &git,
        &[
            ("app/all.yaml", &format!("# why\n{}", release("broken"))),
            ("other/all.yaml", &config_map("other", "2")),
        ],
    )
    .await;
    rig.seeds[1].holds("other", "2").await;
    rig.no_backlog().await;
    assert_eq!(rig.hub.get("Package", "app").await["status"], rejected);

    rig.push(&git, &[("app/all.yaml", &release("3"))]).await;
    rig.versions_become("3 3").await;
    rig.settled().await;
    rig.assert_at_rest(&[]).await;
}

#[tokio::test]
async fn a_branch_a_tag_a_range_and_a_commit_are_followed_and_an_idle_poll_fetches_and_writes_nothing() {
    let rig = Rig::with_seeds(1).await;
    let git = Git::new(&rig, &[]).await;
    let mut commits = Vec::new();
    for version in ["1.2.0", "1.10.0", "2.0.0-rc.1", "2.0.0"] {
        commits.push(git.commit(&[("app.yaml", &config_map("app", version))]));
        git.run(&["tag", "--annotate", "--message=Release", &format!("v{version}")]);
    }
    git.run(&["branch", "stable", "v1.2.0"]);
    git.run(&["tag", "20990101"]);
    rig.git_package("app", "", json!({})).await;
    rig.want(&["app"]).await;
    rig.hub.says("Package", "app", "RepositoryMissing", "there is no Repository platform").await;
    for (reference, version) in [
        (json!({"branch": "stable"}), "1.2.0"),
        (json!({"tag": "v2.0.0-rc.1"}), "2.0.0-rc.1"),
        (json!({"commit": commits[0]}), "1.2.0"),
        (json!({}), "2.0.0"),
        (json!({"semver": "<2"}), "1.10.0"),
    ] {
        rig.follow(&git, json!({"ref": reference, "interval": "1s"})).await;
        rig.seeds[0].holds("app", version).await;
    }
    assert_eq!(rig.hub.get("Repository", "platform").await["status"]["commit"], commits[1]);

    // A release on a branch of its own, found with no request.
    git.run(&["checkout", "stable"]);
    git.commit(&[("app.yaml", &config_map("app", "1.11.0"))]);
    git.run(&["tag", "1.11.0"]);
    rig.seeds[0].holds("app", "1.11.0").await;
    rig.settled().await;
    rig.no_backlog().await;

    let polls = || {
        rig.log()
            .iter()
            .filter(|line| line["message"] == "pass ended" && line.to_string().contains("platform"))
            .count()
    };
    let (before, writes, fetches) = (polls(), rig.hub.writes().len(), git.server.lock().fetches);
    eventually(async || (polls() > before + 2).then_some(()).ok_or("it has not polled")).await;
    let is_event = |request: &&sower::sandbox::Request| request.uri.contains("/events");
    assert_eq!(rig.hub.writes()[writes..].iter().find(|it| !is_event(it)), None);
    assert_eq!(git.server.lock().fetches, fetches);

    git.run(&["tag", "--delete", "1.11.0"]);
    rig.hub.says("Repository", "platform", "ForcedPush", "v1.10.0").await;
    assert_eq!(rig.versions().await, "1.11.0");
}

#[tokio::test]
#[ignore = "needs socat and sshd"]
async fn https_and_ssh_need_the_right_login_and_a_known_server_and_no_login_is_shown() {
    let rig = Rig::with_seeds(1).await;
    let git = Git::new(&rig, &[("app.yaml", &config_map("app", "tls"))]).await;
    git.server.lock().needs_login = true;
    rig.git_package("app", "", json!({})).await;
    rig.want(&["app"]).await;
    let says = async |reason, part| rig.hub.says("Repository", "platform", reason, part).await;

    let (_socat, url, authority) = git.over_tls(&rig).await;
    rig.hub.put("Repository", "platform", json!({"url": url})).await;
    says("FetchFailed", "caSecret").await;
    rig.hub.secret("authority", "ca.crt", &fs::read_to_string(authority).unwrap()).await;
    rig.hub
        .put("Repository", "platform", json!({"url": url, "caSecret": "authority", "secretName": "login"}))
        .await;
    says("SecretMissing", "login").await;
    rig.secret_with("login", json!({"username": LOGIN.0, "password": "wrong-password"})).await;
    says("FetchFailed", "refused the login").await;
    rig.hub.says("Package", "app", "FetchFailed", "refused the login").await;
    rig.secret_with("login", json!({"username": LOGIN.0, "password": format!("{}\n", LOGIN.1)})).await;
    rig.seeds[0].holds("app", "tls").await;

    let (_sshd, url, known) = git.over_ssh(&rig, None).await;
    git.commit(&[("app.yaml", &config_map("app", "ssh"))]);
    let (stranger, key) =
        (ssh_key(&rig, "stranger"), |name: &str| fs::read_to_string(rig.folder.join(name)).unwrap());
    let elsewhere = format!("{} {stranger}", known.split(' ').next().unwrap());
    rig.hub.put("Repository", "platform", json!({"url": url, "secretName": "login"})).await;
    says("InvalidRepository", "there is no identity").await;
    rig.secret_with("login", json!({"identity": key("identity"), "known_hosts": elsewhere})).await;
    says("FetchFailed", "host key").await;
    rig.secret_with("login", json!({"identity": key("stranger"), "known_hosts": known})).await;
    says("FetchFailed", "refused the login").await;
    assert_eq!(rig.versions().await, "tls");
    rig.secret_with(
        "login",
        json!({"identity": key("identity").trim().replace('\n', "\r\n"), "known_hosts": known}),
    )
    .await;
    rig.seeds[0].holds("app", "ssh").await;

    // As it comes, sshd leaves git with a protocol that gives out no commit by its hash, unless a ref names it.
    let earlier = git.commit(&[("app.yaml", &config_map("app", "earlier"))]);
    git.commit(&[("app.yaml", &config_map("app", "tagged"))]);
    git.run(&["tag", "-a", "-m", "release", "v1.0.0"]);
    git.commit(&[("app.yaml", &config_map("app", "later"))]);
    for (reference, word) in [(json!({"commit": earlier}), "earlier"), (json!({"semver": "1.x"}), "tagged")] {
        rig.hub
            .put("Repository", "platform", json!({"url": url, "secretName": "login", "ref": reference}))
            .await;
        rig.seeds[0].holds("app", word).await;
    }

    let shown = format!("{}{}", rig.sower().output(), json!(rig.hub.list_everywhere("Event").await));
    let header =
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{}:wrong-password", LOGIN.0));
    for secret in [LOGIN.1, "wrong-password", &header, key("identity").lines().nth(2).unwrap()] {
        assert!(!shown.contains(secret), "{secret}");
    }
    let with_password = json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Repository", "metadata": {"name": "x"}, "spec": {"url": "https://u:p@127.0.0.1/x"}});
    assert!(!rig.hub.kubectl(&["apply", "-f", "-"], &with_password.to_string()).await.status.success());
}

#[tokio::test]
async fn a_webhook_of_github_gitlab_or_gitea_makes_it_look_if_it_has_the_token() {
    let rig = Rig::with_seeds(1).await;
    let git = Git::new(&rig, &[("app.yaml", &config_map("app", "0"))]).await;
    rig.hub.secret("hook", "token", "key\n").await;
    rig.follow(&git, json!({"webhook": {"secretName": "hook"}})).await;
    rig.git_package("app", "", json!({})).await;
    rig.install(&["app"]).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let post = async |name: &str, header: &str, value: &str| {
        let request =
            client.post(format!("http://{}/webhooks/{name}", rig.sower().address())).header(header, value);
        request.body("The quick brown fox jumps over the lazy dog").send().await.unwrap().status()
    };
    // The well-known HMAC-SHA256 of that sentence under `key`.
    let signature = "f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8";
    for (header, value) in [
        ("X-Hub-Signature-256", &*format!("sha256={signature}")),
        ("X-Gitea-Signature", signature),
        ("X-Gitlab-Token", "key"),
    ] {
        git.commit(&[("app.yaml", &config_map("app", header))]);
        let before = rig.hub.get("Repository", "platform").await;
        assert_eq!(post("platform", header, &value.replace(['f', 'k'], "0")).await, 401);
        assert_eq!(post("platform", header, "").await, 401);
        assert_eq!(post("other", header, value).await, 401);
        assert_eq!(rig.hub.get("Repository", "platform").await, before);
        assert_eq!(post("platform", header, value).await, 202);
        rig.seeds[0].holds("app", header).await;
    }
    git.commit(&[("app.yaml", &config_map("app", "all"))]);
    succeeded(rig.cli(&["requeue", "--all"], "").await);
    rig.seeds[0].holds("app", "all").await;
}
