//! The life of one add-on, for each source. Another add-on is wanted throughout.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{
    lane::{Files, IN_GIT, Lane, ON_THE_SEED},
    outside::Branch,
    snapshot::Snapshot,
};
use crate::rig::{Fault, Rig, config_map, hook, widget_crd, workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Baseline,
    OnDemand,
    Channel,
    Placement,
    /// A baseline whose Package is in Git. Its versions come by commits, and one by a forced push.
    Git,
    /// A baseline on a seed that has an agent.
    Agent,
    /// A DemandRule for the hub's objects.
    HubRule,
    /// One for the seed's own.
    SeedRule,
    /// A second Seed is added, renamed and removed.
    Seeds,
    /// A Discovery finds a second cluster, loses it and finds it again.
    Discovery,
}

impl Source {
    pub(super) const ALL: [Self; 10] = [
        Self::Baseline,
        Self::OnDemand,
        Self::Channel,
        Self::Placement,
        Self::Git,
        Self::Agent,
        Self::HubRule,
        Self::SeedRule,
        Self::Seeds,
        Self::Discovery,
    ];

    /// Those that only this source watches.
    pub(super) fn resources(self) -> &'static [&'static str] {
        match self {
            Self::Baseline | Self::Agent | Self::Seeds => &["configurations", "jobs"],
            Self::OnDemand => &["registrations", "shoots", "widgets"],
            Self::Channel => &["moduletemplates", "modulesets", "widgets"],
            Self::Placement => &["placements", "assignments", "strategies"],
            Self::Git => &["repositories"],
            Self::HubRule | Self::SeedRule => &["registrations", "demandrules"],
            Self::Discovery => &["discoveries"],
        }
    }

    /// Whether its add-on is on the second cluster.
    fn is_about_seeds(self) -> bool {
        matches!(self, Self::Seeds | Self::Discovery)
    }

    /// The last is where it begins.
    fn steps(self) -> Vec<Step> {
        let step = |name, version, runs| Step {
            name,
            version,
            runs,
            is_wanted: runs.is_some(),
            second_seed: Some("b"),
        };
        let [install, upgrade] = [step("install", Some(1), Some("1")), step("upgrade", Some(2), Some("2"))];
        let [rollback, removal] =
            [step("rollback", Some(BROKEN), Some("2")), step("removal", Some(BROKEN), None)];
        let end = step("deleting the Package", None, None);
        match self {
            Self::Seeds => vec![
                install,
                Step { name: "renaming the Seed", second_seed: Some("renamed"), ..install },
                Step { second_seed: Some("renamed"), ..upgrade },
                Step { name: "removing the Seed", second_seed: None, runs: None, ..upgrade },
                Step { second_seed: None, ..end },
            ],
            Self::Discovery => vec![
                install,
                Step { name: "losing the cluster", second_seed: None, ..install },
                Step { name: "finding it again", ..install },
                upgrade,
                step("removal", Some(2), None),
                end,
            ],
            Self::Git => {
                vec![install, upgrade, step(FORCED_PUSH, Some(1), Some("2")), rollback, removal, end]
            }
            _ => vec![install, upgrade, rollback, removal, end],
        }
    }
}

#[derive(Clone, Copy)]
struct Step {
    name: &'static str,
    /// That which is published.
    version: Option<u8>,
    /// The one that the seed ends with.
    runs: Option<&'static str>,
    is_wanted: bool,
    /// The name of the second cluster's Seed.
    second_seed: Option<&'static str>,
}

const BROKEN: u8 = 3;
/// Nobody confirms it, so it must change nothing.
const FORCED_PUSH: &str = "a forced push";

pub(super) fn file(kind: &str, name: &str, spec: &Value) -> (String, Value) {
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

/// The Secret by which Argo CD would know the cluster of `kubeconfig`.
fn cluster_secret(kubeconfig: &Value, is_selected: bool) -> (String, Value) {
    let (cluster, user) = (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]);
    let config = json!({"bearerToken": user["token"], "tlsClientConfig": {"caData": cluster["certificate-authority-data"]}});
    let labels = json!({"argocd.argoproj.io/secret-type": "cluster", "app": is_selected.to_string()});
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cluster-b", "labels": labels},
        "stringData": {"name": "b", "server": cluster["server"], "config": config.to_string()},
    });
    ("Secret/cluster-b".to_owned(), secret)
}

/// Those that make the Seeds. `second` is the kubeconfig of the second cluster.
fn seeds(source: Source, ns: &str, step: Step, second: &Value) -> Files {
    let seed =
        |name, secret| file("Seed", name, &json!({"kubeconfig": {"secretName": secret}, "namespace": ns}));
    let mut files = Files::from_iter((source != Source::Agent).then(|| seed("a", "a")));
    match source {
        Source::Seeds => files.extend(step.second_seed.map(|name| {
            let (id, mut seed) = seed(name, "b");
            seed["metadata"]["labels"] = json!({"app": "true"});
            (id, seed)
        })),
        Source::Discovery => {
            let spec = json!({"from": "ArgoCD", "namespaces": [ns], "template": {"spec": {"namespace": ns}}});
            files.extend([file("Discovery", "argo", &spec)]);
            files.extend(step.second_seed.map(|_| cluster_secret(second, step.is_wanted)));
        }
        _ => {}
    }
    files
}

