//! Makes the revision of a Package's present spec.

use std::sync::Arc;

use sower_deliver::{
    Failure,
    fetch::{self, SecretData},
    render::inspect,
};
use sower_proto::{
    Fetched, Package, PackageRevision, PackageRevisionSpec, PackageSource, Reported,
    condition::{Phase, Verdict},
};

use crate::Shared;

/// The name of the revision, and what the Package's status should say. An error that is a [`Failure`] is
/// the Package's own.
pub(super) async fn snapshot(
    shared: &Shared,
    name: &str,
    package: &Package,
) -> anyhow::Result<(String, Verdict)> {
    let hub = &shared.hub;
    let last: Option<Arc<PackageRevision>> =
        match package.status.as_ref().and_then(|status| status.revision.as_ref()) {
            Some(last) => hub.get(last).await?.and_then(Result::ok),
            None => None,
        };
    let last = last.filter(|last| last.spec.package == name);
    let content = package.spec.content();
    // So a change of policy fetches nothing and runs no helm.
    if let Some(last) = last.as_ref().filter(|last| last.spec.content == content)
        && let Some(verdict) = last.verdict().filter(|verdict| verdict.phase == Phase::Ready)
    {
        return Ok((last.metadata.name.clone().unwrap_or_default(), verdict));
    }

    // A tag is resolved once for each change of source, so that a change of values cannot move it.
    let fetched = match last.filter(|last| last.spec.content.source == package.spec.source) {
        Some(last) => last.spec.fetched.clone(),
        None => fetch(shared, &package.spec.source).await?,
    };
    let inspect = move || inspect(&content, fetched.as_ref()).map(|inspected| (inspected, content, fetched));
    let (inspected, content, fetched) = tokio::task::spawn_blocking(inspect).await??;
    let from = fetched.as_ref().map(|fetched| format!(" at {}", fetched.digest)).unwrap_or_default();
    let (placeholders, reads_capabilities) = (inspected.placeholders, inspected.reads_capabilities);
    let spec =
        PackageRevisionSpec { package: name.to_owned(), content, placeholders, fetched, reads_capabilities };
    let revision = spec.name();
    if hub.view(|index| index.revisions.contains_key(&revision)) != Some(true) {
        let turn = shared.renders.acquire(&format!("package/{name}")).await;
        shared.renderer.try_out(&spec).await?;
        drop(turn);
        hub.create(&PackageRevision::new(&revision, spec)).await?;
    }
    let verdict = Verdict::ready("Snapshotted", inspected.summary + &from);
    hub.report_by_name::<PackageRevision>(&revision, &verdict).await?;
    Ok((revision, verdict))
}

async fn fetch(shared: &Shared, source: &PackageSource) -> anyhow::Result<Option<Fetched>> {
    let Some(access) = source.access() else { return Ok(None) };
    let (pull, authority) =
        (secret(shared, access.pull_secret.as_ref()), secret(shared, access.ca_secret.as_ref()));
    let secrets = fetch::Secrets { pull: pull.await?, authority: authority.await? };
    Ok(Some(fetch::fetch(source, &secrets).await?))
}

async fn secret(shared: &Shared, name: Option<&String>) -> anyhow::Result<Option<SecretData>> {
    let (Some(name), namespace) = (name, &shared.settings.namespace) else { return Ok(None) };
    let missing = || {
        Failure(Verdict::stalled(
            "SecretMissing",
            format!("there is no Secret {namespace}/{name}; create it"),
        ))
    };
    Ok(Some(shared.hub.secret_data(namespace, name).await?.ok_or_else(missing)?))
}
