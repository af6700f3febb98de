//! The folder that holds a sandbox's data, credentials and logs.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, bail};

use super::process::Watchdog;

/// Marks a folder as a sandbox's, and is locked while one runs there.
const MARKER: &str = ".sower-sandbox";
/// All that a sandbox makes in its folder, besides the logs of further replicas.
const CONTENTS: [&str; 6] = ["bin", "clusters", "example", "kubeconfig", "network.log", "sower.log"];

/// A folder that only its user can read.
pub struct Folder {
    path: PathBuf,
    _lock: Option<File>,
    _remover: Option<Watchdog>,
}

impl Folder {
    /// A new folder. It is removed when this is dropped or this process dies.
    pub fn temporary() -> anyhow::Result<Self> {
        let mut folder = tempfile::Builder::new();
        let path =
            folder.prefix("sower-sandbox-").permissions(Permissions::from_mode(0o700)).tempdir()?.keep();
        // The second try is for a file that a dying server has just written.
        let remover = Watchdog::new(r#"rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }"#, path.as_os_str())?;
        Ok(Self { path, _lock: None, _remover: Some(remover) })
    }

    /// The folder `path`, which stays. It must be new, empty, or that of an earlier sandbox, whose files go.
    pub fn at(path: &Path) -> anyhow::Result<Self> {
        let (shown, path) = (path.display(), path::absolute(path)?);
        fs::create_dir_all(&path).with_context(|| format!("cannot make the folder {shown}"))?;
        if !path.join(MARKER).exists() && fs::read_dir(&path)?.next().is_some() {
            bail!("{shown} has files that are not a sandbox's; give --dir a new or empty folder");
        }
        let lock = File::create(path.join(MARKER))?;
        if lock.try_lock().is_err() {
            bail!("a sandbox is running in {shown}; stop it, or give --dir another folder");
        }
        fs::set_permissions(&path, Permissions::from_mode(0o700))?;
        let names = CONTENTS
            .map(str::to_owned)
            .into_iter()
            .chain((2..=9).map(|number| format!("sower-{number}.log")));
        for old in names.map(|name| path.join(name)).filter(|old| old.exists()) {
            if old.is_dir() { fs::remove_dir_all(old) } else { fs::remove_file(old) }?;
        }
        Ok(Self { path, _lock: Some(lock), _remover: None })
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_with_someones_files_is_refused_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("kubeconfig"), "mine").unwrap();
        assert!(Folder::at(folder.path()).is_err());
        assert_eq!(fs::read_to_string(folder.path().join("kubeconfig")).unwrap(), "mine");
    }

    #[test]
    fn a_folder_serves_one_sandbox_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Folder::at(folder.path()).unwrap();
        assert!(Folder::at(folder.path()).is_err_and(|error| error.to_string().contains("is running")));
    }

    #[test]
    fn an_earlier_sandbox_is_cleared_and_what_the_user_added_stays() {
        let folder = tempfile::tempdir().unwrap();
        for name in [MARKER, "kubeconfig", "notes"] {
            fs::write(folder.path().join(name), "").unwrap();
        }
        let _again = Folder::at(folder.path()).unwrap();
        assert!(!folder.path().join("kubeconfig").exists() && folder.path().join("notes").exists());
    }
}
