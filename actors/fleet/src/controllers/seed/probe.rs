//! Asking a cluster whether it is there, which one it is, and what it is like.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::{Api, Client, ResourceExt, api::ListParams};
use sower_deliver::explain;
use sower_proto::{Seed, condition::Verdict, stalled};

const DEADLINE: Duration = Duration::from_secs(10);
/// A seed says these of itself, and must not be able to swell its status.
const LONGEST_CLAIM: usize = 63;

/// What a cluster says of itself.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Facts {
    /// The UID of kube-system, which lasts as long as the cluster.
    pub(super) id: String,
    pub(super) version: String,
}

/// The version is not asked for if the cluster is the `known` one.
pub(super) async fn probe(client: &Client, known: Option<Facts>) -> Result<Facts, Verdict> {
    let ask = async {
        // One after the other: until the first has connected, each would open a connection.
        let system = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await?;
        let id = short(&system.uid().unwrap_or_default());
        match known.filter(|facts| facts.id == id) {
            Some(known) => Ok(known),
            None => Ok(Facts { id, version: short(&client.apiserver_version().await?.git_version) }),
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

/// The platform and region of one node. There may be none, or no right to list them.
pub(super) async fn node_claims(client: &Client) -> Vec<(&'static str, String)> {
    let listed = tokio::time::timeout(
        DEADLINE,
        Api::<Node>::all(client.clone()).list(&ListParams::default().limit(1)),
    )
    .await;
    let Some(node) = listed.ok().and_then(Result::ok).and_then(|mut nodes| nodes.items.pop()) else {
        return Vec::new();
    };
    let provider = node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()?.split_once("://"));
    let region = node.labels().get("topology.kubernetes.io/region").map(String::as_str);
    let found = [("platform", provider.map(|(platform, _)| platform)), ("region", region)];
    found.into_iter().filter_map(|(key, value)| Some((key, short(value?)))).collect()
}

/// The claims for the status of `seed`. One that was discovered on this cluster before stays until it is
/// discovered anew, since a change of claims changes releases.
pub(super) fn claims(seed: &Seed, found: Option<(&Facts, &[(&str, String)])>) -> BTreeMap<String, String> {
    let mut claims = seed.status.as_ref().map(|status| status.claims.clone()).unwrap_or_default();
    let same_cluster = found.is_none_or(|(facts, _)| seed.cluster_id() == Some(&facts.id));
    claims.retain(|key, _| key.starts_with(Seed::DISCOVERED) && key != Seed::HOSTED_ON && same_cluster);
    claims.extend(seed.spec.hosted_on.clone().map(|host| (Seed::HOSTED_ON.to_owned(), host)));
    if let Some((facts, of_nodes)) = found {
        let own = [("cluster-id", facts.id.clone()), ("kubernetes-version", facts.version.clone())];
        claims.extend(
            own.iter()
                .chain(of_nodes)
                .map(|(key, value)| (format!("{}{key}", Seed::DISCOVERED), value.clone())),
        );
    }
    claims.extend(seed.spec.claims.clone());
    claims
}

fn short(text: &str) -> String {
    text.chars().take(LONGEST_CLAIM).collect()
}
