//! Against what Gardener's own controllers chose, and with its real charts. The data is not in the
//! repository: `SOWER_TEST_DATA` names a folder with `gardener-cases/` and `addons/gardener/`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use serde_json::{Value, json};
use sower::sandbox::User;
use sower_deliver::yaml;

use crate::rig::{Rig, data, define, mentions, offline, set_status, succeeded, widget_crd};

/// Each case's name and steps.
fn cases() -> Vec<(String, Vec<Value>)> {
    let files = fs::read_dir(data("gardener-cases")).unwrap().map(|entry| entry.unwrap().path());
    let files: BTreeSet<_> =
        files.filter(|file| file.extension().is_some_and(|extension| extension == "json")).collect();
    let steps = |file| list(&serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap()["steps"]);
    assert!(!files.is_empty());
    files.iter().map(|file| (file.display().to_string(), steps(file))).collect()
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn as_list<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)}).to_string()
}

async fn import(objects: &[Value]) -> Vec<Value> {
    if objects.is_empty() {
        return Vec::new();
    }
    let printed = succeeded(offline(&["import", "-"], &as_list(objects)).await);
    yaml::objects(&printed).unwrap().into_iter().map(Value::Object).collect()
}

/// sower's kind, and `NAMESPACE/NAME`.
fn key(kind: &Value, names: &Value) -> (String, String) {
    (text(kind).replace("Controller", ""), format!("{}/{}", text(&names["namespace"]), text(&names["name"])))
}

