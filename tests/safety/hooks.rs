//! A hook runs to its end, once, and has succeeded only if it was seen to.

use serde_json::{Value, json};

use super::{appears, end_job, set_job_status};
use crate::rig::{Rig, config_map, edited, has, hook, mentions, workload};

/// A Job that runs until the test ends it.
fn job(name: &str) -> String {
    workload("Job", name, "job:broken")
}

fn expiring(name: &str) -> String {
    edited(&job(name), |object| object["spec"]["ttlSecondsAfterFinished"] = 0.into())
}

fn runs_of(rig: &Rig, job: &str) -> usize {
    let is_apply =
        |uri: &str| uri.contains(&format!("/jobs/{job}?")) && uri.contains("fieldManager=sower%3A");
    rig.seeds[0].writes().iter().filter(|request| is_apply(&request.uri)).count()
}

#[tokio::test]
async fn the_next_release_and_an_uninstall_wait_for_a_migration() {
    let rig = Rig::with_seeds(1).await;
    let (seed, chart) =
        (&rig.seeds[0], |version| config_map("app", version) + &hook(&job("migrate"), "pre-upgrade", ""));
    rig.chart_package("app", &chart("1")).await;
    rig.install(&["app"]).await;
    rig.chart_package("app", &chart("2")).await;
    let first = appears(seed, "Job", "migrate").await;
    rig.chart_package("app", &chart("3")).await;
    has(&rig.has_seen_newest().await, "Reconciling", "HookRunning").unwrap();
    assert_eq!((seed.uid("Job", "migrate").await, seed.deletes()), (first.clone(), vec![]));

    end_job(seed, "migrate", true).await;
    crate::rig::eventually(async || {
        (appears(seed, "Job", "migrate").await != first).then_some(()).ok_or("not run")
    })
    .await;
    assert_eq!(rig.versions().await, "1");
    rig.want(&[]).await;
    rig.hub.waits_for("Seed", "a", "hook").await;
    let name = rig.installation("a", "app");
    crate::rig::eventually(async || {
        let it = rig.hub.get("Installation", &name).await;
        it["metadata"]["deletionTimestamp"].as_str().ok_or("not deleted".to_owned()).and(has(
            &it,
            "Reconciling",
            "HookRunning",
        ))
    })
    .await;
    assert_eq!(seed.deletes().len(), 1);
    end_job(seed, "migrate", true).await;
    rig.no_installations().await;
}

#[tokio::test]
async fn a_job_that_is_no_hook_is_not_cut_short_either() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &job("migrate")).await;
    rig.want(&["app"]).await;
    let first = appears(&rig.seeds[0], "Job", "migrate").await;
    set_job_status(&rig.seeds[0], "migrate", json!({"active": 1})).await;
    rig.package("app", &workload("Job", "migrate", "job:2")).await;
    mentions(&has(&rig.has_seen_newest().await, "Reconciling", "Recreating").unwrap(), &["the end of Job"]);
    assert_eq!(rig.seeds[0].uid("Job", "migrate").await, first);
    end_job(&rig.seeds[0], "migrate", true).await;
    rig.settled().await;
    assert_ne!(rig.seeds[0].uid("Job", "migrate").await, first);
}

#[tokio::test]
async fn a_change_skips_no_post_install_hook_whether_the_first_is_running_or_has_failed() {
    for succeeds in [true, false] {
        let rig = Rig::with_seeds(1).await;
        let (seed, second) = (&rig.seeds[0], hook(&workload("Job", "second", "job:1"), "post-install", ""));
        let chart =
            |version, first: &str| config_map("app", version) + &hook(first, "post-install", "") + &second;
        rig.chart_package("app", &chart("1", &job("first"))).await;
        rig.want(&["app"]).await;
        appears(seed, "Job", "first").await;
        rig.chart_package("app", &chart("2", &workload("Job", "first", "job:2"))).await;
        rig.has_seen_newest().await;
        end_job(seed, "first", succeeds).await;
        rig.settled().await;
        assert_eq!(
            (rig.versions().await, runs_of(&rig, "first"), runs_of(&rig, "second")),
            ("2".into(), if succeeds { 1 } else { 2 }, 1)
        );
    }
}

