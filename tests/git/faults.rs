//! Commits and servers that must change no seed.

use std::fs;

use serde_json::json;

use crate::rig::{Fault, Git, Proxy, Rig, config_map, mentions, succeeded};

async fn installed() -> (Rig, Git) {
    let rig = Rig::with_seeds(1).await;
    let git = Git::new(&rig, &[("app/app.yaml", &config_map("app", "1"))]).await;
    rig.follow(&git, json!({})).await;
    rig.git_package("app", "app", json!({})).await;
    rig.install(&["app"]).await;
    (rig, git)
}

#[tokio::test]
async fn a_commit_s_revision_stays_though_the_answer_to_its_create_is_lost() {
    let ((mut rig, git), proxy) = (installed().await, Proxy::new(0));
    rig.stop().await;
    rig.start_against(&proxy.to(&rig.hub.cluster).await).await;
    rig.all_passed().await;
    // Each write in turn, until it has been that create.
    for write in 1.. {
        rig.settled().await;
        proxy.take_writes();
        proxy.begin(Fault::LoseAnswer(write));
        let version = format!("after-{write}");
        rig.push(&git, &[("app/app.yaml", &config_map("app", &version))]).await;
        rig.seeds[0].holds("app", &version).await;
        assert!(proxy.end(), "no write was the revision's");
        let writes = proxy.take_writes().into_iter().enumerate();
        let on_revisions: Vec<_> = writes.filter(|(_, it)| it.what.contains("/packagerevisions")).collect();
        let [(place, _)] = on_revisions[..] else { panic!("{on_revisions:?}") };
        if place + 1 == write {
            return;
        }
    }
}

