//! A real node without a container engine: containerd, kubelet, kube-proxy and CoreDNS inside a user namespace.

mod namespaces;
mod network;
mod port_forward;

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::Context;
use include_dir::{Dir, include_dir};
use k8s_openapi::api::core::v1::Node as NodeObject;
use kube::{Api, Client};
use parking_lot::Mutex;

use self::namespaces::Namespaces;
pub use self::{network::Network, port_forward::PortForward};
use super::{
    Binaries, Process, pinned,
    process::{STARTS_WITHIN, run, within},
};
use crate::image::{Image, Packed};

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/sandbox/node/files");

/// What a node needs besides its control plane.
const PROGRAMS: [&str; 13] = [
    "busybox",
    "kube-scheduler",
    "kubelet",
    "kube-proxy",
    "coredns",
    "containerd",
    "containerd-shim-runc-v2",
    "ctr",
    "runc",
    "ptp",
    "host-local",
    "loopback",
    "xtables",
];
/// More of those, each with the name that it is looked for under.
const RENAMED: [(&str, &str); 6] = [
    ("iptables", "xtables-nft-multi"),
    ("iptables-save", "xtables-nft-multi"),
    ("iptables-restore", "xtables-nft-multi"),
    ("libxtables.so.12", "libxtables.so.12.7.0"),
    ("libmnl.so.0", "libmnl.so.0.2.0"),
    ("libnftnl.so.11", "libnftnl.so.11.6.0"),
];

/// The one node of a cluster. The control plane runs on it too.
pub struct Node {
    name: String,
    address: Ipv4Addr,
    folder: PathBuf,
    processes: Mutex<Vec<Process>>,
    namespaces: Arc<Namespaces>,
}

impl Node {
    /// Where a node's programs are, by name. It blocks while it fetches those that the cache lacks.
    pub(crate) fn fetch_programs() -> anyhow::Result<Vec<(&'static str, PathBuf)>> {
        let names = PROGRAMS.map(|name| (name, name)).into_iter().chain(RENAMED);
        names
            .map(|(name, file)| {
                Ok((name, pinned::cached(file).with_context(|| format!("cannot fetch {file}"))?))
            })
            .collect()
    }

    /// Makes its namespaces, with nothing in them yet. `folder` must have the cluster's credentials by now.
    pub(super) async fn new(
        network: &Arc<Network>,
        binaries: &Binaries,
        folder: &Path,
        name: &str,
    ) -> anyhow::Result<Self> {
        let mut programs = vec![
            ("etcd", binaries.etcd.clone()),
            ("kube-apiserver", binaries.api_server.clone()),
            ("kube-controller-manager", binaries.controller_manager.clone()),
        ];
        programs.extend(Self::fetch_programs()?);
        FILES.extract(folder)?;
        fs::write(folder.join("hosts"), network.hosts()?)?;
        Network::hand_over(folder)?;
        Ok(Self {
            name: name.to_owned(),
            address: network.address(name)?,
            folder: folder.to_owned(),
            processes: Mutex::default(),
            namespaces: Arc::new(Namespaces::start(network, name, folder, &programs).await?),
        })
    }

    /// Joins the cluster, whose control plane runs by now, and waits until pods can be scheduled.
    pub(super) async fn join(&self, cluster: Client) -> anyhow::Result<()> {
        self.spawn("containerd", "--config=containerd.toml")?;
        self.await_ready(|| async { run(self.command("ctr").arg("version")).await.is_ok() }).await?;
        self.load(&Self::busybox("sleep 1000000000")?.pack()?, "sandbox.invalid/pause:1").await?;

        let (address, admin) = (self.address, "--kubeconfig=admin.kubeconfig");
        self.spawn(
            "kubelet",
            &format!("{admin} --config=kubelet.yaml --node-ip={address} --cluster-dns={address}"),
        )?;
        self.spawn("kube-scheduler", &format!("{admin} --leader-elect=false --secure-port=0"))?;
        self.spawn("coredns", "-conf=Corefile")?;
        // The zeros leave alone what only the host may set.
        let flags =
            "--proxy-mode=iptables --cluster-cidr=10.244.0.0/24 --oom-score-adj=0 --conntrack-max-per-core=0
            --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0";
        self.spawn("kube-proxy", &format!("{admin} {flags}"))?;

        let nodes = Api::<NodeObject>::all(cluster);
        let is_untainted =
            |node: NodeObject| node.spec.and_then(|spec| spec.taints).unwrap_or_default().is_empty();
        self.await_ready(|| async { nodes.get(&self.name).await.is_ok_and(is_untainted) }).await
    }

    fn spawn(&self, program: &str, flags: &str) -> anyhow::Result<()> {
        let mut command = self.command(program);
        command.args(flags.split_whitespace()).envs(super::process::go_settings());
        self.processes.lock().push(Process::spawn(command, &self.folder.join(format!("{program}.log")))?);
        Ok(())
    }

    async fn await_ready<F: Future<Output = bool>>(&self, is_ready: impl Fn() -> F) -> anyhow::Result<()> {
        let is_ready = within(STARTS_WITHIN, is_ready, || self.check()).await?;
        anyhow::ensure!(is_ready, "its node did not become ready; see the logs in {}", self.folder.display());
        Ok(())
    }

    /// Has it take no connection from other nodes, as behind a firewall. It can still make its own.
    pub(crate) async fn refuse_connections(&self) -> anyhow::Result<()> {
        let rule = "-t raw -I PREROUTING -i eth0 -p tcp --syn -j DROP";
        run(self.command("iptables").args(rule.split(' ')))
            .await
            .map(drop)
            .context("cannot give a node a firewall")
    }

    /// An image of busybox alone, which runs the shell `script`.
    pub fn busybox(script: &str) -> anyhow::Result<Image> {
        let mut image = Image::new(&[], &["sh", "-c", script]);
        image.add_program("busybox", &pinned::cached("busybox")?)?;
        // Its shell finds the rest of its programs itself.
        for name in ["sh", "sleep"] {
            image.add_alias(name, "busybox");
        }
        Ok(image)
    }

    /// Gives it `image` under `name`. It can pull none.
    pub async fn load(&self, image: &Packed, name: &str) -> anyhow::Result<()> {
        let mut archive = tempfile::tempfile()?;
        image.write_archive(&name.parse()?, &mut archive)?;
        std::io::Seek::rewind(&mut archive)?;
        let mut import = tokio::process::Command::from(self.command("ctr"));
        let output = import.args(["-n", "k8s.io", "images", "import", "-"]).stdin(archive).output().await?;
        anyhow::ensure!(
            output.status.success(),
            "cannot load {name}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }

    /// Makes an address of a pod or a Service reachable on loopback. With `port` 0, it takes any.
    pub async fn forward(&self, port: u16, to: SocketAddr) -> anyhow::Result<PortForward> {
        PortForward::start(&self.namespaces, port, to).await
    }

    /// A command that runs `program` of this machine where pods can reach it, at the node's [address](Self::address).
    pub fn on_its_network(&self, program: &Path) -> Command {
        let mut command = self.namespaces.enter_network();
        command.arg(program);
        command
    }

    /// Its address on the network of nodes.
    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// A command that runs one of its programs, in the cluster's folder.
    pub(super) fn command(&self, program: &str) -> Command {
        self.namespaces.command(program)
    }

    /// An error if one of its programs has ended.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        self.processes.lock().iter().try_for_each(Process::check)
    }
}
