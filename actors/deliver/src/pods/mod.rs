//! Asks the pods of a workload why it is not healthy. Its own status only counts them.

mod status;

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
    core::Selector,
};

use crate::{
    GroupKind,
    health::{Health, health},
    object::{DEPLOYMENT, POD},
};

/// Pods beyond so many of one workload are not looked at.
const MOST_PODS: u32 = 500;

/// What keeps a Deployment from being healthy, with its pods' own reason. `None` if it is healthy.
pub async fn why_unhealthy(client: &Client, deployment: &DynamicObject) -> Option<String> {
    let kind = GroupKind::new(DEPLOYMENT);
    let (Health::Progressing(why) | Health::Warning(why) | Health::Failed(why)) =
        health(&kind, deployment.metadata.generation, &deployment.data)
    else {
        return None;
    };
    Some(with_reason(why, reason(client, &kind, deployment, false).await))
}

pub(crate) fn with_reason(why: String, reason: Option<String>) -> String {
    match reason {
        Some(reason) => format!("{why}; {reason}"),
        None => why,
    }
}

/// What is wrong with the pods of `workload`, if they can be read and say so. With `withholds`, it quotes nothing.
pub(crate) async fn reason(
    client: &Client,
    kind: &GroupKind,
    workload: &DynamicObject,
    withholds: bool,
) -> Option<String> {
    if kind.pair() == POD {
        return Some(
            status::trouble(&workload.clone().try_parse().ok()?, Timestamp::now())?.describe(withholds),
        );
    }
    if let Some(refusal) = status::refusal(&workload.data) {
        return Some(refusal.describe(withholds));
    }
    let selector: LabelSelector = serde_json::from_value(workload.data["spec"]["selector"].clone()).ok()?;
    let params = ListParams::default().labels_from(&Selector::try_from(selector).ok()?).limit(MOST_PODS);
    let pods = Api::<Pod>::namespaced(client.clone(), workload.metadata.namespace.as_deref()?);
    let mut pods = pods.list(&params).await.ok()?.items;
    // The pods of hooks and tests often have the same labels.
    let controller = if kind.pair() == DEPLOYMENT { "ReplicaSet" } else { &kind.kind };
    pods.retain(|pod| pod.metadata.owner_references.iter().flatten().any(|owner| owner.kind == controller));
    let (pod, trouble) = status::newest_trouble(&pods, Timestamp::now())?;
    Some(format!("pod {pod}: {}", trouble.describe(withholds)))
}
