//! Charts behave as they do under helm: hooks, lookups, capabilities, and what is rendered how often.

use std::fs;

use serde_json::json;

use crate::rig::{Kube, Rig, config_map, hook, mentions, set_job_status, widget, widget_crd, workload};

const ON_SUCCESS: &str = r#", "helm.sh/hook-delete-policy": "hook-succeeded""#;

/// What sower has written since the last call, records aside, as `+name` and `-name`.
fn news(seed: &Kube, seen: &mut usize) -> Vec<String> {
    let writes = seed.writes().split_off(*seen);
    *seen += writes.len();
    let delivered =
        writes.iter().filter(|write| write.uri.contains("/configmaps/") || write.uri.contains("/jobs/"));
    let delivered = delivered.filter(|write| !write.uri.contains("fieldManager=sower-ttl"));
    let name = |uri: &str| uri.split('?').next().unwrap().rsplit('/').next().unwrap().to_owned();
    delivered
        .map(|write| format!("{}{}", if write.verb == "delete" { '-' } else { '+' }, name(&write.uri)))
        .collect()
}

#[tokio::test]
async fn each_hook_runs_at_its_own_event_in_order_of_weight_and_repair_runs_none() {
    let rig = Rig::with_seeds(1).await;
    let (seed, mut seen) = (&rig.seeds[0], 0);
    let weight = |weight: i32| format!(r#", "helm.sh/hook-weight": "{weight}""#);
    let chart = |version: &str| {
        let state = format!("{version} {{{{ .Release.IsInstall }}}} {{{{ .Release.IsUpgrade }}}}");
        [
            config_map("app", &state),
            hook(&workload("Job", "a-late", "job:1"), "pre-install", &(weight(10) + ON_SUCCESS)),
            hook(&config_map("z-early", version), "pre-install,pre-upgrade", &weight(-5)),
            hook(&config_map("installed", ""), "post-install", ON_SUCCESS),
            hook(&workload("Job", "upgraded", "job:1"), "post-upgrade", ""),
            hook(&workload("Job", "going", "job:1"), "pre-delete", ON_SUCCESS),
            hook(&config_map("gone", ""), "post-delete", ON_SUCCESS),
            hook(&config_map("test", ""), "test", ""),
        ]
        .concat()
    };
    rig.chart_package("app", &chart("1")).await;
    rig.install(&["app"]).await;
    assert_eq!(news(seed, &mut seen), ["+z-early", "+a-late", "-a-late", "+app", "+installed", "-installed"]);

    seed.delete("ConfigMap", "app").await;
    seed.holds("app", "1 true false").await;
    assert_eq!(news(seed, &mut seen), ["+app"]);

    rig.chart_package("app", &chart("2")).await;
    rig.settled().await;
    assert_eq!(news(seed, &mut seen), ["-z-early", "+z-early", "+app", "+upgraded"]);
    seed.holds("app", "2 false true").await;

    rig.want(&[]).await;
    rig.hub.gone("Installation", &rig.installation("a", "app")).await;
    assert_eq!(
        news(seed, &mut seen),
        ["+going", "-going", "-app", "+gone", "-gone", "-upgraded", "+z-early"]
    );
}

#[tokio::test]
async fn a_hook_that_fails_holds_the_release_until_it_is_deleted_or_passed_over() {
    let rig = Rig::with_seeds(1).await;
    let (seed, name) = (&rig.seeds[0], rig.installation("a", "app"));
    let chart = |version| {
        config_map("app", version) + &hook(&workload("Job", "check", "job:broken"), "pre-upgrade", "")
    };
    rig.chart_package("app", &chart("1")).await;
    rig.install(&["app"]).await;
    rig.chart_package("app", &chart("2")).await;
    mentions(
        &rig.hub.condition("Installation", &name, "Reconciling", "HookRunning").await,
        &["pre-upgrade hook Job"],
    );

    let conditions = ["FailureTarget", "Failed"]
        .map(|type_| json!({"type": type_, "status": "True", "message": "no luck"}));
    set_job_status(seed, "check", json!({"startTime": "2026-01-01T00:00:00Z", "conditions": conditions}))
        .await;
    mentions(
        &rig.hub.stalled("Installation", &name, "HookFailed").await,
        &["no luck", "if you delete it", "skip-hooks"],
    );
    assert_eq!(seed.get("ConfigMap", "app").await["data"]["key"], "1");

    seed.delete("Job", "check").await;
    rig.hub.condition("Installation", &name, "Reconciling", "HookRunning").await;
    rig.hub
        .patch("Installation", &name, json!({"metadata": {"annotations": {"sower.dev/skip-hooks": "true"}}}))
        .await;
    seed.holds("app", "2").await;
}

#[tokio::test]
async fn jobs_that_delete_themselves_count_as_done_and_do_not_run_again() {
    let mut rig = Rig::with_seeds(1).await;
    let job = |name| {
        workload("Job", name, "job:1").replacen(
            r#""template""#,
            r#""ttlSecondsAfterFinished":0,"template""#,
            1,
        )
    };
    rig.chart_package("app", &(job("plain") + &hook(&job("hook"), "pre-install", ""))).await;
    rig.install(&["app"]).await;
    for name in ["plain", "hook"] {
        rig.seeds[0].gone("Job", name).await;
    }
    rig.assert_at_rest(&[]).await;
    rig.settled().await;
    assert_eq!(news(&rig.seeds[0], &mut 0), ["+hook", "+plain"]);
}

#[tokio::test]
async fn a_password_that_a_chart_looks_up_survives_restarts_and_upgrades_and_is_never_shared() {
    let mut rig = Rig::with_seeds(2).await;
    let chart = |version: &str| {
        let old = "(lookup `v1` `ConfigMap` .Release.Namespace `password`).data";
        config_map(
            "password",
            &format!(
                "{{{{ if {old} }}}}{{{{ {old}.key }}}}{{{{ else }}}}{{{{ randAlpha 20 }}}}{{{{ end }}}}"
            ),
        ) + &config_map("version", version)
    };
    rig.chart_package("app", &chart("1")).await;
    rig.install(&["app"]).await;
    let passwords = async |rig: &Rig| {
        let mut all = Vec::new();
        for seed in &rig.seeds[..2] {
            all.push(seed.get("ConfigMap", "password").await["data"]["key"].take());
        }
        all
    };
    let before = passwords(&rig).await;
    assert_ne!(before[0], before[1]);
    rig.assert_at_rest(&[]).await;
    rig.chart_package("app", &chart("2")).await;
    rig.settled().await;
    rig.seeds[0].holds("version", "2").await;
    assert_eq!(passwords(&rig).await, before);
}

#[tokio::test]
async fn a_repeatable_render_is_shared_and_a_random_one_is_not() {
    let mut rig = Rig::with_seeds(3).await;
    let runs = rig.folder.join("runs");
    rig.start_with_helm(&format!("echo \"$* $KUBECONFIG\" >> '{}'\nexec \"$HELM\" \"$@\"", runs.display()))
        .await;
    rig.chart_package("same", &config_map("same", "1")).await;
    rig.chart_package("random", &config_map("random", "{{ randAlpha 20 }}")).await;
    rig.install(&["same", "random"]).await;

    let runs = fs::read_to_string(runs).unwrap();
    assert_eq!((runs.matches("-- same ").count(), runs.matches("-- random ").count()), (2, 4), "{runs}");
    assert!(!runs.contains(".kubeconfig"), "helm was shown the hub's credentials: {runs}");
    let mut generated = Vec::new();
    for seed in &rig.seeds {
        generated.push(seed.get("ConfigMap", "random").await["data"].to_string());
    }
    assert!(generated[0] != generated[1] && generated[1] != generated[2] && generated[0] != generated[2]);
}

#[tokio::test]
async fn a_chart_is_rendered_again_when_an_api_arrives_and_that_prunes_nothing() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    let has = |api: &str| format!("{{{{ .Capabilities.APIVersions.Has `{api}` }}}}");
    let gated = format!(
        "{{{{ if .Capabilities.APIVersions.Has `{ns}.example.com/v1` }}}}\n{}{{{{ else }}}}\n{}{{{{ end }}}}",
        widget(ns, "w"),
        config_map("fallback", "1")
    );
    // helm by itself claims this API, which servers dropped long ago.
    rig.chart_package("app", &(config_map("old-api", &has("policy/v1beta1")) + &gated)).await;
    rig.package("crds", &widget_crd(ns)).await;
    rig.install(&["app"]).await;
    seed.holds("old-api", "false").await;

    rig.install(&["app", "crds"]).await;
    seed.shows("Widget", "w", "/spec/size", 1).await;
    rig.settled().await;
    assert_eq!(seed.deletes(), [""; 0]);
}
