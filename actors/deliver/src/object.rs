//! Objects to deliver: their identity, order and marks.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sower_proto::names;

use crate::yaml::Object;

/// On a delivered object: the digest of its manifest.
pub(crate) const CONTENT_ANNOTATION: &str = "sower.dev/content";
/// Takes the place of that digest on an object that outlived its Installation. Any other may take it up.
pub(crate) const KEPT: &str = "kept";
pub(crate) use sower_proto::names::MANAGER_PREFIX;
pub(crate) const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");
/// A manifest may have one. It is a controller's from the moment that one writes there.
pub(crate) const STATUS: &str = "/status";

pub(crate) const API_SERVICE: (&str, &str) = ("apiregistration.k8s.io", "APIService");
pub(crate) const SERVICE: (&str, &str) = ("", "Service");
pub(crate) const DEPLOYMENT: (&str, &str) = ("apps", "Deployment");
pub(crate) const JOB: (&str, &str) = ("batch", "Job");
pub(crate) const CLAIM: (&str, &str) = ("", "PersistentVolumeClaim");
pub(crate) const VOLUME: (&str, &str) = ("", "PersistentVolume");
pub(crate) const POD: (&str, &str) = ("", "Pod");
/// kubectl's copy of what it has applied.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub(crate) const STATEFUL_SET: (&str, &str) = ("apps", "StatefulSet");
pub(crate) const NAMESPACE: (&str, &str) = ("", "Namespace");
pub(crate) const SECRET: (&str, &str) = ("", "Secret");

/// A kind, in whichever version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupKind {
    /// Empty for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// Such as `Deployment`.
    pub kind: String,
}

impl GroupKind {
    /// Whether its objects have no health, so that their metadata shows all that a delivery looks for.
    pub fn is_plain_data(&self) -> bool {
        [SECRET, ("", "ConfigMap")].contains(&self.pair())
    }

    pub(crate) fn new((group, kind): (&str, &str)) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned() }
    }

    pub(crate) fn pair(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    /// Whether an add-on defines it, and not Kubernetes itself.
    pub fn is_custom(&self) -> bool {
        let built_in = [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "authentication",
            "authorization",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "internal.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
            "storagemigration",
        ];
        self.group.contains('.')
            && !self.group.strip_suffix(".k8s.io").is_some_and(|rest| built_in.contains(&rest))
    }

    /// Whether its objects are storage, or hold other objects.
    pub(crate) fn holds_data(&self) -> bool {
        matches!(
            self.pair(),
            NAMESPACE
                | CRD
                | CLAIM
                | VOLUME
                | ("snapshot.storage.k8s.io", "VolumeSnapshot" | "VolumeSnapshotContent")
        )
    }

    /// Whether its objects are pods, or are healthy by their pods.
    pub(crate) fn has_pods(&self) -> bool {
        matches!(self.pair(), DEPLOYMENT | STATEFUL_SET | ("apps", "DaemonSet" | "ReplicaSet") | JOB | POD)
    }

    pub(crate) fn is_webhook(&self) -> bool {
        self.group == "admissionregistration.k8s.io" && self.kind.ends_with("WebhookConfiguration")
    }

    /// Whether its objects add kinds to a cluster.
    pub(crate) fn defines_apis(&self) -> bool {
        matches!(self.pair(), CRD | API_SERVICE)
    }

    pub(crate) fn stage(&self) -> Stage {
        match self.pair() {
            NAMESPACE | CRD => Stage::Foundation,
            ("apps" | "batch", _) | ("", "Pod" | "ReplicationController") => Stage::Workloads,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Stage::Interceptors,
            ("networking.k8s.io", "Ingress") => Stage::Dependents,
            (group, _) if !group.contains('.') => Stage::Settings,
            (group, _) => match group.strip_suffix(".k8s.io") {
                Some("rbac.authorization" | "networking" | "scheduling" | "storage" | "node") => {
                    Stage::Settings
                }
                _ => Stage::Dependents,
            },
        }
    }
}

/// Objects are applied stage by stage, and removed in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Namespaces and CRDs.
    Foundation,
    /// The Secrets that are copied from the hub. Hooks may need them to pull their images.
    Copies,
    /// What pods need before they start: accounts, roles, Secrets, Services.
    Settings,
    Workloads,
    /// Custom resources. They go while the controller that finalizes them still runs.
    Dependents,
    /// Webhooks and aggregated APIs, which would block the rest until their pods run.
    Interceptors,
}

impl Stage {
    pub(crate) const ALL: [Self; 6] = [
        Self::Foundation,
        Self::Copies,
        Self::Settings,
        Self::Workloads,
        Self::Dependents,
        Self::Interceptors,
    ];
}

/// One object of one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId {
    /// Its kind.
    #[serde(flatten)]
    pub kind: GroupKind,
    /// Empty if it is cluster-scoped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl ObjectId {
    pub(crate) fn new(kind: (&str, &str), namespace: &str, name: &str) -> Self {
        Self { kind: GroupKind::new(kind), namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.kind, self.namespace, self.name)
    }
}

/// An object as a package gives it, without the fields that only a server may set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Manifest(Value);

