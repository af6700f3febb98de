//! Real charts. They are not in the repository, so these tests run only with `--include-ignored`, and
//! with `SOWER_TEST_DATA` naming a folder that has them in `addons/charts/` and `addons/manifests/`.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};
use sower::sandbox::User;

use crate::rig::{Kube, Rig, data, eventually, mentions, succeeded};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn addon(path: &str) -> PathBuf {
    data("addons").join(path)
}

pub(crate) fn chart(file: &str) -> PathBuf {
    addon(&format!("charts/{file}"))
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn real_charts_reach_every_seed_upgrade_follow_their_gate_and_then_rest() {
    let mut rig = Rig::with_seeds(3).await;
    for (name, file) in [
        ("kube-state-metrics", "kube-state-metrics-8.4.0.tgz"),
        ("external-dns", "external-dns-1.21.1.tgz"),
        ("metrics-server", "metrics-server-3.12.2.tgz"),
        ("vpa", "vertical-pod-autoscaler-0.11.0.tgz"),
    ] {
        rig.package_from(name, &chart(file), &[]).await;
    }
    let baseline = |vpa: bool| {
        json!({"featureGates": {"VerticalPodAutoscaler": vpa}, "components": [
            {"package": "kube-state-metrics"},
            {"package": "external-dns", "values": {"txtOwnerId": "${seed.name}"}},
            {"package": "metrics-server"},
            {"package": "vpa", "namespace": "kube-system", "featureGate": "VerticalPodAutoscaler"},
        ]})
    };
    let recommender = "kube-system/vpa-vertical-pod-autoscaler-recommender";
    rig.configure(baseline(false)).await;
    rig.settled().await;
    let mut before = Vec::new();
    for seed in &rig.seeds {
        seed.get("Deployment", "kube-state-metrics").await;
        seed.get("CustomResourceDefinition", "dnsendpoints.externaldns.k8s.io").await;
        seed.get("APIService", "v1beta1.metrics.k8s.io").await;
        let dns = seed.get("Deployment", "external-dns").await.to_string();
        assert!(dns.contains(&format!("\"--txt-owner-id={}\"", seed.cluster.name())), "{dns}");
        let metrics = seed.get("Deployment", "metrics-server").await;
        mentions(&metrics.pointer(IMAGE).unwrap().to_string(), &["/metrics-server:v0.7.2"]);
        assert_eq!(seed.find("Deployment", recommender).await, None);
        before.push((metrics["metadata"]["uid"].clone(), seed.list("ClusterRole").await.len()));
    }

    rig.package_from("metrics-server", &chart("metrics-server-3.13.1.tgz"), &[]).await;
    rig.configure(baseline(true)).await;
    rig.settled().await;
    for (seed, (uid, _)) in rig.seeds.iter().zip(&before) {
        let metrics = seed.get("Deployment", "metrics-server").await;
        mentions(&metrics.pointer(IMAGE).unwrap().to_string(), &["/metrics-server:v0.8.1"]);
        assert_eq!(metrics["metadata"]["uid"], *uid);
        seed.get("Deployment", recommender).await;
    }

    rig.assert_at_rest(&[]).await;
    rig.seeds[1].delete("APIService", "v1beta1.metrics.k8s.io").await;
    rig.seeds[1].shows("APIService", "v1beta1.metrics.k8s.io", "/spec/service/name", "metrics-server").await;
    rig.configure(baseline(false)).await;
    eventually(async || {
        (rig.hub.list("Installation").await.len() == 9).then_some(()).ok_or("vpa is installed")
    })
    .await;
    for (seed, (_, cluster_roles)) in rig.seeds.iter().zip(before) {
        assert_eq!(seed.find("Deployment", recommender).await, None);
        seed.get("CustomResourceDefinition", "verticalpodautoscalers.autoscaling.k8s.io").await;
        assert_eq!(seed.list("ClusterRole").await.len(), cluster_roles);
    }

    // Left there, the APIService would keep later tests from deleting namespaces.
    rig.want(&[]).await;
    eventually(async || rig.hub.list("Installation").await.pop().map_or(Ok(()), Err)).await;
    for seed in &rig.seeds {
        assert_eq!(seed.list("Deployment").await, [Value::Null; 0]);
    }
}

/// Every chart, as its name, its version and the values that it needs, in an order in which helm can install them.
pub(crate) const CHARTS: [(&str, &str, &str); 11] = [
    ("cert-manager", "v1.21.1", r#"{"crds": {"enabled": true}}"#),
    ("opentelemetry-operator", "0.122.0", "{}"),
    ("prometheus-operator-crds", "31.0.1", "{}"),
    ("kube-state-metrics", "8.4.0", "{}"),
    ("external-dns", "1.21.1", "{}"),
    ("grafana", "10.5.15", "{}"),
    ("ingress-nginx", "4.15.1", "{}"),
    ("vertical-pod-autoscaler", "0.11.0", "{}"),
    ("cloudnative-pg", "0.29.0", "{}"),
    ("kyverno", "3.4.6", "{}"),
    ("metrics-server", "3.12.2", "{}"),
];

/// A cluster with a namespace `addons` that cert-manager's webhook, which has no pod, leaves alone.
pub(crate) async fn lab(rig: &Rig, name: &str) -> Kube {
    let cluster = rig.own_cluster(name).await;
    cluster.create_namespace("addons").await;
    cluster.label("Namespace", "addons", json!({"cert-manager.io/disable-validation": "true"})).await;
    cluster
}

/// The objects that `manifests` name, without what the server, helm or sower adds for itself.
async fn live(cluster: &Kube, manifests: &str) -> Vec<Value> {
    let mut all = Vec::new();
    for (namespace, objects) in by_namespace(manifests) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        let got = succeeded(
            cluster
                .kubectl(&["get", "-n", &namespace, "-o=json", "--ignore-not-found", "-f", "-"], &list)
                .await,
        );
        all.extend(sower_deliver::yaml::objects(&got).unwrap().into_iter().map(Value::Object));
    }
    for object in &mut all {
        let theirs = |key: &String, _: &mut Value| {
            !["sower.dev/", "meta.helm.sh/", "/managed-by"].iter().any(|marker| key.contains(marker))
        };
        let mut kept = json!({"name": object["metadata"]["name"]});
        for map in ["labels", "annotations"] {
            let mut fields = object["metadata"][map].as_object().cloned().unwrap_or_default();
            fields.retain(theirs);
            kept[map] = fields.into();
        }
        (object["metadata"], object["status"]) = (kept, Value::Null);
        if object["kind"] == "Service" {
            (object["spec"]["clusterIP"], object["spec"]["clusterIPs"]) = (Value::Null, Value::Null);
            object["spec"]["ports"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|port| port["nodePort"] = Value::Null);
        }
    }
    all
}

/// Only what names each object, since kubectl takes one namespace at a time.
fn by_namespace(manifests: &str) -> BTreeMap<String, Vec<Value>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for object in sower_deliver::yaml::objects(manifests).unwrap() {
        let (namespace, name) =
            (object["metadata"]["namespace"].as_str().unwrap_or("addons"), &object["metadata"]["name"]);
        let named =
            json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": {"name": name}});
        all.entry(namespace.to_owned()).or_default().push(named);
    }
    all
}

