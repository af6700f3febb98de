//! Which kinds a cluster serves.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use kube::{
    Client,
    api::{ApiResource, GroupVersionKind},
};
use parking_lot::Mutex;
use sower_proto::stalled;

use crate::{
    Failure, GroupKind,
    failure::has_code,
    object::{CLAIM, CRD},
};

/// A kind as one cluster serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    /// Where its objects are.
    pub resource: ApiResource,
    /// Whether they are in namespaces.
    pub namespaced: bool,
}

impl Kind {
    pub(crate) fn core(kind: &str, plural: &str, namespaced: bool) -> Self {
        Self::new(&GroupVersionKind::gvk("", "v1", kind), plural, namespaced)
    }

    pub(crate) fn claims() -> Self {
        Self::core(CLAIM.1, "persistentvolumeclaims", true)
    }

    pub(crate) fn crds() -> Self {
        Self::new(&GroupVersionKind::gvk(CRD.0, "v1", CRD.1), "customresourcedefinitions", false)
    }

    /// A kind that is known without asking.
    pub fn new(gvk: &GroupVersionKind, plural: &str, namespaced: bool) -> Self {
        Self { resource: ApiResource::from_gvk_with_plural(gvk, plural), namespaced }
    }

    /// The name that its CRD has, if it has one.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.resource.plural, self.resource.group)
    }

    /// The kind, without its version.
    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new((&self.resource.group, &self.resource.kind))
    }
}

/// Asks about one API group at a time, so that a broken one affects only what uses it.
pub(crate) struct Discovery {
    client: Client,
    /// Only kinds that were asked for, and found.
    served: Mutex<HashMap<(GroupKind, String), Arc<Kind>>>,
    /// The subresources that each of them had when it was last asked for.
    subresources: Mutex<HashMap<(GroupKind, String), Vec<String>>>,
}

