//! Small charts, each for one rule of helm's, on one API server.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower::sandbox::User;

use super::steps::{Addon, NAMESPACED, Runs, STEPS, Step, differences, objects};
use crate::rig::{
    Kube, Rig, appears, config_map, end_job, eventually, hook, serves_widgets, succeeded, widget, widget_crd,
    workload, write_files,
};

struct Case {
    name: &'static str,
    /// Its files, for a namespace and version 1 or 2.
    files: fn(&str, u8) -> Vec<(&'static str, String)>,
    /// Each has its row in "Where sower differs from Helm".
    differs: &'static [(Step, &'static str)],
}

const ALL: &str = "templates/all.yaml";
const EVENTS: [&str; 8] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "pre-delete",
    "post-delete",
];

fn job(name: &str, events: &str, policy: &str) -> String {
    let policy = if policy.is_empty() {
        String::new()
    } else {
        format!(r#", "helm.sh/hook-delete-policy": "{policy}""#)
    };
    hook(&workload("Job", name, "job:{{ .Chart.Version }}"), events, &policy)
}

fn when(condition: &str, manifests: &str) -> String {
    format!("{{{{ if {condition} }}}}\n{manifests}{{{{ end }}}}\n")
}

const CASES: [Case; 8] = [
    Case {
        name: "events",
        files: |_, _| {
            let each = EVENTS.map(|event| job(event, event, "hook-succeeded")).concat();
            let heavy = |name, weight| {
                let more = format!(
                    r#", "helm.sh/hook-delete-policy": "hook-succeeded", "helm.sh/hook-weight": "{weight}""#
                );
                hook(&workload("Job", name, "job:1"), "pre-install, Post-Upgrade", &more)
            };
            let tests = job("test", "test", "") + &job("also-test", "pre-install,test", "hook-succeeded");
            vec![(
                ALL,
                each + &heavy("z", -1) + &heavy("a", 10) + &tests + &config_map("app", "{{ .Values.v }}"),
            )]
        },
        differs: &[],
    },
    Case {
        name: "policies",
        files: |_, _| {
            let events = "pre-install,pre-upgrade,pre-rollback";
            let jobs = job("unset", events, "")
                + &job("both", events, "before-hook-creation,hook-succeeded")
                + &job("failed", "post-install", "hook-failed");
            vec![(
                ALL,
                jobs + &hook(&config_map("settings", "{{ .Values.v }}"), events, "")
                    + &config_map("app", "1"),
            )]
        },
        differs: &[(Step::Uninstall, "Job/failed"), (Step::Uninstall, "Job/unset")],
    },
    Case {
        name: "subcharts",
        files: |_, version| {
            let needs = json!([
                {"name": "sub", "version": "1.0.0", "alias": "one", "condition": "one.enabled"},
                {"name": "sub", "version": "1.0.0", "alias": "two", "tags": ["more"], "import-values": [{"child": "given", "parent": "taken"}]},
            ]);
            let chart = json!({"apiVersion": "v2", "name": "test", "version": format!("{version}.0.0"), "dependencies": needs});
            vec![
                ("Chart.yaml", chart.to_string()),
                (
                    "values.yaml",
                    "{one: {enabled: false}, global: {g: parent}, limits: {cpu: 1, memory: 2}}".into(),
                ),
                (ALL, config_map("app", "{{ .Values.taken }} {{ .Values.limits }}")),
                ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}".into()),
                ("charts/sub/values.yaml", "{given: {a: b}, global: {g: sub}}".into()),
                (
                    "charts/sub/templates/a.yaml",
                    config_map("{{ .Chart.Name }}", "{{ .Values.global.g }} {{ .Template.Name }}"),
                ),
            ]
        },
        differs: &[],
    },
    Case {
        name: "release",
        files: |_, _| {
            let fields = "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }} {{ .Release.Service }}";
            vec![
                (ALL, config_map("app", fields) + &config_map("number", "{{ .Release.Revision }}")),
                ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}".into()),
                ("charts/sub/templates/deep/a.yaml", config_map("whole", "{{ .Release }}")),
            ]
        },
        differs: &[(Step::Back, "ConfigMap/number"), (Step::Back, "ConfigMap/whole")],
    },
    Case {
        name: "capabilities",
        files: |_, _| {
            let apis = "{{ range sortAlpha .Capabilities.APIVersions }}{{ if not (or (contains `example` .) (contains `sower` .)) }}{{ . }} {{ end }}{{ end }}";
            let kube = "{{ with .Capabilities.KubeVersion }}{{ .Version }} {{ .GitVersion }} {{ .Major }} {{ .Minor }}{{ end }}";
            vec![(
                ALL,
                config_map("apis", apis)
                    + &config_map("kube", kube)
                    + &config_map("helm", "{{ .Capabilities.HelmVersion }}"),
            )]
        },
        differs: &[],
    },
    Case {
        name: "crds",
        files: |ns, version| {
            let has = |ns: &str| format!(".Capabilities.APIVersions.Has `{ns}.example.com/v1/Widget`");
            let crd = hook(&widget_crd(ns), "crd-install", "").replace(
                "Namespaced\"",
                &format!("Namespaced\",\"conversion\":{}", json!({"strategy": "None"})),
            );
            let crd = crd.replace("\"plural\"", &format!("\"shortNames\":[\"w{version}\"],\"plural\""));
            let (off, needs) = (
                format!("off{ns}"),
                json!([{"name": "off", "version": "1.0.0", "condition": "absent.enabled"}]),
            );
            let chart = json!({"apiVersion": "v2", "name": "test", "version": format!("{version}.0.0"), "dependencies": needs});
            let once = when(
                ".Release.IsInstall",
                &hook(
                    &config_map("at-install", &format!("{{{{ {} }}}} {{{{ {} }}}}", has(ns), has(&off))),
                    "pre-install",
                    "",
                ),
            );
            vec![
                ("Chart.yaml", chart.to_string()),
                ("values.yaml", "absent: {enabled: false}".into()),
                ("crds/crd.yaml", crd),
                ("charts/off/Chart.yaml", "{apiVersion: v2, name: 'off', version: 1.0.0}".into()),
                ("charts/off/crds/crd.yaml", widget_crd(&off)),
                (ALL, once + &when(&has(ns), &(widget(ns, "own") + &config_map("app", "{{ .Values.v }}")))),
            ]
        },
        differs: &[(Step::Upgrade, "CustomResourceDefinition/widgets.NS.example.com")],
    },
    Case {
        name: "lookup",
        files: |_, _| {
            let found = "(lookup `v1` `ConfigMap` .Release.Namespace `first`)";
            let first = config_map("first", &format!("{{{{ dig `data` `key` .Values.v {found} }}}}"));
            let listed = config_map(
                "listed",
                "{{ gt (len (lookup `v1` `Namespace` `` ``).items) 3 }} {{ lookup `v1` `Secret` `none` `none` }}",
            );
            vec![(
                ALL,
                first
                    + &listed
                    + &when(&format!("not {}", found.replace("first", "once")), &config_map("once", "1")),
            )]
        },
        differs: &[(Step::Values, "ConfigMap/once"), (Step::Back, "ConfigMap/once")],
    },
    Case {
        name: "keep",
        files: |_, version| {
            let kept = |name| {
                config_map(name, "{{ .Values.v }}")
                    .replace("\"name\"", "\"annotations\":{\"helm.sh/resource-policy\":\"keep\"},\"name\"")
            };
            let own =
                if version == 1 { kept("dropped") + &config_map("old", "1") } else { config_map("new", "1") };
            let lenient = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: lenient}\ndata:\n  a: \"x\"# c\n  b: \"it\\'s\"\n";
            vec![(ALL, own + &kept("kept") + &workload("Deployment", "app", "app:{{ .Values.v }}") + lenient)]
        },
        differs: &[],
    },
];

