//! The programs that a sandbox runs, fetched into the user's cache on first use.

use std::{
    fs::{self, File},
    io::{self, Cursor, IsTerminal, Read, Write},
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use etcetera::BaseStrategy;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use sha2::{Digest, Sha256};

/// A conda-forge package for Linux on x86-64. Its programs are linked statically.
struct Pinned {
    file: &'static str,
    sha256: &'static str,
    programs: &'static [&'static str],
}

const PINNED: [Pinned; 4] = [
    Pinned {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
    Pinned {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager"],
    },
    Pinned {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
    Pinned {
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
];

/// Where the programs are.
#[derive(Clone, Debug)]
pub struct Binaries {
    pub(super) etcd: PathBuf,
    pub(super) api_server: PathBuf,
    pub(super) controller_manager: PathBuf,
    /// kubectl.
    pub kubectl: PathBuf,
    /// helm.
    pub helm: PathBuf,
}

impl Binaries {
    /// The environment variable that names a folder of the user's own programs.
    pub const VARIABLE: &str = "SOWER_BINARIES";

    /// The programs in `own`, or else the pinned ones, which are fetched if the cache lacks them.
    pub fn locate(own: Option<&Path>) -> anyhow::Result<Self> {
        let find = |program: &str| match own {
            Some(own) => {
                ensure!(own.join(program).is_file(), "{} has no {program}; put it there", own.display());
                Ok(path::absolute(own.join(program))?)
            }
            None => cached(program).with_context(|| {
                format!(
                    "cannot fetch {program} (to use your own programs, name their folder in {})",
                    Self::VARIABLE
                )
            }),
        };
        Ok(Self {
            etcd: find("etcd")?,
            api_server: find("kube-apiserver")?,
            controller_manager: find("kube-controller-manager")?,
            kubectl: find("kubectl")?,
            helm: find("helm")?,
        })
    }
}

fn cached(program: &str) -> anyhow::Result<PathBuf> {
    ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "it is pinned only for Linux on x86-64");
    let pinned =
        PINNED.iter().find(|pinned| pinned.programs.contains(&program)).context("it is not pinned")?;
    let cache = etcetera::choose_base_strategy()?.cache_dir().join("sower");
    let path = cache.join(pinned.file).join(program);
    if !path.is_file() {
        fs::create_dir_all(&cache).with_context(|| format!("cannot make {}", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;
        // Another process may have fetched it while this one waited.
        if !path.is_file() {
            // A blocking client must not run on a thread of an async runtime.
            let archive = std::thread::scope(|scope| scope.spawn(|| download(pinned.file)).join());
            pinned.unpack(&archive.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, &cache)?;
        }
    }
    Ok(path)
}

fn download(file: &str) -> anyhow::Result<Vec<u8>> {
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
    let url = channel.platform_url(Subdir::Linux64).join(file)?;
    let client = reqwest::blocking::Client::builder().connect_timeout(Duration::from_secs(30));
    let response = client.timeout(Duration::from_mins(30)).build()?.get(url.as_str()).send();
    let body =
        response.and_then(reqwest::blocking::Response::error_for_status).with_context(|| url.to_string())?;

    let style = ProgressStyle::with_template("{msg:42} {bar:24} {bytes}/{total_bytes} {eta}")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(file.to_owned()).with_finish(ProgressFinish::AndLeave);
    if !io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "Fetching {file}");
    }
    let mut bytes = Vec::new();
    bar.wrap_read(body).read_to_end(&mut bytes).with_context(|| url.to_string())?;
    Ok(bytes)
}

impl Pinned {
    /// Checks `archive`, and moves its programs into place one whole file at a time.
    fn unpack(&self, archive: &[u8], cache: &Path) -> anyhow::Result<()> {
        let sha256 = hex::encode(Sha256::digest(archive));
        if sha256 != self.sha256 {
            bail!(
                "{} has SHA-256 {sha256}, not the pinned {}; nothing of it was used",
                self.file,
                self.sha256
            );
        }
        // One name under the lock, so that what an interrupted run left is cleared by the next.
        let (scratch, target) = (cache.join("unpacking"), cache.join(self.file));
        let _ = fs::remove_dir_all(&scratch);
        if Path::new(self.file).extension().is_some_and(|ending| ending == "conda") {
            // A `.conda` file is a zip, with the package's files in one tar.
            let inner = format!("pkg-{}.tar.zst", self.file.trim_end_matches(".conda"));
            let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
            tar::Archive::new(zstd::Decoder::new(zip.by_name(&inner)?)?).unpack(&scratch)?;
        } else {
            tar::Archive::new(bzip2::read::MultiBzDecoder::new(archive)).unpack(&scratch)?;
        }
        fs::create_dir_all(&target)?;
        for program in self.programs {
            fs::rename(scratch.join("bin").join(program), target.join(program))?;
        }
        Ok(fs::remove_dir_all(scratch)?)
    }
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

    #[test]
    fn a_folder_of_ones_own_is_used_and_what_it_lacks_is_named() {
        let own = tempfile::tempdir().unwrap();
        for program in ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"] {
            File::create(own.path().join(program)).unwrap();
        }
        assert!(Binaries::locate(Some(own.path())).unwrap_err().to_string().contains("has no helm"));
        File::create(own.path().join("helm")).unwrap();
        assert_eq!(Binaries::locate(Some(own.path())).unwrap().etcd, own.path().join("etcd"));
    }
}
