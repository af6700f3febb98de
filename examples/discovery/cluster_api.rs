//! Cluster API keeps the kubeconfig of the Cluster `NAME` in the Secret `NAME-kubeconfig` beside it.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};
use sower::proto::ObjectMeta;

use crate::seeds::{Access, Origin};

/// It is on each Secret that Cluster API makes for a Cluster.
pub(crate) const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const SUFFIX: &str = "-kubeconfig";

/// Only the metadata of a Cluster is used.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "cluster.x-k8s.io", version = "v1beta2", kind = "Cluster", namespaced, schema = "disabled")]
pub(crate) struct ClusterSpec {}

/// The key of the Cluster whose kubeconfig `secret` is.
pub(crate) fn key_of(secret: &ObjectMeta) -> Option<String> {
    Some(format!("{}/{}", secret.namespace.as_ref()?, secret.name.as_ref()?.strip_suffix(SUFFIX)?))
}

impl Origin for Cluster {
    const NAME: &str = "cluster-api";

    fn is_cluster(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
    }

    async fn access(&self, hub: &Client) -> anyhow::Result<Option<Access>> {
        let secrets = Api::<Secret>::namespaced(hub.clone(), &self.namespace().unwrap_or_default());
        let secret = secrets.get_opt(&(self.name_any() + SUFFIX)).await?;
        Ok(secret.and_then(|secret| secret.data?.remove("value")).map(|bytes| Access::Kubeconfig(bytes.0)))
    }
}
