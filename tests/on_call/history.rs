//! `sower history`, and what runs where.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::rig::{Flow, Relay, Rig, canary, eventually, mentions, succeeded};

/// The present time, once the second in which anything has happened is over.
async fn between_releases() -> Timestamp {
    let now = Timestamp::now();
    eventually(async || {
        Some(()).filter(|()| Timestamp::now().as_second() > now.as_second()).ok_or("the same second")
    })
    .await;
    now
}

#[tokio::test]
async fn each_release_says_what_changed_and_who_did_and_the_past_can_be_asked_and_returned_to() {
    let mut rig = Rig::with_seeds(2).await;
    let spec = |own: &str| json!({"values": {"own": own}, "valuesFrom": [{"secretName": "shared"}], "historyLimit": 4});
    rig.hub.secret("shared", "values.yaml", "secret: hunter2one").await;
    rig.ship("1.0.0", spec("p1")).await;
    rig.ask_with("i1").await;
    rig.newest_is(1, "Complete").await;
    // That may be said before the second seed has its Installation.
    rig.settled().await;
    let first = between_releases().await;
    let writes =
        |rig: &Rig| rig.hub.writes().iter().filter(|it| format!("{it:?}").contains("installations")).count();
    let before = writes(&rig);
    rig.ship("1.1.0", spec("p2")).await;
    rig.newest_is(2, "Complete").await;
    rig.no_backlog().await;
    assert_eq!(writes(&rig) - before, 4, "one for the spec and one for the status, on each seed");
    rig.ask_with("i2").await;
    rig.newest_is(3, "Complete").await;
    rig.hub.secret("shared", "values.yaml", "secret: hunter2two").await;
    rig.newest_is(4, "Complete").await;
    rig.assert_at_rest(&[]).await;

    let events = rig.json(&["history", "app"], "").await["events"].take();
    let changes: Value = events.as_array().unwrap().iter().map(|it| it["changes"].clone()).collect();
    let expected = json!([
        ["Secret shared"],
        ["values in Configuration base: install"],
        ["chart 1.0.0 -> 1.1.0", "values: own"],
        []
    ]);
    assert_eq!(changes, expected);
    assert!(
        events.as_array().unwrap().iter().all(|it| it["manager"].is_string() && it["outcome"] == "Complete"),
        "{events}"
    );
    let on_seed = rig.says("history --seed a").await;
    mentions(
        &on_seed,
        &[
            "release #2",
            "1.1.0 (app-",
            "chart 1.0.0 -> 1.1.0",
            "values: own",
            "values of the install: install",
            "Secret shared",
            "field manager",
        ],
    );
    mentions(&rig.says(&format!("history app --at {first}")).await, &["app 1.0.0 (app-", "2 seeds: a, b"]);
    mentions(&rig.says("history app --at 1h").await, &["nothing installed"]);
    mentions(&rig.refuses("history ap", 1).await, &["did you mean app?"]);
    let table = succeeded(rig.hub.kubectl(&["get", "installations,packages,packagerevisions"], "").await);
    mentions(
        &table.split_whitespace().collect::<Vec<_>>().join(" "),
        &["True 1.1.0 1.1.0 app-", "RUNS WANTED", "WANTED LAST GOOD", "app 1.0.0"],
    );

    let preview = rig.says("rollout undo app --to 1.0.0 --dry-run").await;
    mentions(
        &preview,
        &["would be rolled back to 1.0.0", "2 seeds: a, b: 1.1.0 (app-", "values: own", "Secret shared"],
    );
    assert_eq!(rig.versions().await, "1.1.0-p2-i2-hunter2two 1.1.0-p2-i2-hunter2two");
    mentions(&rig.refuses("rollout undo app --to 1.0.1", 1).await, &["did you mean 1.0.0?"]);
    rig.says("rollout undo app --to v1.0.0 --reason=slow").await;
    rig.versions_become("1.0.0-p1-i1-hunter2one 1.0.0-p1-i1-hunter2one").await;
    rig.rollout_says("RolledBack").await;
    mentions(&rig.refuses("rollout undo app --to 1", 1).await, &["has that release already"]);
    let story = rig.says("history app").await;
    mentions(&story, &["undo app", "to 1.0.0", "reason slow", "RolledBack", "audit log"]);
    assert_eq!(story.matches("undo app").count(), 1, "a refused order is not kept");
    mentions(&rig.says("versions").await, &["app 1.0.0 (2) 1.1.0 (2) a, b - -"]);

    // The fifth takes the place of the first.
    rig.ship("1.2.0", spec("p3")).await;
    rig.newest_is(5, "Complete").await;
    let (package, installation) = (
        rig.hub.get("Package", "app").await,
        rig.hub.get("Installation", &rig.installation("a", "app")).await,
    );
    assert_eq!(
        [&package["status"]["releases"], &installation["status"]["history"]]
            .map(|it| it.as_array().unwrap().len()),
        [4, 4]
    );
    assert_eq!(package["status"]["releases"][3]["number"], 2);
    assert!(!format!("{}{}{story}{on_seed}", package["status"], installation["status"]).contains("hunter2"));

    let last = between_releases().await;
    rig.want(&[]).await;
    rig.hub.gone("Installation", &rig.installation("a", "app")).await;
    rig.hub.shows("Seed", "a", "/status/departures/0/version", "1.2.0").await;
    mentions(&rig.says("history --seed a").await, &["removal", "uninstalled"]);
    mentions(&rig.says(&format!("history --seed a --at {last}")).await, &["app 1.2.0"]);
    rig.hub.delete("Package", "app").await;
    rig.hub.gone("Package", "app").await;
    assert!(
        rig.hub
            .list("Secret")
            .await
            .iter()
            .all(|it| !it["metadata"]["name"].as_str().unwrap().starts_with("app."))
    );
}

