//! An administrator's view of one cluster.

use std::{
    collections::HashMap,
    process::Output,
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sower_proto::names;
use sower_runtime::Decoded;
use tokio::process::Command;

use super::{
    run,
    world::{BINARIES, FOLDER},
};
use crate::sandbox::{Cluster, Mark, Request, User};

/// The kinds that need no introduction, besides sower's: each
/// `apiVersion`, with those that have a namespace and those that have none.
const KNOWN: [(&str, &[&str], &[&str]); 7] = [
    (
        "v1",
        &[
            "ConfigMap",
            "Event",
            "PersistentVolumeClaim",
            "Pod",
            "ResourceQuota",
            "Secret",
            "Service",
            "ServiceAccount",
        ],
        &["Namespace", "Node", "PersistentVolume"],
    ),
    ("apiextensions.k8s.io/v1", &[], &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io/v1", &[], &["APIService"]),
    ("apps/v1", &["Deployment", "StatefulSet", "DaemonSet"], &[]),
    ("batch/v1", &["Job", "CronJob"], &[]),
    ("coordination.k8s.io/v1", &["Lease"], &[]),
    ("rbac.authorization.k8s.io/v1", &["Role", "RoleBinding"], &["ClusterRole", "ClusterRoleBinding"]),
];

/// sower's kinds, and whether each has a namespace.
static SOWERS: LazyLock<Vec<(String, bool)>> = LazyLock::new(|| {
    sower_proto::crds().into_iter().map(|crd| (crd.spec.names.kind, crd.spec.scope == "Namespaced")).collect()
});

/// An administrator's view of one cluster.
///
/// An object is named by its kind, and by `NAME` in the test's namespace or in none, or `NAMESPACE/NAME`. It knows
/// sower's kinds and the common ones; [`know`](Self::know) adds others.
#[non_exhaustive]
pub struct Kube {
    /// Its servers.
    pub cluster: Arc<Cluster>,
    /// A client with all rights, whose requests are not counted.
    pub client: Client,
    /// Where the requests of earlier tests end in its audit log.
    pub earlier: Mark,
    ns: String,
    /// By kind: its `apiVersion`, and whether it has a namespace.
    kinds: Mutex<HashMap<String, (String, bool)>>,
}

impl Kube {
    pub(super) fn new(cluster: Arc<Cluster>, ns: &str) -> Self {
        let (client, earlier) = (cluster.client(User::Admin).unwrap(), cluster.mark().unwrap());
        let kube = Self { cluster, client, earlier, ns: ns.to_owned(), kinds: Mutex::default() };
        for (api_version, namespaced, others) in KNOWN {
            for kind in namespaced.iter().chain(others) {
                kube.know(api_version, kind, namespaced.contains(kind));
            }
        }
        for (kind, namespaced) in &*SOWERS {
            kube.know("sower.dev/v1alpha1", kind, *namespaced);
        }
        kube
    }

    /// The same cluster, with another namespace in place of the test's.
    #[must_use]
    pub fn within(&self, namespace: &str) -> Self {
        let kinds = Mutex::new(self.kinds.lock().clone());
        Self {
            cluster: self.cluster.clone(),
            client: self.client.clone(),
            ns: namespace.to_owned(),
            kinds,
            ..*self
        }
    }

    /// Says what `kind` means from now on.
    pub fn know(&self, api_version: &str, kind: &str, namespaced: bool) {
        self.kinds.lock().insert(kind.to_owned(), (api_version.to_owned(), namespaced));
    }

    pub(super) fn api<'a>(&self, kind: &str, name: &'a str) -> (Api<DynamicObject>, &'a str) {
        let (api_version, namespaced) =
            self.kinds.lock().get(kind).cloned().unwrap_or_else(|| panic!("call `know` for the kind {kind}"));
        let (group, version) = names::split_api_version(&api_version);
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let (namespace, name) =
            name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
        if namespaced && namespace != Some("*") {
            (Api::namespaced_with(self.client.clone(), namespace.unwrap_or(&self.ns), &resource), name)
        } else {
            (Api::all_with(self.client.clone(), &resource), name)
        }
    }

    /// The object, if there is one.
    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        let (api, name) = self.api(kind, name);
        unless_missing(api.get(name).await).map(|object| json!(object))
    }

    /// The object, which must exist.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("{} has no {kind} {name}", self.cluster.name()))
    }

    /// Its UID.
    pub async fn uid(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name).await["metadata"]["uid"].take()
    }

    /// Those in the test's namespace, or all of a kind that has none.
    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.list_in(kind, &self.ns).await
    }

    /// Those in all namespaces.
    pub async fn list_everywhere(&self, kind: &str) -> Vec<Value> {
        self.list_in(kind, "*").await
    }

    /// Those in `namespace`. Of an object that is too deep to decode, only the metadata.
    pub async fn list_in(&self, kind: &str, namespace: &str) -> Vec<Value> {
        let (api, _) = self.api(kind, &format!("{namespace}/"));
        let request = kube::core::Request::new(api.resource_url()).list(&ListParams::default()).unwrap();
        let list: Option<kube::api::ObjectList<Decoded<DynamicObject>>> =
            unless_missing(self.client.request(request).await);
        let value = |object: Decoded<_>| {
            object.0.map_or_else(|bad| json!({"metadata": bad.metadata}), |object| json!(object))
        };
        list.into_iter().flatten().map(value).collect()
    }

    /// Applies one of sower's kinds.
    pub async fn put(&self, kind: &str, name: &str, spec: Value) {
        let metadata = match name.split_once('/') {
            Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
            None => json!({"name": name}),
        };
        let object =
            json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
        self.apply(&object.to_string()).await;
    }

    /// Applies YAML documents on the server, as kubectl would.
    pub async fn apply(&self, manifests: &str) {
        for object in sower_deliver::yaml::objects(manifests).unwrap() {
            let metadata = &object["metadata"];
            let name = format!(
                "{}/{}",
                metadata["namespace"].as_str().unwrap_or(&self.ns),
                metadata["name"].as_str().unwrap()
            );
            let (api, name) = self.api(object["kind"].as_str().unwrap(), &name);
            api.patch(name, &PatchParams::apply("kubectl").force(), &Patch::Apply(&object)).await.unwrap();
        }
    }

    /// Makes a namespace, unless it exists.
    pub async fn create_namespace(&self, name: &str) {
        self.apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}")).await;
    }

    /// Changes the object by a merge patch.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) {
        let (api, name) = self.api(kind, name);
        let request = kube::core::Request::new(api.resource_url()).patch(
            name,
            &PatchParams::default(),
            &Patch::Merge(patch),
        );
        self.client.request_text(request.unwrap()).await.unwrap();
    }

    /// Sets labels, and takes off those that are null.
    pub async fn label(&self, kind: &str, name: &str, labels: Value) {
        self.patch(kind, name, json!({"metadata": {"labels": labels}})).await;
    }

    /// Deletes the object if it exists, and does not wait.
    pub async fn delete(&self, kind: &str, name: &str) {
        let (api, name) = self.api(kind, name);
        let request = kube::core::Request::new(api.resource_url()).delete(name, &DeleteParams::background());
        unless_missing(self.client.request_text(request.unwrap()).await);
    }

    /// Deletes an object whatever its finalizers. The garbage collector may have been first.
    pub async fn wipe(&self, kind: &str, name: &str) {
        let (api, own) = self.api(kind, name);
        let patch = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        let request =
            kube::core::Request::new(api.resource_url()).patch(own, &PatchParams::default(), &patch);
        unless_missing(self.client.request_text(request.unwrap()).await);
        self.delete(kind, name).await;
    }

    /// Applies a Secret with one key.
    pub async fn secret(&self, name: &str, key: &str, text: &str) {
        let data = json!({key: BASE64_STANDARD.encode(text)});
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
                .to_string(),
        )
        .await;
    }

    /// Runs kubectl, in the test's namespace.
    pub async fn kubectl(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = Command::new(&BINARIES.kubectl);
        command.env("HOME", FOLDER.path()).env("KUBECONFIG", self.cluster.kubeconfig_file(User::Admin));
        run(command.args(["--namespace", &self.ns]).args(arguments), input).await
    }

    /// What sower has asked of this cluster in this test.
    pub fn requests(&self) -> Vec<Request> {
        self.cluster.requests(self.earlier).unwrap()
    }

    /// The writes among those.
    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// The paths that sower has asked to delete in this test, in order, its copies of Seeds and of installs' values aside.
    pub fn deletes(&self) -> Vec<String> {
        let deletes = self.requests().into_iter().filter(|request| request.verb.starts_with("delete"));
        let deletes = deletes
            .filter(|it| !it.uri.contains("/sower.dev/v1alpha1/seeds/") && !it.uri.contains(".history."));
        deletes.map(|request| request.uri.split('?').next().unwrap().to_owned()).collect()
    }
}

fn unless_missing<T>(result: kube::Result<T>) -> Option<T> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => None,
        result => Some(result.unwrap()),
    }
}
