//! The pinned programs, fetched into the user's cache on first use.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Cursor, IsTerminal, Read, Write},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use etcetera::BaseStrategy;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use sha2::{Digest, Sha256};

const MIRROR_VARIABLE: &str = "SOWER_DEBIAN_MIRROR";

/// A package for Linux on x86-64.
struct Pinned {
    /// Its file at conda-forge, or its path in Debian's archive.
    path: &'static str,
    sha256: &'static str,
    /// What is kept of it. Each is known by its last name.
    contents: &'static [&'static str],
}

const PINNED: [Pinned; 16] = [
    Pinned {
        path: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        contents: &["bin/etcd"],
    },
    Pinned {
        path: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        contents: &["bin/kube-apiserver", "bin/kube-controller-manager", "bin/kube-scheduler"],
    },
    Pinned {
        path: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        contents: &["bin/kubectl"],
    },
    Pinned {
        path: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        contents: &["bin/helm"],
    },
    Pinned {
        path: "kustomize-5.8.1-ha8f183a_0.conda",
        sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
        contents: &["bin/kustomize"],
    },
    Pinned {
        path: "cosign-3.0.4-ha1ccbab_0.conda",
        sha256: "047e710de2ebe65c847d811f9f9d8cc39fec1ecca160ef2d38522bd5e825793b",
        contents: &["bin/cosign"],
    },
    Pinned {
        path: "kubernetes-node-1.34.3-h6950dcc_0.conda",
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        contents: &["bin/kubelet", "bin/kube-proxy"],
    },
    Pinned {
        path: "coredns-1.8.4-ha8f183a_0.tar.bz2",
        sha256: "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
        contents: &["bin/coredns"],
    },
    Pinned {
        path: "pool/main/b/busybox/busybox-static_1.35.0-4+deb12u1+b1_amd64.deb",
        sha256: "3d3fdbe91d4660c873e14b092c213fe81c1da6362daa236eb25d0171eb108744",
        contents: &["bin/busybox"],
    },
    Pinned {
        path: "pool/main/c/containerd/containerd_1.6.20~ds1-1+deb12u3_amd64.deb",
        sha256: "8669d264eeb0fcdb4a0b1ba436ab88ec5dafde4a66e1278ec279d830db4c2216",
        contents: &["usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/ctr"],
    },
    Pinned {
        path: "pool/main/r/runc/runc_1.1.5+ds1-1+deb12u1_amd64.deb",
        sha256: "a00351f8c0318de0b424ecf5cd0fdb69880a89f3511cae4f6fff7de3e57881c5",
        contents: &["usr/sbin/runc"],
    },
    Pinned {
        path: "pool/main/g/golang-github-containernetworking-plugins/containernetworking-plugins_1.1.1+ds1-3+b5_amd64.deb",
        sha256: "4cac8143474d1249b19f7b0e80b8d0daaa6dfdaa8bd514bc468d38d4a108099f",
        contents: &["usr/lib/cni/ptp", "usr/lib/cni/host-local", "usr/lib/cni/loopback"],
    },
    Pinned {
        path: "pool/main/i/iptables/iptables_1.8.9-2_amd64.deb",
        sha256: "2928d3ca6ca8a3dc3f423f6752822b1f3614a5ba609ff7806bcba4449ffe90e1",
        contents: &["usr/sbin/xtables-nft-multi", "usr/lib/x86_64-linux-gnu/xtables"],
    },
    Pinned {
        path: "pool/main/i/iptables/libxtables12_1.8.9-2_amd64.deb",
        sha256: "cb841d66950a43af4a398625313d2f3da9065299c9738538de6c2c3495857040",
        contents: &["usr/lib/x86_64-linux-gnu/libxtables.so.12.7.0"],
    },
    Pinned {
        path: "pool/main/libm/libmnl/libmnl0_1.0.4-3_amd64.deb",
        sha256: "4581f42e3373cb72f9ea4e88163b17873afca614a6c6f54637e95aa75983ea7c",
        contents: &["usr/lib/x86_64-linux-gnu/libmnl.so.0.2.0"],
    },
    Pinned {
        path: "pool/main/libn/libnftnl/libnftnl11_1.2.4-2_amd64.deb",
        sha256: "9e619e1470a1915264e906020f3bfc046fd8458043b1342686d997b5078213af",
        contents: &["usr/lib/x86_64-linux-gnu/libnftnl.so.11.6.0"],
    },
];

