//! Tests a [`Program`](crate::Program) against real etcd and kube-apiserver. sower's own tests use it too.
//!
//! All of it panics on failure, as a test should.
//!
//! ```no_run
//! # async fn test() {
//! let mut rig = sower::rig::Rig::new("target/debug/greeter").await;
//! rig.start(&[]).await;
//! rig.hub.know("example.com/v1", "Greeting", true);
//! rig.hub.apply("{apiVersion: example.com/v1, kind: Greeting, metadata: {name: a}, spec: {who: you}}").await;
//! assert_eq!(rig.hub.ready("Greeting", "a").await, "Hello, you!");
//! # }
//! ```

#![allow(clippy::missing_panics_doc, reason = "it says above that all of it panics")]

mod kube;
mod log;
mod patience;
mod waits;
mod world;

use std::{fs, path::PathBuf, process::Output, sync::Arc};

use serde_json::{Value, json};
use tokio::process::Command;

use self::world::{BINARIES, Reservation, new_folder};
pub use self::{
    kube::Kube,
    patience::{eventually, failed, run, succeeded},
    waits::has,
};
use crate::sandbox::{Binaries, Cluster, Network, Request, Service, Signal, User};

/// Those that make others come first, in case a sower is running.
const DELETED_FIRST: [&str; 15] = [
    "Repository",
    "Discovery",
    "DemandRule",
    "Assignment",
    "Strategy",
    "Placement",
    "Configuration",
    "ModuleSet",
    "ModuleTemplate",
    "Watcher",
    "Registration",
    "Shoot",
    "BackupEntry",
    "BackupBucket",
    "Seed",
];

/// One test's use of a hub and three seeds, and of one program. The clusters are started at first use, and
/// pass from test to test. A test that fails prints the program's log.
#[non_exhaustive]
pub struct Rig {
    /// sower's namespace, on the hub and on every seed. No other test has it.
    pub ns: String,
    /// The hub.
    pub hub: Kube,
    /// The clusters `a`, `b` and `c`. None is a Seed until it is [added](Self::add_seed).
    pub seeds: [Kube; 3],
    /// etcd, Kubernetes, kubectl and helm.
    pub binaries: &'static Binaries,
    /// For the test's own files.
    pub folder: PathBuf,
    /// The program that is tested.
    pub program: PathBuf,
    sower: Option<Service>,
    /// It is dropped last.
    reservation: Arc<Reservation>,
}

impl Rig {
    /// Waits for free clusters, and empties the hub. `program` is not started.
    pub async fn new(program: impl Into<PathBuf>) -> Self {
        let reservation = Arc::new(Reservation::take().await);
        let rig =
            Self::on(reservation.clusters[0].clone(), reservation, new_folder("t"), program.into()).await;
        rig.empty_hub().await;
        rig
    }

    /// Another on the same seeds, with a hub of its own, to run at the same time. The requests that a seed counts
    /// are then those of both.
    pub async fn beside(&self) -> Self {
        let (ns, folder) = new_folder("t");
        let hub = Cluster::start(self.binaries, &folder, "hub").await.unwrap();
        Self::on(Arc::new(hub), self.reservation.clone(), (ns, folder), self.program.clone()).await
    }

    async fn on(
        hub: Arc<Cluster>,
        reservation: Arc<Reservation>,
        (ns, folder): (String, PathBuf),
        program: PathBuf,
    ) -> Self {
        let hub = Kube::new(hub, &ns);
        let seeds = [1, 2, 3].map(|place| Kube::new(reservation.clusters[place].clone(), &ns));
        hub.create_namespace(&ns).await;
        let rig = Self { ns, hub, seeds, binaries: &BINARIES, folder, program, sower: None, reservation };
        fs::write(rig.account(), rig.hub.cluster.kubeconfig(User::Sower)).unwrap();
        rig
    }

    /// The kubeconfig that `run` is given. It has all rights, unless the test writes another there.
    pub fn account(&self) -> PathBuf {
        self.folder.join("account.kubeconfig")
    }