#[tokio::test]
async fn a_folder_that_cannot_be_read_whole_says_why_and_changes_no_seed() {
    let (rig, git) = installed().await;
    let (sound, before) = (git.run(&["rev-parse", "HEAD"]), rig.seeds[0].writes());
    let refused = async |part: &str| {
        rig.push(&git, &[]).await;
        rig.hub.says("Package", "app", "InvalidPackage", part).await;
        git.run(&["restore", "--source", &sound, "--staged", "--worktree", ":/"]);
    };
    let write = |name: &str, content: &[u8]| fs::write(git.folder.join("app").join(name), content).unwrap();

    git.run(&["rm", "-r", "app"]);
    refused("there is no folder app").await;
    write("app.yaml", b"# nothing\n");
    refused("there is no object").await;
    write("more.yaml", b"a: [\n");
    refused("app/more.yaml: line").await;
    write("more.yaml", b"\xe9");
    refused("not UTF-8").await;
    write("big.yaml", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n");
    refused("app/big.yaml is a Git LFS pointer").await;
    write(
        "keys.yaml",
        format!("{}sops:\n  lastmodified: x\n", config_map("keys", "ENC[AES256_GCM,data:AA==]")).as_bytes(),
    );
    refused("app/keys.yaml is encrypted with SOPS").await;
    git.link("app/host.yaml", "/etc/hostname");
    refused("app/host.yaml is behind a link that leads out").await;
    git.link("app/above", "../..");
    refused("app/above is behind a link that leads out").await;
    git.link("app/again", ".");
    refused("has a link to a folder above itself").await;
    git.link("app/lost.yaml", "gone.yaml");
    refused("app/lost.yaml is a link to nothing").await;
    fs::create_dir(git.folder.join("app/vendor")).unwrap();
    git.run(&["update-index", "--add", "--cacheinfo", &format!("160000,{sound},app/vendor")]);
    refused("app/vendor is a submodule").await;
    assert_eq!(rig.seeds[0].writes(), before);

    // A link inside the tree works, and so does a file as Windows saves it.
    git.link("app/shared", "../shared");
    rig.push(
        &git,
        &[(
            "shared/more.yml",
            &format!("\u{feff}{}", config_map("more", "${seed.name}").replace('\n', "\r\n")),
        )],
    )
    .await;
    rig.seeds[0].holds("more", "a").await;
    rig.hub.ready("Package", "app").await;
}

#[tokio::test]
async fn a_forced_push_waits_for_a_confirmation_and_a_long_history_or_a_merge_does_not() {
    let (rig, git) = installed().await;
    git.run(&["checkout", "-b", "side"]);
    (0..20).for_each(|_| drop(git.commit(&[])));
    git.run(&["checkout", "main"]);
    git.run(&["merge", "--no-ff", "--no-edit", "side"]);
    (0..20).for_each(|_| drop(git.commit(&[])));
    let last = rig.push(&git, &[("app/app.yaml", &config_map("app", "2"))]).await;
    rig.seeds[0].holds("app", "2").await;

    git.run(&["reset", "--hard", "HEAD~3"]);
    git.commit(&[("app/app.yaml", &config_map("app", "forced"))]);
    let said = rig.look().await.unwrap_err();
    mentions(&said, &["forced push", &format!("Commit {last} stays")]);
    rig.hub.stalled("Repository", "platform", "ForcedPush").await;
    rig.no_backlog().await;
    assert_eq!(rig.versions().await, "2");
    let command: Vec<_> = said.split('`').nth(1).unwrap().split(' ').skip(1).collect();
    succeeded(rig.hub.kubectl(&command, "").await);
    rig.seeds[0].holds("app", "forced").await;
}

#[tokio::test]
async fn a_server_that_fails_or_hangs_a_missing_ref_and_a_huge_tree_say_so_and_hold_up_no_edit() {
    let (mut rig, git) = installed().await;
    git.server.lock().is_down = true;
    mentions(&rig.look().await.unwrap_err(), &["503"]);
    // With nothing left in memory, an edit on the hub and a new seed are served from the revision.
    rig.stop().await;
    rig.start(&[]).await;
    rig.git_package("app", "app", json!({"extraManifests": config_map("extra", "1")})).await;
    rig.add_seed("b", &rig.seeds[1].cluster.kubeconfig(sower::sandbox::User::Sower)).await;
    rig.seeds[1].holds("extra", "1").await;
    rig.versions_become("1 1").await;

    *git.server.lock() = crate::rig::Server { hangs: true, ..Default::default() };
    rig.hub.put("Repository", "platform", git.spec(json!({"timeout": "1s"}))).await;
    rig.hub.says("Repository", "platform", "FetchFailed", "did not answer").await;
    git.server.lock().hangs = false;

    for (more, reason, why) in [
        (json!({"ref": {"branch": "gone"}}), "FetchFailed", "has no branch gone"),
        (json!({"ref": {"semver": "1.x"}}), "FetchFailed", "no tag in the range 1.x"),
        (json!({"ref": {"semver": "soon"}}), "InvalidRepository", "neither a version nor a range"),
        (json!({"ref": {"commit": "1".repeat(40)}}), "FetchFailed", "does not have that commit"),
        (json!({"url": git.url.replace("platform", "other")}), "FetchFailed", "no such repository"),
        (json!({"plainHttp": false}), "InvalidRepository", "plainHttp"),
    ] {
        rig.hub.put("Repository", "platform", git.spec(more)).await;
        rig.hub.says("Repository", "platform", reason, why).await;
    }
    rig.follow(&git, json!({})).await;
    let zeros = "0".repeat(1 << 20);
    let names: Vec<_> = (0..101).map(|number| format!("large/{number}")).collect();
    git.commit(&names.iter().map(|name| (&**name, &*zeros)).collect::<Vec<_>>());
    mentions(&rig.look().await.unwrap_err(), &["over the limit of 100 MiB"]);

    rig.hub.delete("Repository", "platform").await;
    rig.hub.says("Package", "app", "RepositoryMissing", "stays in use").await;
    assert_eq!((rig.versions().await, rig.seeds[0].deletes()), ("1 1".to_owned(), Vec::new()));
}