#[tokio::test]
async fn deleting_a_hook_that_hangs_makes_way_for_the_next_release() {
    for event in ["pre-install", "post-install"] {
        let rig = Rig::with_seeds(1).await;
        let chart = |version, job: &str| config_map("app", version) + &hook(job, event, "");
        rig.chart_package("app", &chart("1", &job("migrate"))).await;
        rig.want(&["app"]).await;
        appears(&rig.seeds[0], "Job", "migrate").await;
        rig.chart_package("app", &chart("2", &workload("Job", "migrate", "job:2"))).await;
        has(&rig.has_seen_newest().await, "Reconciling", "HookRunning").unwrap();
        rig.seeds[0].delete("Job", "migrate").await;
        rig.settled().await;
        assert_eq!((rig.versions().await, runs_of(&rig, "migrate")), ("2".into(), 2));
    }
}

#[tokio::test]
async fn a_job_that_deletes_itself_is_judged_by_how_it_ended_while_sower_was_down() {
    for (is_hook, ending) in [(true, Some(false)), (true, Some(true)), (true, None), (false, Some(false))] {
        let mut rig = Rig::with_seeds(1).await;
        let check = if is_hook { hook(&expiring("check"), "pre-install", "") } else { expiring("check") };
        let name = rig.installation("a", "app");
        rig.chart_package("app", &(check + &config_map("app", "1"))).await;
        rig.want(&["app"]).await;
        rig.hub.waits_for("Installation", &name, "check").await;
        rig.stop().await;
        let seed = &rig.seeds[0];
        let may_expire = seed.get("Job", "check").await["spec"]["ttlSecondsAfterFinished"] != Value::Null;
        match ending {
            Some(succeeds) => end_job(seed, "check", succeeds).await,
            None => seed.delete("Job", "check").await,
        }
        if may_expire {
            seed.gone("Job", "check").await;
        }
        rig.start(&[]).await;
        match (is_hook, ending) {
            (_, Some(true)) => rig.settled().await,
            (true, _) => drop(rig.hub.stalled("Installation", &name, "HookFailed").await),
            (false, _) => drop(rig.hub.stalled("Installation", &name, "Unhealthy").await),
        }
        rig.seeds[0].gone("Job", "check").await;
        let is_applied = rig.seeds[0].find("ConfigMap", "app").await.is_some();
        assert_eq!((is_applied, runs_of(&rig, "check")), (!is_hook || ending == Some(true), 1));
    }
}

#[tokio::test]
async fn a_suspended_hook_has_not_succeeded() {
    let rig = Rig::with_seeds(1).await;
    let suspended =
        hook(&edited(&job("check"), |object| object["spec"]["suspend"] = true.into()), "pre-install", "");
    rig.chart_package("app", &(suspended + &config_map("app", "1"))).await;
    rig.want(&["app"]).await;
    appears(&rig.seeds[0], "Job", "check").await;
    set_job_status(&rig.seeds[0], "check", json!({"conditions": [{"type": "Suspended", "status": "True"}]}))
        .await;
    let mut rig = rig;
    rig.look_again().await;
    assert_eq!(rig.seeds[0].find("ConfigMap", "app").await, None);
}

#[tokio::test]
async fn a_hook_runs_once_whichever_write_sower_is_killed_after() {
    use sower::sandbox::Signal;

    use crate::rig::{Fault, Proxy};

    let mut rig = Rig::with_seeds(0).await;
    let proxy = Proxy::new(0);
    rig.add_seed("a", &proxy.to(&rig.seeds[0].cluster).await).await;
    rig.hub.ready("Seed", "a").await;
    let quick = edited(&workload("Job", "{{ .Release.Name }}", "job:1"), |object| {
        object["spec"]["ttlSecondsAfterFinished"] = 0.into();
    });
    let hooks =
        hook(&quick, "pre-install,post-install", r#", "helm.sh/hook-delete-policy": "hook-succeeded""#);
    rig.chart_package("app", &(hooks + &config_map("{{ .Release.Name }}", "1"))).await;
    let mut components = Vec::new();
    for write in 1.. {
        let name = format!("n{write}");
        proxy.begin(Fault::KillAfter(write));
        components.push(json!({"package": "app", "name": name}));
        rig.configure(json!({"components": components})).await;
        let installation = rig.installation("a", &name);
        let is_through = tokio::select! {
            () = proxy.struck() => false,
            _ = rig.hub.ready("Installation", &installation) => true,
        };
        rig.sower().signal(Signal::KILL).unwrap();
        proxy.end();
        // A Job that may go by itself does so before sower is back.
        if rig.seeds[0]
            .find("Job", &name)
            .await
            .is_some_and(|job| !job["spec"]["ttlSecondsAfterFinished"].is_null())
        {
            rig.seeds[0].gone("Job", &name).await;
        }
        rig.start(&[]).await;
        rig.settled().await;
        assert_eq!(runs_of(&rig, &name), 2, "killed after write {write}");
        if is_through {
            return assert!(write > 6, "{write}");
        }
    }
}
