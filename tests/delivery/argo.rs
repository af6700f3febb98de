//! Argo CD's hooks and sync waves.

use serde_json::json;

use crate::rig::{Rig, appears, config_map, edited, end_job, workload};

fn annotated(manifest: &str, hook: &str, wave: i64) -> String {
    edited(manifest, |object| {
        object["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-wave": wave.to_string()});
        if !hook.is_empty() {
            object["metadata"]["annotations"]["argocd.argoproj.io/hook"] = hook.into();
            object["metadata"]["annotations"]["argocd.argoproj.io/hook-delete-policy"] =
                "HookSucceeded".into();
        }
    })
}

fn job(name: &str, hook: &str, wave: i64) -> String {
    annotated(&workload("Job", name, "job:broken"), hook, wave)
}

#[tokio::test]
async fn hooks_run_at_their_time_and_a_wave_waits_for_the_one_before_to_be_healthy() {
    let rig = Rig::with_seeds(1).await;
    let (seed, installation) = (&rig.seeds[0], rig.installation("a", "app"));
    let release = |database: &str, server: &str, version: &str| {
        [
            job("before", "PreSync", 0),
            annotated(&workload("Deployment", "database", database), "", -1),
            job("migrate", "Sync", 1),
            annotated(&config_map("app", version), "", 2),
            annotated(&workload("Deployment", "server", server), "", 2),
            job("after", "PostSync", 0),
            annotated(&config_map("skipped", "1"), "Skip", 0),
            annotated(&config_map("unknown", "1").replace("ConfigMap", "Unknown"), "Skip", 0),
            annotated(&config_map("failed", version), "SyncFail", 0),
        ]
        .concat()
    };
    let lacks = async |objects: &[(&str, &str)]| {
        for (kind, name) in objects {
            assert_eq!(seed.find(kind, name).await, None, "{kind} {name}");
        }
    };
    rig.package("app", &release("db:broken", "app:1", "1")).await;
    rig.want(&["app"]).await;
    appears(seed, "Job", "before").await;
    lacks(&[("Deployment", "database")]).await;
    end_job(seed, "before", true).await;
    rig.hub.waits_for("Installation", &installation, "sync wave 1 waits for Deployment").await;
    lacks(&[("Job", "before"), ("Job", "migrate"), ("ConfigMap", "app")]).await;

    // A chart's annotations count alike.
    rig.chart_package("app", &release("db:1", "app:broken", "2")).await;
    appears(seed, "Job", "before").await;
    end_job(seed, "before", true).await;
    appears(seed, "Job", "migrate").await;
    lacks(&[("ConfigMap", "app")]).await;
    end_job(seed, "migrate", true).await;
    seed.holds("app", "2").await;
    rig.hub.waits_for("Installation", &installation, "server").await;
    lacks(&[("Job", "migrate"), ("Job", "after"), ("ConfigMap", "failed")]).await;

    rig.package("app", &release("db:1", "app:1", "3")).await;
    for name in ["before", "migrate", "after"] {
        appears(seed, "Job", name).await;
        end_job(seed, name, name != "after").await;
    }
    rig.hub.says("Installation", &installation, "HookFailed", "the post-sync hook").await;
    seed.holds("failed", "3").await;
    lacks(&[("ConfigMap", "skipped")]).await;

    // A migration is not cut short by the next release.
    rig.package("app", &(config_map("app", "4") + &job("last", "PostSync", 0))).await;
    appears(seed, "Job", "last").await;
    let leaving = job("first", "PreDelete", 0) + &job("second", "PostDelete", 0);
    rig.package("app", &(config_map("app", "5") + &leaving)).await;
    rig.no_backlog().await;
    rig.hub.waits_for("Installation", &installation, "post-sync hook").await;
    seed.holds("app", "4").await;
    end_job(seed, "last", true).await;
    seed.holds("app", "5").await;
    rig.settled().await;

    rig.want(&[]).await;
    appears(seed, "Job", "first").await;
    seed.holds("app", "5").await;
    end_job(seed, "first", true).await;
    appears(seed, "Job", "second").await;
    lacks(&[("ConfigMap", "app")]).await;
    end_job(seed, "second", true).await;
    rig.no_installations().await;

    rig.want(&["app"]).await;
    rig.package("app", &job("typo", "Presync", 0)).await;
    rig.hub.says("Installation", &installation, "RenderFailed", "must be PreSync").await;
}
