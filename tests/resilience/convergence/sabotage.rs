//! That each check of the walks can fail. The test breaks the rules in sower's place, through the same proxy.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::DeleteParams};
use serde_json::json;
use sower_deliver::connect::{Allowed, seed_client};

use super::{
    lane::Lane,
    scenario::{bystander, file},
    snapshot::Snapshot,
};
use crate::rig::{Fault, Rig, config_map, mentions};

#[tokio::test]
async fn a_wrong_delete_a_late_write_and_a_leftover_are_each_found() {
    let mut lane = Lane::start(Rig::idle().await, 0).await;
    let (ns, mut files) = (lane.rig.ns.clone(), bystander());
    files.extend([file("Seed", "a", &json!({"kubeconfig": {"secretName": "a"}, "namespace": ns}))]);
    lane.change_to(&files).await;
    lane.rig.hub.ready("Configuration", "bystander").await;
    lane.rig.seeds[0].holds("bystander", "").await;
    let is_settled = async |_: &Rig, it: &Snapshot| it.is_settled();
    lane.arrive(&is_settled).await;
    let clean = lane.arrive(&is_settled).await;

    // sower learns of the delete only when it starts anew.
    lane.proxy.begin(Fault::DelayWatch("configmaps"));
    let kubeconfig = lane.proxy.to(&lane.rig.seeds[0].cluster).await;
    let api =
        Api::<ConfigMap>::namespaced(seed_client(kubeconfig.as_bytes(), &Allowed::default()).unwrap(), &ns);
    api.delete("bystander", &DeleteParams::default()).await.unwrap();
    mentions(&lane.check_no_write_follows(true).await.unwrap_err(), &["PATCH", "/configmaps/bystander"]);
    assert_eq!(Vec::from_iter(&lane.deleted), [&format!("/api/v1/namespaces/{ns}/configmaps/bystander")]);
    lane.proxy.end();

    let repaired = lane.arrive(&async |_, it| it.equals(&clean)).await;
    mentions(&repaired.has_kept(&clean, clean.ids()).unwrap_err(), &["a ConfigMap bystander"]);
    lane.rig.seeds[0].apply(&config_map("left", "")).await;
    mentions(&lane.arrive(&is_settled).await.equals(&clean).unwrap_err(), &["a ConfigMap left"]);
}
