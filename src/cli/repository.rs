//! What `sower install` and `sower requeue` do with a Repository.

use std::time::Duration;

use anyhow::{anyhow, bail};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
    runtime::wait::await_condition,
};
use serde_json::json;
use sower_deliver::explain;
use sower_proto::{Reported, Repository, condition::Phase, names};

use super::output;

/// Has the Repository `name` look now, waits for that, and gives what it says. It is an error if it has failed.
pub(super) async fn poll(hub: Client, name: &str, timeout: Duration) -> anyhow::Result<Repository> {
    let api = Api::<Repository>::all(hub);
    let asked = request_poll(&api, name).await?;
    // A webhook may have asked since.
    let has_looked = |found: Option<&Repository>| {
        found.is_none_or(|it| {
            let handled = it.status.as_ref().and_then(|status| status.requested_at.as_deref());
            let newest = names::annotation(&it.metadata, names::REQUESTED_ANNOTATION);
            (handled == Some(&asked) || handled == newest)
                && it.verdict().is_some_and(|it| it.phase != Phase::Reconciling)
        })
    };
    let late = |_| {
        anyhow!(
            "Repository {name} has not looked within {}; see `sower status`",
            humantime::format_duration(timeout)
        )
    };
    let found =
        tokio::time::timeout(timeout, await_condition(api, name, has_looked)).await.map_err(late)??;
    let found = found.ok_or_else(|| anyhow!("Repository {name} has been deleted"))?;
    match found.verdict().filter(|verdict| verdict.phase == Phase::Stalled) {
        Some(verdict) => bail!("Repository {name}: {}", output::plain(&verdict.message)),
        None => Ok(found),
    }
}

/// Sets the annotation that asks for a look, and gives its value.
pub(super) async fn request_poll<K: sower_fleet::Kind>(api: &Api<K>, name: &str) -> anyhow::Result<String> {
    let (now, kind) = (jiff::Timestamp::now().to_string(), K::kind(&()));
    let patch = Patch::Merge(json!({"metadata": {"annotations": {names::REQUESTED_ANNOTATION: now}}}));
    match api.patch_metadata(name, &PatchParams::default(), &patch).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!("there is no {kind} {name}; `sower status` lists those that there are")
        }
        patched => patched
            .map(|_| now)
            .map_err(|error| anyhow!("cannot annotate {kind} {name}: {}", explain(&error))),
    }
}

/// One line on how `repository` stands.
pub(super) fn says(repository: &Repository) -> String {
    let (name, verdict) = (repository.metadata.name.as_deref().unwrap_or_default(), repository.verdict());
    output::plain(&format!("Repository {name} is at {}", verdict.map(|it| it.message).unwrap_or_default()))
}
