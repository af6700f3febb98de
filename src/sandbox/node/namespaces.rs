//! The network, mount, PID, UTS and IPC namespaces of one node, and the way into them.

use std::{
    ffi::OsStr,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use rustix::process::geteuid;

use super::Network;
use crate::sandbox::{Process, process::run};

/// Where a node has its programs, their libraries, and its cluster's folder.
const BIN: &str = "/run/sandbox/bin";
const FOLDER: &str = "/run/sandbox/cluster";

/// All that runs in them ends when this is dropped, with their first process.
pub(super) struct Namespaces {
    holder: Process,
    network: Arc<Network>,
}

impl Namespaces {
    /// Gives `cluster` its address, and shows it `folder` and `programs`, each under its name.
    pub(super) async fn start(
        network: &Arc<Network>,
        cluster: &str,
        folder: &Path,
        programs: &[(&str, PathBuf)],
    ) -> anyhow::Result<Self> {
        let mut unshare = network.enter();
        // As the first process, the shell collects the pods' orphans.
        unshare.args([
            "unshare",
            "-mnuipf",
            "--mount-proc",
            "sh",
            "-c",
            "echo ready; while :; do sleep 1000 & wait; done",
        ]);
        let holder = Process::spawn(unshare, &folder.join("namespaces.log"))?;
        holder.await_output("ready").await?;
        let node = Self { holder, network: network.clone() };
        node.script(r#"hostname "$1"; mount -t tmpfs -o mode=755 tmpfs /run"#, &[cluster.as_ref()]).await?;
        node.connect(network.address(cluster)?).await?;
        let targets = programs.iter().map(|(name, path)| (format!("{BIN}/{name}"), &**path));
        for (target, source) in targets.chain([(FOLDER.to_owned(), folder)]) {
            node.bind(source, &target).await?;
        }
        // Only now, as what was bound may lie below these. They keep a pod's `hostPath` from the user's files, and
        // leave no file of a pod's user behind.
        let script = "for folder in /var/lib /var/log /home /root /mnt /media /srv /tmp /var/tmp; do
            [ ! -d $folder ] || mount -t tmpfs -o mode=755 tmpfs $folder; done
            mount -o remount,bind,ro /; mount --make-rshared /";
        node.script(script, &[]).await?;
        Ok(node)
    }

    /// Its only routes lead to the other nodes and to its own Services.
    async fn connect(&self, address: Ipv4Addr) -> anyhow::Result<()> {
        let (port, node) = (format!("node{}", address.octets()[3]), self.holder.id().to_string());
        let script = r#"ip link add eth0 type veth; ip link set veth0 name "$1"
            ip link set lo up; ip addr add "$2/24" dev eth0; ip link set eth0 up; ip route add 10.96.0.0/16 dev eth0"#;
        self.script(script, &[port.as_ref(), address.to_string().as_ref()]).await?;
        let script = r#"nsenter -t "$2" -n ip link set "$1" netns $$; ip link set "$1" master br0; ip link set "$1" up"#;
        self.network.script(script, &[&port, &node]).await
    }

    async fn bind(&self, source: &Path, target: &str) -> anyhow::Result<()> {
        let script = if source.is_dir() { r#"mkdir -p "$1""# } else { r#"mkdir -p "${1%/*}"; touch "$1""# };
        self.script(script, &[target.as_ref()]).await?;
        // Root in the namespace cannot see into the folders of the host's root.
        let mut mount = if geteuid().is_root() { self.enter_as_self() } else { self.enter() };
        run(mount.args(["mount", "-o", "bind"]).arg(source).arg(target)).await.map(drop)
    }

    async fn script(&self, script: &str, arguments: &[&OsStr]) -> anyhow::Result<()> {
        run(self.enter().args(["sh", "-ec", script, "sh"]).args(arguments)).await.map(drop)
    }

    fn enter_as_self(&self) -> Command {
        let (holder, mut command) = (self.holder.id(), Command::new(&self.network.busybox));
        command.args(["nsenter", "-m", "-n", "-u", "-i", "-t", &holder.to_string()]).env_clear();
        command.arg(format!("-p/proc/{holder}/ns/pid_for_children"));
        command
    }

    /// A command that runs a program of busybox there, as root of the user namespace.
    pub(super) fn enter(&self) -> Command {
        let mut command = self.enter_as_self();
        command.arg("-U");
        command
    }

    /// A command that runs a program of the host, with the host's files, in its network.
    pub(super) fn enter_network(&self) -> Command {
        let mut command = Command::new(&self.network.busybox);
        command
            .args(["nsenter", "-n", "-t", &self.holder.id().to_string()])
            .args((!geteuid().is_root()).then_some("-U"));
        command.arg("--");
        command
    }

    /// A command that runs one of its programs, in the cluster's folder.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = self.enter();
        command.args([
            "sh",
            "-c",
            &format!(r#"cd {FOLDER} && exec "$@""#),
            "sh",
            &format!("{BIN}/{program}"),
        ]);
        // The kubelet needs the host's `mount`.
        command.env("PATH", format!("{BIN}:/usr/bin:/bin")).env("LD_LIBRARY_PATH", BIN);
        command.env("XTABLES_LIBDIR", format!("{BIN}/xtables"));
        command
    }
}
