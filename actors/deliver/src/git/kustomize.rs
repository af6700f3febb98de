//! Runs the `kustomize` program, on a copy of the files that a kustomization reads.

use std::time::Duration;

use bytes::Bytes;
use sower_proto::stalled;

use super::staged::Files;
use crate::{
    Failure, limits,
    program::{self, Workspace},
    render::invalid,
};

const DEADLINE: Duration = Duration::from_secs(30);

/// What `kustomize build` prints for `folder` among `files`.
pub(super) async fn build(files: &Files, folder: &str) -> Result<Bytes, Failure> {
    let workspace = Workspace::new("kustomize")?;
    files.iter().try_for_each(|(path, content)| workspace.write(path, content))?;
    let mut kustomize = workspace.command("kustomize");
    // A generator's line without a value is read from the environment.
    kustomize.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    // Every path is one of `files`. With the restriction, a file above its kustomization would be refused.
    kustomize.args(["build", "--load-restrictor=LoadRestrictionsNone", &format!("./{folder}")]);
    match program::run("kustomize", &mut kustomize, &[], limits::RENDERED, DEADLINE).await? {
        Some(Ok(output)) => Ok(output.into()),
        Some(Err(complaint)) => {
            let error = complaint.split_once("Error: ").map_or(&*complaint, |(_, error)| error);
            // What it quotes of an object may be a Secret's data.
            let error =
                workspace.without_path(error.split_once("\"data\"").map_or(error, |(words, _)| words));
            Err(invalid(format!("kustomize: {}", error.split_whitespace().collect::<Vec<_>>().join(" "))))
        }
        None => Err(Failure(stalled!(TooSlow, "kustomize did not finish within {DEADLINE:?}"))),
    }
}
