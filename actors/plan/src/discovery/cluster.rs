//! What each system's object says of its cluster.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use sower_proto::{DiscoverySpec, Inventory, digest, names};

use super::argo_cd;

/// Annotations with these in their keys are other tools' notes. Some repeat the whole object, and others change all the time.
const NO_CLAIMS: [&str; 9] = [
    "last-applied",
    "/applied",
    "kapp.k14s.io/",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/refresh",
    "external-secrets.io/",
    "fluxcd.io/",
    "gardener.cloud/operation",
    "gardener.cloud/timestamp",
];
/// The one extension that a ClusterProfile may hand to its plugin. Those for arguments and variables would let it choose what is run.
const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// One cluster, as another system has it.
#[derive(Clone, PartialEq, Serialize)]
pub struct Cluster {
    /// Its object, as `NAMESPACE/NAME`.
    pub key: String,
    /// That object's UID.
    pub uid: Option<String>,
    /// When that was made.
    pub created: String,
    /// The name that its Seed has, unless that is taken.
    pub name: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) claims: BTreeMap<String, String>,
    /// Whether it is paused or hibernated.
    pub(super) is_away: bool,
    /// Why it gets no new Seed now.
    pub waits: Option<&'static str>,
    /// Why sower must leave it alone.
    pub left_out: Option<&'static str>,
    /// Its credentials.
    pub access: Access,
}

/// Where the credentials for a cluster are.
#[derive(Clone, PartialEq, Serialize)]
pub enum Access {
    /// The cluster is the hub itself.
    Hub,
    /// Its Seed is for an agent, and needs none.
    Agent,
    /// This kubeconfig.
    Kubeconfig(String),
    /// Under the key `value` of the Secret of this name, beside the object.
    InSecret(String),
    /// The object's subresource `adminkubeconfig` issues them.
    OnRequest,
    /// Why there are none. It quotes nothing.
    Faulty(String),
}

impl Cluster {
    /// How the Secret with a Cluster's kubeconfig ends.
    pub const KUBECONFIG_SUFFIX: &str = "-kubeconfig";

    /// `object` is of the kind that `discovery` reads. `None` if it stands for no cluster.
    pub fn read(discovery: &DiscoverySpec, object: &Value) -> Option<Self> {
        let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
        let name = metadata["name"].as_str()?;
        let mut cluster = Self {
            key: format!("{}/{name}", metadata["namespace"].as_str()?),
            uid: metadata["uid"].as_str().map(str::to_owned),
            created: metadata["creationTimestamp"].as_str().unwrap_or_default().to_owned(),
            name: seed_name(name),
            labels: texts(&metadata["labels"]),
            claims: texts(&metadata["annotations"]),
            is_away: false,
            waits: None,
            left_out: None,
            access: Access::OnRequest,
        };
        let is_true = |type_: &str| {
            items(&status["conditions"]).any(|it| it["type"] == type_ && it["status"] == "True")
        };
        let is_up = match discovery.from {
            Inventory::ClusterApi => {
                cluster.access = Access::InSecret(format!("{name}{}", Self::KUBECONFIG_SUFFIX));
                cluster.is_away =
                    cluster.claims.remove("cluster.x-k8s.io/paused").is_some() || spec["paused"] == true;
                // Not Ready: the nodes wait for the network add-on.
                status["initialization"]["controlPlaneInitialized"] == true
                    || is_true("ControlPlaneInitialized")
                    || status["controlPlaneReady"] == true
            }
            Inventory::ClusterProfile => {
                let property =
                    |it: &Value| Some((it["name"].as_str()?.to_owned(), it["value"].as_str()?.to_owned()));
                cluster.claims.extend(items(&status["properties"]).filter_map(property));
                let offered =
                    || items(&status["accessProviders"]).chain(items(&status["credentialProviders"]));
                cluster.access = profile_access(discovery, &offered().collect::<Vec<_>>());
                offered().next().is_some() || discovery.template.spec.0.contains_key("agent")
            }
            Inventory::ArgoCd => argo_cd::read(object, &mut cluster).map(|()| true)?,
            Inventory::Gardener => {
                cluster.is_away = spec["hibernation"]["enabled"] == true || status["hibernated"] == true;
                let last = &status["lastOperation"];
                is_true("APIServerAvailable")
                    || last["state"] == "Succeeded"
                    || (last.is_object() && last["type"] != "Create")
            }
        };
        cluster.claims.retain(|key, value| {
            let is_a_copy = value.contains("\"apiVersion\"") && value.contains("\"metadata\"");
            !is_sowers(key) && !is_a_copy && NO_CLAIMS.iter().all(|marker| !key.contains(marker))
        });
        cluster.waits = match metadata["deletionTimestamp"].is_null() {
            false => Some("it is being deleted"),
            // It could not say which cluster it is, and may have a Seed already.
            true if cluster.is_away => Some("it is paused or hibernated"),
            true => (!is_up).then_some("its control plane is not up yet"),
        };
        if discovery.template.spec.0.contains_key("agent") {
            cluster.access = Access::Agent;
        }
        Some(cluster)
    }

    /// Whether `discovery`, whose selector is sound, is to keep a Seed for it.
    pub fn is_selected_by(&self, discovery: &DiscoverySpec) -> bool {
        let namespace = self.key.split('/').next().unwrap_or_default();
        discovery.namespaces.iter().any(|it| it == namespace)
            && discovery.selector.matches(Some(&self.labels)) == Ok(true)
    }
}

pub(super) fn is_sowers(key: &str) -> bool {
    key.split_once('/').is_some_and(|(prefix, _)| prefix == "sower.dev" || prefix.ends_with(".sower.dev"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(map: &Value) -> BTreeMap<String, String> {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

/// `name`, or as much of it as a Seed can have, with a digest.
pub fn seed_name(name: &str) -> String {
    if names::is_name(name) {
        return name.to_owned();
    }
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("-").to_lowercase() {
        fitting if names::is_name(&fitting) => fitting,
        other => names::derived(if other.is_empty() { "cluster" } else { &other }, &digest(&name)),
    }
}

fn profile_access(discovery: &DiscoverySpec, offered: &[&Value]) -> Access {
    let found = discovery
        .providers
        .iter()
        .find_map(|ours| Some((ours, offered.iter().find(|it| it["name"] == *ours.name)?)));
    let Some((ours, theirs)) = found else {
        let names: Vec<_> = offered.iter().filter_map(|it| it["name"].as_str()).collect();
        return Access::Faulty(format!(
            "spec.providers has none of its access providers; add one of: {}",
            names.join(", ")
        ));
    };
    let mut cluster = theirs["cluster"].as_object().cloned().unwrap_or_default();
    let extensions = items(&theirs["cluster"]["extensions"]).filter(|it| it["name"] == EXEC_EXTENSION);
    cluster.insert("extensions".to_owned(), extensions.cloned().collect());
    Access::Kubeconfig(kubeconfig(&cluster.into(), &json!({"exec": ours.exec_config})))
}

/// What sower does not allow stays in it, so that the Seed says why it cannot be used.
pub(super) fn kubeconfig(cluster: &Value, user: &Value) -> String {
    let file = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "seed",
        "contexts": [{"name": "seed", "context": {"cluster": "seed", "user": "seed"}}],
        "clusters": [{"name": "seed", "cluster": cluster}],
        "users": [{"name": "seed", "user": user}],
    });
    file.to_string()
}