/// Deletes the first object of `manifests` that nothing else lives in, and waits for it to come back.
async fn damage(cluster: &Kube, manifests: &str) {
    let objects = by_namespace(manifests)
        .into_iter()
        .flat_map(|(ns, all)| all.into_iter().map(move |object| (ns.clone(), object)));
    let (namespace, object) = objects
        .min_by_key(|(_, object)| (object["kind"] != "Deployment", object["kind"] == "Namespace"))
        .unwrap();
    let uid = async || {
        succeeded(
            cluster
                .kubectl(
                    &[
                        "get",
                        "-n",
                        &namespace,
                        "--ignore-not-found",
                        "-o=jsonpath={..metadata.uid}",
                        "-f",
                        "-",
                    ],
                    &object.to_string(),
                )
                .await,
        )
    };
    let before = uid().await;
    succeeded(
        cluster.kubectl(&["delete", "-n", &namespace, "--wait=false", "-f", "-"], &object.to_string()).await,
    );
    eventually(async || Some(uid().await).filter(|now| !now.is_empty() && *now != before).ok_or(&object))
        .await;
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn every_real_chart_equals_what_helm_installs_is_repaired_upgrades_rests_and_goes() {
    let mut rig = Rig::with_seeds(0).await;
    let (ours, helms) = tokio::join!(lab(&rig, "ours"), lab(&rig, "helms"));
    rig.add_seed("a", &ours.cluster.kubeconfig(User::Sower)).await;
    let (mut components, mut manifests) = (Vec::new(), Vec::new());
    for (name, version, values) in CHARTS {
        let file = chart(&format!("{name}-{version}.tgz"));
        let needs = if name == "opentelemetry-operator" { &["--depends-on=cert-manager"][..] } else { &[] };
        rig.package_from(name, &file, needs).await;
        components.push(
            json!({"package": name, "namespace": "addons", "values": values.parse::<Value>().unwrap()}),
        );
        let chart = [name, file.to_str().unwrap(), "-n", "addons", "--set-json", values];
        rig.helm(&helms, &[&["install"], &chart[..]].concat()).await;
        let crds = rig.helm(&helms, &["show", "crds", file.to_str().unwrap()]).await;
        manifests
            .push(rig.helm(&helms, &["get", "manifest", name, "-n", "addons"]).await + "\n---\n" + &crds);
    }
    rig.configure(json!({"components": components})).await;
    rig.settled().await;

    for ((name, version, _), manifests) in CHARTS.iter().zip(&manifests) {
        let (expected, found) = (live(&helms, manifests).await, live(&ours, manifests).await);
        let status =
            rig.hub.ready("Installation", &sower::proto::names::installation("a", "addons", name)).await;
        assert_eq!(
            (status.trim_start_matches('v'), found.len()),
            (
                &*format!("{}: {} objects applied", version.trim_start_matches('v'), expected.len()),
                expected.len()
            ),
            "{name}"
        );
        // grafana generates a password.
        for (found, expected) in found.iter().zip(&expected).filter(|_| *name != "grafana") {
            assert!(found == expected, "{name} differs:\n{found}\n{expected}");
        }
        damage(&ours, manifests).await;
    }
    rig.settled().await;
    let password = ours.get("Secret", "addons/grafana").await["data"].take();
    rig.assert_at_rest(&[&ours]).await;

    // kyverno's hooks are for upgrade and removal, and one of its tests would leave a Pod.
    let kyverno_jobs = || {
        ours.writes()
            .iter()
            .filter(|request| request.verb == "patch" && request.uri.contains("/jobs/kyverno"))
            .count()
    };
    assert_eq!(kyverno_jobs(), 0);
    rig.package_from("metrics-server", &chart("metrics-server-3.13.1.tgz"), &[]).await;
    for component in components
        .iter_mut()
        .filter(|component| component["package"] == "grafana" || component["package"] == "kyverno")
    {
        component["values"] =
            json!({"podLabels": {"upgraded": "yes"}, "admissionController": {"createSelfSignedCert": true}});
    }
    rig.configure(json!({"components": components})).await;
    rig.settled().await;
    rig.helm(
        &helms,
        &["upgrade", "metrics-server", chart("metrics-server-3.13.1.tgz").to_str().unwrap(), "-n", "addons"],
    )
    .await;
    let upgraded = rig.helm(&helms, &["get", "manifest", "metrics-server", "-n", "addons"]).await;
    assert_eq!(live(&ours, &upgraded).await, live(&helms, &upgraded).await);
    assert_eq!(ours.get("Secret", "addons/grafana").await["data"], password);
    let at_upgrade = kyverno_jobs();
    assert!(at_upgrade > 0);
    rig.assert_at_rest(&[&ours]).await;

    succeeded(rig.cli(&["seed", "remove", "a"], "").await);
    assert!(kyverno_jobs() > at_upgrade && ours.writes().iter().all(|write| !write.uri.contains("/pods/")));
    let deletes = ours.deletes();
    let last = |part: &str| deletes.iter().rposition(|path| path.contains(part)).unwrap();
    assert!(last("/deployments/opentelemetry") < last("/deployments/cert-manager"));
    let left = succeeded(
        ours.kubectl(&["get", "deploy,svc,sa,secret,cm,job,role,crd", "-n", "addons", "-o=json"], "").await,
    );
    for object in sower_deliver::yaml::objects(&left).unwrap() {
        let annotations = &object["metadata"]["annotations"];
        assert!(
            annotations["sower.dev/content"].is_null()
                || annotations["helm.sh/resource-policy"] == "keep"
                || (object["kind"] == "CustomResourceDefinition"
                    && annotations["sower.dev/content"] == "kept"),
            "{}",
            object["metadata"]["name"]
        );
    }
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn real_manifests_with_jobs_that_delete_themselves_install_are_repaired_upgrade_rest_and_go() {
    let mut rig = Rig::with_seeds(1).await;
    let jobs_made = |rig: &Rig| {
        rig.seeds[0]
            .writes()
            .iter()
            .filter(|request| request.uri.contains("/jobs/") && request.uri.contains("fieldManager=sower%3A"))
            .count()
    };
    let mut text = String::new();
    for (version, jobs) in [("v1.14.5", 2), ("v1.15.1", 4)] {
        let file = addon(&format!("manifests/ingress-nginx-{version}.yaml"));
        text = std::fs::read_to_string(&file).unwrap();
        rig.package_from("nginx", &file, &[]).await;
        rig.install(&["nginx"]).await;
        for job in ["create", "patch"] {
            rig.seeds[0].gone("Job", &format!("ingress-nginx/ingress-nginx-admission-{job}")).await;
        }
        damage(&rig.seeds[0], &text).await;
        rig.settled().await;
        let image = rig.seeds[0]
            .get("Deployment", "ingress-nginx/ingress-nginx-controller")
            .await
            .pointer(IMAGE)
            .unwrap()
            .to_string();
        assert!(image.contains(version), "{image}");
        rig.assert_at_rest(&[]).await;
        assert_eq!(jobs_made(&rig), jobs);
    }
    rig.want(&[]).await;
    rig.hub.gone("Installation", &rig.installation("a", "nginx")).await;
    let left: Vec<_> = live(&rig.seeds[0], &text).await.iter().map(|object| object["kind"].clone()).collect();
    assert_eq!(left, ["Namespace"]);
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn a_team_asks_for_a_postgres_the_operator_comes_first_and_goes_after_the_last_database() {
    let rig = Rig::with_seeds(1).await;
    let (lab, example) =
        (rig.own_cluster("lab").await, PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("examples/postgres"));
    rig.add_seed("seed-1", &lab.cluster.kubeconfig(User::Sower)).await;
    rig.hub.patch("Seed", "seed-1", json!({"spec": {"shootsFrom": ["team-a"]}})).await;
    let values = example.join("sandbox-values.yaml");
    rig.package_from(
        "cloudnative-pg",
        &chart("cloudnative-pg-0.29.0.tgz"),
        &["-f", values.to_str().unwrap()],
    )
    .await;
    rig.hub.apply(&std::fs::read_to_string(example.join("registration.yaml")).unwrap()).await;
    rig.hub.ready("Registration", "postgres").await;
    assert_eq!(rig.hub.list("Installation").await, [Value::Null; 0]);

    rig.hub.apply(&std::fs::read_to_string(example.join("shoot.yaml")).unwrap()).await;
    let database = "clusters.postgresql.cnpg.io/db";
    rig.hub.ready("Shoot", "team-a/shop").await;
    let namespace =
        rig.hub.get("Shoot", "team-a/shop").await["status"]["namespace"].as_str().unwrap().to_owned();
    let instances =
        lab.kubectl(&["get", "-n", &namespace, database, "-o=jsonpath={.spec.instances}"], "").await;
    assert_eq!(succeeded(instances), "3");
    let six = json!([{"kind": "Cluster", "type": "postgres", "name": "db", "spec": {"instances": 6}}]);
    rig.hub.patch("Shoot", "team-a/shop", json!({"spec": {"requires": six}})).await;
    mentions(&rig.hub.stalled("Shoot", "team-a/shop", "Refused").await, &["at most five"]);

    rig.hub.delete("Shoot", "team-a/shop").await;
    rig.no_installations().await;
    rig.hub.gone("Shoot", "team-a/shop").await;
    let (writes, operator) = (lab.writes(), "/deployments/cloudnative-pg");
    let at = |verb: &str, part: &str| {
        writes.iter().position(|request| request.verb == verb && request.uri.contains(part)).unwrap()
    };
    assert!(
        [
            at("patch", operator),
            at("patch", "/clusters/db"),
            at("delete", "/clusters/db"),
            at("delete", operator)
        ]
        .is_sorted()
    );
    assert_eq!(
        rig.seeds[0]
            .list_everywhere("Deployment")
            .await
            .iter()
            .find(|deployment| deployment["metadata"]["name"] == "cloudnative-pg"),
        None
    );
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn two_channels_of_a_real_chart_upgrade_one_seed_and_refuse_to_go_back() {
    let rig = Rig::with_seeds(2).await;
    for (version, channel) in [("3.12.2", "regular"), ("3.13.1", "fast")] {
        let name = format!("metrics-server-{version}");
        rig.package_from(&name, &chart(&format!("{name}.tgz")), &[]).await;
        rig.template("metrics-server", version, json!({"channels": [channel]})).await;
    }
    let (modules, mut uids) = (json!([{"name": "metrics-server"}]), Vec::new());
    for (seed, channel, shown, image) in [
        (1, "regular", "Ready: metrics-server 3.12.2 Ready", "v0.7.2"),
        (0, "regular", "Ready: metrics-server 3.12.2 Ready", "v0.7.2"),
        (0, "fast", "Ready: metrics-server 3.13.1 Ready", "v0.8.1"),
        (0, "regular", "Warning: metrics-server 3.13.1 Warning", "v0.8.1"),
        (1, "regular", "Ready: metrics-server 3.12.2 Ready", "v0.7.2"),
    ] {
        let name = rig.seeds[seed].cluster.name();
        rig.subscribe(name, json!({"channel": channel, "modules": modules})).await;
        rig.set_shows(name, shown).await;
        let mut deployment = rig.seeds[seed].get("Deployment", "metrics-server").await;
        mentions(&deployment.pointer(IMAGE).unwrap().to_string(), &[image]);
        uids.push(deployment["metadata"]["uid"].take());
    }
    assert_eq!(uids[1], uids[3]);
    for seed in ["a", "b"] {
        rig.hub.delete("ModuleSet", seed).await;
    }
    rig.no_installations().await;
}