fn addon(rig: &Rig, case: &Case, tool: &str) -> Addon {
    let namespace = format!("{}-by-{tool}", case.name);
    let charts = [1, 2].map(|version| {
        let chart = ("Chart.yaml", format!("{{apiVersion: v2, name: test, version: {version}.0.0}}"));
        let files = [vec![chart], (case.files)(&namespace, version)].concat();
        let files: Vec<_> = files.iter().map(|file| (file.0, &*file.1)).collect();
        write_files(&rig.folder.join(format!("{namespace}-{version}")), &files)
    });
    let second =
        json!({"v": "2", "one": {"enabled": true}, "global": {"g": "given"}, "limits": {"cpu": null}});
    Addon { name: case.name.to_owned(), namespace, charts, values: [json!({"v": "1"}), second] }
}

/// What `addon` has on the cluster, with `NS` for its namespace.
async fn state(on: &Kube, addon: &Addon) -> BTreeMap<String, Value> {
    let mut all = objects(on, &format!("{NAMESPACED},crd"), &format!("-n={}", addon.namespace)).await;
    all.retain(|name, _| !name.starts_with("Custom") || name.contains(&addon.namespace));
    serde_json::from_str(&json!(all).to_string().replace(&addon.namespace, "NS")).unwrap()
}

#[tokio::test]
async fn each_small_chart_ends_each_step_as_under_helm() {
    let rig = Rig::with_seeds(0).await;
    let cluster = rig.own_cluster("both").await;
    rig.add_seed("a", &cluster.cluster.kubeconfig(User::Sower)).await;
    let runs = Runs::watch(&cluster);
    for case in &CASES {
        let (helms, ours) = (addon(&rig, case, "helm"), addon(&rig, case, "us"));
        // Helm 4 makes a CRD and renders at once, so whether the chart sees it is chance.
        if let Ok(crd) = std::fs::read_to_string(helms.charts[0].join("crds/crd.yaml")) {
            cluster.apply(&crd).await;
            serves_widgets(&cluster, &helms.namespace).await;
        }
        for step in STEPS {
            succeeded(helms.by_helm(&rig, &cluster, step).await);
            ours.by_sower(&rig, step).await;
            let known: BTreeSet<_> = case
                .differs
                .iter()
                .filter(|difference| difference.0 == step)
                .map(|it| it.1.to_owned())
                .collect();
            eventually(async || {
                let (expected, found) = tokio::join!(state(&cluster, &helms), state(&cluster, &ours));
                let (differing, ran) = (
                    differences(&expected, &found),
                    [&helms, &ours].map(|add_on| runs.within(&add_on.namespace)),
                );
                let each: Vec<_> = differing
                    .iter()
                    .map(|key| {
                        format!("{key}: {} against {}", json!(expected.get(key)), json!(found.get(key)))
                    })
                    .collect();
                let is_same =
                    differing == known && ran[0] == ran[1] && (step == Step::Uninstall || !found.is_empty());
                is_same.then_some(()).ok_or(format!("{} at {step:?}: {ran:?} {each:?}", case.name))
            })
            .await;
        }
    }
    assert!(EVENTS.iter().all(|event| runs.within("events-by-us").contains(&(*event).to_owned())));
}

