//! A chart version for each group of seeds.

use std::fs;

use axum::{Router, extract::Path, routing::get};
use serde_json::json;

use crate::rig::{Git, Rig, config_map, serve};

#[tokio::test]
async fn an_overlay_or_a_placeholder_chooses_the_version_and_other_seeds_are_left_alone() {
    let rig = Rig::in_waves(3).await;
    for version in ["1.0.0", "1.1.0", "2.0.0"] {
        let chart = rig.chart(&[("templates/all.yaml", &config_map("app", "{{ .Chart.Version }}"))]);
        rig.helm(&rig.hub, &["package", chart.to_str().unwrap(), "--version", version, "-d", "published"])
            .await;
    }
    rig.helm(&rig.hub, &["repo", "index", "published"]).await;
    let published = rig.folder.join("published");
    let file = move |Path(name): Path<String>| async move { fs::read(published.join(name)).unwrap() };
    let url = serve(Router::new().route("/{name}", get(file))).await;
    let put = async |for_canaries: &str| {
        let source =
            json!({"helm": {"repository": url, "chart": "test", "version": "${seed.labels.app:-1.0.0}"}});
        let overlay = json!({"seedSelector": {"matchLabels": {"wave": "1"}}, "source": {"helm": {"version": for_canaries}}});
        rig.hub.put("Package", "app", json!({"source": source, "overlays": [overlay]})).await;
    };
    put("1.x").await;
    rig.install(&["app"]).await;
    assert_eq!(rig.versions().await, "1.1.0 1.0.0 1.0.0");
    let runs = rig.json(&["why", "a", "app"], "").await["addOns"][0]["version"].take();
    assert_eq!(runs, "1.1.0");

    let last = rig.generations().await[2];
    put("2.0.0").await;
    rig.versions_become("2.0.0 1.0.0 1.0.0").await;
    rig.hub.label("Seed", "b", json!({"app": "1.1.0"})).await;
    rig.versions_become("2.0.0 1.1.0 1.0.0").await;
    rig.hub.label("Seed", "b", json!({"app": "9.0.0"})).await;
    rig.hub.says("Seed", "b", "InvalidPackage", "it has no version 9.0.0").await;
    rig.hub.ready("Seed", "c").await;
    assert_eq!((rig.versions().await, rig.generations().await[2]), ("2.0.0 1.1.0 1.0.0".to_owned(), last));

    // A version that seeds run cannot be fetched under the new spec, so that spec is not taken.
    let elsewhere =
        json!({"repository": format!("{url}/gone"), "chart": "test", "version": "${seed.labels.app:-1.0.0}"});
    rig.hub.put("Package", "app", json!({"source": {"helm": elsewhere}})).await;
    rig.hub.says("Package", "app", "FetchFailed", "stays as it is").await;

    put("8.0.0").await;
    rig.hub.says("Package", "app", "FetchFailed", "overlays[0]").await;
    assert_eq!(rig.versions().await, "2.0.0 1.1.0 1.0.0");
}

#[tokio::test]
async fn a_commit_is_followed_while_the_charts_repository_is_down_and_the_package_still_says_that() {
    let mut rig = Rig::with_seeds(1).await;
    let chart = rig.chart(&[("templates/all.yaml", &config_map("app", "{{ .Values.word }}"))]);
    rig.helm(&rig.hub, &["package", chart.to_str().unwrap(), "-d", "published"]).await;
    rig.helm(&rig.hub, &["repo", "index", "published"]).await;
    let published = rig.folder.join("published");
    let file = move |Path(name): Path<String>| async move {
        fs::read(published.join(name)).map_err(|_| axum::http::StatusCode::SERVICE_UNAVAILABLE)
    };
    let url = serve(Router::new().route("/{name}", get(file))).await;
    let git = Git::new(&rig, &[("values.yaml", "word: one")]).await;
    rig.follow(&git, json!({})).await;
    let source = json!({"helm": {"repository": url, "chart": "test", "version": "*", "interval": "1s"}});
    let from = json!([{"repository": "platform", "path": "values.yaml"}]);
    rig.hub.put("Package", "app", json!({"source": source, "valuesFrom": from})).await;
    rig.install(&["app"]).await;

    // After a restart the first look is a poll, and that fails.
    fs::remove_file(rig.folder.join("published/index.yaml")).unwrap();
    rig.push(&git, &[("values.yaml", "word: two")]).await;
    rig.seeds[0].holds("app", "two").await;
    rig.stop().await;
    git.commit(&[("values.yaml", "word: three")]);
    rig.start(&[]).await;
    rig.seeds[0].holds("app", "three").await;
    rig.hub.says("Package", "app", "FetchFailed", "stays in use").await;
}
