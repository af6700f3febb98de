//! The real charts. Their cluster-scoped objects have fixed names, so helm and sower each have a cluster.

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde_json::{Value, json};
use sower::{proto::Values, sandbox::User};

use super::steps::{Addon, NAMESPACED, Runs, STEPS, Step, differences, objects};
use crate::{
    packages::charts::{CHARTS, chart, lab},
    rig::{Kube, Rig, eventually, succeeded},
};

/// A later release of the chart, or else the same with another version.
async fn later(rig: &Rig, name: &str, first: &PathBuf) -> PathBuf {
    if name == "metrics-server" {
        return chart("metrics-server-3.13.1.tgz");
    }
    tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(first).unwrap()))
        .unpack(&rig.folder)
        .unwrap();
    rig.helm(&rig.hub, &["package", name, "--version=99.0.0"]).await;
    rig.folder.join(format!("{name}-99.0.0.tgz"))
}

async fn state(on: &Kube) -> BTreeMap<String, Value> {
    let others = "crd,clusterrole,clusterrolebinding,apiservice,ingressclass,mutatingwebhookconfiguration,validatingwebhookconfiguration";
    let mut all = objects(on, &format!("{NAMESPACED},{others}"), "-A").await;
    // Each API server has its own.
    all.retain(|name, _| {
        !name.contains("/extension-apiserver-authentication")
            && !name.contains("/kube-apiserver")
            && name != "Service/kubernetes"
    });
    // The controller that aggregates a role may apply it just after either tool has deleted it, which leaves a bare one.
    all.retain(|name, object| !(name.starts_with("ClusterRole/") && object["metadata"].is_null()));
    // grafana generates a password, and its pods have a checksum of that.
    for (name, at) in [
        ("Secret/grafana", "/data/admin-password"),
        ("Deployment/grafana", "/spec/template/metadata/annotations/checksum~1secret"),
    ] {
        all.get_mut(name).and_then(|object| object.pointer_mut(at)).map(Value::take);
    }
    all
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn real_charts_end_each_step_as_under_helm() {
    let rig = Rig::with_seeds(0).await;
    let (ours, helms) = tokio::join!(lab(&rig, "ours"), lab(&rig, "helms"));
    rig.add_seed("a", &ours.cluster.kubeconfig(User::Sower)).await;
    let (runs, mut addons) = ([&helms, &ours].map(Runs::watch), Vec::new());
    for (name, version, values) in CHARTS {
        let (first, values) =
            (chart(&format!("{name}-{version}.tgz")), serde_json::from_str::<Values>(values).unwrap());
        let mut changed = json!(values);
        changed["global"]["changed"] = true.into();
        if name == "cert-manager" || name == "opentelemetry-operator" {
            changed = json!(values);
            changed["nodeSelector"]["changed"] = "yes".into();
        } else {
            changed["podLabels"]["changed"] = "yes".into();
        }
        let charts = [first.clone(), later(&rig, name, &first).await];
        addons.push(Addon {
            name: name.to_owned(),
            namespace: "addons".to_owned(),
            charts,
            values: [json!(values), changed],
        });
    }
    for step in STEPS {
        if step == Step::Uninstall {
            addons.reverse();
        }
        for addon in &addons {
            succeeded(tokio::join!(addon.by_helm(&rig, &helms, step), addon.by_sower(&rig, step)).0);
        }
        eventually(async || {
            let (expected, found) = tokio::join!(state(&helms), state(&ours));
            let mut differing = differences(&expected, &found);
            let is_hook = |name: &String| {
                expected
                    .get(name)
                    .is_some_and(|object| object["metadata"]["annotations"]["helm.sh/hook"].is_string())
            };
            differing.retain(|key| !(step == Step::Uninstall && is_hook(key) && !found.contains_key(key)));
            let ran = runs.each_ref().map(|runs| runs.within("addons"));
            let first = differing
                .first()
                .map(|key| format!("{} against {}", json!(expected.get(key)), json!(found.get(key))));
            (differing.is_empty() && ran[0] == ran[1])
                .then_some(())
                .ok_or(format!("at {step:?}: {ran:?} {differing:?} {first:?}"))
        })
        .await;
    }
}
