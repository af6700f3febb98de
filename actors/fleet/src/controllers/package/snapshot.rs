//! Makes the revision of a Package's present spec.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use sower_deliver::{
    Failure,
    fetch::{self, Present, SecretData},
    render::inspect,
};
use sower_proto::{
    ConditionReason, Fetched, HelmSource, Package, PackageRevision, PackageRevisionSpec,
    PackageRevisionStatus, PackageSource, Reported,
    condition::{self, Phase, Verdict},
    stalled,
};

use crate::{hub::Hub, renders::Renders};

/// Secrets that stand in for those in sower's namespace.
type PlannedSecrets<'a> = &'a BTreeMap<String, Secret>;

/// What a snapshot does with a source that it has fetched before.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// So that a change of values cannot move a tag or a range.
    Keep,
    Poll,
}

/// The revision of a Package's present spec.
pub(crate) struct DraftRevision {
    pub(crate) spec: PackageRevisionSpec,
    /// What the Package's status should say.
    verdict: Verdict,
    /// Whether the hub has it, whole.
    is_made: bool,
}

/// The name of the revision, and what the Package's status should say. An error that is a [`Failure`] is
/// the Package's own.
pub(super) async fn snapshot(
    hub: &Hub,
    renders: &Renders,
    name: &str,
    package: &Package,
    source: Source,
) -> anyhow::Result<(String, Verdict)> {
    let DraftRevision { spec, verdict, is_made } =
        draft(hub, &BTreeMap::new(), name, package, source).await?;
    let revision = spec.name();
    if is_made {
        return Ok((revision, verdict));
    }
    if hub.view(|index| index.revisions.contains_key(&revision)) != Some(true) {
        let try_out = || renders.renderer.try_out(&spec);
        match spec.content.source.helm {
            Some(_) => renders.run(name, &format!("package/{name}"), try_out).await?,
            None => try_out().await?,
        }
        let conditions = condition::conditions(&verdict, &[], &[], Some(1), Timestamp::now());
        let status = Some(PackageRevisionStatus { observed_generation: Some(1), conditions });
        let made = PackageRevision { status, ..PackageRevision::new(&revision, spec) };
        hub.create(&made).await?;
        *renders.newest_revision.lock() = Some(made.into());
    }
    Ok((revision, verdict))
}

/// It only reads.
pub(crate) async fn draft(
    hub: &Hub,
    secrets: PlannedSecrets<'_>,
    name: &str,
    package: &Package,
    source: Source,
) -> anyhow::Result<DraftRevision> {
    let last = match package.status.as_ref().and_then(|status| status.revision.as_ref()) {
        Some(last) => hub.get::<PackageRevision>(last).await?.and_then(Result::ok),
        None => None,
    };
    let last = last.filter(|last| last.spec.package == name);
    let content = package.spec.content();
    let fetched = match last.as_ref().filter(|last| last.spec.content.source == content.source) {
        Some(last) if source == Source::Keep || !can_move(package, last) => last.spec.fetched.clone(),
        Some(last) => {
            let good = last_good(hub, package, last).await?;
            let floor =
                good.as_deref().unwrap_or(last).spec.fetched.as_ref().and_then(|it| it.version.as_deref());
            let present = last.spec.fetched.as_ref().map(|fetched| Present { fetched, floor });
            fetch(hub, secrets, &content.source, present).await?
        }
        None => fetch(hub, secrets, &content.source, None).await?,
    };
    // So neither a change of policy nor a poll that finds nothing runs helm.
    if let Some(last) = last.filter(|last| last.spec.content == content && last.spec.fetched == fetched)
        && let Some(verdict) = last.verdict().filter(|verdict| verdict.phase == Phase::Ready)
    {
        return Ok(DraftRevision { spec: last.spec.clone(), verdict, is_made: true });
    }

    let inspect = move || inspect(&content, fetched.as_ref()).map(|inspected| (inspected, content, fetched));
    let (inspected, content, fetched) = tokio::task::spawn_blocking(inspect).await??;
    let from = fetched.as_ref().map(|fetched| format!(" at {}", fetched.digest)).unwrap_or_default();
    let (placeholders, reads_capabilities) = (inspected.placeholders, inspected.reads_capabilities);
    let spec =
        PackageRevisionSpec { package: name.to_owned(), content, placeholders, fetched, reads_capabilities };
    Ok(DraftRevision {
        spec,
        verdict: Verdict::ready(ConditionReason::Snapshotted, inspected.summary + &from),
        is_made: false,
    })
}

/// Whether a poll may find anything else than `last`. A `version` such as `1.2` that the index has in just those words is exact.
fn can_move(package: &Package, last: &PackageRevision) -> bool {
    let source = &package.spec.source;
    let resolved = last.spec.fetched.as_ref().and_then(|fetched| fetched.version.as_deref());
    source.access().is_some_and(|access| access.interval.is_some())
        || resolved.is_some_and(|version| source.helm.as_ref().and_then(HelmSource::range) != Some(version))
}

/// The revision of the same source that the seeds returned to, if `last` was rolled back.
async fn last_good(
    hub: &Hub,
    package: &Package,
    last: &PackageRevision,
) -> anyhow::Result<Option<Arc<PackageRevision>>> {
    let mut rejected = package.status.iter().flat_map(|status| &status.gate.rejected);
    let Some(rejection) = rejected.find(|rejection| rejection.revision == last.name_any()) else {
        return Ok(None);
    };
    if rejection.good_revision.is_empty() {
        return Ok(None);
    }
    let good = hub.get::<PackageRevision>(&rejection.good_revision).await?.and_then(Result::ok);
    Ok(good.filter(|good| good.spec.content.source == last.spec.content.source))
}

async fn fetch(
    hub: &Hub,
    secrets: PlannedSecrets<'_>,
    source: &PackageSource,
    present: Option<Present<'_>>,
) -> anyhow::Result<Option<Fetched>> {
    let Some(access) = source.access() else { return Ok(None) };
    let pull = secret(hub, secrets, access.pull_secret.as_ref());
    let authority = secret(hub, secrets, access.ca_secret.as_ref());
    let secrets = fetch::Credentials { pull: pull.await?, authority: authority.await? };
    Ok(Some(fetch::fetch(source, &secrets, present).await?))
}

async fn secret(
    hub: &Hub,
    planned: PlannedSecrets<'_>,
    name: Option<&String>,
) -> anyhow::Result<Option<SecretData>> {
    let Some(name) = name else { return Ok(None) };
    if let Some(planned) = planned.get(name) {
        return Ok(Some(
            planned.data.iter().flatten().map(|(key, value)| (key.clone(), value.0.clone())).collect(),
        ));
    }
    let missing =
        || Failure(stalled!(SecretMissing, "there is no Secret {}/{name}; create it", hub.namespace));
    Ok(Some(hub.secret_data(name).await?.ok_or_else(missing)?))
}