/// Where the pinned `program` is. It is fetched if the cache lacks it.
pub(crate) fn cached(program: &str) -> anyhow::Result<PathBuf> {
    ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "it is pinned only for Linux on x86-64");
    let has_it = |pinned: &&Pinned| pinned.contents.iter().any(|path| last_name(path) == program);
    let pinned = PINNED.iter().find(has_it).context("it is not pinned")?;
    let cache = etcetera::choose_base_strategy()?.cache_dir().join("sower");
    let path = cache.join(last_name(pinned.path)).join(program);
    if !path.exists() {
        fs::create_dir_all(&cache).with_context(|| format!("cannot make {}", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;
        // Another process may have fetched it while this one waited.
        if !path.exists() {
            // A blocking client must not run on a thread of an async runtime.
            let archive = std::thread::scope(|scope| scope.spawn(|| pinned.download()).join());
            pinned.unpack(&archive.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, &cache)?;
        }
    }
    Ok(path)
}

fn last_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The mirror that the user names, or else the one that apt uses.
fn debian_mirror() -> anyhow::Result<String> {
    let of_apt = || {
        let arguments = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"];
        let listed = String::from_utf8(Command::new("apt-get").args(arguments).output().ok()?.stdout).ok()?;
        listed.lines().find(|uri| uri.starts_with("http") && uri.ends_with("/debian/")).map(str::to_owned)
    };
    let mirror = std::env::var(MIRROR_VARIABLE).ok().or_else(of_apt);
    mirror.with_context(|| {
        format!("nodes take some programs from Debian, and apt knows no mirror of it here. Set {MIRROR_VARIABLE} to the URL of any, which ends in /debian")
    })
}

impl Pinned {
    fn format(&self) -> Option<&str> {
        Path::new(self.path).extension().and_then(OsStr::to_str)
    }

    fn download(&self) -> anyhow::Result<Vec<u8>> {
        if self.format() == Some("deb") {
            let url = format!("{}/{}", debian_mirror()?.trim_end_matches('/'), self.path);
            // Mirrors drop a version once another has replaced it.
            return get(&url)
                .context(format!("{MIRROR_VARIABLE} may name another mirror, or a snapshot of one"));
        }
        let channel =
            Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
        get(channel.platform_url(Subdir::Linux64).join(self.path)?.as_str())
    }

    /// Checks `archive`, and moves its contents into place one whole file at a time.
    fn unpack(&self, archive: &[u8], cache: &Path) -> anyhow::Result<()> {
        let (file, sha256) = (last_name(self.path), hex::encode(Sha256::digest(archive)));
        if sha256 != self.sha256 {
            bail!("{file} has SHA-256 {sha256}, not the pinned {}; nothing of it was used", self.sha256);
        }
        // One name under the lock, so that what an interrupted run left is cleared by the next.
        let (scratch, target) = (cache.join("unpacking"), cache.join(file));
        let _ = fs::remove_dir_all(&scratch);
        let untar = |tar: &mut dyn Read| tar::Archive::new(tar).unpack(&scratch);
        match self.format() {
            Some("conda") => {
                let inner = format!("pkg-{}.tar.zst", file.trim_end_matches(".conda"));
                let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
                untar(&mut zstd::Decoder::new(zip.by_name(&inner)?)?)?;
            }
            Some("deb") => {
                // After the format's version and the control files.
                let mut members = ar::Archive::new(Cursor::new(archive));
                untar(&mut lzma_rust2::XzReader::new(members.jump_to_entry(2)?, true))?;
            }
            _ => untar(&mut bzip2::read::MultiBzDecoder::new(archive))?,
        }
        fs::create_dir_all(&target)?;
        for path in self.contents.iter().filter(|path| !target.join(last_name(path)).exists()) {
            fs::rename(scratch.join(path), target.join(last_name(path)))?;
        }
        Ok(fs::remove_dir_all(scratch)?)
    }
}

fn get(url: &str) -> anyhow::Result<Vec<u8>> {
    let client = reqwest::blocking::Client::builder().connect_timeout(Duration::from_secs(30));
    let response = client.timeout(Duration::from_mins(30)).build()?.get(url).send();
    let body = response.and_then(reqwest::blocking::Response::error_for_status)?;

    let style = ProgressStyle::with_template("{msg:42} {bar:24} {bytes}/{total_bytes} {eta}")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar =
        bar.with_style(style).with_message(last_name(url).to_owned()).with_finish(ProgressFinish::AndLeave);
    if !io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "Fetching {}", last_name(url));
    }
    let mut bytes = Vec::new();
    bar.wrap_read(body).read_to_end(&mut bytes).with_context(|| url.to_owned())?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_with_another_checksum_is_not_unpacked() {
        let cache = tempfile::tempdir().unwrap();
        let error = PINNED[0].unpack(b"something else", cache.path()).unwrap_err();
        assert!(error.to_string().contains("not the pinned"), "{error}");
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
    }
}
