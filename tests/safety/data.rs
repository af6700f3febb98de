//! What holds data outlives what made it.

use serde_json::{Value, json};

use super::collected;
use crate::rig::{
    Kube, Rig, config_map, edited, eventually, hook, mentions, succeeded, widget, widget_crd, workload,
};

fn claim_spec(size: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

fn claim(name: &str, metadata: &Value, spec: &Value) -> String {
    let mut claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
    claim["metadata"]["name"] = name.into();
    format!("---\n{claim}\n")
}

fn owned_by(owner: &Value) -> Value {
    let of = &owner["metadata"];
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": of["name"], "uid": of["uid"]}])
}

/// Makes the claim `name` as the controller of `owner` would, and gives its UID.
async fn claim_of(seed: &Kube, owner: &Value, name: &str) -> Value {
    seed.apply(&claim(name, &json!({"ownerReferences": owned_by(owner)}), &claim_spec("1Gi"))).await;
    seed.uid("PersistentVolumeClaim", name).await
}

async fn assert_stays(seed: &Kube, kind: &str, name: &str, uid: &Value) {
    collected(seed).await;
    let metadata = seed.get(kind, name).await["metadata"].take();
    assert_eq!([&metadata["uid"], &metadata["deletionTimestamp"]], [uid, &Value::Null]);
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    assert!(owners.all(|owner| owner["kind"] == "Namespace"), "{metadata}");
}

fn secret(name: &str, data: &Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
    )
}

#[tokio::test]
async fn the_claims_of_a_stateful_set_outlive_its_recreation_and_its_uninstall_and_it_keeps_its_size() {
    let rig = Rig::with_seeds(1).await;
    let (seed, set) = (&rig.seeds[0], |size| {
        edited(&workload("StatefulSet", "db", "db:1"), |object| {
            object["metadata"]["annotations"] = json!({"sower.dev/recreate": "true"});
            object["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
            object["spec"]["volumeClaimTemplates"] =
                json!([{"metadata": {"name": "data"}, "spec": claim_spec(size)}]);
        })
    });
    rig.package("app", &set("1Gi")).await;
    rig.install(&["app"]).await;
    succeeded(seed.kubectl(&["scale", "statefulset/db", "--replicas=3"], "").await);
    let old = seed.get("StatefulSet", "db").await;
    let first = claim_of(seed, &old, "data-db-0").await;

    rig.package("app", &set("2Gi")).await;
    rig.settled().await;
    let new = seed.get("StatefulSet", "db").await;
    assert_ne!(new["metadata"]["uid"], old["metadata"]["uid"]);
    assert_stays(seed, "PersistentVolumeClaim", "data-db-0", &first).await;
    assert_eq!(new["spec"]["replicas"], 3);

    let second = claim_of(seed, &new, "data-db-1").await;
    rig.install(&[]).await;
    seed.gone("StatefulSet", "db").await;
    assert_stays(seed, "PersistentVolumeClaim", "data-db-1", &second).await;
}

#[tokio::test]
async fn so_do_those_that_a_custom_resource_owns() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &(widget_crd(&rig.ns) + &widget(&rig.ns, "db"))).await;
    rig.install(&["app"]).await;
    let (seed, db) = (&rig.seeds[0], rig.seeds[0].get("Widget", "db").await);
    seed.apply(&edited(&widget(&rig.ns, "disk"), |object| {
        object["metadata"]["ownerReferences"] = owned_by(&db);
    }))
    .await;
    let (own, below) =
        (claim_of(seed, &db, "own").await, claim_of(seed, &seed.get("Widget", "disk").await, "below").await);
    rig.install(&[]).await;
    assert_stays(seed, "PersistentVolumeClaim", "own", &own).await;
    assert_stays(seed, "PersistentVolumeClaim", "below", &below).await;
}

