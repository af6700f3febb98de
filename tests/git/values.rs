//! Values files and folders that each seed chooses.

use serde_json::{Value, json};

use sower::sandbox::User;

use super::{CHART, template};
use crate::rig::{Git, Rig, canary, config_map, eventually, mentions, succeeded, workload};

fn files() -> Value {
    let file = |path| json!({"repository": "platform", "path": path, "optional": true});
    json!([
        {"repository": "platform", "path": "environments/default.yaml"},
        file("${seed.claims.base:-}environments/${seed.labels.wave}/app.yaml"),
        {"secretName": "values", "optional": true},
        file("clusters/${seed.name}/app.yaml"),
    ])
}

async fn with_chart(rig: &Rig, mut spec: Value) -> Git {
    let all = template("{{ .Values.word }}{{ .Values.more }}")
        + &workload("Deployment", "app", "app:{{ .Values.tag }}");
    let chart = [
        ("app/Chart.yaml", CHART),
        ("app/values.yaml", "{word: chart, more: '', tag: '1'}"),
        ("app/templates/all.yaml", &all),
    ];
    let git = Git::new(rig, &[&chart[..], &[("environments/default.yaml", "word: default")]].concat()).await;
    rig.follow(&git, json!({})).await;
    spec["valuesFrom"] = files();
    rig.git_package("app", "app", spec).await;
    rig.install(&["app"]).await;
    git
}

#[tokio::test]
async fn each_seed_gets_its_own_files_an_edit_touches_only_its_seed_and_a_rebuilt_hub_touches_none() {
    let mut rig = Rig::in_waves(3).await;
    let git = with_chart(&rig, json!({"values": {"word": "package"}})).await;
    assert_eq!(rig.versions().await, "default default default");
    git.link("environments/3", "2");
    rig.push(
        &git,
        &[("environments/2/app.yaml", "word: prod"), ("clusters/c/app.yaml", "more: -${seed.name}")],
    )
    .await;
    rig.versions_become("default prod prod-c").await;
    rig.hub.secret("values", "values.yaml", "{word: secret, more: '!'}").await;
    rig.versions_become("secret! secret! secret-c").await;
    rig.hub.delete("Secret", "values").await;
    rig.versions_become("default prod prod-c").await;
    rig.settled().await;
    rig.no_backlog().await;

    let (mut generations, others) = (rig.generations().await, [0, 2].map(|seed| rig.seeds[seed].writes()));
    rig.push(
        &git,
        &[("clusters/b/app.yaml", "word: own"), ("clusters/c/app.yaml", "# why\nmore: '-${seed.name}'\n")],
    )
    .await;
    rig.versions_become("default own prod-c").await;
    rig.settled().await;
    generations[1] += 1;
    assert_eq!(rig.generations().await, generations);
    assert_eq!([0, 2].map(|seed| rig.seeds[seed].writes()), others);

    // A broken file harms its seed alone, and that keeps what it has.
    rig.push(&git, &[("clusters/b/app.yaml", "word: [own"), ("clusters/a/app.yaml", "word: first")]).await;
    rig.hub.says("Seed", "b", "InvalidPackage", "clusters/b/app.yaml").await;
    rig.versions_become("first own prod-c").await;
    rig.push(&git, &[("clusters/b/app.yaml", "word: own")]).await;
    rig.hub.ready("Seed", "b").await;
    rig.settled().await;

    // The seeds' records name three revisions, of which the new hub has only the last.
    rig.stop().await;
    let objects = async || rig.seeds[2].get("ConfigMap", "app").await["metadata"]["resourceVersion"].take();
    let before = objects().await;
    for kind in ["Installation", "PackageRevision", "Package"] {
        for object in rig.hub.list(kind).await {
            rig.hub.wipe(kind, object["metadata"]["name"].as_str().unwrap()).await;
        }
    }
    rig.git_package("app", "app", json!({"values": {"word": "package"}, "valuesFrom": files()})).await;
    rig.start(&[]).await;
    rig.hub.ready("Installation", &rig.installation("c", "app")).await;
    rig.settled().await;
    assert_eq!(rig.seeds[2].get("ConfigMap", "app").await["metadata"]["resourceVersion"], before);
}