impl Manifest {
    /// Checks and tidies an object that [`crate::yaml::objects`] has read.
    pub(crate) fn new(mut object: Object) -> Result<Self, String> {
        let status =
            object.remove("status").filter(|status| status.as_object().is_some_and(|it| !it.is_empty()));
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|key, value| !value.is_null() && !names::SET_BY_SERVERS.contains(&&**key));
        }
        let mut manifest = Self(Value::Object(object));
        let id = manifest.id();
        manifest.check(&id).map_err(|why| format!("{id}: {why}"))?;
        // Without a status subresource, it is a field like any other.
        if let Some(status) = status.filter(|_| id.kind.is_custom()) {
            manifest.0["status"] = status;
        }
        if id.kind.pair() == SECRET {
            manifest.fold_string_data().map_err(|why| format!("{id}: {why}"))?;
        }
        Ok(manifest)
    }

    /// These become parts of a URL.
    fn check(&self, id: &ObjectId) -> Result<(), String> {
        let api_version = self.0["apiVersion"].as_str().unwrap_or_default();
        if !api_version.splitn(2, '/').flat_map(|part| part.split('.')).all(names::is_dns_label) {
            return Err(format!("{api_version:?} is not a valid apiVersion"));
        }
        if matches!(&*id.name, "" | "." | "..") || id.name.contains(['/', '%']) {
            return Err("that is not a valid name".into());
        }
        let metadata = &self.0["metadata"];
        let namespace = metadata.get("namespace").map_or(Some(""), Value::as_str);
        if !namespace.is_some_and(|namespace| namespace.is_empty() || names::is_dns_label(namespace)) {
            return Err(format!("{} is not a valid namespace", metadata["namespace"]));
        }
        match ["labels", "annotations"]
            .into_iter()
            .find(|map| metadata.get(map).is_some_and(|map| !map.is_object()))
        {
            Some(map) => Err(format!("metadata.{map} is not a map")),
            None => Ok(()),
        }
    }

    /// The server stores `stringData` as `data`, so an edit to it would otherwise go unseen.
    fn fold_string_data(&mut self) -> Result<(), String> {
        let plain = self.0.as_object_mut().and_then(|secret| secret.remove("stringData")).unwrap_or_default();
        if ![&plain, &self.0["data"]].iter().all(|map| map.is_object() || map.is_null()) {
            return Err("data and stringData must be maps".into());
        }
        let is_base64 = |text: &str| BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok();
        let mut encoded = self.0["data"].as_object().into_iter().flatten();
        if let Some((key, _)) = encoded.find(|(_, value)| value.as_str().is_some_and(|text| !is_base64(text)))
        {
            return Err(format!("data.{key} is not base64; encode it, or move it to stringData"));
        }
        for (key, value) in plain.as_object().into_iter().flatten() {
            let text = value.as_str().or(value.is_null().then_some(""));
            let text = text.ok_or_else(|| format!("stringData.{key} is not a string; put it in quotes"))?;
            self.0["data"][key] = BASE64_STANDARD.encode(text).into();
        }
        Ok(())
    }

    /// Which object it is.
    pub fn id(&self) -> ObjectId {
        let group = names::split_api_version(self.text("/apiVersion")).0;
        ObjectId::new(
            (group, self.text("/kind")),
            self.text("/metadata/namespace"),
            self.text("/metadata/name"),
        )
    }

    /// What its ID may be in the namespace `default`, whichever scope its kind has.
    pub(crate) fn places(&self, default: &str) -> [ObjectId; 2] {
        let own = Some(self.text("/metadata/namespace")).filter(|it| !it.is_empty()).unwrap_or(default);
        ["", own].map(|namespace| ObjectId { namespace: namespace.to_owned(), ..self.id() })
    }

    pub(crate) fn version(&self) -> &str {
        self.text("/apiVersion").rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// For a CRD: the kind that it defines, and whether that is namespaced.
    pub(crate) fn defines(&self) -> Option<(GroupKind, bool)> {
        let kind = GroupKind::new((self.text("/spec/group"), self.text("/spec/names/kind")));
        (self.id().kind.pair() == CRD).then(|| (kind, self.text("/spec/scope") == "Namespaced"))
    }

    /// Puts a namespaced object that names no namespace into `default`, and takes any other out of its own.
    pub(crate) fn place(&mut self, namespaced: bool, default: &str) {
        if !namespaced {
            self.0["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
        } else if self.text("/metadata/namespace").is_empty() {
            self.0["metadata"]["namespace"] = default.into();
        }
    }

    /// What is sent to the server: the manifest with its `content` digest, and the label that watches select.
    pub(crate) fn marked(&self, label: &str, content: &str) -> Value {
        let mut body = self.0.clone();
        body["metadata"]["labels"][label] = "true".into();
        body["metadata"]["annotations"][CONTENT_ANNOTATION] = content.into();
        body
    }

    pub(crate) fn json(&self) -> &Value {
        &self.0
    }

    pub(crate) fn edit(&mut self, edit: impl FnOnce(&mut Value)) {
        edit(&mut self.0);
    }

    /// Whether it is a Job that deletes itself once it has finished.
    pub(crate) fn expires(&self) -> bool {
        self.id().kind.pair() == JOB && self.0["spec"]["ttlSecondsAfterFinished"].is_number()
    }

    /// The paths that its author plainly left for a controller to fill in.
    pub(crate) fn left_to_controllers(&self) -> Vec<String> {
        let aggregated = self.0["aggregationRule"].is_object().then(|| "/rules".to_owned());
        let status = self.0.get("status").map(|_| STATUS.to_owned());
        aggregated.into_iter().chain(status).chain(blank_bundles(&self.0)).collect()
    }

    /// The keys that a Secret or a ConfigMap leaves blank, each with its map. A controller may be meant to fill them.
    pub(crate) fn blanks(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let is_data = self.id().kind.is_plain_data();
        ["data", "binaryData"].into_iter().filter(move |_| is_data).flat_map(|map| {
            let all = self.0[map].as_object().into_iter().flatten();
            all.filter(|field| is_blank(field.1)).map(move |field| (map, field.0.as_str()))
        })
    }

    /// Sets an annotation in a workload's pod template, if it has one.
    pub(crate) fn annotate_pods(&mut self, key: &str, value: &str) {
        let fits = |map: &&mut Value| map.is_object() || map.is_null();
        let template = self.0.pointer_mut("/spec/template").filter(fits);
        let metadata = template.map(|template| &mut template["metadata"]).filter(fits);
        if let Some(annotations) = metadata.map(|metadata| &mut metadata["annotations"]).filter(fits) {
            annotations[key] = value.into();
        }
    }

    /// Flux takes a label for that too.
    pub(crate) fn asks_to_be_kept(&self) -> bool {
        asks_to_be_kept(|key| self.annotation(key)) || self.0["metadata"]["labels"][FLUX_PRUNE] == "disabled"
    }

    fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }
}

