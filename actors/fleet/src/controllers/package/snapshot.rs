//! Makes the revision of a Package's present spec.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use kube::{Api, ResourceExt};
use sower_deliver::{
    Failure, chunks, off_thread,
    revision::{self, Inspected},
};
use sower_proto::{
    ConditionReason, ObjectMeta, Package, PackageRevision, PackageRevisionSpec, PackageRevisionStatus,
    Reported,
    condition::{self, Phase, Verdict},
    names, stalled,
};

use super::sources::{Earlier, Gatherer, Planned};
use crate::{checkouts::Checkouts, credentials::SecretReader, hub::Hub, renders::Renders};

/// Why a snapshot is made, and so what it does with a source that it has fetched before.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// The Package has changed. A change of values must not move a tag or a range.
    Edit,
    /// A Repository has another commit, or a Seed asks for another version. That must not either.
    Follow,
    /// Registries and chart repositories are asked again.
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
    checkouts: &Checkouts,
    package: &Package,
    source: Source,
) -> anyhow::Result<(String, Verdict)> {
    let DraftRevision { mut spec, verdict, is_made } =
        draft(SecretReader::of(hub), checkouts, None, package, source).await?;
    let (name, revision) = (package.name_any(), spec.name());
    if is_made || hub.view(|index| index.revisions.contains_key(&revision)) == Some(true) {
        return Ok((revision, verdict));
    }
    let try_out = || renders.renderer.try_out(&spec);
    match spec.chart.is_some() || spec.fetched.iter().flat_map(|it| &it.sources).any(|it| it.chart.is_some())
    {
        true => renders.run(&name, &format!("package/{name}"), try_out).await?,
        false => try_out().await?,
    }
    let metadata = ObjectMeta {
        labels: Some([(names::CHUNK_LABEL.to_owned(), name.clone())].into()),
        annotations: Some(
            [(names::VERSION_ANNOTATION.to_owned(), env!("CARGO_PKG_VERSION").to_owned())].into(),
        ),
        ..ObjectMeta::default()
    };
    for bytes in revision::move_to_chunks(&mut spec)? {
        let written =
            chunks::write(&Api::namespaced(hub.client.clone(), &hub.namespace), &name, &metadata, &bytes)
                .await;
        written.map_err(|failure| Failure(stalled!(FetchFailed, "{failure}")))?;
    }
    let conditions = condition::conditions(&verdict, &[], &[], Some(1), Timestamp::now());
    let mut made = PackageRevision::new(&revision, spec);
    let version = sower_plan::RevisionInfo::from(&made).version();
    made.status = Some(PackageRevisionStatus { observed_generation: Some(1), version, conditions });
    hub.create(&made).await?;
    hub.revisions.put(made);
    Ok((revision, verdict))
}

/// It only reads.
pub(crate) async fn draft(
    secrets: SecretReader<'_>,
    checkouts: &Checkouts,
    planned: Option<Planned<'_>>,
    package: &Package,
    mode: Source,
) -> anyhow::Result<DraftRevision> {
    let (hub, name, content) = (secrets.hub, package.name_any(), package.spec.content());
    let status = package.status.as_ref();
    let last = revision_of(hub, &name, status.and_then(|status| status.revision.as_deref())).await?;
    let made = |last: &PackageRevision| {
        let verdict = last.verdict().filter(|verdict| verdict.phase == Phase::Ready)?;
        Some(DraftRevision { spec: last.spec.clone(), verdict, is_made: true })
    };
    // So a change of policy runs nothing.
    let is_settled = |last: &&PackageRevision| {
        last.spec.content == content && !content.is_composed() && mode != Source::Poll
    };
    if let Some(made) = last.as_deref().filter(is_settled).and_then(made) {
        return Ok(made);
    }
    let Inspected { spec, summary } = if content.source.is_inline() && !content.is_composed() {
        off_thread(move || revision::inspect(&name, content)).await?
    } else {
        revision::placeholders(&content)?;
        let mut rejected =
            status.iter().flat_map(|status| &status.gate.rejected).filter(|_| mode == Source::Poll);
        let rejection = rejected.find(|it| last.as_ref().is_some_and(|last| it.revision == last.name_any()));
        let good = revision_of(hub, &name, rejection.map(|it| &*it.good_revision)).await?;
        let (good, last) = (earlier(good).await, earlier(last.clone()).await);
        let (last, good, trees) = (last.as_ref(), good.as_ref(), BTreeMap::new());
        let mut gatherer =
            Gatherer { secrets, checkouts, planned, name: &name, package, mode, last, good, trees };
        let (sources, values_files) =
            (Box::pin(gatherer.sources()).await?, Box::pin(gatherer.values_files()).await?);
        let commit = |name: String| {
            let commit = match gatherer.trees.get(&name) {
                Some(checkout) => checkout.commit.as_ref(),
                None => last?.spec.fetched.as_ref()?.commits.get(&name),
            };
            Some((name, commit?.clone()))
        };
        let commits = content.repositories().into_iter().filter_map(commit).collect();
        off_thread(move || revision::assemble(&name, content, sources, values_files, commits)).await?
    };
    let made = last.as_deref().filter(|last| last.name_any() == spec.name()).and_then(made);
    Ok(made.unwrap_or_else(|| DraftRevision {
        spec,
        verdict: Verdict::ready(ConditionReason::Snapshotted, summary),
        is_made: false,
    }))
}

/// The revision `name`, if the hub has it and it is one of `package`.
async fn revision_of(
    hub: &Hub,
    package: &str,
    name: Option<&str>,
) -> anyhow::Result<Option<Arc<PackageRevision>>> {
    let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(None) };
    Ok(hub
        .get::<PackageRevision>(name)
        .await?
        .and_then(Result::ok)
        .filter(|found| found.spec.package == package))
}

async fn earlier(revision: Option<Arc<PackageRevision>>) -> Option<Earlier> {
    let spec = revision?.spec.clone();
    off_thread(move || Some(Earlier { sources: revision::sources_of(&spec).ok()?, spec })).await
}
