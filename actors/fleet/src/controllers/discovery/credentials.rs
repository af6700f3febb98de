//! Gets a cluster's kubeconfig from the system that knows it, and keeps it in a Secret in sower's namespace.

use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PostParams},
};
use serde::Deserialize;
use serde_json::json;
use sower_deliver::{already_exists, explain, is_outdated, without_values};
use sower_plan::discovery::{Access, Cluster, Discovered};
use sower_proto::{
    Inventory, KubeconfigRef, MetaExt, OwnerReference, Time,
    condition::Verdict,
    names::{self, DISCOVERED_ANNOTATION},
    ready, stalled,
};

use super::watches::refused;
use crate::hub::{Hub, Requeue, by_sower, posted_by_sower};

/// How long Gardener is asked to make a certificate last. It is renewed halfway.
const LIFETIME: Duration = Duration::from_hours(1);
const SOONEST_RENEWAL: Duration = Duration::from_secs(2);
const RENEW_ANNOTATION: &str = "sower.dev/renew-at";

pub(super) struct Credentials {
    pub(super) kubeconfig: Vec<u8>,
    pub(super) renew_at: Option<Timestamp>,
}

fn data_key() -> String {
    KubeconfigRef::default().key
}

/// The Secret of one discovered Seed, as it is now.
pub(super) struct Stored<'a> {
    hub: &'a Hub,
    api: Api<Secret>,
    name: String,
    live: Option<Secret>,
}

/// `None` for a cluster that needs none. An error that is `Ready` says what is waited for.
pub(super) async fn fetch(
    hub: &Hub,
    resource: &ApiResource,
    cluster: &Cluster,
) -> Result<Option<Credentials>, Verdict> {
    let (namespace, name) = cluster.key.split_once('/').unwrap_or_default();
    let kubeconfig = match &cluster.access {
        Access::Hub | Access::Agent => return Ok(None),
        Access::Faulty(why) => return Err(stalled!(InvalidCluster, "{why}")),
        Access::Kubeconfig(text) => text.clone().into_bytes(),
        Access::OnRequest => {
            return request(&Api::namespaced_with(hub.client.clone(), namespace, resource), name)
                .await
                .map(Some);
        }
        Access::InSecret(secret) => {
            let found = Api::<Secret>::namespaced(hub.client.clone(), namespace).get_opt(secret).await;
            let found = found
                .map_err(|error| refused(Inventory::ClusterApi, &format!("read Secret {secret}"), &error))?;
            let value = found.and_then(|it| it.data?.remove("value"));
            value.ok_or_else(|| ready!(Pending, "there is no Secret {secret} with the key value"))?.0
        }
    };
    Ok(Some(Credentials { kubeconfig, renew_at: None }))
}

async fn request(shoots: &Api<DynamicObject>, name: &str) -> Result<Credentials, Verdict> {
    #[derive(Deserialize)]
    struct Answer {
        status: Issued,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Issued {
        kubeconfig: ByteString,
        expiration_timestamp: Time,
    }
    let body = json!({
        "apiVersion": "authentication.gardener.cloud/v1alpha1",
        "kind": "AdminKubeconfigRequest",
        "spec": {"expirationSeconds": LIFETIME.as_secs()},
    });
    let request = kube::core::Request::new(shoots.resource_url())
        .create_subresource("adminkubeconfig", name, &PostParams::default(), body.to_string().into_bytes())
        .map_err(kube::Error::BuildRequest);
    // As text, since kube would log an answer that it cannot read.
    let text = async { shoots.clone().into_client().request_text(request?).await }.await;
    let text = text.map_err(|error| refused(Inventory::Gardener, "request its kubeconfig", &error))?;
    let Answer { status } = serde_json::from_str(&text)
        .map_err(|_| stalled!(InvalidCluster, "Gardener's answer has no kubeconfig"))?;
    let now = Timestamp::now();
    let left = Duration::try_from(now.duration_until(status.expiration_timestamp.0)).unwrap_or_default();
    Ok(Credentials {
        kubeconfig: status.kubeconfig.0,
        renew_at: Some(now + (left / 2).clamp(SOONEST_RENEWAL, LIFETIME)),
    })
}

impl<'a> Stored<'a> {
    pub(super) async fn read(hub: &'a Hub, seed: &str) -> anyhow::Result<Self> {
        let (api, name) =
            (Api::<Secret>::namespaced(hub.client.clone(), &hub.namespace), Discovered::secret_name(seed));
        let live = api
            .get_opt(&name)
            .await
            .map_err(|error| anyhow!("cannot read Secret {name}: {}", explain(&error)))?;
        anyhow::ensure!(
            live.iter().all(|it| names::is_set(&it.metadata, DISCOVERED_ANNOTATION)),
            "Secret {}/{name} is someone else's, and is left alone; delete it",
            hub.namespace
        );
        Ok(Self { hub, api, name, live })
    }

    /// Short-lived credentials, unless they are due for renewal.
    pub(super) fn unexpired(&self) -> Option<Credentials> {
        let live = self.live.as_ref()?;
        let renew_at =
            live.annotations().get(RENEW_ANNOTATION)?.parse().ok().filter(|at| *at > Timestamp::now())?;
        Some(Credentials {
            kubeconfig: live.data.as_ref()?.get(&data_key())?.0.clone(),
            renew_at: Some(renew_at),
        })
    }

    /// That of an earlier Seed of this name may still be on its way out.
    pub(super) fn is_going(&self) -> bool {
        self.live.iter().any(|it| it.metadata.is_deleting())
    }

    /// Has it hold `credentials`, and go with `owner`.
    pub(super) async fn keep(
        &mut self,
        credentials: &Credentials,
        owner: &impl Resource<DynamicType = ()>,
    ) -> anyhow::Result<()> {
        let owners: Vec<OwnerReference> = owner.owner_ref(&()).into_iter().collect();
        let mut wanted = self.live.clone().unwrap_or_default();
        (wanted.metadata.name, wanted.metadata.owner_references) = (Some(self.name.clone()), Some(owners));
        wanted.annotations_mut().insert(DISCOVERED_ANNOTATION.to_owned(), "true".to_owned());
        wanted
            .annotations_mut()
            .extend(credentials.renew_at.map(|at| (RENEW_ANNOTATION.to_owned(), at.to_string())));
        wanted.data.get_or_insert_default().insert(data_key(), ByteString(credentials.kubeconfig.clone()));
        let written = match &self.live {
            Some(live) if *live == wanted => return Ok(()),
            Some(live) => {
                let of = &wanted.metadata;
                let metadata = json!({"uid": live.uid(), "annotations": of.annotations, "ownerReferences": of.owner_references});
                let patch = Patch::Merge(json!({"metadata": metadata, "data": wanted.data}));
                self.api.patch(&self.name, &by_sower(), &patch).await
            }
            None => self.api.create(&posted_by_sower(), &wanted).await,
        };
        let written = written.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 404 => Requeue::Conflict.into(),
            _ if is_outdated(&error) || already_exists(&error) => Requeue::Conflict.into(),
            error => anyhow!("cannot write Secret {}: {}", self.name, explain(&without_values(error))),
        })?;
        self.hub
            .cache
            .catch_up(&ApiResource::erase::<Secret>(&()), written.resource_version().as_deref())
            .await;
        self.live = Some(written);
        Ok(())
    }
}