    /// Deletes every custom resource on the hub, whatever its finalizers.
    pub async fn empty_hub(&self) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut crds = self.hub.list("CustomResourceDefinition").await;
        crds.sort_by_key(|crd| {
            DELETED_FIRST.iter().position(|kind| crd["spec"]["names"]["kind"] == *kind).unwrap_or(usize::MAX)
        });
        // Not `self.hub`, to which a kind may mean something else.
        let hub = Kube::new(self.hub.cluster.clone(), &self.ns);
        for spec in crds.iter().map(|crd| &crd["spec"]) {
            let (kind, group, version) =
                (text(&spec["names"]["kind"]), text(&spec["group"]), text(&spec["versions"][0]["name"]));
            hub.know(&format!("{group}/{version}"), &kind, spec["scope"] == "Namespaced");
            for metadata in hub.list_everywhere(&kind).await.iter().map(|object| &object["metadata"]) {
                hub.wipe(&kind, &format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"])))
                    .await;
            }
        }
    }

    /// Starts one more cluster. It ends when the answer is dropped.
    pub async fn own_cluster(&self, name: &str) -> Kube {
        Kube::new(Arc::new(Cluster::start(self.binaries, &self.folder, name).await.unwrap()), &self.ns)
    }

    /// Starts more clusters, each with a real node, on a network of their own. This needs user namespaces.
    #[doc(hidden)]
    pub async fn own_nodes<const N: usize>(&self, names: [&str; N]) -> [Kube; N] {
        let network = Network::start(&self.folder, &names.map(str::to_owned)).await.unwrap();
        let all = names.map(|name| Cluster::start_with_node(self.binaries, &self.folder, name, &network));
        let mut all = futures::future::try_join_all(all).await.unwrap().into_iter();
        names.map(|_| Kube::new(Arc::new(all.next().unwrap()), &self.ns))
    }

    /// `run`, with no grace period unless `arguments` give one.
    pub fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = Service::command(&self.program, self.binaries, &self.hub.cluster);
        command
            .args(["--namespace", &self.ns, "--log-level=debug"])
            .args(arguments)
            .env("KUBECONFIG", self.account())
            .env("SOWER_REMOVAL_GRACE", "0s");
        command
    }

    /// Starts `run` with further `arguments`, in place of any earlier one, and waits until it is ready.
    pub async fn start(&mut self, arguments: &[&str]) {
        self.start_with(self.command(arguments)).await;
    }

    /// Likewise, with a [`command`](Self::command) that the test has changed.
    pub async fn start_with(&mut self, command: std::process::Command) {
        self.sower = None;
        self.sower = Some(Service::start(command, &self.folder.join("sower.log")).await.unwrap());
    }

    /// The process that was started last.
    pub fn sower(&self) -> &Service {
        self.sower.as_ref().unwrap()
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub async fn stop(&self) {
        self.sower().signal(Signal::TERM).unwrap();
        assert!(eventually(async || self.sower().ended().ok_or("sower runs")).await.success());
    }

    /// Runs a command of the program against the hub.
    pub async fn cli(&self, arguments: &[&str], input: &str) -> Output {
        run(&mut Command::from(self.cli_command(arguments)), input).await
    }

    /// That command, not yet run.
    pub fn cli_command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(arguments).env("KUBECONFIG", self.hub.cluster.kubeconfig_file(User::Admin));
        command
            .env("SOWER_NAMESPACE", &self.ns)
            .env("KUBECACHEDIR", self.folder.join("kube-cache"))
            .env("PATH", self.binaries.path());
        command
    }

    /// What a command prints with `-o json`.
    pub async fn json(&self, arguments: &[&str], input: &str) -> Value {
        succeeded(self.cli(&[arguments, &["-o", "json"]].concat(), input).await).parse().unwrap()
    }

    /// Does `seed add`, with the test's namespace on the cluster.
    pub async fn add_seed(&self, name: &str, kubeconfig: &str) {
        succeeded(
            self.cli(&["seed", "add", name, "--from=-", "--seed-namespace", &self.ns], kubeconfig).await,
        );
    }

    /// Applies a Package of plain manifests.
    pub async fn package(&self, name: &str, manifests: &str) {
        self.hub.put("Package", name, json!({"source": {"manifests": manifests}})).await;
    }

    /// Every write that the program has asked of the hub and of each seed in this test, Leases aside.
    pub fn writes(&self) -> Vec<Vec<Request>> {
        std::iter::once(&self.hub).chain(&self.seeds).map(Kube::writes).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        if let Some(sower) = self.sower.take() {
            sower
                .output()
                .lines()
                .filter(|line| !line.contains("pass ended"))
                .for_each(|line| eprintln!("{line}"));
        }
        // The servers' logs go with their folder.
        for server in self.seeds.iter().chain([&self.hub]) {
            server.cluster.check().unwrap_or_else(|error| eprintln!("{error:#}"));
        }
    }
}