/// Three hooks, of which the second fails.
fn failing(policy: &str) -> Vec<(&'static str, String)> {
    let fails = hook(
        &workload("Job", "b", "job:broken"),
        "pre-install",
        &format!(r#", "helm.sh/hook-delete-policy": "{policy}""#),
    );

    vec![(
        ALL,
        job("a", "pre-install", "hook-succeeded")
            + &fails
            + &job("c", "pre-install", "")
            + &config_map("app", "1"),
    )]
}

#[tokio::test]
async fn a_hook_that_fails_leaves_what_it_leaves_under_helm() {
    let rig = Rig::with_seeds(0).await;
    let cluster = rig.own_cluster("both").await;
    rig.add_seed("a", &cluster.cluster.kubeconfig(User::Sower)).await;
    let runs = Runs::watch(&cluster);
    let cases = [
        (Case { name: "deleted", files: |_, _| failing("hook-failed"), differs: &[] }, 0),
        (Case { name: "left", files: |_, _| failing("hook-succeeded"), differs: &[] }, 1),
    ];
    for (case, left) in &cases {
        let (helms, ours) = (addon(&rig, case, "helm"), addon(&rig, case, "us"));
        let fail = async |addon: &Addon| {
            let within = cluster.within(&addon.namespace);
            appears(&within, "Job", "b").await;
            end_job(&within, "b", false).await;
        };
        let (by_helm, ..) = tokio::join!(
            helms.by_helm(&rig, &cluster, Step::Install),
            ours.publish(&rig, Step::Install),
            fail(&helms),
            fail(&ours)
        );
        assert!(!by_helm.status.success());
        let installation = sower::proto::names::installation("a", &ours.namespace, case.name);
        rig.hub.stalled("Installation", &installation, "HookFailed").await;
        eventually(async || {
            let (expected, found) = tokio::join!(state(&cluster, &helms), state(&cluster, &ours));
            let differing = differences(&expected, &found);
            (differing.is_empty() && found.len() == *left).then_some(()).ok_or((case.name, differing))
        })
        .await;
        assert_eq!([&helms, &ours].map(|addon| runs.within(&addon.namespace)), [["a", "b"]; 2]);
    }
}
