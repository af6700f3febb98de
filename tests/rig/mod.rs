//! One test's use of the shared clusters.

mod account;
mod agents;
mod browser;
mod clouds;
mod collector;
mod demand;
mod foreign;
mod gate;
mod git;
mod helpers;
mod jobs;
mod modules;
mod monitoring;
mod objects;
mod proxy;
mod random;
mod registry;
mod relay;
mod replicas;
mod reporter;
mod tunnel;

use std::{
    fs,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
pub(crate) use sower::rig::{Kube, eventually, failed, has, run, succeeded};
use sower::sandbox::User;
use tokio::process::Command;

pub(crate) use self::{
    account::CHART,
    agents::logs,
    browser::Browser,
    clouds::{Clouds, REGISTRY_PASSWORD},
    collector::{Collector, attribute},
    foreign::{define, set_status},
    gate::canary,
    git::{Git, Server, ssh_key},
    helpers::{SOWER, data, example, mentions, offline, serve, write_files},
    jobs::{appears, end_job, set_job_status},
    monitoring::{MONITORING, dashboard_queries},
    objects::{config_map, edited, hook, record_in, serves_widgets, widget, widget_crd, workload},
    proxy::{Fault, Proxy},
    random::{OBJECTS, draw, pick, test_seed},
    registry::{LOGIN, registry, registry_named},
    relay::{Flow, Relay},
    replicas::metric,
    tunnel::Tunnel,
};

/// The library's rig, with sower under the chart's account, and with all that only these tests need.
pub(crate) struct Rig(sower::rig::Rig, agents::Agents);

impl Deref for Rig {
    type Target = sower::rig::Rig;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Tells `cluster` of the kinds that these tests bring.
fn introduce(cluster: &Kube, ns: &str) {
    cluster.know(&format!("{ns}.example.com/v1"), "Widget", true);
    cluster.know("networking.istio.io/v1", "VirtualService", true);
    cluster.know("gateway.networking.k8s.io/v1", "HTTPRoute", true);
    for kind in ["ModuleSet", "ModuleTemplate"] {
        cluster.know("sower.dev/v1alpha1", kind, cluster.cluster.name() != "hub");
    }
}

impl Rig {
    /// A hub without sower's objects, and no sower.
    pub(crate) async fn idle() -> Self {
        let program = std::env::var_os("SOWER_TEST_PROGRAM").unwrap_or(SOWER.into());
        Self::around(sower::rig::Rig::new(program).await).await
    }

    /// Another on the same seeds, with a hub of its own.
    pub(crate) async fn beside(&self) -> Self {
        Self::around(self.0.beside().await).await
    }

    async fn around(rig: sower::rig::Rig) -> Self {
        rig.seeds.iter().chain([&rig.hub]).for_each(|cluster| introduce(cluster, &rig.ns));
        let rig = Self(rig, agents::Agents::default());
        rig.grant(&[]).await;
        rig
    }

    /// Starts one more cluster, for a test that would leave too much on the shared ones.
    pub(crate) async fn own_cluster(&self, name: &str) -> Kube {
        let cluster = self.0.own_cluster(name).await;
        introduce(&cluster, &self.ns);
        cluster
    }

    /// A running sower, with the first `seeds` of the Seeds `a`, `b` and `c`.
    pub(crate) async fn with_seeds(seeds: usize) -> Self {
        if agents::are_asked_for() && seeds > 0 {
            let rig = Self::for_agents(&[]).await;
            futures::future::join_all(rig.seeds[..seeds].iter().map(|seed| rig.join_for_good(seed))).await;
            return rig;
        }
        let mut rig = Self::idle().await;
        rig.start(&[]).await;
        for seed in &rig.seeds[..seeds] {
            rig.add_seed(seed.cluster.name(), &seed.cluster.kubeconfig(User::Sower)).await;
        }
        rig
    }

    /// A running sower with the Seed `a`. It reaches both clusters through `proxy`, which [contends](Proxy::contend).
    pub(crate) async fn contended(proxy: &Proxy) -> Self {
        let mut rig = Self::idle().await;
        let hub = proxy.to(&rig.hub.cluster).await;
        proxy.contend();
        rig.start_against(&hub).await;
        rig.add_seed("a", &proxy.to(&rig.seeds[0].cluster).await).await;
        rig
    }

    /// For a sower that runs within the test.
    pub(crate) fn config(&self) -> kube::Config {
        let kubeconfig = self.hub.cluster.kubeconfig(User::Sower);
        kube::config::Kubeconfig::from_yaml(&kubeconfig).unwrap().try_into().unwrap()
    }

    /// Starts sower with another kubeconfig for its hub.
    pub(crate) async fn start_against(&mut self, kubeconfig: &str) {
        let file = write_files(&self.folder, &[("hub.kubeconfig", kubeconfig)]).join("hub.kubeconfig");
        self.start(&["--kubeconfig", file.to_str().unwrap()]).await;
    }

    /// Adds `count` Seeds spread over the three clusters, and one behind each relay, each in its own namespace.
    pub(crate) async fn add_many_seeds(&self, count: usize, relays: &[Relay]) {
        let direct = (0..count).map(|n| self.seeds[n % 3].cluster.kubeconfig(User::Sower));
        for (n, kubeconfig) in direct.chain(relays.iter().map(|relay| relay.kubeconfig.clone())).enumerate() {
            let (name, namespace) = (format!("s{n}"), format!("{}-{n}", self.ns));
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"kubeconfig": kubeconfig}});
            self.hub.apply(&secret.to_string()).await;
            self.hub
                .put("Seed", &name, json!({"kubeconfig": {"secretName": name}, "namespace": namespace}))
                .await;
        }
    }

    /// Waits for the ConfigMap `name` on the first `count` of those Seeds.
    pub(crate) async fn many_hold(&self, count: usize, name: &str, value: &str) {
        for n in 0..count {
            self.seeds[n % 3].holds(&format!("{}-{n}/{name}", self.ns), value).await;
        }
    }

    /// Applies a Package of plain manifests with further fields of the spec.
    pub(crate) async fn package_with(&self, name: &str, manifests: &str, mut spec: Value) {
        spec["source"] = json!({"manifests": manifests});
        self.hub.put("Package", name, spec).await;
    }

    /// Applies a Package of a chart with one template.
    pub(crate) async fn chart_package(&self, name: &str, template: &str) {
        self.package_from(name, &self.chart(&[("templates/all.yaml", template)]), &[]).await;
    }

    /// Stops sower, starts it again, lets every actor look, and checks that nothing was written.
    pub(crate) async fn assert_at_rest(&mut self, others: &[&Kube]) {
        self.all_announced().await;
        self.no_backlog().await;
        // An event follows the status that it is about; the drain lets the last ones out.
        self.stop().await;
        let all = |rig: &Self| (rig.writes(), others.iter().map(|it| it.writes()).collect::<Vec<_>>());
        let before = all(self);
        self.start(&[]).await;
        self.all_passed().await;
        self.no_backlog().await;
        self.stop().await;
        assert_eq!(all(self), before);
        self.start(&[]).await;
    }

    /// Waits until no status is left to work out or to write. A stop would leave those to the next start.
    pub(crate) async fn no_backlog(&self) {
        no_backlog(&[self.sower()]).await;
    }

    /// Runs helm against `cluster`.
    pub(crate) async fn helm(&self, cluster: &Kube, arguments: &[&str]) -> String {
        succeeded(self.try_helm(cluster, arguments).await)
    }

    pub(crate) async fn try_helm(&self, cluster: &Kube, arguments: &[&str]) -> std::process::Output {
        let mut helm = Command::new(&self.binaries.helm);
        helm.env("HOME", &self.folder).env("KUBECONFIG", cluster.cluster.kubeconfig_file(User::Admin));
        run(helm.current_dir(&self.folder).args(arguments), "").await
    }

    /// Starts sower with the shell `script` for its helm. That finds the real one in `$HELM`.
    pub(crate) async fn start_with_helm(&mut self, script: &str) {
        let helm = self.folder.join("helm");
        write_program(&helm, &format!("HELM='{}'\n{script}", self.binaries.helm.display()));
        let mut command = self.command(&[]);
        command.env("PATH", &self.folder);
        self.start_with(command).await;
    }

    /// Does `sower package NAME SOURCE | kubectl apply --server-side -f -`.
    pub(crate) async fn package_from(&self, name: &str, source: &Path, flags: &[&str]) {
        let printed = self.cli(&[&["package", name, source.to_str().unwrap()], flags].concat(), "").await;
        succeeded(self.hub.kubectl(&["apply", "--server-side", "-f", "-"], &succeeded(printed)).await);
    }

    /// Writes a chart with `files`, and gives its folder.
    pub(crate) fn chart(&self, files: &[(&str, &str)]) -> PathBuf {
        let chart = [("Chart.yaml", "{apiVersion: v2, name: test, version: 1.0.0}")];
        write_files(&self.folder.join("chart"), &[&chart, files].concat())
    }

    /// Applies the Configuration `base`.
    pub(crate) async fn configure(&self, spec: Value) {
        self.hub.put("Configuration", "base", spec).await;
    }

    /// Has `base` want exactly `packages`, and waits until it and every Seed are ready.
    pub(crate) async fn install(&self, packages: &[&str]) {
        self.want(packages).await;
        self.settled().await;
    }

    pub(crate) async fn want(&self, packages: &[&str]) {
        self.configure(
            json!({"components": packages.iter().map(|package| json!({"package": package})).collect::<Value>()}),
        )
        .await;
    }

    /// Waits until everything on the hub is ready, and no Installation is left over or out of date.
    pub(crate) async fn settled(&self) {
        // A Configuration can be ready for an old Package, and a Seed for an old Configuration.
        for kind in ["Package", "Configuration", "Installation", "Seed"] {
            eventually(async || {
                self.hub.list(kind).await.iter().try_for_each(|object| has(object, "Ready", "").map(drop))
            })
            .await;
        }
        eventually(async || {
            let (packages, configurations) =
                (self.hub.list("Package").await, self.hub.list("Configuration").await);
            for installation in self.hub.list("Installation").await {
                has(&installation, "Ready", "")?;
                let (spec, status) = (&installation["spec"], &installation["status"]);
                // A seed stays at an earlier revision that has the same for it.
                let current =
                    packages.iter().any(|package| package["status"]["revision"] == status["appliedRevision"])
                        || (spec["release"]["content"].is_object() && spec["pending"].is_null());
                if !current || spec["reasons"] == json!([]) {
                    return Err(format!("{spec} is left over"));
                }
            }
            let all = configurations.into_iter().chain(self.hub.list("Seed").await);
            all.into_iter().try_for_each(|object| has(&object, "Ready", "").map(drop))
        })
        .await;
    }

    /// The copy of this test's Seed on the cluster `seed`.
    pub(crate) async fn copy(&self, seed: usize) -> Option<Value> {
        self.seeds[seed].list("Seed").await.into_iter().find(|copy| copy["spec"]["namespace"] == *self.ns)
    }

    /// The name of the Installation of `name` in sower's namespace of `seed`.
    pub(crate) fn installation(&self, seed: &str, name: &str) -> String {
        sower::proto::names::installation(seed, &self.ns, name)
    }

    /// Waits for each object on the hub to have had a pass since sower started.
    pub(crate) async fn all_passed(&self) {
        for kind in [
            "Package",
            "Configuration",
            "Registration",
            "ModuleSet",
            "ModuleTemplate",
            "Watcher",
            "Seed",
            "Installation",
        ] {
            for object in self.hub.list(kind).await {
                self.passed(&kind.to_lowercase(), object["metadata"]["name"].as_str().unwrap(), "").await;
            }
        }
        for kind in ["Placement", "Assignment", "Strategy"] {
            for object in self.hub.list_everywhere(kind).await {
                let [namespace, name] =
                    ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap());
                self.passed(&kind.to_lowercase(), &format!("{namespace}/{name}"), "").await;
            }
        }
        for kind in ["Shoot", "BackupBucket", "BackupEntry"] {
            for object in self.hub.list_everywhere(kind).await {
                let [namespace, name] =
                    ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
                self.passed("consumer", &format!("{kind}/{namespace}/{name}"), "").await;
            }
        }
    }

    /// The address on which sower takes pushed events.
    pub(crate) fn listener(&self) -> String {
        let line =
            self.log().into_iter().find(|line| line["message"] == "listening for pushed events").unwrap();
        line["address"].as_str().unwrap().to_owned()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.path());
        for log in files.filter(|path| {
            std::thread::panicking() && path.extension().is_some_and(|extension| extension == "replica")
        }) {
            let text = fs::read_to_string(&log).unwrap_or_default();
            let lines = text.lines().filter(|line| {
                !line.contains("pass ended") && (!line.contains("INFO") || line.contains("shards"))
            });
            lines.for_each(|line| eprintln!("{:?} {line}", log.file_stem()));
        }
    }
}

/// The Secrets that hold the records on `seed`.
pub(crate) async fn records(seed: &Kube) -> Vec<Value> {
    seed.list("Secret").await.into_iter().filter(|secret| secret["type"] == "sower.dev/record").collect()
}

pub(crate) fn write_program(path: &Path, script: &str) {
    use std::os::unix::fs::PermissionsExt;
    std::fs::write(path, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// Waits until none of `replicas` has a pass or a status waiting.
pub(crate) async fn no_backlog(replicas: &[&sower::sandbox::Service]) {
    eventually(async || {
        // Twice, as work may pass from one actor to another while it is counted.
        for replica in replicas.iter().chain(replicas) {
            metric(replica, "backlog").await.filter(|count| *count == 0).ok_or("there is a backlog")?;
        }
        Ok::<_, &str>(())
    })
    .await;
}
