//! What each release has stored must open whole in this version. A numbered folder holds what one format's first
//! release wrote, and is never edited: its CRDs' schemas, a hub's objects, and a seed's record with its objects.

mod capture;
mod schemas;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sower::{proto, sandbox::User};

use crate::rig::{Rig, record_in, succeeded};

const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats");

fn folders() -> Vec<PathBuf> {
    let all = fs::read_dir(FORMATS).unwrap().map(|it| it.unwrap().path()).filter(|it| it.is_dir());
    let all: Vec<_> = all.collect();
    assert!(!all.is_empty());
    all
}

/// One JSON document to a line.
fn read(folder: &Path, file: &str) -> Vec<Value> {
    fs::read_to_string(folder.join(file)).unwrap().lines().map(|it| it.parse().unwrap()).collect()
}

/// The paths of `stored` that `now` lacks, or has otherwise.
fn lost(path: &str, stored: &Value, now: &Value) -> Vec<String> {
    match (stored, now) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().flat_map(|(key, field)| lost(&format!("{path}.{key}"), field, &now[key])).collect()
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => items
            .iter()
            .zip(others)
            .flat_map(|(item, other)| lost(&format!("{path}[]"), item, other))
            .collect(),
        // Elsewhere, as in `autoEnable` and `rollout`, an empty map says something.
        (Value::Object(fields), Value::Null) if fields.is_empty() && path.ends_with(".values") => Vec::new(),
        _ => Vec::from_iter((stored != now).then(|| format!("{path}: {stored} has become {now}"))),
    }
}

fn through_its_type(object: &Value) -> Value {
    fn again<K: DeserializeOwned + Serialize>(object: &Value) -> Value {
        json!(serde_json::from_value::<K>(object.clone()).unwrap())
    }
    macro_rules! by_kind {
        ($($kind:ident),*) => {
            match object["kind"].as_str().unwrap() {
                $(stringify!($kind) => again::<proto::$kind>(object),)*
                other => panic!("there is no kind {other} any more"),
            }
        };
    }
    by_kind!(
        Assignment,
        BackupBucket,
        BackupEntry,
        Configuration,
        DemandRule,
        Discovery,
        Inquiry,
        Installation,
        ModuleSet,
        ModuleTemplate,
        Package,
        PackageRevision,
        Placement,
        Registration,
        Repository,
        Seed,
        Shoot,
        Strategy,
        Watcher
    )
}

#[test]
fn the_crds_admit_all_that_earlier_ones_did() {
    let now: Vec<_> = proto::crds().iter().map(|crd| json!(crd.spec)).collect();
    for folder in folders() {
        assert_eq!(schemas::breaks(&read(&folder, "crds.jsonl"), &now), [""; 0], "{}", folder.display());
    }
}

#[test]
fn the_present_schemas_are_kept_too() {
    let now: Vec<_> = proto::crds().iter().map(|crd| json!(crd.spec)).collect();
    let is_kept = folders().iter().any(|path| schemas::breaks(&now, &read(path, "crds.jsonl")).is_empty());
    assert!(is_kept, "a schema has grown; capture a format as CONTRIBUTING.md says");
}

#[test]
fn every_stored_object_is_read_whole_and_every_kind_has_one() {
    let mut kinds: BTreeSet<_> = proto::crds().into_iter().map(|it| it.spec.names.kind).collect();
    for object in folders().iter().flat_map(|path| read(path, "hub.jsonl")) {
        let kind = object["kind"].as_str().unwrap();
        assert_eq!(lost(kind, &object, &through_its_type(&object)), [""; 0]);
        kinds.remove(kind);
    }
    assert_eq!(kinds, BTreeSet::new());
}