#[tokio::test]
async fn what_runs_is_told_from_what_is_wanted_and_from_what_is_not_known() {
    let rig = Rig::in_waves(2).await;
    let relay = Relay::to(&rig.seeds[2].cluster).await;
    rig.add_seed("c", &relay.kubeconfig).await;
    rig.ship("1.0.0", canary(json!({"manual": true}))).await;
    rig.install(&["app"]).await;
    let fleet = rig.json(&["status", "--check"], "").await;
    assert_eq!(
        [
            &fleet["state"],
            &fleet["seeds"][0]["labels"]["wave"],
            &fleet["installations"][0]["runs"]["version"]
        ],
        ["Ready", "1", "1.0.0"]
    );

    rig.ship("1.1.0", canary(json!({"manual": true}))).await;
    mentions(&rig.rollout_says("WaitingForPromotion").await, &["1.1.0"]);
    let why = rig.says("why b app").await;
    mentions(&why, &["It runs 1.0.0 (app-", "; 1.1.0 (app-", "package Waiting", "behind"]);
    mentions(&rig.says("why b").await, &["Waiting 1.0.0 1.1.0"]);
    mentions(&rig.says("versions").await, &["app 1.0.0 (2), 1.1.0 (1) 1.1.0 (3) b, c - -"]);
    mentions(&rig.says("rollout status").await, &["app Reconciling 1.0.0 (2), 1.1.0 (1) 1.1.0 Progressing"]);
    mentions(&rig.says("rollout status app").await, &["Wanted: 1.1.0 (app-", "Runs: 1.0.0 (2), 1.1.0 (1)"]);
    rig.refuses("status --check", 4).await;
    mentions(&rig.refuses("why b -n elsewhere", 1).await, &["sower does not run in the namespace elsewhere"]);
    mentions(&rig.refuses("versions -l wav=1", 1).await, &["did you mean wave?"]);

    rig.says("rollout pause app").await;
    mentions(&rig.refuses("rollout promote app", 1).await, &["the rollout is paused"]);
    relay.set(Flow::Cut);
    rig.says("requeue c").await;
    rig.hub.stalled("Seed", "c", "Unreachable").await;
    let own = rig.json(&["status", "--package=app"], "").await["installations"][0].take();
    assert_eq!([&own["seedName"], &own["state"]], ["c", "Unknown"]);
    mentions(
        &rig.says("why c app").await,
        &[&format!("not known since {}", own["unknownSince"].as_str().unwrap()), "healthy Unknown"],
    );
    assert_eq!(rig.json(&["versions"], "").await["packages"][0]["unknown"], json!(["c"]));
    rig.refuses("status --check", 3).await;

    rig.says("status -l wave=1 --check").await;
    rig.stop().await;
    mentions(&rig.refuses("status -l wave=1 --check", 5).await, &["no replica of sower has run since"]);
}
