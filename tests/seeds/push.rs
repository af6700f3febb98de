//! Seeds that are not watched, and report by a real `sower watch`.

use serde_json::json;
use sower::{proto::push::REPORTER, sandbox::User};

use crate::rig::{Rig, config_map, eventually, mentions, succeeded};

/// A sower that listens, and the Seed `a`, which has never been watched.
async fn with_push_seed(flags: &[&str]) -> Rig {
    let mut rig = Rig::idle().await;
    rig.start(&[&["--listen=127.0.0.1:0"], flags].concat()).await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"kubeconfig": rig.seeds[0].cluster.kubeconfig(User::Sower)}});
    rig.hub.apply(&secret.to_string()).await;
    rig.hub
        .put("Seed", "a", json!({"kubeconfig": {"secretName": "a"}, "namespace": rig.ns, "observe": "Push"}))
        .await;
    rig.hub.ready("Installation", &rig.installation("a", REPORTER)).await;
    rig
}

/// Damages the ConfigMap `app` until a repair is caused by the report of just that.
async fn repaired_on_report(rig: &Rig) {
    let reports =
        || rig.passes("installation").iter().filter(|pass| pass.1.contains("/app was reported")).count();
    let before = reports();
    eventually(async || {
        rig.seeds[0].patch("ConfigMap", "app", json!({"data": {"key": "drifted"}})).await;
        rig.seeds[0].holds("app", "1").await;
        (reports() > before).then_some(()).ok_or("only resyncs have repaired it")
    })
    .await;
}

#[tokio::test]
async fn a_push_seed_is_repaired_on_its_reporters_word_with_no_watch_from_the_hub() {
    let rig = with_push_seed(&["--resync=1h"]).await;
    let (seed, _reporter) = (&rig.seeds[0], rig.start_reporter(0).await);
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {key: x}}";
    rig.package("app", &(config_map("app", "1") + secret)).await;
    rig.want(&["app"]).await;
    seed.holds("app", "1").await;
    repaired_on_report(&rig).await;
    seed.delete("Secret", "login").await;
    seed.shows("Secret", "login", "/data/key", "eA==").await;

    rig.publish("m", "1.0.0", json!({})).await;
    rig.subscribe("a", json!({"selfService": true})).await;
    seed.ready("ModuleSet", "default").await;
    seed.patch("ModuleSet", "default", json!({"spec": {"modules": [{"name": "m"}]}})).await;
    seed.holds("m", "1.0.0").await;

    let account = format!("--as=system:serviceaccount:{}:{REPORTER}", rig.ns);
    for (asks, expected) in [
        ("watch configmaps", true),
        ("watch secret/login", true),
        ("list secrets", false),
        ("patch configmaps", false),
        ("list pods", false),
    ] {
        let asks: Vec<_> = ["auth", "can-i", &account].into_iter().chain(asks.split(' ')).collect();
        assert_eq!(seed.kubectl(&asks, "").await.status.success(), expected, "{asks:?}");
    }
    succeeded(rig.cli(&["seed", "remove", "a"], "").await);
    assert_eq!(seed.find("Deployment", REPORTER).await, None);
    assert_eq!(seed.requests().iter().find(|request| request.verb == "watch"), None);
}

#[tokio::test]
async fn a_resync_catches_what_nobody_reported_and_a_seed_can_go_back_to_being_watched() {
    let mut rig = with_push_seed(&["--resync=1s"]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.seeds[0].holds("app", "1").await;
    rig.all_ready().await;
    rig.seeds[0].delete("ConfigMap", "app").await;
    rig.seeds[0].holds("app", "1").await;

    // At rest, a resync only reads.
    let resyncs = || rig.passes("installation").iter().filter(|pass| pass.1.contains("resync")).count();
    let two_more = async || {
        let before = resyncs();
        eventually(async || (resyncs() >= before + 4).then_some(()).ok_or("no resync")).await;
    };
    two_more().await;
    rig.no_backlog().await;
    let before = rig.writes();
    two_more().await;
    assert_eq!(rig.writes(), before);

    rig.start(&[]).await;
    mentions(&rig.hub.stalled("Seed", "a", "NoListener").await, &["--listen"]);
    rig.seeds[0].get("Deployment", REPORTER).await;
    rig.hub.patch("Seed", "a", json!({"spec": {"observe": "Watch"}})).await;
    rig.seeds[0].gone("Deployment", REPORTER).await;
    rig.seeds[0].delete("ConfigMap", "app").await;
    rig.seeds[0].holds("app", "1").await;
}

#[tokio::test]
async fn the_reporter_goes_on_through_renewals_a_new_authority_and_an_outage_of_the_listener() {
    let mut rig = with_push_seed(&["--resync=1h", "--certificate-lifetime=6s"]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.seeds[0].holds("app", "1").await;
    let _reporter = rig.start_reporter(0).await;
    let changes = async |rig: &Rig, key: &str| {
        let read = async || rig.seeds[0].get("Secret", REPORTER).await["data"][key].take();
        let before = read().await;
        eventually(async || (read().await != before).then_some(()).ok_or("it is not renewed")).await;
    };
    // By the second, the first has expired.
    changes(&rig, "tls.crt").await;
    changes(&rig, "tls.crt").await;
    repaired_on_report(&rig).await;
    tokio::join!(changes(&rig, "ca.crt"), async {
        rig.hub.get("Secret", "sower-listener-ca").await;
        changes(&rig, "tls.key").await;
        rig.hub.delete("Secret", "sower-listener-ca").await;
    });
    repaired_on_report(&rig).await;

    let address = rig.listener();
    rig.stop().await;
    rig.seeds[0].delete("ConfigMap", "app").await;
    rig.start(&["--listen", &address, "--resync=1h"]).await;
    rig.passed("installation", &rig.installation("a", "app"), "/app was reported").await;
}

#[tokio::test]
async fn a_watcher_has_its_part_of_its_objects_reported() {
    let mut rig = Rig::with_seeds(1).await;
    rig.start(&["--listen=127.0.0.1:0"]).await;
    rig.hub.ready("Seed", "a").await;
    let seed = &rig.seeds[0];
    let service = |name: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Service, metadata: {{name: {name}, labels: {{tell: {name}}}}}, spec: {{ports: [{{port: 1}}]}}}}\n"
        )
    };
    seed.apply(&(service("me") + &service("other"))).await;
    let resource = json!({"group": "", "version": "*", "resource": "services"});
    rig.hub
        .put(
            "Watcher",
            "services",
            json!({"manager": "team", "resourceToWatch": resource, "labelsToWatch": {"tell": "me"}}),
        )
        .await;
    rig.hub.ready("Installation", &rig.installation("a", REPORTER)).await;
    let _reporter = rig.start_reporter(0).await;
    let events = || rig.log().into_iter().filter(|line| line["message"] == "an event was pushed").count();
    let reach = async |count| {
        eventually(async || Some(events()).filter(|found| *found == count).ok_or(events())).await
    };
    reach(1).await;
    seed.patch("Service", "other", json!({"spec": {"ports": [{"port": 2}]}})).await;
    seed.label("Service", "me", json!({"only": "metadata"})).await;
    seed.patch("Service", "me", json!({"spec": {"ports": [{"port": 2}]}})).await;
    reach(2).await;
    seed.delete("Service", "me").await;
    reach(3).await;

    rig.hub.delete("Watcher", "services").await;
    rig.no_installations().await;
    assert_eq!(events(), 3);
}