#[tokio::test]
async fn an_edit_for_other_seeds_neither_retries_a_rejected_file_nor_takes_a_rejected_chart_past_the_canary()
{
    let rig = Rig::in_waves(2).await;
    let mut policies = canary(json!({}));
    policies["rollout"]["progressDeadline"] = "2s".into();
    let git = with_chart(&rig, policies).await;
    let image =
        async |seed: usize| rig.seeds[seed].get("Deployment", "app").await["metadata"]["generation"].take();

    rig.push(&git, &[("clusters/a/app.yaml", "tag: broken")]).await;
    rig.rollout_says("RolledBack").await;
    rig.seeds[0].shows("Deployment", "app", "/spec/template/spec/containers/0/image", "app:1").await;
    let canarys = image(0).await;
    rig.push(&git, &[("clusters/b/app.yaml", "word: own")]).await;
    rig.versions_become("default own").await;
    assert_eq!(image(0).await, canarys);
    rig.push(&git, &[("clusters/a/app.yaml", "")]).await;
    rig.rollout_says("RolledOut").await;

    rig.push(&git, &[("app/values.yaml", "{more: '', tag: broken}")]).await;
    rig.rollout_says("RolledBack").await;
    let (untouched, pending) = (rig.seeds[1].writes(), async || {
        rig.hub.get("Installation", &rig.installation("b", "app")).await["spec"]["pending"].take()
    });
    let rejected = pending().await;
    rig.push(&git, &[("clusters/b/app.yaml", "word: again")]).await;
    eventually(async || {
        Some(pending().await).filter(|now| *now != rejected).ok_or("it has not been planned")
    })
    .await;
    rig.no_backlog().await;
    rig.rollout_says("RolledBack").await;
    assert_eq!(rig.seeds[1].writes(), untouched);
}

#[tokio::test]
async fn a_second_commit_to_the_waves_own_files_begins_at_the_first_wave() {
    let rig = Rig::in_waves(3).await;
    let wave = |place: &str| json!({"seedSelector": {"matchLabels": {"wave": place}}, "manual": true});
    let git = with_chart(&rig, json!({"rollout": {"waves": [wave("1"), wave("2")]}})).await;
    let push = async |word: &str| {
        let paths = ["1", "2", "3"].map(|wave| format!("environments/{wave}/app.yaml"));
        let content = format!("word: {word}");
        rig.push(&git, &paths.each_ref().map(|path| (&**path, &*content))).await;
    };
    push("one").await;
    rig.hub.waits_for("Package", "app", "wave 1: it is healthy").await;
    rig.steer(&["promote"]).await;
    rig.hub.waits_for("Package", "app", "wave 2: it is healthy").await;
    push("two").await;
    rig.hub.waits_for("Package", "app", "wave 1: it is healthy").await;
    assert_eq!(rig.versions().await, "two one default");
}

