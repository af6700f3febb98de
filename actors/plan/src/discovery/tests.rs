//! From objects as each system writes them to Seeds.

use serde_json::{Value, from_value, json};
use sower_proto::{DeletionPolicy, Discovery, Seed, names};

use super::*;
use crate::Index;

fn discovery(from: &str, mut spec: Value) -> Discovery {
    (spec["from"], spec["namespaces"]) = (from.into(), json!(["fleet"]));
    Discovery::new("found", from_value(spec).unwrap())
}

fn read(discovery: &Discovery, mut object: Value) -> Cluster {
    (object["metadata"]["name"], object["metadata"]["namespace"]) = ("eu".into(), "fleet".into());
    Cluster::read(&discovery.spec, &object).unwrap()
}

fn kubeconfig(cluster: &Cluster) -> (Value, Value) {
    let Access::Kubeconfig(text) = &cluster.access else { panic!("it has no kubeconfig") };
    let file: Value = text.parse().unwrap();
    (file["clusters"][0]["cluster"].clone(), file["users"][0]["user"].clone())
}

#[test]
fn a_cluster_waits_for_its_control_plane_alone_and_is_away_while_paused_or_hibernated() {
    let condition = |type_, status| json!({"status": {"conditions": [{"type": type_, "status": status}]}});
    let operation = |type_, state| json!({"status": {"lastOperation": {"type": type_, "state": state}}});
    for (from, object, expected) in [
        ("ClusterAPI", json!({}), (false, false)),
        ("ClusterAPI", condition("ControlPlaneInitialized", "False"), (false, false)),
        ("ClusterAPI", condition("ControlPlaneInitialized", "True"), (true, false)),
        (
            "ClusterAPI",
            json!({"status": {"initialization": {"controlPlaneInitialized": true}}}),
            (true, false),
        ),
        ("ClusterAPI", json!({"spec": {"paused": true}}), (false, true)),
        ("ClusterAPI", json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}), (false, true)),
        ("Gardener", operation("Create", "Processing"), (false, false)),
        ("Gardener", operation("Reconcile", "Error"), (true, false)),
        ("Gardener", condition("APIServerAvailable", "True"), (true, false)),
        ("Gardener", json!({"spec": {"hibernation": {"enabled": true}}}), (false, true)),
        ("Gardener", json!({"status": {"hibernated": true}}), (false, true)),
    ] {
        let cluster = read(&discovery(from, json!({})), object.clone());
        assert_eq!((cluster.waits.is_none(), cluster.is_away), expected, "{object}");
    }
}

#[test]
fn no_annotation_brings_a_secret_s_data_into_a_claim() {
    let config = json!({"bearerToken": "MARKER-of-a-token"}).to_string();
    let annotations = json!({
        "aws_region": "eu-west-1",
        "kubectl.kubernetes.io/last-applied-configuration": "anything",
        "tool.example/copy": "{\"apiVersion\":\"v1\",\"metadata\":{}}",
        "tool.example/note": "token: MARKER-of-a-token",
        "sower.dev/region": "forged",
    });
    let metadata =
        json!({"labels": {"argocd.argoproj.io/secret-type": "cluster"}, "annotations": annotations});
    let data = json!({"name": "arn:aws:eks:cluster/Prod_1", "server": "https://a.test", "config": config});
    let cluster = read(&discovery("ArgoCD", json!({})), json!({"metadata": metadata, "stringData": data}));
    assert_eq!(
        json!(cluster.claims),
        json!({"aws_region": "eu-west-1", "argocd.argoproj.io/name": "arn:aws:eks:cluster/Prod_1", "argocd.argoproj.io/server": "https://a.test"})
    );
    assert_eq!(cluster.name, "arn-aws-eks-cluster-prod-1");
    assert_eq!(kubeconfig(&cluster).1["token"], "MARKER-of-a-token");
}

#[test]
fn a_profile_chooses_neither_the_plugin_nor_its_arguments() {
    let exec = json!({"command": "login", "provideClusterInfo": true});
    let discovery = discovery("ClusterProfile", json!({"providers": [{"name": "ours", "execConfig": exec}]}));
    let passed = json!({"name": "client.authentication.k8s.io/exec", "extension": {"clusterName": "eu"}});
    let arguments =
        json!({"name": "clusterprofiles.multicluster.x-k8s.io/exec/additional-args", "extension": ["-x"]});
    let provider = |name, server| json!({"name": name, "cluster": {"server": server, "extensions": [arguments, passed]}});
    let status = json!({
        "accessProviders": [provider("other", "https://a.test"), provider("ours", "https://b.test")],
        "credentialProviders": [provider("ours", "https://old.test")],
        "properties": [{"name": "location", "value": "eu"}],
    });
    let cluster = read(&discovery, json!({"status": status}));
    assert_eq!(
        kubeconfig(&cluster),
        (json!({"server": "https://b.test", "extensions": [passed]}), json!({"exec": exec}))
    );
    assert_eq!(cluster.claims["location"], "eu");
}

