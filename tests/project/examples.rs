//! The example programs, tested with the library's rig as an outside program would be.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower::{
    rig::{Rig, eventually, failed, run, succeeded},
    sandbox::{Service, Signal, User},
};

use crate::rig::{Collector, config_map, example, mentions};

fn greeting(name: &str, who: &str) -> String {
    json!({"apiVersion": "example.com/v1", "kind": "Greeting", "metadata": {"name": name}, "spec": {"who": who}})
        .to_string()
}

/// By replica: the keys of its actors of one type, as `tree` shows them.
async fn actors(rig: &Rig, actor: &str) -> Vec<BTreeSet<String>> {
    let tree = rig.json(&["tree", "--limit=100"], "").await;
    let keys = |replica: &Value| {
        let nodes = replica["tree"]["nodes"].as_array().into_iter().flatten();
        let below =
            nodes.skip_while(|node| node["name"] != actor).skip(1).take_while(|node| node["depth"] != 0);
        below.map(|node| node["name"].as_str().unwrap().to_owned()).collect()
    };
    tree["replicas"].as_array().unwrap().iter().map(keys).collect()
}

#[tokio::test]
async fn an_added_actor_type_is_sharded_traced_counted_and_shown_and_rests() {
    let (mut rig, collector) = (Rig::new(example("greeter")).await, Collector::start().await);
    mentions(&succeeded(rig.cli(&["crds"], "").await), &["greetings.example.com", "seeds.sower.dev"]);
    let mut foreign = rig.json(&["crds"], "").await["items"].as_array_mut().unwrap().pop().unwrap();
    foreign["metadata"]["annotations"].take();
    rig.hub.apply(&foreign.to_string()).await;
    let refused = run(&mut rig.command(&["--http=127.0.0.1:0"]).into(), "").await;
    mentions(&failed(refused, 1), &["greetings.example.com is not this program's"]);
    rig.hub.delete("CustomResourceDefinition", "greetings.example.com").await;
    rig.hub.gone("CustomResourceDefinition", "greetings.example.com").await;

    let mut command = rig.command(&["--replica-name=one"]);
    command.envs([("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.endpoint), ("OTEL_BSP_SCHEDULE_DELAY", "50")]);
    rig.start_with(command).await;
    let other =
        Service::start(rig.command(&["--replica-name=two"]), &rig.folder.join("two.log")).await.unwrap();
    rig.hub.know("example.com/v1", "Greeting", true);
    let names: Vec<_> = (0..20).map(|n| format!("g{n}")).collect();
    for name in &names {
        rig.hub.apply(&greeting(name, name)).await;
        assert_eq!(rig.hub.ready("Greeting", name).await, format!("Hello, {name}!"));
    }
    eventually(async || match &*actors(&rig, "greeter").await {
        [one, two] if one.len() + two.len() == 20 && one.is_disjoint(two) && one.len().min(two.len()) > 0 => {
            Ok(())
        }
        all => Err(format!("{all:?}")),
    })
    .await;

    other.signal(Signal::TERM).unwrap();
    eventually(async || other.ended().ok_or("it runs")).await;
    for name in &names {
        rig.hub.apply(&greeting(name, " ")).await;
        rig.hub.stalled("Greeting", name, "NobodyThere").await;
        mentions(&rig.hub.event(&rig.hub.uid("Greeting", name).await, "NobodyThere").await, &["Warning"]);
    }
    rig.hub.delete("Greeting", "g0").await;
    eventually(async || {
        Some(actors(&rig, "greeter").await).filter(|keys| keys[0].len() == 19).ok_or("g0 has one")
    })
    .await;
    mentions(&rig.sower().read("/metrics").await.unwrap().1, &[r#"actor="greeter""#]);
    rig.stop().await;
    let spans = collector.spans();
    let change = spans
        .iter()
        .find(|span| format!("{span:?}").contains("/g0 was deleted") && span.name == "observe")
        .unwrap();
    assert!(
        spans.iter().any(|span| span.name == "reconcile greeter" && span.parent_span_id == change.span_id)
    );

    let before = rig.hub.writes().into_iter().filter(|request| request.uri.contains("/greetings")).count();
    rig.start(&[]).await;
    for name in &names[1..] {
        rig.passed("greeter", &format!("{}/{name}", rig.ns), "").await;
    }
    assert_eq!(
        rig.hub.writes().into_iter().filter(|request| request.uri.contains("/greetings")).count(),
        before
    );
}

fn backport(below: u64) -> String {
    let spec = json!({"belowMinor": below, "install": {"package": "app"}});
    json!({"apiVersion": "example.com/v1", "kind": "Backport", "metadata": {"name": "old"}, "spec": spec})
        .to_string()
}

#[tokio::test]
async fn an_added_source_installs_is_explained_and_planned_and_loses_nothing_while_unknown() {
    let mut rig = Rig::new(example("backports")).await;
    rig.start(&[]).await;
    rig.add_seed("a", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.hub.know("example.com/v1", "Backport", false);
    rig.hub.apply(&backport(2)).await;
    rig.hub.ready("Seed", "a").await;
    assert_eq!(rig.hub.ready("Backport", "old").await, "0 of 0 seeds ready");
    let why = async |rig: &Rig| succeeded(rig.cli(&["why", "a", "app"], "").await);
    mentions(&why(&rig).await, &["Backport old", "is not older than 1.2"]);

    let action = async |rig: &Rig, flags: &[&str], file: &str| {
        rig.json(&[&["plan", "-f", "-"], flags].concat(), file).await["installations"][0]["action"].take()
    };
    assert_eq!(action(&rig, &[], &backport(999)).await, "create");
    let typo = backport(999).replace("belowMinor", "belowMinr");
    mentions(&failed(rig.cli(&["plan", "-f", "-"], &typo).await, 1), &["did you mean belowMinor"]);
    rig.hub.apply(&backport(999)).await;
    assert_eq!(rig.hub.ready("Backport", "old").await, "1 of 1 seeds ready");
    let uid = rig.seeds[0].uid("ConfigMap", "app").await;
    mentions(&why(&rig).await, &["Backport old", "is older than 1.999"]);
    assert_eq!(action(&rig, &[], &backport(2)).await, "delete");
    assert_eq!(
        rig.json(&["plan", "--prune", "-f", "-"], "").await["pruned"],
        json!(["Package app", "Backport old"])
    );

    // The hub takes this number, and the program's type does not.
    rig.hub.apply(&backport(1 << 40)).await;
    rig.hub.stalled("Backport", "old", "Undecodable").await;
    rig.hub.says("Seed", "a", "Undecodable", "Backport old").await;
    // Nor does a sower that lacks the source take its wants away.
    let own = std::mem::replace(&mut rig.program, crate::rig::SOWER.into());
    rig.start(&[]).await;
    rig.hub.ready("Seed", "a").await;
    assert_eq!(
        rig.hub.list("Installation").await[0]["spec"]["reasons"],
        json!([{"kind": "Backport", "name": "old"}])
    );
    assert_eq!((rig.seeds[0].uid("ConfigMap", "app").await, rig.seeds[0].deletes()), (uid, vec![]));

    let forget = json!({"spec": {"reasons": []}});
    rig.hub.patch("Installation", &sower::proto::names::installation("a", &rig.ns, "app"), forget).await;
    rig.seeds[0].gone("ConfigMap", "app").await;

    rig.program = own;
    rig.start(&[]).await;
    rig.hub.apply(&backport(999)).await;
    rig.seeds[0].holds("app", "1").await;
    assert_eq!(rig.json(&["status", "--wait"], "").await["addedSources"][0]["name"], "old");
    rig.hub.delete("Backport", "old").await;
    rig.seeds[0].gone("ConfigMap", "app").await;
}

async fn discovery(rig: &mut Rig, variable: &str, namespace: &str) {
    let mut command = rig.command(&[]);
    command.env(variable, namespace);
    rig.start_with(command).await;
}

/// Gives the namespace of the origins, with a Configuration that puts `app` on the Seeds of `env=prod`.
async fn baseline(rig: &mut Rig) -> String {
    let origins = format!("{}-origins", rig.ns);
    rig.hub.create_namespace(&origins).await;
    rig.start(&[]).await;
    rig.package("app", &config_map("app", "${seed.labels.env}")).await;
    let components = json!([{"package": "app", "namespace": rig.ns}]);
    let selector = json!({"matchLabels": {"env": "prod"}});
    rig.hub.put("Configuration", "base", json!({"seedSelector": selector, "components": components})).await;
    origins
}

#[tokio::test]
async fn a_cluster_of_cluster_api_has_a_seed_with_its_labels_for_as_long_as_it_exists() {
    let mut rig = Rig::new(example("discovery")).await;
    // Its Seed has the usual namespace, so the cluster is not shared.
    let (origins, cluster) = (baseline(&mut rig).await, rig.own_cluster("made").await);
    discovery(&mut rig, "CLUSTER_API_NAMESPACES", &origins).await;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "clusters.cluster.x-k8s.io"},
        "spec": {
            "group": "cluster.x-k8s.io", "scope": "Namespaced", "names": {"kind": "Cluster", "plural": "clusters"},
            "versions": [{"name": "v1beta2", "served": true, "storage": true, "schema": schema}],
        },
    });
    rig.hub.apply(&crd.to_string()).await;
    succeeded(
        rig.hub.kubectl(&["wait", "--for=condition=Established", "crd/clusters.cluster.x-k8s.io"], "").await,
    );
    rig.hub.know("cluster.x-k8s.io/v1beta2", "Cluster", true);
    let labels = json!({"env": "prod", "tier": "1", "app.kubernetes.io/instance": "fleet"});
    let metadata = json!({"name": "eu-1", "namespace": origins, "labels": labels});
    let made = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": metadata, "spec": {"paused": false}});
    rig.hub.apply(&made.to_string()).await;
    let key = format!("{origins}/eu-1");
    rig.passed("cluster-api", &key, "").await;
    assert_eq!(rig.hub.find("Seed", "eu-1").await, None);

    let publish = async |rig: &Rig, kubeconfig: &str| {
        let labels = json!({"cluster.x-k8s.io/cluster-name": "eu-1"});
        let metadata = json!({"name": "eu-1-kubeconfig", "namespace": origins, "labels": labels});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": kubeconfig}});
        rig.hub.apply(&secret.to_string()).await;
    };
    publish(&rig, "not yet").await;
    rig.hub.stalled("Seed", "eu-1", "KubeconfigInvalid").await;
    publish(&rig, &cluster.cluster.kubeconfig(User::Sower)).await;
    cluster.holds("app", "prod").await;
    rig.hub.label("Seed", "eu-1", json!({"mine": "yes"})).await;
    rig.hub.label("Cluster", &key, json!({"tier": null, "zone": "b"})).await;
    rig.hub
        .shows("Seed", "eu-1", "/metadata/labels", json!({"env": "prod", "mine": "yes", "zone": "b"}))
        .await;

    // A namespace that is taken off the list keeps its Seeds.
    discovery(&mut rig, "CLUSTER_API_NAMESPACES", "default").await;
    rig.passed("cluster-api", &key, "").await;
    assert_eq!(rig.hub.deletes(), [""; 0]);
    rig.stop().await;
    rig.hub.delete("Cluster", &key).await;
    discovery(&mut rig, "CLUSTER_API_NAMESPACES", &origins).await;
    rig.hub.gone("Seed", "eu-1").await;
    rig.hub.gone("Secret", "discovered-eu-1").await;
    assert_eq!(cluster.get("ConfigMap", "app").await["data"]["key"], "prod");
}

#[tokio::test]
async fn a_cluster_secret_of_argo_cd_has_a_seed_unless_it_is_a_projects_or_the_name_is_taken() {
    let mut rig = Rig::new(example("discovery")).await;
    let (origins, cluster) = (baseline(&mut rig).await, rig.own_cluster("known").await);
    discovery(&mut rig, "ARGO_CD_NAMESPACES", &origins).await;
    rig.hub.put("Seed", "taken", json!({"kubeconfig": {"secretName": "none"}})).await;
    let kubeconfig: Value = cluster.cluster.kubeconfig(User::Sower).parse().unwrap();
    let (server, user) = (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]);
    let tls = json!({"insecure": false, "caData": server["certificate-authority-data"]});
    let config = json!({"bearerToken": user["token"], "tlsClientConfig": tls});
    let plugin = json!({"tlsClientConfig": tls, "awsAuthConfig": {"clusterName": "eks"}});
    for (name, config, project) in [
        ("good", config.to_string(), ""),
        ("of-a-team", config.to_string(), "team"),
        ("taken", config.to_string(), ""),
        ("garbled", "{secret".to_owned(), ""),
        ("eks", plugin.to_string(), ""),
    ] {
        let labels = json!({"argocd.argoproj.io/secret-type": "cluster", "env": "prod"});
        let data = json!({"name": name, "server": server["server"], "config": config, "project": project});
        let metadata = json!({"name": name, "namespace": origins, "labels": labels});
        rig.hub
            .apply(
                &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
                    .to_string(),
            )
            .await;
        rig.passed("argo-cd", &format!("{origins}/{name}"), "").await;
    }
    cluster.holds("app", "prod").await;
    rig.hub.says("Seed", "eks", "KubeconfigInvalid", "--allow-exec").await;
    let seeds = rig.hub.list("Seed").await;
    let seeds: Value =
        seeds.iter().map(|seed| json!([seed["metadata"]["name"], seed["metadata"]["labels"]])).collect();
    assert_eq!(seeds, json!([["eks", {"env": "prod"}], ["good", {"env": "prod"}], ["taken", null]]));
    let log = rig.sower().output();
    mentions(&log, &["Seed taken is someone else's", "its config is not JSON"]);
    let token = user["token"].as_str().unwrap();
    assert!(!log.contains(token) && !log.contains(&BASE64_STANDARD.encode(token)));

    rig.hub.delete("Secret", &format!("{origins}/taken")).await;
    rig.passed("argo-cd", &format!("{origins}/taken"), "was deleted").await;
    rig.hub
        .label("Secret", &format!("{origins}/good"), json!({"argocd.argoproj.io/secret-type": null}))
        .await;
    rig.hub.gone("Seed", "good").await;
    rig.hub.get("Seed", "taken").await;
    cluster.get("ConfigMap", "app").await;
}
