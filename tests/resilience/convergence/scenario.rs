//! The life of one add-on, for each source. Another add-on is wanted throughout.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{
    lane::{Files, Lane},
    snapshot::Snapshot,
};
use crate::rig::{Fault, Rig, config_map, hook, widget_crd, workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Baseline,
    OnDemand,
    Channel,
    Placement,
}

impl Source {
    pub(super) const ALL: [Self; 4] = [Self::Baseline, Self::OnDemand, Self::Channel, Self::Placement];

    /// Those that only this source watches.
    pub(super) fn resources(self) -> &'static [&'static str] {
        match self {
            Self::Baseline => &["configurations", "jobs"],
            Self::OnDemand => &["registrations", "shoots", "widgets"],
            Self::Channel => &["moduletemplates", "modulesets", "widgets"],
            Self::Placement => &["placements", "assignments", "strategies"],
        }
    }
}

/// Each step's name, the version that is published, and the one that the seed ends with.
const STEPS: [(&str, Option<u8>, Option<&str>); 5] = [
    ("install", Some(1), Some("1")),
    ("upgrade", Some(2), Some("2")),
    ("rollback", Some(BROKEN), Some("2")),
    ("removal", Some(BROKEN), None),
    ("deleting the Package", None, None),
];
const BROKEN: u8 = 3;

fn file(kind: &str, name: &str, spec: &Value) -> (String, Value) {
    let object =
        json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    (format!("{kind}/{name}"), object)
}

/// An add-on for every seed, which nothing changes.
pub(super) fn bystander() -> Files {
    Files::from([
        file("Package", "bystander", &json!({"source": {"manifests": config_map("bystander", "")}})),
        file("Configuration", "bystander", &json!({"components": [{"package": "bystander"}]})),
    ])
}

fn files(source: Source, ns: &str, version: Option<u8>, is_wanted: bool) -> Files {
    let mut files = bystander();
    let mut add = |kind: &str, name: &str, spec: Value| files.extend([file(kind, name, &spec)]);
    add("Seed", "a", json!({"kubeconfig": {"secretName": "a"}, "namespace": ns}));
    let Some(version) = version else { return files };
    let (install, widgets) = (json!({"package": "app"}), format!("{ns}.example.com/v1"));
    if source != Source::Channel {
        add("Package", "app", package(source, ns, version));
    }
    match source {
        Source::Baseline => {
            add("Configuration", "app", json!({"components": Vec::from_iter(is_wanted.then_some(install))}));
        }
        Source::OnDemand => {
            let resource = json!({"kind": "Widget", "type": "small", "apiVersion": widgets});
            add("Registration", "app", json!({"resources": [resource], "install": install}));
            if is_wanted {
                let widget = json!({"kind": "Widget", "type": "small", "name": "w", "spec": {"size": 1}});
                add("Shoot", "shop", json!({"seedName": "a", "requires": [widget]}));
            }
        }
        Source::Channel => {
            let default =
                json!({"apiVersion": widgets, "kind": "Widget", "metadata": {"name": "default"}, "spec": {}});
            for version in 1..=version {
                let name = format!("app-{version}");
                add("Package", &name, package(source, ns, version));
                let template = json!({
                    "module": "app", "version": format!("{version}.0.0"), "channels": ["regular"],
                    "install": {"package": name}, "defaultResource": default,
                });
                add("ModuleTemplate", &name, template);
            }
            let modules = Vec::from_iter(is_wanted.then(|| json!({"name": "app"})));
            add("ModuleSet", "a", json!({"seedName": "a", "modules": modules}));
        }
        Source::Placement => {
            add("Placement", "all", json!({}));
            if is_wanted {
                add("Assignment", "app", json!({"placement": "all", "install": install}));
            }
        }
    }
    files
}

fn package(source: Source, ns: &str, version: u8) -> Value {
    let (tag, deadline) =
        if version == BROKEN { ("broken".to_owned(), "1s") } else { (version.to_string(), "10m") };
    let mut manifests = config_map("stays", &version.to_string())
        + &config_map(&format!("only-{version}"), "")
        + &workload("Deployment", "app", &format!("app:{tag}"));
    manifests.extend(matches!(source, Source::OnDemand | Source::Channel).then(|| widget_crd(ns)));
    let rollout = json!({"progressDeadline": deadline});
    if source != Source::Baseline {
        return json!({"source": {"manifests": manifests}, "rollout": rollout});
    }
    let cleanup = r#", "helm.sh/hook-delete-policy": "hook-succeeded,before-hook-creation""#;
    manifests +=
        &hook(&workload("Job", "hook", "job:1"), "pre-install,pre-upgrade,pre-rollback,pre-delete", cleanup);
    manifests += &config_map("secret", "{{ .Values.secret }}");
    json!({"source": {"helm": {"archive": chart(&manifests)}}, "valuesFrom": [{"secretName": "values"}], "rollout": rollout})
}

/// The same bytes each time, so that the revision has the same name.
fn chart(template: &str) -> String {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, text) in [
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("app/templates/all.yaml", template),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    BASE64_STANDARD.encode(archive.into_inner().unwrap().finish().unwrap())
}

/// The steps, each with the end state of a clean run and with what that has deleted. The last leads back to the start.
pub(super) struct Cycle {
    source: Source,
    steps: Vec<(&'static str, Files, Snapshot, BTreeSet<String>)>,
}

impl Cycle {
    pub(super) async fn clean(source: Source, lane: &mut Lane) -> Self {
        let mut steps = Vec::new();
        for (name, version, runs) in [("the start", None, None)].into_iter().chain(STEPS) {
            lane.doing = format!("{source:?}, {name} without faults");
            let files = files(source, &lane.rig.ns, version, runs.is_some());
            lane.change_to(&files).await;
            let is_goal = async |_: &Rig, it: &Snapshot| {
                let running = it.get("a ConfigMap stays")["data"]["key"].as_str();
                let is_rejected = it.ids().any(|id| it.get(id)["status"]["rejected"].is_array());
                let has_bystander = it.get("a ConfigMap bystander").is_object();
                let is_done = running == runs && is_rejected == (version == Some(BROKEN)) && has_bystander;
                is_done.then_some(()).ok_or(format!("the seed runs {running:?}, rejected: {is_rejected}"))?;
                it.is_settled()
            };
            // A summary may be written a little after all that it sums up.
            lane.arrive(&is_goal).await;
            let end = lane.arrive(&is_goal).await;
            lane.assert_no_write_follows().await;
            steps.push((name, files, end, lane.deleted.clone()));
        }
        steps.remove(0);
        Self { source, steps }
    }

    /// Takes each step under the fault for its place. Gives whether any has struck.
    pub(super) async fn run(&self, lane: &mut Lane, fault: impl Fn(usize, &mut Rng) -> Fault) -> bool {
        let (runs, mut before) = (lane.runs(), Snapshot::take(&lane.rig).await);
        for (place, (name, files, clean, deleted)) in self.steps.iter().enumerate() {
            lane.doing = format!("{:?}, {name}", self.source);
            let fault = fault(place, &mut lane.random);
            let after = lane.run(std::slice::from_ref(files), fault, &async |_, it| it.equals(clean)).await;
            // The release that is rolled back does not want this.
            let is_wanted = |id: &&String| after.get(id).is_object() && !id.ends_with(" only-2");
            after.assert_kept(&before, before.ids().filter(is_wanted));
            assert_eq!(&lane.deleted - deleted, BTreeSet::new(), "a clean run does not delete these");
            before = after;
        }
        lane.runs() > runs
    }
}
