//! Asking a cluster whether it is there, which one it is, and what it is like.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::{Api, Client, ResourceExt, api::ListParams};
use sower_deliver::explain;
use sower_proto::{condition::Verdict, stalled};

use crate::protocol::Facts;

const DEADLINE: Duration = Duration::from_secs(10);

/// The version is not asked for if the cluster is the `known` one.
pub(crate) async fn probe(client: &Client, known: Option<Facts>) -> Result<Facts, Verdict> {
    let ask = async {
        // One after the other: until the first has connected, each would open a connection.
        let system = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await?;
        let id = system.uid().unwrap_or_default();
        match known.filter(|facts| facts.id == id) {
            Some(known) => Ok(known),
            None => Ok(Facts { id, version: client.apiserver_version().await?.git_version }),
        }
    };
    let cause = match tokio::time::timeout(DEADLINE, ask).await {
        Ok(Ok(facts)) => return Ok(facts),
        Ok(Err(kube::Error::Api(status))) if status.code == 401 => {
            let message = "the cluster refuses the kubeconfig's credentials; put working ones in its Secret, \
 or have the cluster admit the cloud identity that sower uses";
            return Err(stalled!(Unauthorized, "{message}"));
        }
        Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
            return Err(stalled!(Forbidden, "{}; give that account more rights", status.message));
        }
        Ok(Err(error)) => explain(&error),
        Err(_) => format!("no answer within {DEADLINE:?}"),
    };
    let fix = "check that it is up, and the server and certificate authority in its kubeconfig";
    Err(stalled!(Unreachable, "cannot reach the cluster: {cause}; {fix}"))
}

/// The platform and the region of one node. There may be none, or no right to list them.
pub(super) async fn node_facts(client: &Client) -> Option<[Option<String>; 2]> {
    let (nodes, one) = (Api::<Node>::all(client.clone()), ListParams::default().limit(1));
    let node = tokio::time::timeout(DEADLINE, nodes.list(&one)).await.ok()?.ok()?.items.pop()?;
    let provider = node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()?.split_once("://"));
    Some([
        provider.map(|(platform, _)| platform.to_owned()),
        node.labels().get("topology.kubernetes.io/region").cloned(),
    ])
}