fn expected(step: &Value) -> Vec<String> {
    let pairs = list(&step["installations"])
        .into_iter()
        .map(|pair| format!("{} on {}", text(&pair[0]), text(&pair[1])));
    Vec::from_iter(pairs.collect::<BTreeSet<_>>())
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn every_recorded_step_gives_the_installations_that_gardener_chose() {
    replay(async |objects| import(&objects).await).await;
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn with_the_example_s_rules_unconverted_objects_give_them_too() {
    replay(in_place).await;
}

const RULES: &str = include_str!("../../examples/gardener/rules.yaml");

/// What a hub has that reads `objects` where they are: only Seeds and registrations are imported. A Seed's own needs are
/// left to its rule.
async fn in_place(mut objects: Vec<Value>) -> Vec<Value> {
    let registrations: Vec<_> = objects.extract_if(.., |it| it["kind"] == "ControllerRegistration").collect();
    let seeds = objects.iter().filter(|it| it["kind"] == "Seed").cloned();
    let mut imported = import(&seeds.chain(registrations).collect::<Vec<_>>()).await;
    for object in &mut imported {
        object["spec"].as_object_mut().unwrap().remove("requires");
    }
    let rules = yaml::objects(RULES).unwrap().into_iter().map(Value::Object);
    imported.into_iter().chain(rules).chain(objects).collect()
}

/// Plans each recorded step offline, with the objects as `convert` makes them.
async fn replay(convert: impl AsyncFn(Vec<Value>) -> Vec<Value>) {
    for (case, steps) in cases() {
        let (mut hub, mut installations) = (BTreeMap::<(_, String), Value>::new(), Vec::<Value>::new());
        for (number, step) in steps.iter().enumerate() {
            for mut object in convert(list(&step["apply"])).await {
                let key = (key(&object["kind"], &object["metadata"]), text(&object["apiVersion"]));
                if let Some(before) = hub.get(&key) {
                    object["metadata"]["deletionTimestamp"] = before["metadata"]["deletionTimestamp"].clone();
                }
                hub.insert(key, object);
            }
            for key in list(&step["delete"]).iter().map(|object| key(&object["kind"], object)) {
                hub.retain(|(own, _), object| {
                    let has_finalizer = ["Seed", "Registration"].contains(&&*key.0);
                    if *own == key {
                        object["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
                    }
                    *own != key || has_finalizer
                });
            }
            // What the finalizers let go can change the next plan.
            loop {
                let files = as_list(hub.values().chain(&installations));
                let plan = succeeded(offline(&["plan", "--offline", "-f", "-", "-o=json"], &files).await);
                let staying = list(&plan.parse::<Value>().unwrap()["installations"])
                    .into_iter()
                    .filter(|installation| installation["action"] != "delete");
                installations = Vec::new();
                for (n, mut spec) in staying.enumerate() {
                    spec.as_object_mut().unwrap().remove("action");
                    let metadata = json!({"name": format!("i{n}")});
                    installations.push(json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Installation", "metadata": metadata, "spec": spec}));
                }
                let uses = |name: &Value| {
                    installations.iter().any(|installation| {
                        installation["spec"]["seedName"] == *name || installation["spec"]["name"] == *name
                    })
                };
                let before = hub.len();
                hub.retain(|_, object| {
                    object["metadata"]["deletionTimestamp"].is_null() || uses(&object["metadata"]["name"])
                });
                if hub.len() == before {
                    break;
                }
            }
            let pair = |installation: &Value| {
                format!(
                    "{} on {}",
                    text(&installation["spec"]["reasons"][0]["name"]),
                    text(&installation["spec"]["seedName"])
                )
            };
            let found = Vec::from_iter(installations.iter().map(pair).collect::<BTreeSet<_>>());
            assert_eq!(found, expected(step), "step {number} of {case}");
        }
    }
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn three_recorded_cases_give_the_same_on_live_servers() {
    // A Shoot without objects does not stay on its old seed, so cases with a move have no steady state to compare.
    let applied = |steps: &[Value]| steps.iter().flat_map(|step| list(&step["apply"])).collect::<Vec<_>>();
    let moves = |shoot: &Value| {
        shoot["status"]["seedName"].is_string() && shoot["status"]["seedName"] != shoot["spec"]["seedName"]
    };
    let mut cases: Vec<_> =
        cases().into_iter().filter(|(_, steps)| !applied(steps).iter().any(moves)).collect();
    cases.sort_by_key(|(_, steps)| {
        std::cmp::Reverse(steps.iter().map(|step| list(&step["delete"]).len()).sum::<usize>())
    });
    for (case, steps) in &cases[..3] {
        let rig = Rig::with_seeds(0).await;
        for (number, step) in steps.iter().enumerate() {
            eprintln!("step {number} of {case}");
            for (place, mut object) in import(&list(&step["apply"])).await.into_iter().enumerate() {
                let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
                if object["kind"] == "Seed" && rig.hub.find("Secret", &name).await.is_none() {
                    let kubeconfig =
                        json!({"kubeconfig": rig.seeds[place % 3].cluster.kubeconfig(User::Sower)});
                    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": kubeconfig});
                    rig.hub.apply(&secret.to_string()).await;
                }
                match &*text(&object["kind"]) {
                    "Seed" => object["spec"]["namespace"] = format!("{}-{name}", rig.ns).into(),
                    "Shoot" | "BackupEntry" => rig.hub.create_namespace(&namespace).await,
                    _ => {}
                }
                rig.hub.apply(&object.to_string()).await;
            }
            for (kind, name) in list(&step["delete"]).iter().map(|object| key(&object["kind"], object)) {
                rig.hub.delete(&kind, &name).await;
            }
            rig.extensions_are(&expected(step).iter().map(String::as_str).collect::<Vec<_>>()).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn a_recorded_landscape_is_read_in_place_on_live_servers() {
    let count = |steps: &[Value], kind: &str| {
        steps.iter().flat_map(|step| list(&step["apply"])).filter(|it| it["kind"] == kind).count()
    };
    let deletes_no_seed =
        |steps: &[Value]| steps.iter().flat_map(|step| list(&step["delete"])).all(|it| it["kind"] != "Seed");
    let all = cases().into_iter().filter(|(_, steps)| deletes_no_seed(steps));
    let (case, steps) =
        all.max_by_key(|(_, steps)| count(steps, "BackupEntry") * count(steps, "Shoot")).unwrap();
    // Its kinds have the names of sower's, so the hub is not shared.
    let mut rig = Rig::idle().await.beside().await;
    let garden = rig.hub.within(&rig.ns);
    for (kind, namespaced) in
        [("Shoot", true), ("BackupEntry", true), ("Seed", false), ("BackupBucket", false)]
    {
        define(&garden, "core.gardener.cloud", kind, namespaced, &[("v1beta1", json!({}), json!({}))]).await;
    }
    let values = &yaml::documents(include_str!("../../examples/gardener/chart-values.yaml")).unwrap()[0];
    rig.grant(&[&format!("demand={}", values["rbac"]["demand"])]).await;
    rig.start(&[]).await;
    for (number, step) in steps.iter().enumerate() {
        eprintln!("step {number} of {case}");
        for (place, mut object) in in_place(list(&step["apply"])).await.into_iter().enumerate() {
            let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
            if !namespace.is_empty() {
                rig.hub.create_namespace(&namespace).await;
            }
            if object["apiVersion"] == "core.gardener.cloud/v1beta1" {
                garden.apply(&object.to_string()).await;
                set_status(&garden, &object, json!({"seedName": object["status"]["seedName"]})).await;
                continue;
            }
            if object["kind"] == "Seed" {
                object["spec"]["namespace"] = format!("{}-{name}", rig.ns).into();
                if rig.hub.find("Secret", &name).await.is_none() {
                    rig.hub
                        .secret(&name, "kubeconfig", &rig.seeds[place % 3].cluster.kubeconfig(User::Sower))
                        .await;
                }
            }
            rig.hub.apply(&object.to_string()).await;
        }
        for (kind, name) in list(&step["delete"]).iter().map(|object| key(&object["kind"], object)) {
            (if kind == "Registration" { &rig.hub } else { &garden }).delete(&kind, &name).await;
        }
        rig.extensions_are(&expected(step).iter().map(String::as_str).collect::<Vec<_>>()).await;
    }
    assert!(rig.hub.writes().iter().all(|request| !request.uri.contains("gardener.cloud")));
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn the_real_calico_registration_installs_its_chart_on_the_shoots_seed_alone() {
    let mut rig = Rig::with_seeds(2).await;
    for (kind, group, version, scope) in [
        ("VerticalPodAutoscaler", "autoscaling.k8s.io", "v1", "Namespaced"),
        ("ClusterFilter", "fluentbit.fluent.io", "v1alpha2", "Cluster"),
        ("ClusterParser", "fluentbit.fluent.io", "v1alpha2", "Cluster"),
    ] {
        let (mut crd, plural) =
            (json!(yaml::objects(&widget_crd("")).unwrap()[0]), kind.to_lowercase() + "s");
        crd["metadata"] = json!({"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}});
        let spec = &mut crd["spec"];
        (spec["group"], spec["scope"], spec["names"]) =
            (group.into(), scope.into(), json!({"kind": kind, "plural": plural}));
        spec["versions"][0]["name"] = version.into();
        rig.package(&plural, &crd.to_string()).await;
    }
    rig.install(&["verticalpodautoscalers", "clusterfilters", "clusterparsers"]).await;
    let files = ["networking-calico-v1.59.0.controller-registration.yaml", "shoot-local.yaml"]
        .map(|file| data("addons/gardener").join(file));
    let imported =
        succeeded(rig.cli(&["import", files[0].to_str().unwrap(), files[1].to_str().unwrap()], "").await);
    rig.hub.create_namespace("garden-local").await;
    rig.hub.apply(&imported).await;
    let claims = json!({"gardener/version": "v1.149.3", "gardener/topology-aware-routing": "true"});
    rig.hub.patch("Seed", "b", json!({"spec": {"shootsFrom": ["garden-local"], "claims": claims}})).await;
    rig.hub.patch("Shoot", "garden-local/local", json!({"spec": {"seedName": "b"}})).await;

    rig.extensions_are(&["networking-calico on b"]).await;
    rig.hub
        .ready(
            "Installation",
            &sower::proto::names::installation("b", "extension-networking-calico", "networking-calico"),
        )
        .await;
    let name = "extension-networking-calico/gardener-extension-networking-calico";
    mentions(
        &rig.seeds[1].get("Deployment", name).await.to_string(),
        &["--gardener-version=v1.149.3", ":v1.59.0"],
    );
    assert_eq!(rig.seeds[0].find("Deployment", name).await, None);
    mentions(&rig.hub.stalled("Shoot", "garden-local/local", "NoProvider").await, &["ControlPlane/local"]);
    rig.hub.ready("Seed", "b").await;
    rig.hub.ready("Registration", "networking-calico").await;
    rig.assert_at_rest(&[]).await;

    rig.hub.delete("Shoot", "garden-local/local").await;
    rig.want(&[]).await;
    rig.no_installations().await;
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn gardeners_own_examples_import_to_objects_that_the_hub_accepts() {
    let rig = Rig::with_seeds(0).await;
    let imported = succeeded(offline(&["import", data("addons/gardener").to_str().unwrap()], "").await);
    for namespace in ["garden-dev", "garden-local"] {
        rig.hub.create_namespace(namespace).await;
    }
    let applied = rig
        .hub
        .kubectl(&["--namespace=", "apply", "--server-side", "--dry-run=server", "-f", "-"], &imported)
        .await;
    assert_eq!(succeeded(applied).lines().count(), 9);
}