const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

/// Whether annotations forbid deleting their object, in the words of sower, Helm, Flux or Argo CD.
pub(crate) fn asks_to_be_kept<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> bool {
    annotation(names::KEEP_ANNOTATION).is_some_and(|value| value != "false")
        || annotation("helm.sh/resource-policy")
            .is_some_and(|value| value.trim().eq_ignore_ascii_case("keep"))
        || annotation(FLUX_PRUNE).is_some_and(|value| value.eq_ignore_ascii_case("disabled"))
        || annotation("argocd.argoproj.io/sync-options").is_some_and(|options| {
            let keeping = ["Prune=false", "Prune=confirm", "Delete=false", "Delete=confirm"];
            options.split(',').any(|option| keeping.contains(&option.trim()))
        })
}

/// Whether annotations allow deleting their object with the data that it holds.
pub(crate) fn may_be_deleted<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> bool {
    matches!(annotation("sower.dev/delete"), Some("true" | ""))
}

/// `Cg==` is a line break, which older servers demanded in place of nothing.
fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value == "Cg=="
}

/// The JSON pointers to each blank `caBundle` in `value`.
fn blank_bundles(value: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (place, item) in value.as_array().into_iter().flatten().enumerate() {
        found.extend(blank_bundles(item).into_iter().map(|rest| format!("/{place}{rest}")));
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        let below =
            if key == "caBundle" && is_blank(field) { vec![String::new()] } else { blank_bundles(field) };
        found.extend(below.into_iter().map(|rest| format!("/{}{rest}", jsonptr::Token::new(key).encoded())));
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest(text: &str) -> Result<Manifest, String> {
        Manifest::new(crate::yaml::objects(text)?.remove(0))
    }

    #[test]
    fn server_fields_go_and_string_data_becomes_data() {
        let read = manifest(
            "{apiVersion: v1, kind: Secret, metadata: {name: a, uid: u, labels: null}, status: {},
              data: {a: b2xk, b: Yg==}, stringData: {a: new}}",
        );
        let data = json!({"a": "bmV3", "b": "Yg=="});
        assert_eq!(
            read.unwrap().0,
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": data})
        );
    }

    #[test]
    fn what_would_change_the_url_is_refused() {
        for (api_version, metadata) in [
            ("../v1", "{name: a}"),
            ("a/b/c", "{name: a}"),
            ("v1", "{name: ../a}"),
            ("v1", "{name: ..}"),
            ("v1", "{name: a, namespace: a/b}"),
            ("v1", "{name: a, namespace: 1}"),
        ] {
            let text = format!("{{apiVersion: {api_version}, kind: A, metadata: {metadata}}}");
            assert!(manifest(&text).unwrap_err().contains("not a valid"), "{text}");
        }
    }

    #[test]
    fn what_is_needed_comes_before_what_needs_it() {
        let order = [
            CRD,
            ("rbac.authorization.k8s.io", "Role"),
            ("apps", "Deployment"),
            ("autoscaling.k8s.io", "VerticalPodAutoscaler"),
            ("apiregistration.k8s.io", "APIService"),
        ];
        assert!(order.map(|kind| GroupKind::new(kind).stage()).is_sorted_by(|a, b| a < b));
    }
}