/// A rule, and if it `is_wanted` an object that asks under it.
fn demand(source: Source, ns: &str, is_wanted: bool) -> Files {
    let watch = json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"asks": ns}}});
    let mut rule = json!({"watch": watch, "requires": "[{'kind': 'Gadget', 'type': 'small'}]"});
    let id = if source == Source::HubRule {
        rule["seedNames"] = "['a']".into();
        "ConfigMap/asker"
    } else {
        rule["where"] = "Seeds".into();
        ON_THE_SEED
    };
    let asker = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "asker", "labels": {"asks": ns}}});
    let registration =
        json!({"resources": [{"kind": "Gadget", "type": "small"}], "install": {"package": "app"}});
    let own = [file("DemandRule", "app", &rule), file("Registration", "app", &registration)];
    own.into_iter().chain(is_wanted.then(|| (id.to_owned(), asker))).collect()
}

/// Those of the add-on.
fn add_on(source: Source, lane: &Lane, Step { version, is_wanted, .. }: Step) -> Files {
    let (Some(version), ns, mut files) = (version, &lane.rig.ns, Files::new()) else { return Files::new() };
    let mut add = |kind: &str, name: &str, spec: Value| files.extend([file(kind, name, &spec)]);
    let (install, widgets) = (json!({"package": "app"}), format!("{ns}.example.com/v1"));
    if source != Source::Channel {
        add("Package", "app", package(source, ns, version));
    }
    match source {
        Source::Baseline | Source::Agent => {
            add("Configuration", "app", json!({"components": Vec::from_iter(is_wanted.then_some(install))}));
        }
        Source::Git => {
            add("Configuration", "app", json!({"components": Vec::from_iter(is_wanted.then_some(install))}));
            add("Repository", "platform", lane.branch.as_ref().unwrap().repository());
            files.insert(IN_GIT.to_owned(), manifests(source, ns, version).into());
        }
        Source::Seeds | Source::Discovery => {
            add(
                "Configuration",
                "app",
                json!({"seedSelector": {"matchLabels": {"app": "true"}}, "components": [install]}),
            );
        }
        Source::HubRule | Source::SeedRule => files.extend(demand(source, ns, is_wanted)),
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

fn manifests(source: Source, ns: &str, version: u8) -> String {
    let tag = if version == BROKEN { "broken".to_owned() } else { version.to_string() };
    let mut manifests = config_map("stays", &version.to_string())
        + &config_map(&format!("only-{version}"), "")
        + &workload("Deployment", "app", &format!("app:{tag}"));
    manifests.extend(matches!(source, Source::OnDemand | Source::Channel).then(|| widget_crd(ns)));
    manifests
}

fn package(source: Source, ns: &str, version: u8) -> Value {
    let mut manifests = manifests(source, ns, version);
    let rollout = json!({"progressDeadline": if version == BROKEN { "1s" } else { "10m" }});
    match source {
        Source::Git => {
            return json!({"source": {"git": {"repository": "platform", "path": "app"}}, "rollout": rollout});
        }
        Source::Baseline | Source::Agent => {}
        _ => return json!({"source": {"manifests": manifests}, "rollout": rollout}),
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
        lane.clusters = if source.is_about_seeds() { 2 } else { 1 };
        match source {
            Source::Git => lane.branch = Some(Branch::new(&lane.rig).await),
            Source::Agent => lane.add_agent().await,
            Source::SeedRule => lane.rig.seeds[0].create_namespace(&lane.rig.ns).await,
            _ => {}
        }
        let second: Value = lane.proxy.to(&lane.rig.seeds[1].cluster).await.parse().unwrap();
        let (all, mut steps) = (source.steps(), Vec::new());
        let stays = format!("{} ConfigMap stays", if source.is_about_seeds() { "b" } else { "a" });
        for step @ &Step { name, version, runs, second_seed, .. } in all.last().into_iter().chain(&all) {
            lane.doing = format!("{source:?}, {name} without faults");
            let mut files = bystander();
            files.extend(
                seeds(source, &lane.rig.ns, *step, &second).into_iter().chain(add_on(source, lane, *step)),
            );

            lane.change_to(&files).await;
            let is_goal = async |_: &Rig, it: &Snapshot| {
                let running = it.get(&stays)["data"]["key"].as_str();
                let is_rejected = it.ids().any(|id| it.get(id)["status"]["rejected"].is_array());
                let has_bystander = it.get("a ConfigMap bystander").is_object();
                let others: Vec<_> = it.ids().filter_map(|id| id.strip_prefix("hub Seed ")).skip(1).collect();
                let has_seeds = others == Vec::from_iter(second_seed.filter(|_| source.is_about_seeds()));
                let is_held = it.get("hub Repository platform").to_string().contains("ForcedPush");
                let is_done = running == runs
                    && is_rejected == (version == Some(BROKEN))
                    && is_held == (name == FORCED_PUSH)
                    && has_bystander
                    && has_seeds;
                is_done.then_some(()).ok_or(format!(
                    "the seed runs {running:?}, rejected: {is_rejected}, further Seeds: {others:?}"
                ))?;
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
        let (runs, mut before) = (lane.runs(), Snapshot::take(&lane.rig, lane.clusters).await);
        for (place, (name, files, clean, deleted)) in self.steps.iter().enumerate() {
            lane.doing = format!("{:?}, {name}", self.source);
            let fault = fault(place, &mut lane.random);
            let after = lane.run(std::slice::from_ref(files), fault, &async |_, it| it.equals(clean)).await;
            // The release that is rolled back does not want this.
            let is_wanted = |id: &&String| after.get(id).is_object() && !id.ends_with(" only-2");
            after.has_kept(&before, before.ids().filter(is_wanted)).unwrap();
            assert_eq!(&lane.deleted - deleted, BTreeSet::new(), "a clean run does not delete these");
            before = after;
        }
        lane.runs() > runs
    }
}
