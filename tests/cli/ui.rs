//! `sower ui`.

use axum::{Json, Router, extract::Request, routing::get};
use serde_json::{Value, json};
use sower::sandbox::Process;

use crate::rig::{Browser, Collector, Rig, config_map, eventually, failed, mentions, serve, workload};

const ENTER: &str = "\u{e007}";
const ESCAPE: &str = "\u{e00c}";
const END: &str = "\u{e010}";
const RIGHT: &str = "\u{e014}";
const DOWN: &str = "\u{e015}";
const PAGE_DOWN: &str = "\u{e00f}";

/// The cell that has the focus, without its version.
const FOCUSED: &str = "document.activeElement.ariaLabel?.split(',')[0]";

/// The process, and the link that it has printed.
pub(crate) async fn dashboard(rig: &Rig) -> (Process, String) {
    let command =
        rig.cli_command(&["ui", "--http=127.0.0.1:0", "--trace-url=http://127.0.0.1:1/trace/{traceId}"]);
    let process = Process::spawn(command, &rig.folder.join("ui.log")).unwrap();
    let url = || process.output().split(' ').find(|word| word.contains("/?token=")).map(str::to_owned);
    let url = eventually(async || url().ok_or(process.output())).await;
    (process, url)
}

pub(crate) fn client() -> reqwest::Client {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

#[tokio::test]
async fn it_only_reads_and_answers_only_its_own_page_on_loopback() {
    let rig = Rig::with_seeds(1).await;
    mentions(&failed(rig.cli(&["ui", "--http=:8090"], "").await, 2), &["loopback"]);
    mentions(&failed(rig.cli(&["ui", "--trace-url=javascript:{traceId}"], "").await, 2), &["http or https"]);
    let ((_process, url), client) = (dashboard(&rig).await, client());
    let (url, token) = url.split_once("/?").unwrap();
    let get = |path: &str| client.get(format!("{url}/{path}"));
    for path in
        ["", "app.js", "api/fleet", "api/why?seed=a", "api/actors", "api/fleet?token=", "api/fleet?token=00"]
    {
        assert_eq!(get(path).send().await.unwrap().status(), 401, "{path}");
    }
    let page = get(&format!("?{token}")).send().await.unwrap();
    let cookie = page.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert_eq!(get("api/fleet").header("cookie", cookie).send().await.unwrap().status(), 200);
    for (method, header, value, code) in [
        ("GET", "host", "localhost:9000", 200),
        ("GET", "host", "[::1]:9000", 200),
        ("GET", "host", "rebound.example.com", 403),
        ("GET", "host", "127.0.0.1.example.com", 403),
        ("GET", "sec-fetch-site", "cross-site", 403),
        ("GET", "sec-fetch-site", "same-site", 403),
        ("POST", "sec-fetch-site", "same-origin", 405),
    ] {
        let response = client
            .request(method.parse().unwrap(), format!("{url}/api/fleet?{token}"))
            .header(header, value)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), code, "{value}");
        assert!(
            response.headers()["content-security-policy"]
                .to_str()
                .unwrap()
                .starts_with("default-src 'self';")
        );
    }
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn the_grid_follows_the_fleet_and_a_cell_a_rollout_and_the_actors_can_be_read() {
    let (mut rig, collector, _) = (Rig::idle().await, Collector::start().await, client());
    let mut command = rig.command(&[]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.endpoint);
    rig.start_with(command).await;
    rig.add_many_seeds(14, &[]).await;
    for n in 0..14 {
        rig.hub
            .label(
                "Seed",
                &format!("s{n}"),
                json!({"env": if n < 2 { "canary" } else { "prod" }, "region": (["eu", "us", "ap"][n % 3])}),
            )
            .await;
    }
    let ingress = async |tag: &str| {
        let waves = json!([{"seedSelector": {"matchLabels": {"env": "canary"}}}, {"seedSelector": {"matchLabels": {"region": "eu"}}, "maxConcurrent": 2}]);
        rig.package_with(
            "ingress",
            &workload("Deployment", "ingress", &format!("ingress:{tag}")),
            json!({"rollout": {"waves": waves}}),
        )
        .await;
    };
    ingress("1").await;
    for name in ["certificates", "dns", "backup", "metrics"] {
        rig.package(name, &config_map(name, "1")).await;
    }
    rig.hub
        .put(
            "Configuration",
            "europe",
            json!({"seedSelector": {"matchLabels": {"region": "eu"}}, "components": [{"package": "backup"}]}),
        )
        .await;
    rig.install(&["certificates", "dns", "ingress", "metrics"]).await;
    let ((process, url), browser) = (dashboard(&rig).await, Browser::start(&rig.folder).await);
    browser.open(&url).await;
    let url = url.split_once("/?").unwrap().0;
    browser.reads("fleet", &["14 seeds, 5 packages", "Ready\n14"]).await;

    rig.hub.label("Seed", "s6", json!({"tag": "broken"})).await;
    ingress("${seed.labels.tag:-2}").await;
    browser.reads("filters", &["Progressing\n1", "At the gate\n8"]).await;
    // By keyboard alone: search, into the grid, along the row, open, close.
    browser.press(&format!("/region=eu{DOWN}{END}")).await;
    browser.finds(FOCUSED, "metrics on s6: Ready").await;
    browser.reads("count", &["5 of 14 seeds"]).await;
    browser.press(&format!("\u{e011}{}{ENTER}", RIGHT.repeat(4))).await;
    browser
        .reads(
            "detail",
            &[
                "ingress on s6",
                "Configuration base",
                "wave 2 (region=eu)",
                "0 of 1 replicas",
                "Healthy: False",
                "Installed",
            ],
        )
        .await;
    let installation = rig
        .hub
        .get("Installation", &sower::proto::names::installation("s6", &format!("{}-6", rig.ns), "ingress"))
        .await;
    browser
        .finds(
            "document.querySelector('.trace a').href",
            format!("http://127.0.0.1:1/trace/{}", installation["status"]["traceId"].as_str().unwrap()),
        )
        .await;
    browser.press(ESCAPE).await;
    browser.finds(FOCUSED, "ingress on s6: Progressing").await;

    browser.open(&format!("{url}/#seed=s6&package=ingress")).await;
    browser.reads("detail", &["Events"]).await;
    browser.screenshot("fleet").await;
    browser.click("[aria-label='backup on s1: Not there']").await;
    browser.reads("detail", &["asks for region=eu, and the Seed has region=us"]).await;
    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.eval(background).await;
    browser.click("#theme").await;
    assert_ne!(browser.eval(background).await, light);
    browser.screenshot("dark").await;
    browser.open(&format!("{url}/#view=rollouts")).await;
    browser
        .reads("rollouts", &["Wave 1", "env=canary", "2 done", "3 done · 1 updating", "s6", "8 waiting"])
        .await;
    browser.screenshot("rollouts").await;
    browser.click("#theme").await;
    browser.click("[data-view=actors]").await;
    browser.reads("replicas", &["256 shards", "0 restarts", "14 actors", "s13"]).await;
    browser.screenshot("actors").await;

    let markup = "<img src=x onerror=alert(1)>";
    rig.chart_package("dns", &format!(r#"{{{{ fail "{markup}" }}}}"#)).await;
    browser.open(&format!("{url}/#only=S&seed=s1&package=dns")).await;
    browser.reads("detail", &["RenderFailed", markup]).await;
    browser.finds("document.images.length", 1).await;
    assert_eq!(browser.complaints().await, json!([]));
    drop(process);
    browser.reads("live", &["Out of date"]).await;
}

/// The page is the real one. Its fleet is made up, since the shared hub would take minutes to hold so much.
#[tokio::test]
#[ignore = "needs chromedriver"]
async fn of_a_thousand_seeds_by_twenty_packages_only_those_in_sight_are_drawn() {
    let (rig, client) = (Rig::with_seeds(0).await, client());
    let (_process, real) = dashboard(&rig).await;
    let cells = |seed: usize| {
        (0..20)
            .map(|n| if seed == 777 && n == 19 { 'S' } else { ['R', 'R', '.'][(seed + n) % 3] })
            .collect::<String>()
    };
    let seeds: Value = (0..1000).map(|n| json!({"name": format!("seed-{n}"), "state": "Ready", "message": "", "labels": [], "cells": cells(n), "notes": "", "runs": []})).collect();
    let packages: Value =
        (0..20).map(|n| json!({"name": format!("package-{n}"), "state": "Ready", "message": ""})).collect();
    let fleet = Json(
        json!({"version": 1, "isCurrent": true, "fleet": {"seeds": seeds, "packages": packages, "versions": [], "problems": [], "problemCount": 0, "readSoFar": null}}),
    );
    let file = async move |request: Request| {
        let response =
            client.get(real.replace("/?", &format!("{}?", request.uri().path()))).send().await.unwrap();
        (response.headers().clone(), response.bytes().await.unwrap())
    };
    let browser = Browser::start(&rig.folder).await;
    let url = serve(Router::new().route("/api/fleet", get(async move || fleet)).fallback(file)).await;
    browser.open(&url).await;
    browser.reads("count", &["1,000 seeds, 20 packages"]).await;
    browser.screenshot("large").await;

    let few = "document.querySelectorAll('[role=row]').length < 50";
    browser.press(&format!("/{DOWN}{END}")).await;
    browser.finds(FOCUSED, "package-19 on seed-777: Stalled").await;
    browser.press(&PAGE_DOWN.repeat(100)).await;
    browser.finds(FOCUSED, "package-19 on seed-999: Ready").await;
    browser.finds(few, true).await;
    browser.open(&format!("{url}/#seed=seed-640&package=package-18")).await;
    let seen = "(({x, y}) => document.elementFromPoint(x + 5, y + 5).closest('[role=gridcell]').ariaLabel)(document.querySelector('[aria-selected=true]').getBoundingClientRect())";
    browser.finds(seen, "package-18 on seed-640: Ready").await;
    browser.press(ESCAPE).await;
    browser.complaints().await;
    browser.click("[data-key=S]").await;
    browser.reads("count", &["1 of 1,000 seeds"]).await;
    browser.press("/package-7").await;
    browser.reads("fleet", &["No seed matches", "1 package"]).await;
    assert_eq!(browser.complaints().await, json!([]));
}
