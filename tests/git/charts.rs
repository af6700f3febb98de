//! Charts in Git, and their dependencies.

use std::{collections::HashMap, fs, sync::Arc};

use axum::{Router, extract::Path, http::HeaderMap, routing::get};
use parking_lot::Mutex;
use serde_json::json;

use super::{CHART, template};
use crate::rig::{Git, Rig, config_map, serve};

#[tokio::test]
async fn a_chart_gets_its_local_and_locked_dependencies_and_a_login_goes_only_to_its_own_host() {
    let rig = Rig::with_seeds(1).await;
    let published = rig.folder.join("published");
    for version in ["1.0.0", "1.1.0"] {
        let chart = rig.chart(&[("templates/all.yaml", &config_map("remote", "{{ .Chart.Version }}"))]);
        rig.helm(&rig.hub, &["package", chart.to_str().unwrap(), "--version", version, "-d", "published"])
            .await;
    }
    rig.helm(&rig.hub, &["repo", "index", "published"]).await;
    let logins = Arc::new(Mutex::new(HashMap::new()));
    let seen = logins.clone();
    let file = move |Path(name): Path<String>, headers: HeaderMap| async move {
        seen.lock().insert(name.clone(), headers.contains_key("authorization"));
        fs::read(published.join(name)).unwrap()
    };
    let url = serve(Router::new().route("/{name}", get(file))).await;

    let depending = |range: &str, local: &str| {
        let dependencies = json!([{"name": "test", "version": range, "repository": url}, {"name": "library", "version": "*", "repository": local}]);
        json!({"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": dependencies})
            .to_string()
    };
    let lock = json!({"dependencies": [{"name": "test", "version": "1.0.0", "repository": url}]}).to_string();
    let git = Git::new(
        &rig,
        &[
            ("app/Chart.yaml", &depending("1.x", "file://../library")),
            ("app/Chart.lock", &lock),
            ("app/.helmignore", "draft.yaml\n"),
            ("app/templates/draft.yaml", "{{ fail }}"),
            ("app/templates/all.yaml", &template("{{ include `word` . }}")),
            ("library/Chart.yaml", &CHART.replace("app", "library, type: library")),
            ("library/templates/_word.tpl", "{{ define `word` }}one{{ end }}"),
        ],
    )
    .await;
    rig.follow(&git, json!({})).await;
    let login = |host: &str| json!({"auths": {host: {"username": "u", "password": "p"}}}).to_string();
    rig.hub.secret("login", ".dockerconfigjson", &login("other.example")).await;
    let source = json!({"git": {"repository": "platform", "path": "app", "pullSecret": "login"}});
    rig.hub
        .put(
            "Package",
            "app",
            json!({"source": source, "extraManifests": config_map("extra", "${seed.name}")}),
        )
        .await;
    rig.install(&["app"]).await;
    for (name, value) in [("app", "one"), ("remote", "1.0.0"), ("extra", "a")] {
        rig.seeds[0].holds(name, value).await;
    }
    assert!(logins.lock().values().all(|had_login| !had_login));

    // It goes by content: the chart's version stays.
    rig.hub.secret("login", ".dockerconfigjson", &login(&url)).await;
    rig.push(&git, &[("library/templates/_word.tpl", "{{ define `word` }}two{{ end }}")]).await;
    rig.seeds[0].holds("app", "two").await;
    assert!(logins.lock()["test-1.0.0.tgz"]);

    for (chart, why) in [
        (depending(">1.0.0", "file://../library"), "helm dependency update"),
        (depending("1.x", "file://../../library"), "leads out of the repository"),
        (depending("1.x", "file:///etc"), "outside the repository"),
        (depending("1.x", "file://."), "depends on itself"),
        (depending("1.x", "@stable"), "needs the URL"),
    ] {
        rig.push(&git, &[("app/Chart.yaml", &chart)]).await;
        rig.hub.says("Package", "app", "InvalidPackage", why).await;
    }
    git.run(&["rm", "app/Chart.lock"]);
    rig.push(&git, &[("app/Chart.yaml", &depending("1.x", "file://../library"))]).await;
    rig.seeds[0].holds("remote", "1.1.0").await;
    rig.hub.put("Package", "app", json!({"source": source})).await;
    rig.seeds[0].gone("ConfigMap", "extra").await;
}
