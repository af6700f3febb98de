//! The route that a Watcher asks for. No I/O.

use std::collections::BTreeSet;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use sower_proto::{GatewayKind, ServiceInfo, Watcher, condition::Verdict, stalled};

/// On a route: its Watcher's UID.
pub(super) const LABEL: &str = "sower.dev/watcher";

/// The API group of a sort of gateway, and the kind of its routes.
pub(super) fn api(kind: GatewayKind) -> (&'static str, &'static str) {
    match kind {
        GatewayKind::Istio => ("networking.istio.io", "VirtualService"),
        GatewayKind::GatewayApi => ("gateway.networking.k8s.io", "HTTPRoute"),
    }
}

/// The spec of the route from `gateways` to `service`.
pub(super) fn spec(
    watcher: &Watcher,
    kind: GatewayKind,
    service: &ServiceInfo,
    gateways: &[DynamicObject],
) -> Result<Value, Verdict> {
    if gateways.is_empty() {
        return Err(stalled!(
            GatewayMissing,
            "no Gateway matches gateway.selector; label one, or correct it"
        ));
    }
    let paths = ["v1", "v2"].map(|version| format!("/{version}/{}/event", watcher.spec.manager));
    let place = |object: &DynamicObject| (object.namespace().unwrap_or_default(), object.name_any());
    let places: BTreeSet<_> = gateways.iter().map(place).collect();
    if kind == GatewayKind::GatewayApi {
        return Ok(json!({
            "parentRefs": places.iter().map(|(namespace, name)| json!({"namespace": namespace, "name": name})).collect::<Value>(),
            "rules": [{
                "matches": paths.map(|path| json!({"path": {"type": "PathPrefix", "value": path}})),
                "backendRefs": [{"name": service.name, "port": service.port}],
            }],
        }));
    }
    let mut hosts = BTreeSet::new();
    for gateway in gateways {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let own: Vec<_> =
            list(&gateway.data["spec"]["servers"]).iter().flat_map(|server| list(&server["hosts"])).collect();
        if own.is_empty() {
            let (namespace, name) = place(gateway);
            return Err(stalled!(GatewayWithoutHosts, "Gateway {namespace}/{name} has no server with hosts"));
        }
        // A gateway may write `NAMESPACE/HOST`, which a VirtualService may not.
        hosts.extend(own.iter().filter_map(|host| host.as_str()?.rsplit('/').next().map(str::to_owned)));
    }
    let host = format!("{}.{}.svc.cluster.local", service.name, service.namespace);
    Ok(json!({
        "gateways": places.iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect::<Value>(),
        "hosts": hosts,
        "http": [{
            "name": watcher.name_any(),
            "match": paths.map(|path| json!({"uri": {"prefix": path}})),
            "route": [{"destination": {"host": host, "port": {"number": service.port}}}],
        }],
    }))
}

/// Whether `live` is `wanted`, but for the fields that a server adds as defaults.
pub(super) fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => {
            wanted.iter().all(|(key, expected)| live.get(key).is_some_and(|live| covers(live, expected)))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live.iter().zip(wanted).all(|(live, expected)| covers(live, expected))
        }
        _ => live == wanted,
    }
}
