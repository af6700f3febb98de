//! A snapshot that is being made. It runs beside its actor, so a slow download holds up neither the gate nor a correction.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use sower_proto::{Package, condition::Verdict, reconciling};
use sower_runtime::Cause;
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{Instant, timeout_at},
};
use tracing::Instrument;

use super::{
    Packages,
    snapshot::{Source, snapshot},
};

/// The pass that begins a snapshot waits so long for it. Most need no status of their own, and no second pass.
const PROMPT: Duration = Duration::from_secs(2);

/// Dropping it ends the download, and helm.
pub(super) struct SnapshotTask {
    result: oneshot::Receiver<anyhow::Result<(String, Verdict)>>,
    prompt_until: Instant,
    _task: JoinSet<()>,
}

impl SnapshotTask {
    pub(super) fn begin(actor: &Packages, package: Arc<Package>, source: Source) -> Self {
        let (hub, renders, checkouts) = (actor.hub.clone(), actor.renders.clone(), actor.checkouts.clone());
        let packages = actor.family.clone();
        // A poll has no status of its own to spare, so the gate does not wait for it.
        let prompt = if source == Source::Edit { PROMPT } else { Duration::ZERO };
        let ((sender, result), prompt_until) = (oneshot::channel(), Instant::now() + prompt);
        let make = async move {
            let name = package.name_any();
            if sender.send(Box::pin(snapshot(&hub, &renders, &checkouts, &package, source)).await).is_ok()
                && Instant::now() >= prompt_until
            {
                packages.wake(&name, &Cause::new("its snapshot has ended"));
            }
        };
        let mut task = JoinSet::new();
        task.spawn(make.in_current_span());
        Self { result, prompt_until, _task: task }
    }

    /// The name of the revision and what the Package should say, unless it is still being made.
    ///
    /// # Panics
    /// If making it has, so that the actor's supervisor learns of that.
    pub(super) async fn result(&mut self) -> Option<anyhow::Result<(String, Verdict)>> {
        Some(timeout_at(self.prompt_until, &mut self.result).await.ok()?.expect("the snapshot has panicked"))
    }
}

/// What `package` says meanwhile.
pub(super) fn under_way(package: &Package) -> Verdict {
    match package.spec.source.is_inline() {
        false => reconciling!(Fetching, "it is fetching its source and checking it"),
        true => reconciling!(Checking, "it is being rendered once, to check it"),
    }
}