#[tokio::test]
async fn a_volume_and_its_claim_are_neither_uninstalled_nor_made_anew() {
    let rig = Rig::with_seeds(1).await;
    let manifests = |mode: &str| {
        let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}});
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": rig.ns}, "spec": spec});
        let mut spec = claim_spec("1Gi");
        (spec["volumeName"], spec["accessModes"]) = (json!(rig.ns), json!([mode]));
        format!("{volume}\n") + &claim("data", &json!({"annotations": {"sower.dev/recreate": "true"}}), &spec)
    };
    let (seed, name) = (&rig.seeds[0], rig.installation("a", "app"));
    rig.package("app", &manifests("ReadWriteOnce")).await;
    rig.want(&["app"]).await;
    rig.hub.condition("Installation", &name, "Applied", "").await;
    let uids = (seed.uid("PersistentVolume", &rig.ns).await, seed.uid("PersistentVolumeClaim", "data").await);
    rig.package("app", &manifests("ReadWriteMany")).await;
    mentions(&rig.hub.stalled("Installation", &name, "ImmutableField").await, &["would lose its data"]);
    rig.install(&[]).await;
    assert_stays(seed, "PersistentVolume", &rig.ns, &uids.0).await;
    assert_stays(seed, "PersistentVolumeClaim", "data", &uids.1).await;
}

#[tokio::test]
async fn a_key_that_a_hook_has_generated_outlives_a_failed_install_and_an_uninstall() {
    let rig = Rig::with_seeds(1).await;
    let key = hook(&secret("key", &json!({"key": "{{ randAlpha 20 }}"})), "pre-install", "");
    let account = hook("{apiVersion: v1, kind: ServiceAccount, metadata: {name: hook}}", "pre-install", "");
    rig.chart_package("app", &(key.clone() + &config_map("Bad_Name", "1"))).await;
    rig.want(&["app"]).await;
    rig.hub.stalled("Installation", &rig.installation("a", "app"), "Rejected").await;
    let first = rig.seeds[0].get("Secret", "key").await;
    rig.chart_package("app", &(key + &account + &config_map("app", "1"))).await;
    rig.settled().await;
    let before = rig.seeds[0].get("Secret", "key").await;
    assert_eq!(before["data"], first["data"]);
    rig.install(&[]).await;
    assert_eq!(rig.seeds[0].find("ServiceAccount", "hook").await, None);
    assert_stays(&rig.seeds[0], "Secret", "key", &before["metadata"]["uid"]).await;
    rig.install(&["app"]).await;
    assert_eq!(rig.seeds[0].get("Secret", "key").await["data"], before["data"]);
}

#[tokio::test]
async fn what_a_chart_leaves_out_because_it_exists_stays_and_what_it_no_longer_wants_goes() {
    let rig = Rig::with_seeds(1).await;
    let chart = |version: &str| {
        let found = |name| format!("{{{{ $it := lookup `v1` `ConfigMap` .Release.Namespace `{name}` }}}}");
        let is_own = "eq (dig `metadata` `annotations` `meta.helm.sh/release-name` `` $it) .Release.Name";
        [
            format!(
                "{}{{{{ if or (not $it) ({is_own}) }}}}\n{}{{{{ end }}}}\n",
                found("own"),
                config_map("own", version)
            ),
            format!(
                "{}{{{{ if not $it }}}}\n{}{{{{ end }}}}\n",
                found("once"),
                config_map("once", version) + &config_map("beside", version)
            ),
            format!(
                "{}{{{{ if eq `1` `{version}` }}}}\n{}{{{{ end }}}}\n",
                found("old"),
                config_map("old", version)
            ),
        ]
        .concat()
    };
    for version in ["1", "2", "3"] {
        rig.chart_package("app", &chart(version)).await;
        rig.install(&["app"]).await;
        assert_eq!(rig.seeds[0].get("ConfigMap", "own").await["data"]["key"], version);
        assert_eq!(rig.seeds[0].get("ConfigMap", "once").await["data"]["key"], "1");
    }
    assert_eq!(rig.seeds[0].deletes(), [format!("/api/v1/namespaces/{}/configmaps/old", rig.ns)]);
}

