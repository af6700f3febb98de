//! Discoveries: Seeds for the clusters of Cluster API, Argo CD, the ClusterProfile API and Gardener.

use std::sync::{Arc, Mutex};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower::sandbox::User;

use crate::rig::{
    Kube, Proxy, Rig, config_map, define, eventually, mentions, set_status, succeeded, write_program,
};

const PAUSED: &str = "/metadata/annotations/sower.dev~1paused";

/// Has every Seed of `env=prod` get the ConfigMap `app` with its claim `tier`. Gives a namespace for the clusters.
async fn baseline(rig: &Rig) -> String {
    let fleet = format!("{}-fleet", rig.ns);
    rig.hub.create_namespace(&fleet).await;
    rig.package("app", &config_map("app", "${seed.claims.tier}")).await;
    rig.configure(
        json!({"seedSelector": {"matchLabels": {"env": "prod"}}, "components": [{"package": "app"}]}),
    )
    .await;
    fleet
}

fn discovery(rig: &Rig, from: &str, fleet: &str) -> Value {
    json!({"from": from, "namespaces": [fleet], "template": {"spec": {"namespace": rig.ns}}})
}

fn object(api_version: &str, kind: &str, fleet: &str, name: &str) -> Value {
    let metadata =
        json!({"name": name, "namespace": fleet, "labels": {"env": "prod"}, "annotations": {"tier": "gold"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

async fn says(rig: &Rig, discovery: &str, part: &str) {
    eventually(async || {
        let said = rig.hub.ready("Discovery", discovery).await;
        said.contains(part).then_some(()).ok_or(said)
    })
    .await;
}

async fn seeds(rig: &Rig) -> Value {
    let all = rig.hub.list("Seed").await;
    assert!(all.iter().all(|seed| seed["metadata"]["deletionTimestamp"].is_null()), "{all:?}");
    all.iter().map(|seed| seed["metadata"]["name"].clone()).collect()
}

/// The cluster and the user in the kubeconfig of `cluster`.
fn access(cluster: &Kube) -> (Value, Value) {
    let file: Value = cluster.cluster.kubeconfig(User::Sower).parse().unwrap();
    (file["clusters"][0]["cluster"].clone(), file["users"][0]["user"].clone())
}

/// With so many `versions`, from the older.
async fn define_clusters(rig: &Rig, versions: usize) {
    let flag = json!({"type": "boolean"});
    let initialization = json!({"type": "object", "properties": {"controlPlaneInitialized": flag}});
    let all = [
        ("v1beta1", json!({"paused": flag}), json!({"controlPlaneReady": flag})),
        ("v1beta2", json!({"paused": flag}), json!({"initialization": initialization})),
    ];
    define(&rig.hub, "cluster.x-k8s.io", "Cluster", true, &all[..versions]).await;
}

async fn delete_clusters_crd(rig: &Rig) {
    rig.hub.delete("CustomResourceDefinition", "clusters.cluster.x-k8s.io").await;
    rig.hub.gone("CustomResourceDefinition", "clusters.cluster.x-k8s.io").await;
}

async fn publish(rig: &Rig, fleet: &str, cluster: &str, kubeconfig: &str) {
    let labels = json!({"cluster.x-k8s.io/cluster-name": cluster});
    let metadata = json!({"name": format!("{cluster}-kubeconfig"), "namespace": fleet, "labels": labels});
    let data = json!({"value": BASE64_STANDARD.encode(kubeconfig)});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret", "metadata": metadata, "data": data});
    rig.hub.apply(&secret.to_string()).await;
}

#[tokio::test]
async fn a_cluster_of_cluster_api_is_followed_from_its_control_plane_to_its_end() {
    let mut rig = Rig::with_seeds(0).await;
    let fleet = baseline(&rig).await;
    define_clusters(&rig, 2).await;
    rig.grant(&[&format!("discovery.clusterAPI=[\"{fleet}\"]")]).await;
    let mut spec = discovery(&rig, "ClusterAPI", &fleet);
    spec["template"]["spec"]["deletionPolicy"] = "Delete".into();
    rig.hub.put("Discovery", "capi", spec).await;
    let (cluster, key) = (object("cluster.x-k8s.io/v1beta2", "Cluster", &fleet, "eu"), format!("{fleet}/eu"));
    rig.hub.apply(&cluster.to_string()).await;
    // As on EKS, its token is short-lived.
    let token = Arc::new(Mutex::new("first"));
    let valid = token.clone();
    let front = Proxy::new(0).admitting(&rig.seeds[0].cluster, move |it| it == *valid.lock().unwrap()).await;
    let with = |token: &str| front.replace(access(&rig.seeds[0]).1["token"].as_str().unwrap(), token);
    let (first, second) = (with("first"), with("second"));
    publish(&rig, &fleet, "eu", &first).await;
    says(
        &rig,
        "capi",
        &format!("0 of 1 clusters have a Seed; Cluster {key}: its control plane is not up yet"),
    )
    .await;
    let not_ready = json!([{"type": "Available", "status": "False"}]);
    let is_up = json!({"initialization": {"controlPlaneInitialized": true}, "conditions": not_ready});
    set_status(&rig.hub, &cluster, is_up.clone()).await;
    rig.seeds[0].holds("app", "gold").await;
    mentions(&succeeded(rig.cli(&["why", "eu"], "").await), &[&format!("Discovery capi, for Cluster {key}")]);
    assert_eq!(
        rig.json(&["status", "--wait"], "").await["discoveries"][0]["clusters"],
        json!({"ready": 1, "total": 1})
    );

    *token.lock().unwrap() = "second";
    publish(&rig, &fleet, "eu", &second).await;
    rig.hub.label("Seed", "eu", json!({"mine": "yes"})).await;
    rig.hub
        .patch(
            "Cluster",
            &key,
            json!({"metadata": {"labels": {"zone": "b"}, "annotations": {"tier": "tin"}}}),
        )
        .await;
    rig.seeds[0].holds("app", "tin").await;
    let labels = json!({"env": "prod", "mine": "yes", "zone": "b", "sower.dev/cluster": "eu", "sower.dev/discovery": "capi"});
    rig.hub.shows("Seed", "eu", "/metadata/labels", labels).await;
    rig.settled().await;
    rig.assert_at_rest(&[]).await;

    // Made anew under its name while sower was away, it is another cluster.
    rig.stop().await;
    rig.hub.delete("Cluster", &key).await;
    rig.hub.apply(&cluster.to_string()).await;
    set_status(&rig.hub, &cluster, is_up).await;
    rig.hub.delete("Secret", &format!("{key}-kubeconfig")).await;
    rig.start(&[]).await;
    rig.hub.says("Discovery", "capi", "ClusterChanged", "it was made anew").await;
    assert_eq!(rig.hub.get("Seed", "eu").await["spec"]["claims"]["tier"], "tin");
    publish(&rig, &fleet, "eu", &rig.seeds[1].cluster.kubeconfig(User::Sower)).await;
    rig.seeds[1].holds("app", "gold").await;

    // As `clusterctl move` does, and the cluster no longer answers.
    rig.hub.patch("Cluster", &key, json!({"spec": {"paused": true}})).await;
    rig.hub.shows("Seed", "eu", PAUSED, "true").await;
    publish(&rig, &fleet, "eu", &first).await;
    rig.hub.shows("Secret", "eu.discovered", "/data/kubeconfig", BASE64_STANDARD.encode(&first)).await;
    rig.hub.delete("Cluster", &key).await;
    rig.hub.gone("Seed", "eu").await;
    rig.hub.gone("Secret", "eu.discovered").await;
    says(&rig, "capi", "0 of 0").await;
    assert_eq!([0, 1].map(|seed| rig.seeds[seed].deletes()), [[""; 0]; 2]);
    delete_clusters_crd(&rig).await;
}

#[tokio::test]
async fn no_missing_right_crd_selector_or_discovery_removes_a_seed() {
    let mut rig = Rig::with_seeds(0).await;
    let fleet = baseline(&rig).await;
    let spec = discovery(&rig, "ClusterAPI", &fleet);
    delete_clusters_crd(&rig).await;
    rig.hub.put("Discovery", "capi", spec.clone()).await;
    rig.hub.says("Discovery", "capi", "CRDMissing", "v1beta2 or cluster.x-k8s.io/v1beta1").await;
    define_clusters(&rig, 1).await;
    rig.grant(&[&format!("discovery.clusterAPI=[\"{fleet}\"]")]).await;
    let cluster = object("cluster.x-k8s.io/v1beta1", "Cluster", &fleet, "eu");
    let add = async |rig: &Rig| {
        rig.hub.apply(&cluster.to_string()).await;
        set_status(
            &rig.hub,
            &cluster,
            json!({"conditions": [{"type": "ControlPlaneInitialized", "status": "True"}]}),
        )
        .await;
    };
    add(&rig).await;
    says(&rig, "capi", "there is no Secret eu-kubeconfig").await;
    publish(&rig, &fleet, "eu", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    rig.seeds[0].holds("app", "gold").await;
    let uid = rig.hub.uid("Seed", "eu").await;

    rig.hub.patch("Discovery", "capi", json!({"spec": {"selector": {"matchLabels": {"env": "prdo"}}}})).await;
    says(&rig, "capi", "it is not selected, and Seed eu stays").await;
    rig.hub.patch("Discovery", "capi", json!({"spec": {"selector": null, "namespaces": ["default"]}})).await;
    rig.hub.says("Discovery", "capi", "Forbidden", "rbac.discovery.clusterAPI").await;
    let mut with_label = spec.clone();
    with_label["template"]["labels"] = json!({"own": "yes"});
    rig.hub.put("Discovery", "capi", with_label).await;
    rig.hub.shows("Seed", "eu", "/metadata/labels/own", "yes").await;
    rig.hub.put("Discovery", "renamed", spec).await;
    says(&rig, "renamed", "Seed eu is that cluster's").await;
    rig.hub.delete("Discovery", "capi").await;
    rig.hub.says("Discovery", "renamed", "HandingOver", "would lose labels").await;
    assert_eq!(rig.hub.get("Seed", "eu").await["metadata"]["labels"]["own"], "yes");
    rig.hub.label("Seed", "eu", json!({"sower.dev/discovery": "renamed"})).await;
    rig.hub.shows("Seed", "eu", "/metadata/labels/own", Value::Null).await;

    delete_clusters_crd(&rig).await;
    rig.hub.says("Discovery", "renamed", "CRDMissing", "no Seed is removed").await;
    define_clusters(&rig, 1).await;
    rig.hub.says("Discovery", "renamed", "KindLost", "Seed eu stays").await;
    add(&rig).await;
    says(&rig, "renamed", "1 of 1").await;
    rig.stop().await;
    rig.hub.delete("Cluster", &format!("{fleet}/eu")).await;
    rig.hub.delete("RoleBinding", &format!("{fleet}/{}:sower:clusterapi", rig.ns)).await;
    let account = format!("--as=system:serviceaccount:{}:sower", rig.ns);
    let may_list = ["auth", "can-i", "list", "secrets", "-n", &fleet, &account];
    eventually(async || {
        (!rig.hub.kubectl(&may_list, "").await.status.success()).then_some(()).ok_or("it may")
    })
    .await;
    rig.start(&[]).await;
    rig.hub.stalled("Discovery", "renamed", "Forbidden").await;
    assert_eq!((seeds(&rig).await, rig.hub.uid("Seed", "eu").await), (json!(["eu"]), uid));
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
    delete_clusters_crd(&rig).await;
}

#[tokio::test]
async fn argo_cd_s_clusters_get_one_seed_each_and_a_person_s_seed_is_left_alone() {
    let rig = Rig::with_seeds(0).await;
    let fleet = baseline(&rig).await;
    rig.grant(&[&format!("discovery.argoCD=[\"{fleet}\"]")]).await;
    rig.add_seed("by-hand", &rig.seeds[1].cluster.kubeconfig(User::Sower)).await;
    rig.hub.put("Seed", "taken", json!({"kubeconfig": {"secretName": "none"}})).await;
    rig.hub.ready("Seed", "by-hand").await;
    let add = async |name: &str, seed: usize, more: Value| {
        let (server, user) = access(&rig.seeds[seed]);
        let tls = json!({"insecure": false, "caData": server["certificate-authority-data"]});
        let config = json!({"bearerToken": user["token"], "tlsClientConfig": tls});
        let mut secret = object("v1", "Secret", &fleet, &format!("cluster-{name}"));
        secret["metadata"]["labels"]["argocd.argoproj.io/secret-type"] = "cluster".into();
        secret["stringData"] =
            json!({"name": name, "server": server["server"], "config": config.to_string()});
        secret["stringData"].as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        // This leaves the whole Secret in an annotation.
        succeeded(rig.hub.kubectl(&["-n", &fleet, "apply", "-f", "-"], &secret.to_string()).await);
    };
    add("one", 0, json!({})).await;
    add("same", 0, json!({})).await;
    add("known", 1, json!({})).await;
    add("of-a-team", 2, json!({"project": "team"})).await;
    add("narrow", 2, json!({"namespaces": "a,b"})).await;
    add("eks", 2, json!({"config": json!({"awsAuthConfig": {"clusterName": "eks"}}).to_string()})).await;
    rig.hub.put("Discovery", "argo", discovery(&rig, "ArgoCD", &fleet)).await;
    rig.seeds[0].holds("app", "gold").await;
    says(&rig, "argo", "4 of 4 clusters have a Seed").await;
    rig.hub.says("Seed", "eks", "KubeconfigInvalid", "--cloud-identity aws").await;
    let all = seeds(&rig).await;
    let (first, other) = if all[2] == "one" { ("one", "same") } else { ("same", "one") };
    assert_eq!(all, json!(["by-hand", "eks", first, "taken"]));

    // It does not answer at first, and so gets a Seed until it turns out to be a second one.
    add("late", 1, json!({"config": json!({"bearerToken": "wrong"}).to_string()})).await;
    rig.hub.stalled("Seed", "late", "Unreachable").await;
    add("late", 1, json!({})).await;
    rig.hub.gone("Seed", "late").await;
    says(&rig, "argo", "5 of 5 clusters have a Seed").await;

    add("garbled", 2, json!({"config": "{MARKER"})).await;
    rig.hub.says("Discovery", "argo", "InvalidCluster", "cluster-garbled: its config is not JSON").await;
    rig.hub.delete("Secret", &format!("{fleet}/cluster-garbled")).await;
    add("taken", 2, json!({})).await;
    rig.hub.says("Discovery", "argo", "NameTaken", "Seed taken has its name").await;
    for name in ["taken", "known", "late", first] {
        rig.hub.delete("Secret", &format!("{fleet}/cluster-{name}")).await;
    }
    rig.hub.gone("Seed", first).await;
    rig.hub.ready("Seed", other).await;
    says(&rig, "argo", "2 of 2 clusters have a Seed").await;
    assert_eq!(seeds(&rig).await, json!(["by-hand", "eks", other, "taken"]));
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
    for name in ["by-hand", "taken"] {
        let metadata = &rig.hub.get("Seed", name).await["metadata"];
        assert_eq!(
            json!([metadata["generation"], metadata["labels"], metadata["annotations"]]),
            json!([1, null, null])
        );
    }
    let shown = rig.sower().output()
        + &json!([rig.hub.list("Seed").await, rig.hub.list_everywhere("Event").await]).to_string();
    assert!(
        !shown.contains(access(&rig.seeds[0]).1["token"].as_str().unwrap()) && !shown.contains("{MARKER")
    );
}

#[tokio::test]
async fn a_cluster_profile_is_reached_by_the_plugin_of_its_provider() {
    let mut rig = Rig::idle().await;
    let (plugin, (mut server, user)) = (rig.folder.join("login"), access(&rig.seeds[0]));
    let credential = json!({"status": {"token": user["token"]}});
    write_program(
        &plugin,
        &format!("case \"$KUBERNETES_EXEC_INFO\" in *MARKER*) echo '{credential}';; esac"),
    );
    rig.start(&["--allow-exec", plugin.to_str().unwrap(), "--removal-grace=1h"]).await;
    let fleet = baseline(&rig).await;
    let providers = json!({"accessProviders": {"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    define(&rig.hub, "multicluster.x-k8s.io", "ClusterProfile", true, &[("v1alpha1", json!({}), providers)])
        .await;
    rig.grant(&[&format!("discovery.clusterProfile=[\"{fleet}\"]")]).await;
    let mut profile = object("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", &fleet, "eu");
    profile["spec"] = json!({"clusterManager": {"name": "ocm"}});
    rig.hub.apply(&profile.to_string()).await;
    server["extensions"] =
        json!([{"name": "client.authentication.k8s.io/exec", "extension": {"clusterName": "MARKER"}}]);
    let status = json!({"accessProviders": [{"name": "ocm", "cluster": server}], "properties": [{"name": "tier", "value": "tin"}]});
    set_status(&rig.hub, &profile, status).await;

    let mut spec = discovery(&rig, "ClusterProfile", &fleet);
    rig.hub.put("Discovery", "profiles", spec.clone()).await;
    rig.hub.says("Discovery", "profiles", "InvalidCluster", "add one of: ocm").await;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": plugin, "provideClusterInfo": true});
    spec["providers"] = json!([{"name": "ocm", "execConfig": exec}]);
    let file = json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Discovery", "metadata": {"name": "profiles"}, "spec": spec});
    assert_eq!(rig.json(&["plan", "-f", "-"], &file.to_string()).await["newSeeds"], json!(["eu"]));
    rig.hub.put("Discovery", "profiles", spec).await;
    rig.seeds[0].holds("app", "tin").await;

    // Its cluster answers, so the object may be back in a moment.
    rig.hub.ready("Seed", "eu").await;
    rig.hub.delete("ClusterProfile", &format!("{fleet}/eu")).await;
    says(&rig, "profiles", "Seed eu goes after the grace period").await;
    assert_eq!(seeds(&rig).await, json!(["eu"]));
}

#[tokio::test]
async fn a_gardener_shoot_s_credentials_are_renewed_and_it_is_away_while_hibernated() {
    // Its kind has the name of one of sower's, so the hub is not shared.
    let mut rig = Rig::idle().await.beside().await;
    let (garden, proxy) = (rig.hub.within(&rig.ns), Proxy::new(0));
    define(&garden, "core.gardener.cloud", "Shoot", true, &[("v1beta1", json!({}), json!({}))]).await;
    // Each request makes the token before it invalid. The first lasts four seconds.
    let issued = Arc::new(Mutex::new(0));
    let valid = issued.clone();
    let front = proxy
        .admitting(&rig.seeds[0].cluster, move |it| it == format!("token-{}", valid.lock().unwrap()))
        .await;
    let (original, counted) = (access(&rig.seeds[0]).1["token"].as_str().unwrap().to_owned(), issued.clone());
    let issue = async move |axum::Json(mut request): axum::Json<Value>| {
        assert_eq!(
            json!([request["kind"], request["spec"]]),
            json!(["AdminKubeconfigRequest", {"expirationSeconds": 3600}])
        );
        let mut count = counted.lock().unwrap();
        *count += 1;
        let ends = jiff::Timestamp::now().as_second() + if *count == 1 { 4 } else { 3600 };
        let kubeconfig = BASE64_STANDARD.encode(front.replace(&original, &format!("token-{count}")));
        request["status"] = json!({"kubeconfig": kubeconfig, "expirationTimestamp": jiff::Timestamp::from_second(ends).unwrap().to_string()});
        axum::Json(request)
    };
    let path = "/apis/core.gardener.cloud/v1beta1/namespaces/{namespace}/shoots/eu/adminkubeconfig";
    let hub = proxy
        .aggregating(&rig.hub.cluster, axum::Router::new().route(path, axum::routing::post(issue)))
        .await;
    rig.start_against(&hub).await;
    let fleet = baseline(&rig).await;
    let (shoot, key) = (object("core.gardener.cloud/v1beta1", "Shoot", &fleet, "eu"), format!("{fleet}/eu"));
    garden.apply(&shoot.to_string()).await;
    set_status(&garden, &shoot, json!({"lastOperation": {"type": "Create", "state": "Succeeded"}})).await;
    rig.hub.put("Discovery", "garden", discovery(&rig, "Gardener", &fleet)).await;
    eventually(async || (*issued.lock().unwrap() == 2).then_some(()).ok_or("it is not renewed")).await;
    rig.seeds[0].holds("app", "gold").await;

    rig.start_against(&hub).await;
    garden
        .patch(
            "Shoot",
            &key,
            json!({"spec": {"hibernation": {"enabled": true}}, "metadata": {"annotations": {"tier": "tin"}}}),
        )
        .await;
    rig.hub.condition("Seed", "eu", "Reconciling", "Paused").await;
    assert_eq!(rig.seeds[0].get("ConfigMap", "app").await["data"]["key"], "gold");
    garden.patch("Shoot", &key, json!({"spec": {"hibernation": {"enabled": false}}})).await;
    rig.seeds[0].holds("app", "tin").await;
    assert_eq!(*issued.lock().unwrap(), 2);

    // The stand-in has all rights, so the chart's are asked about.
    rig.grant(&[&format!("discovery.gardener=[\"{fleet}\"]")]).await;
    let account = format!("--as=system:serviceaccount:{}:sower", rig.ns);
    let may = async |namespace: &str| {
        let ask = [
            "auth",
            "can-i",
            "create",
            "shoots.core.gardener.cloud",
            "--subresource=adminkubeconfig",
            "-n",
            namespace,
            &account,
        ];
        rig.hub.kubectl(&ask, "").await.status.success()
    };
    eventually(async || may(&fleet).await.then_some(()).ok_or("it may not")).await;
    assert!(!may("default").await);
}
