//! What a chart may ask about its cluster.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use kube::{Client, api::GroupVersionKind, core::discovery::v2::ACCEPT_AGGREGATED_DISCOVERY_V2};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sower_proto::{digest, names, stalled};

use crate::{Failure, Kind};

/// The last ones that were read, with their text. Parsed, each takes a megabyte, and many seeds give the same.
static RECENT: Mutex<VecDeque<([String; 3], Capabilities)>> = Mutex::new(VecDeque::new());
const KEPT: usize = 3;

/// A cluster's version and APIs at one moment, in the API server's own words.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    pub(crate) version: String,
    /// Changes with the version and with the set of kinds, but not when an API merely stops answering.
    pub(crate) digest: String,
    pub(crate) about: Value,
    pub(crate) core: Arc<Value>,
    pub(crate) groups: Arc<Value>,
}

impl Capabilities {
    /// For a render without a seed, of which only the Kubernetes `version` is known.
    pub fn of_version(version: &str) -> Self {
        Self { version: version.to_owned(), ..Self::default() }
    }
    /// The server answers from its own memory, so an aggregated API that is down fails nothing.
    pub(crate) async fn read(client: &Client) -> Result<Self, Failure> {
        let get = async |path: &str, accept: &str| {
            let request = http::Request::get(path).header(http::header::ACCEPT, accept).body(Vec::new());
            client.request_text(request.map_err(kube::Error::HttpError)?).await
        };
        let failed = |error| Failure::request("discover the cluster's APIs", &error);
        let texts: [String; 3] = futures::try_join!(
            get("/version", "application/json"),
            get("/api", ACCEPT_AGGREGATED_DISCOVERY_V2),
            get("/apis", ACCEPT_AGGREGATED_DISCOVERY_V2),
        )
        .map_err(failed)?
        .into();
        if let Some((_, known)) = RECENT.lock().iter().find(|cached| cached.0 == texts) {
            return Ok(known.clone());
        }
        let [about, core, groups] =
            texts.each_ref().map(|text| text.parse().map_err(kube::Error::SerdeError).map_err(failed));
        let (read, mut recent) = (Self::new(about?, core?, groups?)?, RECENT.lock());
        recent.truncate(KEPT - 1);
        recent.push_front((texts, read.clone()));
        Ok(read)
    }

    fn new(about: Value, core: Value, mut groups: Value) -> Result<Self, Failure> {
        if !groups["items"].is_array() {
            return Err(Failure(stalled!(
                ClusterTooOld,
                "charts need a cluster of Kubernetes 1.30 or later"
            )));
        }
        // helm leaves out an API that is down. What a chart makes for it would then be pruned.
        let all = groups["items"].as_array_mut().into_iter().flatten();
        let versions = all.filter_map(|group| group.get_mut("versions")?.as_array_mut()).flatten();
        versions
            .filter_map(|served| served.get_mut("freshness"))
            .for_each(|freshness| *freshness = "Current".into());
        let mut kinds = BTreeSet::new();
        for group in list(&core, "items").chain(list(&groups, "items")) {
            for served in list(group, "versions") {
                let api = format!("{}/{}", group["metadata"]["name"], served["version"]);
                kinds.extend(
                    list(served, "resources")
                        .map(|resource| format!("{api}/{}", resource["responseKind"]["kind"])),
                );
            }
        }
        let version = about["gitVersion"].as_str().unwrap_or_default().to_owned();
        Ok(Self {
            digest: digest(&(&version, kinds)),
            version,
            about,
            core: core.into(),
            groups: groups.into(),
        })
    }

    /// Changes with the version and with the set of kinds.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The kinds that can be watched, each in its most preferred version.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let all = list(&self.core, "items").chain(list(&self.groups, "items")).flat_map(move |group| {
            list(group, "versions").flat_map(move |served| {
                list(served, "resources")
                    .filter(|resource| list(resource, "verbs").any(|verb| verb == "watch"))
                    .map(move |resource| {
                        let [group, version, kind] = [
                            &group["metadata"]["name"],
                            &served["version"],
                            &resource["responseKind"]["kind"],
                        ]
                        .map(text);
                        Kind::new(
                            &GroupVersionKind { group, version, kind },
                            &text(&resource["resource"]),
                            resource["scope"] == "Namespaced",
                        )
                    })
            })
        });
        let mut seen = BTreeSet::new();
        all.filter(move |kind| seen.insert(kind.group_kind()))
    }

    /// Whether any version of the named group of `api_version` has `kind`.
    pub(crate) fn has_kind(&self, api_version: &str, kind: &str) -> bool {
        let group = names::split_api_version(api_version).0;
        let groups = list(&self.groups, "items").filter(|item| item["metadata"]["name"] == group);
        let mut resources =
            groups.flat_map(|group| list(group, "versions")).flat_map(|version| list(version, "resources"));
        resources.any(|resource| resource["responseKind"]["kind"] == kind)
    }

    /// Adds a kind to what helm is shown.
    pub(crate) fn assume_kind(&mut self, api_version: &str, kind: &str) {
        let (group, version) = names::split_api_version(api_version);
        let document = Arc::make_mut(if group.is_empty() { &mut self.core } else { &mut self.groups });
        let is_group = |listed: &Value| listed["metadata"]["name"].as_str().unwrap_or_default() == group;
        let Some(entry) = find_or_add(document, "items", is_group, json!({"metadata": {"name": group}}))
        else {
            return;
        };
        let is_version = |listed: &Value| listed["version"] == version;
        let Some(served) = find_or_add(entry, "versions", is_version, json!({"version": version})) else {
            return;
        };
        served["freshness"] = "Current".into();
        let resource = json!({
            "resource": format!("{}s", kind.to_lowercase()),
            "responseKind": {"group": group, "version": version, "kind": kind},
            "scope": "Namespaced",
            "verbs": ["get"],
        });
        find_or_add(served, "resources", |resource| resource["responseKind"]["kind"] == kind, resource);
    }
}

fn list<'a>(parent: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    parent[key].as_array().into_iter().flatten()
}

fn find_or_add<'a>(
    parent: &'a mut Value,
    key: &str,
    is_it: impl Fn(&Value) -> bool,
    new: Value,
) -> Option<&'a mut Value> {
    let items = parent.as_object_mut()?.entry(key).or_insert(json!([])).as_array_mut()?;
    if !items.iter().any(&is_it) {
        items.push(new);
    }
    items.iter_mut().find(|item| is_it(item) && item.is_object())
}
