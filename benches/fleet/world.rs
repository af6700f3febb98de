//! The servers and programs that all scenarios share.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use anyhow::ensure;
use futures::future::try_join_all;
use sower::sandbox::{Audit, Binaries, Cluster, Folder, Mark, Request};
use tokio::{process::Command, sync::OnceCell};

pub(crate) const SOWER: &str = env!("CARGO_BIN_EXE_sower");
pub(crate) const SERVERS: usize = 4;

pub(crate) struct World {
    pub(crate) binaries: Binaries,
    is_small: bool,
    servers: OnceCell<Vec<Cluster>>,
    names_given: AtomicU32,
    folder: Folder,
}

impl World {
    pub(crate) fn new(is_small: bool) -> anyhow::Result<Self> {
        let binaries = Binaries::locate(std::env::var_os(Binaries::VARIABLE).map(PathBuf::from).as_deref())?;
        Ok(Self {
            binaries,
            is_small,
            servers: OnceCell::new(),
            names_given: 0.into(),
            folder: Folder::temporary()?,
        })
    }

    pub(crate) fn size<T>(&self, small: T, full: T) -> T {
        if self.is_small { small } else { full }
    }

    /// How long anything is waited for.
    pub(crate) fn patience(&self) -> Duration {
        Duration::from_mins(self.size(3, 30))
    }

    /// A name that nothing else in this run has.
    pub(crate) fn name(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.names_given.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) async fn cluster(&self, prefix: &str) -> anyhow::Result<Cluster> {
        Cluster::start_with(&self.binaries, self.folder(), &self.name(prefix), Audit::Requests).await
    }

    /// The API servers of the seeds.
    pub(crate) async fn servers(&self) -> anyhow::Result<&[Cluster]> {
        Ok(self
            .servers
            .get_or_try_init(|| try_join_all((0..SERVERS).map(|_| self.cluster("server"))))
            .await?)
    }

    /// Runs a program to its end, and gives what it printed.
    pub(crate) async fn run(&self, command: &mut Command) -> anyhow::Result<String> {
        let output = command
            .current_dir(self.folder())
            .env("HOME", self.folder())
            .stdin(Stdio::null())
            .output()
            .await?;
        ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}

/// Counts sower's requests from now on, in the servers' own logs.
pub(crate) struct Meter<'a>(Vec<(&'a Cluster, Mark)>);

impl<'a> Meter<'a> {
    pub(crate) fn start(clusters: impl IntoIterator<Item = &'a Cluster>) -> anyhow::Result<Self> {
        clusters.into_iter().map(|cluster| Ok((cluster, cluster.mark()?))).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn requests(&self) -> anyhow::Result<Vec<Request>> {
        Ok(self
            .0
            .iter()
            .map(|(cluster, since)| cluster.requests(*since))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }

    pub(crate) fn writes(&self) -> anyhow::Result<Vec<Request>> {
        Ok(self.requests()?.into_iter().filter(Request::is_write).collect())
    }
}