#[tokio::test]
async fn a_new_seed_does_not_get_its_environments_rejected_file() {
    let rig = Rig::in_waves(2).await;
    let mut policies = canary(json!({}));
    policies["rollout"]["progressDeadline"] = "2s".into();
    let git = with_chart(&rig, policies).await;
    rig.push(&git, &[("environments/2/app.yaml", "{word: bad, tag: broken}")]).await;
    rig.rollout_says("RolledBack").await;

    rig.hub.secret("c", "kubeconfig", &rig.seeds[2].cluster.kubeconfig(User::Sower)).await;
    let spec = rig.hub.get("Seed", "b").await["spec"].to_string().replace(r#""b""#, r#""c""#);
    let seed = format!(
        "{{apiVersion: sower.dev/v1alpha1, kind: Seed, metadata: {{name: c, labels: {{wave: '2'}}}}, spec: {spec}}}"
    );
    rig.hub.apply(&format!("---\n{seed}")).await;
    rig.hub.ready("Seed", "c").await;
    rig.hub.ready("Installation", &rig.installation("c", "app")).await;
    assert_eq!(rig.versions().await, "default default default");
    rig.no_backlog().await;
    let spec = rig.hub.get("Installation", &rig.installation("c", "app")).await["spec"].take();
    assert!(spec["rejected"].is_array() && spec["trial"].is_null(), "{spec}");

    rig.push(&git, &[("environments/2/app.yaml", "word: good")]).await;
    rig.versions_become("default good good").await;
}

#[tokio::test]
async fn a_registration_is_ready_at_earlier_revisions_and_each_seed_shows_its_own_repositorys_commit() {
    let rig = Rig::in_waves(2).await;
    let git =
        Git::new(&rig, &[("a/all.yaml", &config_map("app", "1")), ("b/all.yaml", &config_map("app", "1"))])
            .await;
    let first = git.run(&["rev-parse", "HEAD"]);
    rig.follow(&git, json!({})).await;
    rig.git_package("app", "${seed.name}", json!({})).await;
    let offer = json!({"resources": [{"kind": "DNSRecord", "type": "x"}], "install": {"package": "app"}, "policy": "Always"});
    rig.hub.put("Registration", "dns", offer).await;
    rig.versions_become("1 1").await;
    let runs = async |seed, commit: &str| {
        eventually(async || {
            let runs = rig.json(&["why", seed, "app"], "").await["addOns"][0]["version"].take();
            (runs == commit[..10]).then_some(()).ok_or(runs)
        })
        .await;
    };
    let second = rig.push(&git, &[("b/all.yaml", &config_map("app", "2"))]).await;
    // A requeue ends only when the Package has the commit.
    mentions(&rig.hub.get("Package", "app").await["status"]["conditions"].to_string(), &[&second]);
    succeeded(rig.cli(&["status", "--wait", "--package", "app"], "").await);
    assert_eq!(rig.versions().await, "1 2");
    runs("b", &second).await;
    runs("a", &first).await;
    rig.no_backlog().await;
    rig.hub.ready("Registration", "dns").await;
    mentions(&succeeded(rig.cli(&["status", "--package", "app"], "").await), &[&first[..10], &second]);

    git.run(&["checkout", "-b", "staging"]);
    let staged = git.commit(&[("a/all.yaml", &config_map("app", "staged"))]);
    git.run(&["checkout", "-"]);
    rig.hub.put("Repository", "staging", git.spec(json!({"ref": {"branch": "staging"}}))).await;
    let overlay =
        json!({"seedSelector": {"matchLabels": {"wave": "1"}}, "source": {"git": {"repository": "staging"}}});
    rig.git_package("app", "${seed.name}", json!({"overlays": [overlay]})).await;
    runs("a", &staged).await;
}

#[tokio::test]
async fn an_optional_file_behind_a_link_to_nothing_is_not_taken_for_left_out() {
    let rig = Rig::in_waves(2).await;
    let git = with_chart(&rig, json!({})).await;
    git.link("clusters/a/app.yaml", "../../shared/a.yaml");
    git.link("environments/2", "../shared");
    rig.push(&git, &[("shared/a.yaml", "word: own"), ("shared/app.yaml", "word: prod")]).await;
    rig.versions_become("own prod").await;
    git.run(&["mv", "shared", "common"]);
    rig.push(&git, &[]).await;
    rig.hub.says("Seed", "a", "InvalidPackage", "clusters/a/app.yaml is a link to nothing").await;
    rig.hub.says("Seed", "b", "InvalidPackage", "environments/2 is a link to nothing").await;
    assert_eq!(rig.versions().await, "own prod");
}

#[tokio::test]
async fn a_seed_takes_the_folder_that_its_placeholders_or_its_overlay_name_with_that_overlays_patches() {
    let rig = Rig::in_waves(3).await;
    let labelled = crate::rig::edited(&config_map("app", "next"), |it| {
        it["metadata"]["labels"] = json!({"tier": "web"});
    });
    let (one, next) = (config_map("app", "one"), labelled + &config_map("plain", "1"));
    let git =
        Git::new(&rig, &[("waves/1/app.yaml", &one), ("waves/9/app.yaml", "a: ["), ("next/app.yaml", &next)])
            .await;
    rig.follow(&git, json!({})).await;
    let patch = json!({"target": {"labelSelector": "tier in (web)"}, "patch": {"data": {"key": "next-${seed.name}"}}});
    let overlay = json!({"seedSelector": {"matchLabels": {"wave": "3"}}, "source": {"git": {"path": "next"}}, "patches": [patch]});
    rig.git_package("app", "waves/${seed.labels.wave}", json!({"overlays": [overlay]})).await;
    rig.want(&["app"]).await;
    rig.versions_become("one next-c").await;
    rig.seeds[2].holds("plain", "1").await;
    rig.hub.says("Seed", "b", "InvalidPackage", "has no folder waves/2").await;
    rig.push(&git, &[("waves/2/app.yaml", &config_map("app", "two"))]).await;
    rig.versions_become("one two next-c").await;

    // Neither a label nor a claim leads anywhere else, and a seed that has lost its folder keeps its objects.
    rig.hub.label("Seed", "b", json!({"wave": "9"})).await;
    rig.hub.says("Seed", "b", "InvalidPackage", "waves/9/app.yaml: line").await;
    rig.git_package("app", "waves/${seed.claims.place:-1}", json!({})).await;
    rig.versions_become("one one one").await;
    rig.hub.patch("Seed", "b", json!({"spec": {"claims": {"place": "../next"}}})).await;
    rig.hub.says("Seed", "b", "InvalidPackage", "has no folder next").await;
    assert_eq!(rig.versions().await, "one one one");
}
