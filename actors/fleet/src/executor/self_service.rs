//! Keeps the copy of a ModuleSet, and a catalog of its templates, in the seed's sower namespace.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, CustomResourceExt, Resource, ResourceExt,
    api::{DeleteParams, GroupVersionKind, ListParams, ObjectList, Preconditions},
    core::{Request, request},
};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::json;
use sower_deliver::{Cluster, Failure, Kind, ObjectId, explain, lost_race};
use sower_proto::{
    ModuleSet, ModuleSetSpec, ModuleTemplate, ObjectMeta, Reported, names::COPY_LABEL, reconciling, stalled,
};
use sower_runtime::Decoded;

use super::watches::SeedWatches;
use crate::hub::{install_crd, posted_by_sower};

const COPY: &str = "default";

pub(super) struct SelfService<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) watches: &'a SeedWatches,
}

/// The spec that `copy` should have. Its `seedName` cannot change, so a renamed Seed's has the old name.
pub(crate) fn shown(set: &ModuleSet, copy: &ModuleSet) -> ModuleSetSpec {
    ModuleSetSpec {
        choice: copy.spec.choice.clone(),
        seed_name: copy.spec.seed_name.clone(),
        ..set.spec.clone()
    }
}

impl SelfService<'_> {
    /// Makes the copy, or puts right all of it but the choice.
    pub(super) async fn copy(&self, set: &ModuleSet) -> Result<ModuleSet, Failure> {
        self.install_crds().await?;
        self.follow::<ModuleSet>(COPY).await;
        let choice = set.choice().unwrap_or(&set.spec.choice).clone();
        let listed = self.list::<ModuleSet>().await.map_err(|error| failed(&error))?;
        let live = listed.into_iter().find(|object| object.name_any() == COPY).map(|it| it.0).transpose();
        let live = live.map_err(|bad| {
            problem(&format!("its copy cannot be read ({}); correct it, or delete it", bad.error))
        })?;
        let mut copy = live
            .clone()
            .unwrap_or_else(|| ModuleSet::new(COPY, ModuleSetSpec { choice, ..set.spec.clone() }));
        copy.spec = shown(set, &copy);
        copy.labels_mut().insert(COPY_LABEL.to_owned(), set.uid().unwrap_or_default());
        copy.labels_mut().insert(self.cluster.label().to_owned(), "true".to_owned());
        if live.as_ref() == Some(&copy) { Ok(copy) } else { self.write(&copy).await }
    }

    pub(super) async fn write_status(&self, copy: &ModuleSet) -> Result<ModuleSet, Failure> {
        let request = self.path::<ModuleSet>().replace_subresource(
            "status",
            COPY,
            &posted_by_sower(),
            json!(copy).to_string().into(),
        );
        self.send(request).await.map_err(|error| failed(&error))
    }

    pub(super) async fn stock(&self, catalog: Vec<ModuleTemplate>) -> Result<(), Failure> {
        let listed = self.list::<ModuleTemplate>().await.map_err(|error| failed(&error))?;
        let mut live: BTreeMap<_, _> = listed.into_iter().map(|object| (object.name_any(), object)).collect();
        let names: Vec<_> = catalog.iter().map(ResourceExt::name_any).collect();
        self.watches
            .retain_for_seed(&|id| id.kind.kind != ModuleTemplate::kind(&()) || names.contains(&id.name));
        for mut wanted in catalog {
            self.follow::<ModuleTemplate>(&wanted.name_any()).await;
            wanted.labels_mut().insert(self.cluster.label().to_owned(), "true".to_owned());
            let present = live.remove(&wanted.name_any());
            let is_labelled = |template: &ModuleTemplate| {
                wanted.labels().iter().all(|(key, value)| template.labels().get(key) == Some(value))
            };
            match present.as_ref().map(|it| it.0.as_ref().ok()) {
                Some(Some(present)) if present.spec == wanted.spec && is_labelled(present) => continue,
                // The module cannot be changed in place.
                Some(Some(present)) if present.spec.module != wanted.spec.module => {
                    self.remove::<ModuleTemplate>(&present.metadata).await?;
                }
                _ => wanted.metadata.resource_version = present.and_then(|it| it.resource_version()),
            }
            self.write(&wanted).await?;
        }
        for left in live.values().filter(|object| object.labels().contains_key(COPY_LABEL)) {
            self.remove::<ModuleTemplate>(left.meta()).await?;
        }
        Ok(())
    }

    pub(super) async fn close(&self) -> Result<(), Failure> {
        self.watches.retain_for_seed(&|id| id.namespace.is_empty());
        self.remove_all::<ModuleTemplate>().await?;
        self.remove_all::<ModuleSet>().await
    }

    /// On a seed these two kinds are namespaced, so that its owner needs rights in one namespace only.
    async fn install_crds(&self) -> Result<(), Failure> {
        let api = Api::<CustomResourceDefinition>::all(self.cluster.client().clone());
        let names = [ModuleSet::crd_name(), ModuleTemplate::crd_name()];
        for mut crd in sower_proto::crds().into_iter().filter(|crd| names.contains(&&*crd.name_any())) {
            let live = api.get_opt(&crd.name_any()).await.map_err(|error| failed(&error))?;
            if live.is_some_and(|live| live.spec.scope == "Cluster") {
                return Err(problem(
                    "the cluster is a hub itself; turn selfService off, and edit the ModuleSet",
                ));
            }
            "Namespaced".clone_into(&mut crd.spec.scope);
            sower_proto::stamp_schema(&mut crd);
            install_crd(&api, &crd).await.map_err(|error| problem(&format!("{error:#}")))?;
        }
        Ok(())
    }

    async fn remove_all<K: Reported + Clone + DeserializeOwned>(&self) -> Result<(), Failure> {
        let listed = match self.list::<K>().await {
            // There is no such kind, or only a hub's, or sower has never had the right to make a copy.
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => return Ok(()),
            listed => listed.map_err(|error| failed(&error))?,
        };
        for copy in listed
            .iter()
            .filter(|object| object.namespace().is_some() && object.labels().contains_key(COPY_LABEL))
        {
            self.remove::<K>(copy.meta()).await?;
        }
        Ok(())
    }

    async fn remove<K: Reported>(&self, object: &ObjectMeta) -> Result<(), Failure> {
        let same = DeleteParams::default()
            .preconditions(Preconditions { uid: object.uid.clone(), resource_version: None });
        match self
            .send::<IgnoredAny>(self.path::<K>().delete(object.name.as_deref().unwrap_or_default(), &same))
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop).map_err(|error| failed(&error)),
        }
    }

    /// Replaces `object` if it has a version, and creates it if not.
    async fn write<K: Reported + DeserializeOwned + Serialize>(&self, object: &K) -> Result<K, Failure> {
        let (path, body) = (self.path::<K>(), json!(object).to_string().into_bytes());
        let request = match object.meta().resource_version {
            Some(_) => path.replace(&object.name_any(), &posted_by_sower(), body),
            None => path.create(&posted_by_sower(), body),
        };
        self.send(request).await.map_err(|error| failed(&error))
    }

    async fn follow<K: Reported>(&self, name: &str) {
        let gvk = GroupVersionKind::gvk(&K::group(&()), &K::version(&()), &K::kind(&()));
        let kind = Kind::new(&gvk, &K::plural(&()), true);
        let id = ObjectId {
            kind: kind.group_kind(),
            namespace: self.cluster.namespace().to_owned(),
            name: name.to_owned(),
        };
        self.watches.follow_for_seed((kind, id)).await;
    }

    async fn list<K: Reported + Clone + DeserializeOwned>(&self) -> kube::Result<Vec<Decoded<K>>> {
        Ok(self.send::<ObjectList<Decoded<K>>>(self.path::<K>().list(&ListParams::default())).await?.items)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> kube::Result<T> {
        self.cluster.client().request(request.map_err(kube::Error::BuildRequest)?).await
    }

    /// kube's typed client knows these kinds only as the hub has them, without a namespace.
    fn path<K: Reported>(&self) -> Request {
        Request::new(K::url_path(&(), Some(self.cluster.namespace())))
    }
}

fn failed(error: &kube::Error) -> Failure {
    match lost_race(error) {
        true => Failure(reconciling!(Pending, "the ModuleSet's copy has just changed")),
        false => problem(&explain(error)),
    }
}

fn problem(why: &str) -> Failure {
    Failure(stalled!(SelfServiceFailed, "{why}").about("self-service"))
}
