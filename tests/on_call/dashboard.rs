//! The dashboard during an incident.

use serde_json::json;
use sower::sandbox::Signal;

use crate::{
    cli::ui::{client, dashboard},
    rig::{Browser, Rig, canary},
};

const ESCAPE: &str = "\u{e00c}";
const TAB: &str = "\u{e004}";
const ROWS: &str = "[...document.querySelectorAll('[data-seed]')].map((it) => it.dataset.seed).join(' ')";
const SEARCH: &str = "document.getElementById('search').value";

fn cell(seed: &str, column: usize) -> String {
    format!("document.querySelector('[data-seed={seed}] [data-column=\"{column}\"]')?.ariaLabel")
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn it_shows_what_runs_which_seed_failed_and_what_happened() {
    let (rig, _) = (Rig::in_waves(3).await, client());
    rig.ship("1.0.0", json!({})).await;
    rig.install(&["app"]).await;
    let ((_process, url), browser) = (dashboard(&rig).await, Browser::start(&rig.folder).await);
    browser.open(&url).await;
    let open =
        async |place: &str| browser.open(&format!("{}/#{place}", url.split_once("/?").unwrap().0)).await;
    browser.finds(&cell("a", 1), "app on a: Ready, runs 1.0.0").await;
    open("view=rollouts").await;
    browser.reads("rollouts", &["Set spec.rollout"]).await;
    rig.ship("1.0.0", canary(json!({}))).await;
    browser.reads("rollouts", &["No rollout is under way"]).await;

    rig.says("pin c app --reason=audit").await;
    let mut broken = canary(json!({}));
    broken["values"] = json!({"broken": true});
    rig.ship("1.1.0", broken).await;
    browser.reads("rollouts", &["Runs 1.0.0 (3)", "Last release, 1.1.0", "RolledBack"]).await;
    browser.finds("document.querySelectorAll('.waves li').length", 0).await;
    browser.screenshot("rolled-back").await;
    browser.click("[data-key='app a']").await;
    browser
        .reads(
            "detail",
            &["Runs\n\n1.0.0", "Wanted\n\n1.1.0", "Stalled · Package app", "rollback #1 app 1.0.0"],
        )
        .await;
    browser.press(ESCAPE).await;
    browser.finds("document.activeElement.dataset.key", "app a").await;
    browser.click("[data-view=history]").await;
    browser
        .reads(
            "timeline",
            &[
                "release #2 app 1.1.0",
                "chart 1.0.0 -> 1.1.0",
                "<!channel>",
                "pin app",
                ": audit",
                "field manager",
            ],
        )
        .await;
    browser.screenshot("history").await;
    browser.click("[data-view=fleet]").await;
    for (seed, label) in [
        ("a", "Stalled, runs 1.0.0, lags"),
        ("b", "Held back, runs 1.0.0, lags"),
        ("c", "Ready, runs 1.0.0, pinned"),
    ] {
        browser.finds(&cell(seed, 1), format!("app on {seed}: {label}")).await;
    }
    browser.screenshot("incident").await;
    rig.ship("1.0.0", canary(json!({}))).await;
    open("view=rollouts").await;
    browser.reads("rollouts", &["Last release, 1.0.0", "Complete"]).await;

    // A fault of a source, which no Installation shows.
    let other = |wave: &str, install| json!({"seedSelector": {"matchLabels": {"wave": wave}}, "components": [install]});
    rig.hub
        .put("Configuration", "conflict", other("2", json!({"package": "app", "values": {"own": "x"}})))
        .await;
    rig.hub.put("Configuration", "misspelt", other("3", json!({"package": "bpp"}))).await;
    rig.hub.put("Configuration", "nowhere", other("9", json!({"package": "absent"}))).await;
    let long =
        ["north", "south"].map(|it| format!("production-europe-frankfurt-{it}-payments-cluster-number-one"));
    for (name, env) in long.iter().zip(["prod", "production"]) {
        rig.hub.put("Seed", name, json!({"kubeconfig": {"secretName": "absent"}})).await;
        rig.hub.label("Seed", name, json!({"env": env})).await;
    }
    open("only=S").await;
    browser.reads("fleet", &["Stalled\n4", "Ready\n1", "4 of 5 seeds", "Configuration nowhere"]).await;
    browser.finds(&cell("b", 1), "app on b: Stalled, runs 1.0.0").await;
    browser.finds(&cell("c", 2), "bpp on c: Stalled").await;
    status_has_stalled(&rig, 4).await;

    browser.click("[data-key=S]").await;
    browser.press("/env=prod").await;
    browser.finds(ROWS, &*long[0]).await;
    for view in ["rollouts", "fleet"] {
        browser.click(&format!("[data-view={view}]")).await;
    }
    browser.finds(SEARCH, "env=prod").await;
    open("q=wave in (1, 2),!env").await;
    browser.finds(ROWS, "b a").await;
    browser.press("/").await;
    browser.eval("history.back()").await;
    browser.finds(SEARCH, "env=prod").await;

    browser.resize(320).await;
    open("q=").await;
    let names = "new Set([...document.querySelectorAll('[role=rowheader] > span:not(.mark)')].filter((it) => it.scrollWidth <= it.clientWidth).map((it) => it.textContent)).size";
    browser.finds(names, 5).await;
    let fits = "(({right, bottom}) => right <= 320 && bottom <= 640)(document.querySelector('[role=gridcell]').getBoundingClientRect()) && document.documentElement.scrollWidth <= 320";
    browser.finds(fits, true).await;
    browser.screenshot("phone").await;
    open("seed=b&package=app").await;
    browser.reads("detail", &["ConflictingWants"]).await;
    browser.press(&TAB.repeat(7)).await;
    browser.finds("document.getElementById('detail').contains(document.activeElement)", true).await;
    browser.screenshot("phone-panel").await;
    assert_eq!(browser.complaints().await, json!([]));
}

/// Waits until `sower status` has so many Seeds that are stalled.
async fn status_has_stalled(rig: &Rig, count: usize) {
    crate::rig::eventually(async || {
        let seeds = rig.json(&["status"], "").await["seeds"].take();
        Some(())
            .filter(|()| {
                seeds.as_array().unwrap().iter().filter(|it| it["state"] == "Stalled").count() == count
            })
            .ok_or(seeds)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn it_says_when_the_last_replica_has_died() {
    let (mut rig, _) = (Rig::idle().await, client());
    rig.start(&["--lease-duration=5s"]).await;
    let ((_process, url), browser) = (dashboard(&rig).await, Browser::start(&rig.folder).await);
    browser.open(&url).await;
    browser.reads("live", &["Live"]).await;
    rig.sower().signal(Signal::KILL).unwrap();
    browser.reads("live", &["No replica runs: all is as it was on"]).await;
}
