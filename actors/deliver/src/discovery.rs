//! Which kinds a cluster serves.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::{
    Client,
    api::{ApiResource, GroupVersionKind},
};
use parking_lot::Mutex;

use crate::{Failure, GroupKind, failure::has_code};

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

    /// A kind that is known without asking.
    pub fn new(gvk: &GroupVersionKind, plural: &str, namespaced: bool) -> Self {
        Self { resource: ApiResource::from_gvk_with_plural(gvk, plural), namespaced }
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
}

impl Discovery {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, served: Mutex::default() }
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
        let listed = match &*kind.group {
            "" => self.client.list_core_api_resources(version).await,
            _ => self.client.list_api_group_resources(&gvk.api_version()).await,
        };
        let resources = match listed {
            Ok(list) => list.resources,
            Err(error) if has_code(&error, 404) => Vec::new(),
            Err(error) => return Err(Failure::request(&format!("discover {}", gvk.api_version()), &error)),
        };
        let found = resources.iter().find(|it| it.kind == kind.kind && !it.name.contains('/'));
        let found = found.map(|it| Arc::new(Kind::new(&gvk, &it.name, it.namespaced)));
        let key = (kind.clone(), version.to_owned());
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
        let failed = |error: &kube::Error| Failure::request(&format!("discover {}", kind.group), error);
        let request = http::Request::get(format!("/apis/{}", kind.group)).body(Vec::new());
        let request = request.map_err(|error| failed(&kube::Error::HttpError(error)))?;
        let group: APIGroup = match self.client.request(request).await {
            Ok(group) => group,
            Err(error) if has_code(&error, 404) => return Ok(None),
            Err(error) => return Err(failed(&error)),
        };
        for other in group.versions.iter().filter(|other| other.version != version) {
            if let Some(found) = self.ask(kind, &other.version).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
