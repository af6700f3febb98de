//! The user namespace that contains all nodes, and the bridge between them.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, ensure};
use rustix::process::{getegid, geteuid};

use crate::sandbox::{Process, pinned, process::run};

/// The first of the IDs that root gives the nodes. No account is likely to have them.
const FIRST_ID: u32 = 2_000_000_000;
/// Pods run as users up to 65535.
const IDS: u32 = 65_536;

const NO_USER_NAMESPACES: &str = "nodes need user namespaces, and cannot make one here. Allow them: set the sysctl \
    user.max_user_namespaces above 0, on Ubuntu kernel.apparmor_restrict_unprivileged_userns to 0, and let a container \
    call unshare. Or leave out --nodes";

/// A private network with an address for each of some clusters, and no route to anywhere else.
///
/// Its user namespace is what keeps a kubelet from changing the host, so root in it is never the host's root.
pub struct Network {
    pub(super) busybox: PathBuf,
    clusters: Vec<String>,
    /// It sleeps, and keeps the namespaces.
    holder: Process,
}

impl Network {
    /// Makes the namespaces. The log goes into `folder`.
    pub async fn start(folder: &Path, clusters: &[String]) -> anyhow::Result<Arc<Self>> {
        let busybox = pinned::cached("busybox").context("cannot fetch busybox")?;
        let mut unshare = Command::new(&busybox);
        unshare.args(["unshare", "-U", "-n", "sh", "-c", "echo ready; exec sleep 1000000000"]).env_clear();
        let holder = Process::spawn(unshare, &folder.join("network.log"))?;
        holder.await_output("ready").await.context(NO_USER_NAMESPACES)?;
        let network = Self { busybox, clusters: clusters.to_vec(), holder };
        network.map_ids().await?;
        network
            .script("ip link add br0 type bridge; ip link set br0 up", &[])
            .await
            .context(NO_USER_NAMESPACES)?;
        Ok(Arc::new(network))
    }

    async fn map_ids(&self) -> anyhow::Result<()> {
        let holder = self.holder.id();
        for (id, own) in [("uid", geteuid().as_raw()), ("gid", getegid().as_raw())] {
            if geteuid().is_root() {
                fs::write(format!("/proc/{holder}/{id}_map"), format!("0 {FIRST_ID} {IDS}"))
                    .context(NO_USER_NAMESPACES)?;
                continue;
            }
            let user = run(Command::new("id").arg("-un")).await?;
            let ranges = fs::read_to_string(format!("/etc/sub{id}")).unwrap_or_default();
            let first = subordinate_range(&ranges, &[user.trim(), &geteuid().as_raw().to_string()])
                .with_context(|| {
                    format!(
                        "nodes need {IDS} IDs for {} in /etc/sub{id}; `usermod --add-sub{id}s` adds them",
                        user.trim()
                    )
                })?;
            let map = [holder, 0, own, 1, 1, first, IDS - 1].map(|number| number.to_string());
            let mapped = run(Command::new(format!("new{id}map")).args(map)).await;
            mapped.context("nodes need newuidmap and newgidmap, which Debian has in the package uidmap")?;
        }
        Ok(())
    }

    /// Lets root in the namespace write in `folder`.
    pub(super) fn hand_over(folder: &Path) -> anyhow::Result<()> {
        if geteuid().is_root() {
            for path in fs::read_dir(folder)?
                .map(|entry| Ok(entry?.path()))
                .chain([std::io::Result::Ok(folder.to_owned())])
            {
                std::os::unix::fs::chown(path?, Some(FIRST_ID), Some(FIRST_ID))?;
            }
        }
        Ok(())
    }

    /// A command that runs a program of busybox in the user namespace and on the bridge's side.
    pub(super) fn enter(&self) -> Command {
        let mut command = Command::new(&self.busybox);
        command.args(["nsenter", "-U", "-n", "-t", &self.holder.id().to_string()]).env_clear();
        command
    }

    pub(super) async fn script(&self, script: &str, arguments: &[&str]) -> anyhow::Result<()> {
        run(self.enter().args(["sh", "-ec", script, "sh"]).args(arguments)).await.map(drop)
    }

    pub(in crate::sandbox) fn address(&self, cluster: &str) -> anyhow::Result<Ipv4Addr> {
        let place =
            self.clusters.iter().position(|name| name == cluster).context("it is not on the network")?;
        ensure!(place < 254, "the network is full");
        Ok(Ipv4Addr::new(10, 200, 0, u8::try_from(place + 1)?))
    }

    /// What pods call the node of `cluster`. On the host such a name is loopback or nothing, so it is safe there too.
    pub fn host_name(cluster: &str) -> String {
        format!("{cluster}.localhost")
    }

    /// Those names, in the form of `/etc/hosts`.
    pub(super) fn hosts(&self) -> anyhow::Result<String> {
        self.clusters
            .iter()
            .map(|name| Ok(format!("{} {}\n", self.address(name)?, Self::host_name(name))))
            .collect()
    }
}

/// The start of a range that is large enough, in the text of `/etc/subuid`, for a user who goes by `names`.
fn subordinate_range(ranges: &str, names: &[&str]) -> Option<u32> {
    ranges.lines().find_map(|line| match line.trim().split(':').collect::<Vec<_>>()[..] {
        [name, first, count] if names.contains(&name) && count.parse::<u32>().ok()? >= IDS => {
            first.parse().ok()
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::subordinate_range;

    #[test]
    fn only_a_whole_range_of_ones_own_is_taken() {
        let ranges = "other:100000:65536\nme:200000:1000\n1000:300000:65536\n";
        assert_eq!(subordinate_range(ranges, &["me", "1000"]), Some(300_000));
        assert_eq!(subordinate_range(ranges, &["me", "1001"]), None);
    }
}
