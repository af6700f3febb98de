//! Packages that follow a range of versions, or a tag that moves.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header::LINK},
    response::IntoResponse,
    routing::get,
};
use parking_lot::Mutex;
use serde_json::json;
use sower::{
    proto::{VersionRange, loose_version},
    sandbox::User,
};

use super::fetching::{refused, secret};
use crate::rig::{LOGIN, Rig, canary, config_map, eventually, mentions, registry, serve, workload};

/// Packs the chart `test` into `folder`, with `template`.
async fn pack(rig: &Rig, folder: &Path, version: &str, template: &str) -> PathBuf {
    let chart = rig.chart(&[("templates/all.yaml", template)]);
    let (chart, to) = (chart.to_str().unwrap(), folder.to_str().unwrap());
    rig.helm(&rig.hub, &["package", chart, "--version", version, "-d", to]).await;
    folder.join(format!("test-{version}.tgz"))
}

#[tokio::test]
async fn a_range_allows_the_versions_that_it_does_for_helm() {
    let operators = ["", "=", "!=", ">", ">= ", "=>", "<", "<=", "=<", "~", "~>", "^"];
    let bases = [
        "0",
        "0.0",
        "0.0.0",
        "0.0.3",
        "0.2",
        "0.2.3",
        "1",
        "1.x",
        "v1.2",
        "1.2.*",
        "1.2.3",
        "1.2.3-rc.1",
        "1.2.3+b",
    ];
    let single = operators.iter().flat_map(|operator| bases.map(|base| format!("{operator}{base}")));
    let others = [
        "*",
        "x",
        "~*",
        ">=*",
        "*-0",
        "1.x-0",
        "^1.2-0",
        ">=1.2 <2",
        ">=1.2, <2",
        ">=1.0.0-0 <2",
        ">1.0.0-0, <=1.2",
        "1.x !=1.2.3",
        "0.2.x || >=2",
        "1.2.3-rc.1 || 2",
        "1.2 - 1.3",
        "0.2.3 - 1.2.3 !=1.0.0",
        "1 - 2 || 0.0.3",
        "  1.2  ",
    ];
    let ranges: Vec<_> = single.chain(others.map(str::to_owned)).collect();
    let versions = [
        "0.0.0",
        "0.0.3",
        "0.0.4",
        "0.1.3",
        "0.2.2",
        "0.2.3",
        "0.2.9",
        "0.3.0",
        "1",
        "1.0.0",
        "1.2.0-a",
        "1.2",
        "1.2.3-rc.1",
        "1.2.3-rc.2",
        "v1.2.3",
        "1.2.3+c",
        "1.2.10",
        "1.3.0-0",
        "1.3.5",
        "1.10.0",
        "2.0.0-rc.1",
        "2.0.0",
        "3.1.4",
    ];
    let rig = Rig::idle().await;
    let template = "{{ range $range := .Values.ranges }}\n# {{ $range }}:\
        {{ range $.Values.versions }}{{ if semverCompare $range . }} {{ . }}{{ end }}{{ end }}{{ end }}\n{apiVersion: v1, kind: A}";
    let values = json!({"ranges": ranges, "versions": versions}).to_string();
    let chart = rig.chart(&[("templates/all.yaml", template), ("values.yaml", &values)]);
    let printed = rig.helm(&rig.hub, &["template", chart.to_str().unwrap()]).await;
    let of_helm: Vec<_> =
        printed.lines().filter(|line| line.starts_with("# ") && !line.contains("Source")).collect();
    assert_eq!(of_helm.len(), ranges.len());

    let mut differences = Vec::new();
    for (text, of_helm) in ranges.iter().zip(of_helm) {
        let range: VersionRange = text.parse().unwrap();
        let own: Vec<_> =
            versions.into_iter().filter(|version| range.allows(&loose_version(version).unwrap())).collect();
        let of_helm: Vec<_> = of_helm.split_once(':').unwrap().1.split_whitespace().collect();
        differences.extend((own != of_helm).then(|| format!("{text}: {own:?}, and for helm {of_helm:?}")));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// A chart repository whose folder is served, and which notes the paths that are asked for.
struct Repository {
    folder: PathBuf,
    url: PathBuf,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Repository {
    async fn start(rig: &Rig) -> Self {
        let (folder, asked) = (rig.folder.join("repository"), Arc::new(Mutex::new(Vec::new())));
        let (served, log) = (folder.clone(), asked.clone());
        let files = async move |request: Request| {
            log.lock().push(request.uri().path().to_owned());
            fs::read(served.join(&request.uri().path()[1..])).map_err(|_| StatusCode::NOT_FOUND)
        };
        Self { folder, url: serve(Router::new().fallback(files)).await.into(), asked }
    }

    async fn index(&self, rig: &Rig) {
        rig.helm(&rig.hub, &["repo", "index", self.folder.to_str().unwrap()]).await;
    }

    /// The version sets the ConfigMap `app` to its own number, and has `more`.
    async fn publish(&self, rig: &Rig, version: &str, more: &str) -> PathBuf {
        let file = pack(rig, &self.folder, version, &(config_map("app", version) + more)).await;
        self.index(rig).await;
        file
    }

    /// Waits until a whole poll has begun and ended, and gives what was asked for meanwhile.
    async fn await_poll(&self) -> Vec<String> {
        self.asked.lock().clear();
        eventually(async || Some(self.asked.lock().clone()).filter(|asked| asked.len() >= 2).ok_or("no poll"))
            .await
    }
}

#[tokio::test]
async fn a_new_version_in_range_passes_the_gate_and_no_fault_of_the_repository_changes_a_seed() {
    let rig = Rig::in_waves(1).await;
    let repository = Repository::start(&rig).await;
    for version in ["1.0.0", "2.0.0", "1.5.0-rc.1"] {
        repository.publish(&rig, version, "").await;
    }
    for (range, why) in [("newest", "neither a version nor a range"), ("3.x", "no version 3.x of test")] {
        rig.package_from("app", &repository.url, &["--chart=test", "--version", range]).await;
        refused(&rig, why).await;
    }
    rig.package_from("app", &repository.url, &["--chart=test", "--version=>=1 <2", "--interval=1s"]).await;
    rig.hub.patch("Package", "app", json!({"spec": canary(json!({"soak": "1s"}))})).await;
    rig.install(&["app"]).await;
    rig.seeds[0].holds("app", "1.0.0").await;

    let good = repository.publish(&rig, "1.1.0", "").await;
    rig.seeds[0].holds("app", "1.1.0").await;
    mentions(&rig.hub.ready("Package", "app").await, &["rollout is complete"]);
    let status = async || {
        let status = rig.hub.get("Package", "app").await["status"].take();
        json!([status["history"], status["conditions"]])
    };
    let before = status().await;
    assert!(repository.await_poll().await.iter().all(|path| path == "/index.yaml"));
    // A mirror that lags behind.
    fs::remove_file(good).unwrap();
    repository.index(&rig).await;
    repository.await_poll().await;
    assert_eq!(status().await, before);

    // Neither an outage nor a version that does not render keeps a new seed from the present one.
    fs::remove_file(repository.folder.join("index.yaml")).unwrap();
    refused(&rig, "404 Not Found").await;
    repository.publish(&rig, "1.2.0", "---\n{{ oops").await;
    refused(&rig, "oops").await;
    rig.add_seed("b", &rig.seeds[1].cluster.kubeconfig(User::Sower)).await;
    rig.seeds[1].holds("app", "1.1.0").await;

    repository.publish(&rig, "1.3.0", &workload("Deployment", "app", "app:broken")).await;
    rig.hub.stalled("Package", "app", "RolledBack").await;
    rig.seeds[0].holds("app", "1.1.0").await;
    repository.await_poll().await;
    assert_eq!(rig.hub.get("Package", "app").await["status"]["rejected"].as_array().unwrap().len(), 1);
    assert_eq!(rig.seeds[1].get("ConfigMap", "app").await["data"]["key"], "1.1.0");

    repository.publish(&rig, "1.4.0", "").await;
    rig.seeds[1].holds("app", "1.4.0").await;
    rig.hub.ready("Package", "app").await;
}

#[tokio::test]
async fn every_page_of_a_registrys_tags_is_read() {
    let rig = Rig::with_seeds(0).await;
    let tags = async |request: Request| match request.uri().query() {
        None => {
            ([(LINK, "</v2/test/tags/list?last=opaque>; rel=\"next\"")], r#"{"tags": ["1.0.0", "latest"]}"#)
                .into_response()
        }
        Some("last=opaque") => r#"{"tags": ["1.1.0_b1", "20220911"]}"#.into_response(),
        Some(_) => StatusCode::BAD_REQUEST.into_response(),
    };
    let url =
        serve(Router::new().route("/v2/", get(async || "{}")).route("/v2/test/tags/list", get(tags))).await;
    let name = url.replace("http://", "oci://") + "/test";
    rig.package_from("app", name.as_ref(), &["--version=*", "--plain-http", "--interval=24h"]).await;
    // It has no manifests, so the error tells which tag was chosen.
    refused(&rig, &format!("cannot fetch {name}:1.1.0+b1")).await;
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn a_registrys_tags_are_followed_by_range_and_one_that_moves_by_interval() {
    let rig = Rig::with_seeds(1).await;
    let (_registry, host, authority) = registry(&rig).await;
    let push = async |version: &str, value: &str| {
        let (file, to) = (
            pack(&rig, &rig.folder, version, &config_map("app", value)).await,
            format!("oci://{host}/charts"),
        );
        let access = ["--ca-file", authority.to_str().unwrap(), "--username", LOGIN.0, "--password", LOGIN.1];
        rig.helm(&rig.hub, &[&["push", file.to_str().unwrap(), &to], &access[..]].concat()).await;
    };
    secret(&rig, "ca", json!({"ca.crt": fs::read_to_string(&authority).unwrap()})).await;
    secret(&rig, "login", json!({"username": LOGIN.0, "password": LOGIN.1})).await;
    let follow = async |tag: &str, flags: &[&str]| {
        let flags = [&["--ca-secret=ca", "--pull-secret=login", "--interval=1s"], flags].concat();
        rig.package_from("app", format!("oci://{host}/charts/test{tag}").as_ref(), &flags).await;
    };
    push("1.9.0", "one").await;
    follow("", &["--version=2.x"]).await;
    refused(&rig, "is a version in the range 2.x").await;
    follow("", &["--version=^1.0"]).await;
    rig.install(&["app"]).await;
    push("v1.10.0+b1", "two").await;
    rig.seeds[0].holds("app", "two").await;

    follow(":1.9.0", &[]).await;
    rig.seeds[0].holds("app", "one").await;
    push("1.9.0", "moved").await;
    rig.seeds[0].holds("app", "moved").await;
}
