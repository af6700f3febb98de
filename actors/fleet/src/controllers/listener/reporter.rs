//! The objects that run `sower watch` on a seed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rcgen::ExtendedKeyUsagePurpose::ClientAuth;
use serde_json::{Value, json};
use sower_deliver::{Failure, yaml};
use sower_proto::{
    ConditionReason, InstallationSpec,
    condition::Verdict,
    push::{REPORTER, REPORTER_KEY, Reporter},
};

use super::endpoint::Endpoint;

/// The objects, with a new certificate, and when that is due.
pub(crate) fn render(
    endpoint: Option<&Endpoint>,
    reporter: &Reporter,
    spec: &InstallationSpec,
) -> Result<(Vec<yaml::Object>, Timestamp), Failure> {
    let stalled = |reason, why: String| Failure(Verdict::stalled(reason, why));
    let (tls, listen) = endpoint
        .and_then(|endpoint| Some((endpoint.tls.lock().clone()?, &endpoint.listen)))
        .ok_or_else(|| {
            stalled(
                ConditionReason::NoListener,
                "its certificate is due, but sower runs without --listen".into(),
            )
        })?;
    let issued = tls.authority.issue(&spec.seed_name, Vec::new(), &[ClientAuth]);
    let issued = issued.map_err(|error| {
        stalled(ConditionReason::IssueFailed, format!("cannot issue its certificate: {error}"))
    })?;
    let credentials =
        json!({"tls.crt": issued.certificate, "tls.key": issued.key, "ca.crt": tls.authority.trusted});
    let objects =
        objects(reporter, &spec.namespace, &credentials).into_iter().filter_map(|it| it.as_object().cloned());
    Ok((objects.collect(), Timestamp::now() + listen.certificate_lifetime * 2 / 3))
}

fn objects(reporter: &Reporter, namespace: &str, credentials: &Value) -> Vec<Value> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    // Seeds that share a cluster each have a ClusterRole of their own.
    let wide = format!("{REPORTER}-{namespace}");
    let object = |api_version: &str, kind: &str, name: &str, mut rest: Value| {
        (rest["apiVersion"], rest["kind"], rest["metadata"]) =
            (api_version.into(), kind.into(), json!({"name": name}));
        rest
    };
    let rights = |kind: &str, name: &str, rules: Value| {
        let subject = json!({"kind": "ServiceAccount", "name": REPORTER, "namespace": namespace});
        let binding =
            json!({"roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject]});
        let api_version = format!("{RBAC}/v1");
        [
            object(&api_version, kind, name, json!({"rules": rules})),
            object(&api_version, &format!("{kind}Binding"), name, binding),
        ]
    };
    let own = json!([{"apiGroups": [""], "resources": ["configmaps", "secrets"], "resourceNames": [REPORTER], "verbs": ["get", "list", "watch"]}]);
    let labels = json!({"app.kubernetes.io/name": REPORTER});
    let pod = json!({
        "serviceAccountName": REPORTER,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "reporter",
            "image": reporter.image,
            "command": ["sower", "watch", "--namespace", namespace],
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        }],
    });
    let deployment = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let all = [
        object("v1", "ServiceAccount", REPORTER, json!({})),
        object(
            "v1",
            "ConfigMap",
            REPORTER,
            json!({"data": {REPORTER_KEY: format!("{:#}", json!(reporter))}}),
        ),
        object("v1", "Secret", REPORTER, json!({"type": "kubernetes.io/tls", "stringData": credentials})),
        object("apps/v1", "Deployment", REPORTER, json!({"spec": deployment})),
    ];
    all.into_iter()
        .chain(rights("Role", REPORTER, own))
        .chain(rights("ClusterRole", &wide, rules(reporter)))
        .collect()
}

/// The right to list and watch what it reports, and no more.
fn rules(reporter: &Reporter) -> Value {
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    for subject in &reporter.watches {
        names.entry((&subject.resource.group, &subject.resource.resource)).or_default().insert(&subject.name);
    }
    let rule = |((group, resource), names): (_, BTreeSet<&Option<String>>)| {
        let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": ["list", "watch"]});
        if !names.contains(&None) {
            rule["resourceNames"] = json!(names);
        }
        rule
    };
    names.into_iter().map(rule).collect()
}