#[tokio::test]
async fn blank_keys_that_an_operator_has_filled_stay_through_repairs_and_upgrades() {
    let mut rig = Rig::with_seeds(1).await;
    let manifests = |own: &str| {
        edited(&secret("tls", &json!({"tls.crt": "", "tls.key": "", "own": own})), |object| {
            object["type"] = "kubernetes.io/tls".into();
        }) + &config_map("bundle", "")
    };
    rig.package("app", &manifests("a")).await;
    rig.install(&["app"]).await;
    let writes = rig.seeds[0].writes();
    rig.seeds[0].patch("Secret", "tls", json!({"data": {"tls.crt": "Y3J0", "tls.key": "a2V5"}})).await;
    rig.seeds[0].patch("ConfigMap", "bundle", json!({"data": {"key": "filled"}})).await;
    rig.look_again().await;
    assert_eq!(rig.seeds[0].writes(), writes);

    rig.seeds[0].patch("Secret", "tls", json!({"data": {"own": "eA=="}})).await;
    rig.seeds[0]
        .shows("Secret", "tls", "/data", json!({"tls.crt": "Y3J0", "tls.key": "a2V5", "own": "YQ=="}))
        .await;
    // What the package itself has set, it may blank.
    rig.package("app", &manifests("")).await;
    rig.seeds[0]
        .shows("Secret", "tls", "/data", json!({"tls.crt": "Y3J0", "tls.key": "a2V5", "own": ""}))
        .await;
    rig.seeds[0].holds("bundle", "filled").await;

    for own in ["b", "c"] {
        let opaque = secret("tls", &json!({"tls.crt": "", "tls.key": "", "own": own}));
        let opaque = edited(&opaque, |object| {
            (object["type"], object["metadata"]["annotations"]) =
                ("Opaque".into(), json!({"sower.dev/recreate": "true"}));
        });
        rig.package("app", &opaque).await;
        rig.settled().await;
        let secret = rig.seeds[0].get("Secret", "tls").await;
        assert_eq!([&secret["type"], &secret["data"]["tls.key"]], ["Opaque", "a2V5"]);
    }
}

#[tokio::test]
async fn replicas_that_a_release_leaves_to_an_autoscaler_stay() {
    let rig = Rig::with_seeds(1).await;
    rig.package(
        "app",
        &edited(&workload("Deployment", "app", "app:1"), |object| object["spec"]["replicas"] = 6.into()),
    )
    .await;
    rig.install(&["app"]).await;
    for image in ["app:2", "app:3"] {
        rig.package("app", &workload("Deployment", "app", image)).await;
        rig.settled().await;
        assert_eq!(rig.seeds[0].get("Deployment", "app").await["spec"]["replicas"], 6);
    }
}

#[tokio::test]
async fn a_custom_resource_is_scaled_at_its_own_path() {
    let mut rig = Rig::with_seeds(1).await;
    let scale =
        json!({"scale": {"specReplicasPath": ".spec.instances", "statusReplicasPath": ".status.instances"}});
    let crd = edited(&widget_crd(&rig.ns), |object| object["spec"]["versions"][0]["subresources"] = scale);
    let with =
        |ns: &str, spec: Value| crd.clone() + &edited(&widget(ns, "db"), |object| object["spec"] = spec);
    let spec = async |rig: &Rig| rig.seeds[0].get("Widget", "db").await["spec"].take();
    rig.package("app", &with(&rig.ns, json!({"instances": 3}))).await;
    rig.install(&["app"]).await;
    let name = format!("widgets.{}.example.com/db", rig.ns);
    eventually(async || {
        Some(rig.seeds[0].kubectl(&["scale", &name, "--replicas=5"], "").await)
            .filter(|it| it.status.success())
            .ok_or("not scaled")
    })
    .await;
    rig.look_again().await;
    assert_eq!(spec(&rig).await, json!({"instances": 5}));
    rig.package("app", &with(&rig.ns, json!({"instances": 3, "size": 2}))).await;
    rig.settled().await;
    assert_eq!(spec(&rig).await, json!({"instances": 5, "size": 2}));

    rig.seeds[0].patch("Widget", "db", json!({"spec": {"instances": 9}})).await;
    rig.seeds[0].shows("Widget", "db", "/spec/instances", 3).await;
    rig.package("app", &with(&rig.ns, json!({"size": 4}))).await;
    rig.settled().await;
    assert_eq!(spec(&rig).await, json!({"instances": 3, "size": 4}));
}