#[test]
fn a_seed_loses_only_what_the_discovery_has_set() {
    let template = json!({"labels": {"env": "prod"}, "spec": {"namespace": "one", "observe": "Push", "claims": {"a": "ours"}}});
    let first = discovery("ClusterAPI", json!({"template": template}));
    let labels =
        json!({"env": "dev", "zone": "a", "sower.dev/worker-name": "x", "app.kubernetes.io/instance": "x"});
    let object = json!({"metadata": {"labels": labels, "annotations": {"a": "1", "b": "2"}}, "spec": {"paused": true}});
    let mut made = seed(&first, &read(&first, object.clone()), "eu", None, &Findings::default()).unwrap();
    assert_eq!(
        json!(made.metadata.labels),
        json!({"env": "prod", "zone": "a", "sower.dev/cluster": "eu", "sower.dev/discovery": "found"})
    );
    assert_eq!(json!(made.spec.claims), json!({"a": "ours", "b": "2"}));
    assert!(made.pushes() && names::is_set(&made.metadata, names::PAUSED_ANNOTATION));
    assert_eq!(
        seed(&first, &read(&first, object), "eu", Some(&made), &Findings::default()).as_ref(),
        Ok(&made)
    );

    made.metadata.labels.get_or_insert_default().insert("mine".into(), "yes".into());
    made.spec.claims.insert("mine".into(), "yes".into());
    made.spec.shoots_from.push("team".into());
    let second = discovery("ClusterAPI", json!({"template": {"spec": {"namespace": "two"}}}));
    let kept = seed(&second, &read(&second, json!({})), "eu", Some(&made), &Findings::default()).unwrap();
    assert_eq!(
        json!(kept.metadata.labels),
        json!({"mine": "yes", "sower.dev/cluster": "eu", "sower.dev/discovery": "found"})
    );
    assert_eq!(
        json!([kept.spec.claims, kept.spec.shoots_from, kept.spec.namespace]),
        json!([{"mine": "yes"}, ["team"], "one"])
    );
    assert_eq!(kept.spec.deletion_policy, DeletionPolicy::Orphan);
    assert!(!kept.pushes() && !names::is_set(&kept.metadata, names::PAUSED_ANNOTATION));
}

/// Hubs have this stored.
#[test]
fn the_annotation_keeps_its_form() {
    let found = discovery("ClusterAPI", json!({}));
    let object = json!({"metadata": {"uid": "u", "annotations": {"a": "1"}}, "spec": {"paused": true}});
    let made = seed(
        &found,
        &read(&found, object),
        "eu",
        None,
        &Findings { cluster_id: Some("id".into()), crd_uid: Some("crd".into()) },
    )
    .unwrap();
    let expected = json!({
        "seed": "eu", "from": "ClusterAPI", "object": "fleet/eu", "uid": "u", "clusterId": "id", "crdUid": "crd", "paused": true,
        "labels": ["sower.dev/cluster", "sower.dev/discovery"], "claims": ["a"], "fields": ["deletionPolicy", "kubeconfig"],
    });
    let stored = names::annotation(&made.metadata, names::DISCOVERED_ANNOTATION).unwrap();
    assert_eq!(stored.parse::<Value>().unwrap(), expected);
}

#[test]
fn a_person_s_pause_outlasts_the_cluster_s() {
    let found = discovery("ClusterAPI", json!({}));
    let mut kept = seed(&found, &read(&found, json!({})), "eu", None, &Findings::default()).unwrap();
    kept.metadata.annotations.get_or_insert_default().insert(names::PAUSED_ANNOTATION.into(), "true".into());
    for paused in [true, false] {
        kept = seed(
            &found,
            &read(&found, json!({"spec": {"paused": paused}})),
            "eu",
            Some(&kept),
            &Findings::default(),
        )
        .unwrap();
        assert!(names::is_set(&kept.metadata, names::PAUSED_ANNOTATION));
    }
}

#[test]
fn the_spec_of_a_deleted_seed_is_the_person_s_and_another_template_takes_something_away() {
    let template = json!({"labels": {"tier": "gold"}, "spec": {"deletionPolicy": "Delete"}});
    let (found, plain) =
        (discovery("ClusterAPI", json!({"template": template})), discovery("ClusterAPI", json!({})));
    let keep = |by: &Discovery, present| {
        seed(by, &read(by, json!({})), "eu", present, &Findings::default()).unwrap()
    };
    let made = keep(&found, None);
    let renamed = Discovery::new("renamed", found.spec.clone());
    assert_eq!([&renamed, &plain].map(|by| takes_away(&made, &keep(by, Some(&made)))), [false, true]);

    let mut deleted = made.clone();
    deleted.metadata.deletion_timestamp = Some(sower_proto::Time(jiff::Timestamp::UNIX_EPOCH));
    deleted.spec.deletion_policy = DeletionPolicy::Orphan;
    assert_eq!(keep(&found, Some(&deleted)).spec, deleted.spec);
}

#[test]
fn a_name_goes_to_one_cluster_and_a_cluster_to_one_seed() {
    let found = discovery("ClusterAPI", json!({}));
    let cluster = read(&found, json!({}));
    let among = |name: &str, pinned: Option<&str>, id, is_first| {
        let other: Seed =
            from_value(json!({"metadata": {"name": name}, "spec": {}, "status": {"clusterId": pinned}}))
                .unwrap();
        let mut index = Index::new("");
        index.seeds.put(name, other);
        place(&found.spec, &cluster, id, is_first, &index)
    };
    assert_eq!(among("us", Some("1"), Some("2"), true), Place::New("eu".into()));
    assert_eq!(among("us", Some("1"), Some("1"), true), Place::Shared("us".into()));
    let second = among("us", Some("1"), Some("2"), false);
    assert!(matches!(&second, Place::New(name) if name.starts_with("eu-")));
    assert_eq!(among("eu", Some("1"), Some("2"), true), second);
    for (pinned, id) in [(None, Some("2")), (Some("1"), None)] {
        assert!(matches!(among("eu", pinned, id, true), Place::Taken(..)));
    }

    let mut copy = seed(&found, &cluster, "eu", None, &Findings::default()).unwrap();
    assert!(Discovered::of(&copy.metadata).is_some());
    copy.metadata.name = Some("copy".into());
    assert_eq!(Discovered::of(&copy.metadata), None);
}