impl Discovery {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, served: Mutex::default(), subresources: Mutex::default() }
    }

    pub(crate) fn has_subresource(&self, kind: &GroupKind, version: &str, name: &str) -> bool {
        let key = (kind.clone(), version.to_owned());
        self.subresources
            .lock()
            .get(&key)
            .is_some_and(|all| all.iter().any(|subresource| subresource == name))
    }

    /// Forgets the custom kinds. A built-in one can only go, which its next 404 shows.
    pub(crate) fn forget(&self) {
        self.served.lock().retain(|(kind, _), _| !kind.is_custom());
    }

    /// The kind in exactly this version, or `None` if the cluster says that it has none.
    pub(crate) async fn find(&self, kind: &GroupKind, version: &str) -> Result<Option<Arc<Kind>>, Failure> {
        let known = self.served.lock().get(&(kind.clone(), version.to_owned())).cloned();
        match known {
            Some(known) => Ok(Some(known)),
            None => self.ask(kind, version).await,
        }
    }

    /// As `find`, but from the cluster and not from memory.
    pub(crate) async fn ask(&self, kind: &GroupKind, version: &str) -> Result<Option<Arc<Kind>>, Failure> {
        let gvk = GroupVersionKind::gvk(&kind.group, version, &kind.kind);
        let resources = resources(&self.client, &kind.group, version).await;
        let resources = resources
            .map_err(|error| Failure::request(&format!("discover {}", gvk.api_version()), &error))?;
        let found =
            resources.iter().find(|resource| resource.kind == kind.kind && !resource.name.contains('/'));
        let key = (kind.clone(), version.to_owned());
        if let Some(found) = found {
            let own = resources
                .iter()
                .filter_map(|resource| resource.name.split_once('/'))
                .filter(|pair| pair.0 == found.name);
            self.subresources.lock().insert(key.clone(), own.map(|it| it.1.to_owned()).collect());
        }
        let found = found.map(|resource| Arc::new(Kind::new(&gvk, &resource.name, resource.namespaced)));
        match &found {
            Some(found) => self.served.lock().insert(key, found.clone()),
            None => self.served.lock().remove(&key),
        };
        Ok(found)
    }

    /// The kind in `version`, or else in any other. `None` means that no such object can exist.
    pub(crate) async fn find_any(
        &self,
        kind: &GroupKind,
        version: &str,
    ) -> Result<Option<Arc<Kind>>, Failure> {
        let found = self.find(kind, version).await?;
        if found.is_some() || kind.group.is_empty() {
            return Ok(found);
        }
        for other in versions(&self.client, &kind.group).await?.iter().filter(|other| *other != version) {
            if let Some(found) = self.ask(kind, other).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

/// The resource of `group` that `is_it` picks, in `version`, or with `*` in the most preferred that has it.
pub async fn served(
    client: &Client,
    group: &str,
    version: &str,
    is_it: impl Fn(&ApiResource) -> bool,
) -> Result<Option<ApiResource>, Failure> {
    let failed = |error: &kube::Error| Failure::request(&format!("discover {group}"), error);
    let versions = match (group, version) {
        ("", "*") => vec!["v1".to_owned()],
        (_, "*") => versions(client, group).await?,
        _ => vec![version.to_owned()],
    };
    for version in versions {
        let resources = resources(client, group, &version).await.map_err(|error| failed(&error))?;
        let all = resources.iter().filter(|resource| !resource.name.contains('/')).map(|resource| {
            ApiResource::from_gvk_with_plural(
                &GroupVersionKind::gvk(group, &version, &resource.kind),
                &resource.name,
            )
        });
        if let Some(found) = all.into_iter().find(&is_it) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// `kind` in the first of `versions` that has it. It is `Stalled` if none has, and also while its CRD is being deleted: its
/// objects then vanish, though nobody has asked for that.
pub async fn lasting_kind(
    client: &Client,
    group: &str,
    versions: &[&str],
    kind: &str,
) -> Result<ApiResource, Failure> {
    let mut tried = Vec::new();
    for version in versions {
        let gvk = GroupVersionKind::gvk(group, version, kind);
        let all = resources(client, group, version).await;
        let all =
            all.map_err(|error| Failure::request(&format!("discover {}", gvk.api_version()), &error))?;
        if let Some(found) = all.iter().find(|it| it.kind == kind && !it.name.contains('/')) {
            // Only the verbs show that, unless sower may read the CRD.
            let has = |verb: &str| found.verbs.iter().any(|it| it == verb);
            return match has("deletecollection") && !has("create") && !has("patch") {
                true => Err(Failure(stalled!(CRDMissing, "the CRD of {kind} is being deleted"))),
                false => Ok(ApiResource::from_gvk_with_plural(&gvk, &found.name)),
            };
        }
        tried.push(gvk.api_version());
    }
    let fix = "install its CRD, or correct the name";
    Err(Failure(stalled!(CRDMissing, "the kind {kind} is not served in {}; {fix}", tried.join(" or "))))
}

/// The versions of a named group, the most preferred first.
async fn versions(client: &Client, group: &str) -> Result<Vec<String>, Failure> {
    let failed = |error: &kube::Error| Failure::request(&format!("discover {group}"), error);
    let request = http::Request::get(format!("/apis/{group}")).body(Vec::new());
    match client.request::<APIGroup>(request.map_err(|error| failed(&kube::Error::HttpError(error)))?).await {
        Ok(group) => Ok(group.versions.into_iter().map(|it| it.version).collect()),
        Err(error) if has_code(&error, 404) => Ok(Vec::new()),
        Err(error) => Err(failed(&error)),
    }
}

/// The resources of one version of a group, with their subresources.
async fn resources(client: &Client, group: &str, version: &str) -> kube::Result<Vec<APIResource>> {
    let listed = match group {
        "" => client.list_core_api_resources(version).await,
        _ => client.list_api_group_resources(&format!("{group}/{version}")).await,
    };
    match listed {
        Err(error) if has_code(&error, 404) => Ok(Vec::new()),
        listed => Ok(listed?.resources),
    }
}
