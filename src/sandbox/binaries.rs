//! Where the programs of a control plane are.

use std::{
    env,
    ffi::OsString,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, ensure};

use super::pinned::cached;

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
    /// kustomize. A folder of the user's own programs may lack it.
    pub kustomize: Option<PathBuf>,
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
            kustomize: if own.is_some() { find("kustomize").ok() } else { Some(find("kustomize")?) },
        })
    }

    /// The `PATH` for a sower: helm and kustomize from here, and git and the rest from this machine.
    pub fn path(&self) -> OsString {
        let own = [&self.helm]
            .into_iter()
            .chain(&self.kustomize)
            .filter_map(|program| Some(program.parent()?.to_owned()));
        env::join_paths(own.chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))
            .unwrap_or_default()
    }

    /// The pinned cosign. It is large, and so is fetched only here.
    #[doc(hidden)]
    pub fn cosign() -> anyhow::Result<PathBuf> {
        cached("cosign")
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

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