/// Makes `object` as it was, but for what only a server can set, and gives it as the server then has it.
async fn restore(on: &crate::rig::Kube, object: &Value) -> Value {
    let (mut new, kind) = (object.clone(), object["kind"].as_str().unwrap());
    let set_by_servers = ["uid", "resourceVersion", "creationTimestamp", "generation", "ownerReferences"];
    new["metadata"].as_object_mut().unwrap().retain(|key, _| !set_by_servers.contains(&&**key));
    let namespace = format!("--namespace={}", object["metadata"]["namespace"].as_str().unwrap_or("default"));
    let send = async |verb: &[&str], object: &Value| -> Value {
        let arguments = [verb, &[&namespace, "--validate=strict", "-o", "json", "-f", "-"]].concat();
        succeeded(on.kubectl(&arguments, &object.to_string()).await).parse().unwrap()
    };
    let mut made = send(&["create"], &new).await;
    // Making it has given all its fields to kubectl.
    if object["metadata"]["managedFields"].is_array() {
        made["metadata"]["managedFields"] = object["metadata"]["managedFields"].clone();
        made["metadata"]["resourceVersion"].take();
        return send(&["replace"], &made).await;
    }
    if object["status"].is_null()
        || !object["apiVersion"].as_str().unwrap().starts_with("sower.dev/")
        || kind == "PackageRevision"
    {
        return made;
    }
    made["status"] = object["status"].clone();
    send(&["replace", "--subresource=status"], &made).await
}

#[tokio::test]
async fn a_stored_hub_and_record_are_taken_up_without_a_change_and_the_record_still_says_what_to_remove() {
    for folder in folders() {
        opens(&folder).await;
    }
}

async fn opens(folder: &Path) {
    let mut rig = Rig::idle().await;
    let seed = rig.own_cluster("stored").await;
    rig.hub = rig.own_cluster("hub").await;
    succeeded(rig.hub.kubectl(&["create", "-f", "-"], &succeeded(rig.cli(&["crds"], "").await)).await);
    succeeded(rig.hub.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "").await);
    capture::prepare(&mut rig, &seed).await;
    seed.create_namespace(&rig.ns).await;
    for object in read(folder, "hub.jsonl") {
        let (kind, made) = (object["kind"].as_str().unwrap(), restore(&rig.hub, &object).await);
        for part in ["spec", "status"] {
            assert_eq!(lost(kind, &object[part], &made[part]), [""; 0]);
        }
    }
    // The cluster is another, and the generations have begun anew.
    for kind in ["Seed", "Installation"] {
        for object in rig.hub.list(kind).await {
            let name = object["metadata"]["name"].as_str().unwrap();
            let forget =
                ["patch", kind, name, "--subresource=status", "--type=merge", "-p", r#"{"status": null}"#];
            succeeded(rig.hub.kubectl(&forget, "").await);
        }
    }
    let stored = read(folder, "seed.jsonl");
    for object in &stored {
        restore(&seed, object).await;
    }

    rig.start_against(&rig.hub.cluster.kubeconfig(User::Sower)).await;
    rig.hub.ready("Installation", &rig.installation("a", "app")).await;
    rig.all_ready().await;
    let is_delivery =
        |uri: &str| ["/configmaps", "/deployments", "/jobs"].iter().any(|part| uri.contains(part));
    assert_eq!(seed.writes().into_iter().filter(|request| is_delivery(&request.uri)).collect::<Vec<_>>(), []);
    let name = |object: &Value| format!("{}/{}", rig.ns, object["metadata"]["name"].as_str().unwrap());
    for secret in stored.iter().filter(|object| object["kind"] == "Secret") {
        let [mut was, now] = [secret, &seed.get("Secret", &name(secret)).await].map(record_in);
        was["owner"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| ["seed", "name", "namespace"].contains(&&**key));
        was["inventory"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|object| drop(object.as_object_mut().unwrap().remove("uid")));
        assert_eq!(lost("record", &was, &now), [""; 0]);
    }

    // Only the record has what the chart generated.
    let random = stored.iter().find(|object| object["metadata"]["name"] == "random").unwrap();
    seed.delete("ConfigMap", &name(random)).await;
    seed.shows("ConfigMap", &name(random), "/data", random["data"].clone()).await;
    rig.hub.delete("Configuration", "base").await;
    seed.gone("ConfigMap", &name(random)).await;
}

#[tokio::test]
#[ignore = "it writes a new folder, and is needed only for a release that stores something new"]
async fn capture() {
    let own = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("SOWER_TEST_CAPTURE")
        .map_or(own.path().join("new"), |number| Path::new(FORMATS).join(number));
    capture::write(&folder).await;
    opens(&folder).await;
}
