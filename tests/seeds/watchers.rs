//! The route of a Watcher.

use serde_json::{Value, json};
use sower_deliver::yaml;

use crate::rig::{Rig, mentions, succeeded, widget_crd};

/// Only the names of these kinds matter here, not their schemas.
async fn define(rig: &Rig, group: &str, kinds: [&str; 2]) {
    for kind in kinds {
        let (mut crd, plural) =
            (json!(yaml::objects(&widget_crd("")).unwrap()[0]), kind.to_lowercase() + "s");
        let name = format!("{plural}.{group}");
        crd["metadata"] = json!({"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved"}});
        (crd["spec"]["group"], crd["spec"]["names"]) =
            (group.into(), json!({"kind": kind, "plural": plural}));
        rig.hub.apply(&crd.to_string()).await;
        succeeded(rig.hub.kubectl(&["wait", "--for=condition=Established", "crd", &name], "").await);
    }
}

async fn gateway(rig: &Rig, group: &str, spec: Value) {
    let metadata = json!({"name": "edge", "labels": {"for": "events"}});
    let gateway =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Gateway", "metadata": metadata, "spec": spec});
    succeeded(rig.hub.kubectl(&["apply", "-f", "-"], &gateway.to_string()).await);
}

#[tokio::test]
async fn a_watcher_owns_its_route_and_says_what_is_missing_for_it() {
    let mut rig = Rig::with_seeds(0).await;
    rig.grant(&["gateways"]).await;
    let (ns, istio, standard) = (rig.ns.clone(), "networking.istio.io", "gateway.networking.k8s.io");
    let spec = |kind| {
        json!({
            "resourceToWatch": {"group": "sower.dev", "version": "*", "resource": "modulesets"},
            "serviceInfo": {"name": "sower", "namespace": ns, "port": 8082},
            "gateway": {"kind": kind, "selector": {"matchLabels": {"for": "events"}}},
        })
    };
    rig.hub.put("Watcher", "sets", spec("Istio")).await;
    mentions(&rig.hub.stalled("Watcher", "sets", "CRDMissing").await, &[istio]);
    define(&rig, istio, ["VirtualService", "Gateway"]).await;
    define(&rig, standard, ["HTTPRoute", "Gateway"]).await;
    rig.hub.stalled("Watcher", "sets", "GatewayMissing").await;
    gateway(&rig, istio, json!({"servers": []})).await;
    rig.hub.stalled("Watcher", "sets", "GatewayWithoutHosts").await;
    gateway(&rig, istio, json!({"servers": [{"hosts": ["./events.example.com"]}]})).await;
    rig.hub.ready("Watcher", "sets").await;
    let route = rig.hub.get("VirtualService", "sets").await["spec"].take();
    assert_eq!(
        [&route["hosts"], &route["gateways"]],
        [&json!(["events.example.com"]), &json!([format!("{ns}/edge")])]
    );
    mentions(
        &route["http"].to_string(),
        &["/v1/sower/event", "/v2/sower/event", &format!("sower.{ns}.svc.cluster.local"), "8082"],
    );
    rig.hub.patch("VirtualService", "sets", json!({"spec": {"hosts": ["other"]}})).await;
    rig.hub.shows("VirtualService", "sets", "/spec", route).await;
    rig.assert_at_rest(&[]).await;

    // Someone's own route of that name is neither taken nor deleted.
    gateway(&rig, standard, json!({})).await;
    rig.hub
        .apply(&format!(
            "{{apiVersion: {standard}/v1, kind: HTTPRoute, metadata: {{name: sets}}, spec: {{}}}}"
        ))
        .await;
    rig.hub.put("Watcher", "sets", spec("GatewayAPI")).await;
    rig.hub.stalled("Watcher", "sets", "ObjectExists").await;
    assert_eq!(rig.hub.deletes(), [""; 0]);
    rig.hub.delete("HTTPRoute", "sets").await;
    rig.hub
        .shows("HTTPRoute", "sets", "/spec/rules/0/backendRefs", json!([{"name": "sower", "port": 8082}]))
        .await;
    rig.hub.gone("VirtualService", "sets").await;
    rig.hub.delete("Watcher", "sets").await;
    rig.hub.gone("Watcher", "sets").await;
    assert_eq!(rig.hub.find("HTTPRoute", "sets").await, None);
}
