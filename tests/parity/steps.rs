//! Takes charts through the same steps with helm and with sower, and compares what each leaves.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::Output,
    sync::Arc,
};

use futures::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::rig::{Kube, Rig, eventually, has, succeeded, write_files};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Install,
    Values,
    Upgrade,
    Back,
    Uninstall,
}

pub(super) const STEPS: [Step; 5] = [Step::Install, Step::Values, Step::Upgrade, Step::Back, Step::Uninstall];

/// One add-on in one place, with the first and the second of its charts and of its values.
pub(super) struct Addon {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) charts: [PathBuf; 2],
    pub(super) values: [Value; 2],
}

impl Addon {
    fn inputs(&self, rig: &Rig, step: Step) -> (&Path, String) {
        let (file, values) =
            (format!("{}.json", self.name), &self.values[usize::from(step != Step::Install)]);
        let folder = write_files(&rig.folder, &[(&file, &values.to_string())]);
        (
            &self.charts[usize::from(step == Step::Upgrade)],
            format!("--values={}", folder.join(file).display()),
        )
    }

    pub(super) async fn by_helm(&self, rig: &Rig, on: &Kube, step: Step) -> Output {
        let ((chart, values), name) = (self.inputs(rig, step), &*self.name);
        let command = match step {
            Step::Install => vec!["install", name, chart.to_str().unwrap(), &values, "--create-namespace"],
            // An aggregated ClusterRole's rules are not helm's, and it would stop at them.
            Step::Values | Step::Upgrade => {
                vec!["upgrade", name, chart.to_str().unwrap(), &values, "--force-conflicts"]
            }
            Step::Back => vec!["rollback", name, "--force-conflicts"],
            Step::Uninstall => vec!["uninstall", name],
        };
        rig.try_helm(on, &[&*command, &["-n", &self.namespace]].concat()).await
    }

    /// Gives the hub the chart and values of `step`.
    pub(super) async fn publish(&self, rig: &Rig, step: Step) {
        let ((chart, values), name) = (self.inputs(rig, step), &*self.name);
        let mut package = rig.json(&["package", name, chart.to_str().unwrap(), &values], "").await;
        (package["spec"]["rollout"], package["spec"]["namespace"]) = (json!({}), json!(self.namespace));
        rig.hub.apply(&package.to_string()).await;
        rig.hub.put("Configuration", name, json!({"components": [{"package": name}]})).await;
    }

    pub(super) async fn by_sower(&self, rig: &Rig, step: Step) {
        let name = &*self.name;
        let installation = sower::proto::names::installation("a", &self.namespace, name);
        match step {
            Step::Uninstall => {
                rig.hub.delete("Configuration", name).await;
                return rig.hub.gone("Installation", &installation).await;
            }
            Step::Back => drop(succeeded(rig.cli(&["rollout", "undo", name], "").await)),
            _ => {
                self.publish(rig, step).await;
                rig.hub.ready("Package", name).await;
            }
        }
        let revision =
            rig.hub.get("Package", name).await["status"]["history"][usize::from(step == Step::Back)].take();
        eventually(async || {
            let it = rig.hub.find("Installation", &installation).await.unwrap_or_default();
            has(&it, "Ready", "")?;
            (it["status"]["appliedRevision"] == revision).then_some(()).ok_or(it.to_string())
        })
        .await;
    }
}

/// The Jobs that a cluster has had, in order, each with its namespace.
pub(super) struct Runs(Arc<Mutex<Vec<Job>>>);

impl Runs {
    pub(super) fn watch(on: &Kube) -> Self {
        let (all, api) = (Arc::<Mutex<Vec<Job>>>::default(), Api::<Job>::all(on.client.clone()));
        let seen = all.clone();
        tokio::spawn(watcher(api, watcher::Config::default()).applied_objects().for_each(move |job| {
            let mut seen = seen.lock();
            let new = job.ok().filter(|job| seen.iter().all(|other| other.uid() != job.uid()));
            seen.extend(new);
            async {}
        }));
        Self(all)
    }

    pub(super) fn within(&self, namespace: &str) -> Vec<String> {
        self.0
            .lock()
            .iter()
            .filter(|job| job.namespace().as_deref() == Some(namespace))
            .map(ResourceExt::name_any)
            .collect()
    }
}

pub(super) const NAMESPACED: &str =
    "cm,secret,sa,svc,pvc,pod,deploy,sts,ds,job,cronjob,role,rolebinding,pdb,hpa,ingress,netpol";

/// The objects of `kinds`, by kind and name, without what the server, helm or sower adds for itself.
pub(super) async fn objects(on: &Kube, kinds: &str, scope: &str) -> BTreeMap<String, Value> {
    let listed: Value = succeeded(on.kubectl(&["get", kinds, scope, "-o=json"], "").await).parse().unwrap();
    let is_own = |object: &Value| {
        let name = object["metadata"]["name"].as_str().unwrap();
        ["sower", "sh.helm."].iter().any(|marker| name.contains(marker))
            || ["default", "kube-root-ca.crt"].contains(&name)
    };
    let tidy = |mut object: Value| {
        let metadata = object["metadata"].take();
        object["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        object["status"] = Value::Null;
        strip(&mut object);
        (format!("{}/{}", object["kind"].as_str().unwrap(), metadata["name"].as_str().unwrap()), object)
    };
    listed["items"].as_array().unwrap().iter().filter(|item| !is_own(item)).cloned().map(tidy).collect()
}

fn strip(value: &mut Value) {
    const ADDED: [&str; 6] =
        ["sower.dev/", "meta.helm.sh/", "/managed-by", "controller-uid", "clusterIP", "nodePort"];
    match value {
        Value::Array(items) => items.iter_mut().for_each(strip),
        Value::Object(fields) => fields.retain(|key, value| {
            strip(value);
            !(ADDED.iter().any(|part| key.contains(part)) || value.is_null() || *value == json!({}))
        }),
        _ => {}
    }
}

/// The names of the objects that differ.
pub(super) fn differences(
    helms: &BTreeMap<String, Value>,
    sowers: &BTreeMap<String, Value>,
) -> BTreeSet<String> {
    helms.keys().chain(sowers.keys()).filter(|key| helms.get(*key) != sowers.get(*key)).cloned().collect()
}
