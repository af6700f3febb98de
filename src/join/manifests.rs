//! The objects that run an agent as a pod. No I/O.

use serde_json::{Value, json};
use sower_proto::{
    agent::{self, AGENT, AGENT_LABEL, JoinFile, hash},
    names::KEEP_ANNOTATION,
};

const JOIN_SECRET: &str = "sower-agent-join";
const JOIN_KEY: &str = "join.json";
const SOWER_NS: &str = "${seed.namespace}";
const RBAC: &str = "rbac.authorization.k8s.io";

/// All that a cluster needs to join. `sower_ns` is sower's namespace there, which the agent makes itself.
pub(super) fn to_join(file: &JoinFile, sower_ns: &str, image: &str) -> Vec<Value> {
    let namespace = &*agent::namespace(sower_ns);
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": JOIN_SECRET, "namespace": namespace},
        "stringData": {JOIN_KEY: json!(file).to_string()},
    });
    // Seeds that share a cluster each have a binding of their own.
    let binding = json!({
        "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": namespace},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": AGENT, "namespace": namespace}],
    });
    let mut deployment = deployment(sower_ns, image);
    deployment["metadata"]["namespace"] = namespace.into();
    // The file is read at the start, so a new token needs a new pod.
    deployment["spec"]["template"]["metadata"]["annotations"] =
        json!({"sower.dev/token": hash(file.token.as_bytes())[..20]});
    vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": AGENT, "namespace": namespace}}),
        binding,
        secret,
        deployment,
    ]
}

/// A Package that takes each agent's Deployment over and gives it `image`, and a Configuration for the seeds that have one.
pub(crate) fn to_upgrade(image: &str) -> anyhow::Result<[Value; 2]> {
    let mut deployment = deployment(SOWER_NS, image);
    // An agent that had removed itself could report nothing more.
    deployment["metadata"]["annotations"] = json!({KEEP_ANNOTATION: "true"});
    let object = |kind, spec| json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": AGENT}, "spec": spec});
    let package = json!({
        "source": {"manifests": serde_saphyr::to_string(&deployment)?},
        "adopt": "Always",
        "rollout": {"waves": [{"maxConcurrent": "10%"}]},
    });
    let everywhere = json!({"seedSelector": {"matchLabels": {AGENT_LABEL: "true"}}, "components": [{"package": AGENT, "namespace": agent::namespace(SOWER_NS)}]});
    Ok([object("Package", package), object("Configuration", everywhere)])
}

/// A new pod must be ready before the old one ends, and is so only once the hub would take it.
fn deployment(sower_ns: &str, image: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": AGENT});
    let container = json!({
        "name": "agent",
        "image": image,
        "command": ["sower", "agent", format!("--join-file=/etc/sower/{JOIN_KEY}"), "--http=:8080"],
        "env": [{"name": "SOWER_NAMESPACE", "value": sower_ns}],
        "envFrom": [{"secretRef": {"name": "sower-agent-env", "optional": true}}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8080}, "periodSeconds": 2},
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "join", "mountPath": "/etc/sower", "readOnly": true}, {"name": "tmp", "mountPath": "/tmp"}],
    });
    // By default it would stay on a dead node for five minutes.
    let briefly = |taint| json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 20});
    let pod = json!({
        "tolerations": [briefly("not-ready"), briefly("unreachable")],
        "serviceAccountName": AGENT,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "join", "secret": {"secretName": JOIN_SECRET, "optional": true}}, {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "768Mi"}}],
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": AGENT},
        "spec": {
            "replicas": 1,
            "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}
