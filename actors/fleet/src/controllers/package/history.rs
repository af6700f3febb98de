//! Notes each release that is asked for, in the Package's status and in a Secret with the values of its installs.

use std::sync::Arc;

use anyhow::anyhow;
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client};
use sower_deliver::{
    already_exists,
    changes::{self, Side},
    explain, off_thread,
};
use sower_plan::{
    PackageInfo,
    history::{self, Asked, Present, Target},
};
use sower_proto::{Ending, MetaExt, ObjectMeta, Package, PackageRelease, PackageRevision, Reason, names};
use sower_runtime::trace;

use super::{Packages, attribution};
use crate::hub::{Requeue, StatusUpdate, posted_by_sower};

const KEY: &str = "installs.json";
/// What a Secret holds.
const LARGEST: usize = 1 << 20;

/// The Secret of the newest release, by name, so that a pass reads none.
pub(super) type Known = Option<(String, Arc<Asked>)>;

/// `release` with what its Secret in sower's `namespace` holds. `None` if that is gone.
pub async fn read_target(
    hub: &Client,
    namespace: &str,
    release: &PackageRelease,
) -> anyhow::Result<Option<Target>> {
    let asked = match &release.installs {
        None => Some(Asked::default()),
        Some(name) => {
            let found = Api::<Secret>::namespaced(hub.clone(), namespace).get_opt(name).await;
            let found = found
                .map_err(|error| anyhow!("cannot read Secret {namespace}/{name}: {}", explain(&error)))?;
            found.and_then(|secret| serde_json::from_slice(&secret.data?.get(KEY)?.0).ok())
        }
    };
    Ok(asked.map(|asked| Target { release: release.clone(), asked }))
}

impl Packages {
    /// Gives `false` while it is not known what is asked of the Package.
    pub(super) async fn note_release(&self, name: &str, known: &mut Known) -> anyhow::Result<bool> {
        let (hub, package) = (&self.hub, self.read(name).flatten().and_then(Result::ok));
        let Some((package, Ok(revision))) = package.as_ref().map(|it| (it, &it.revision)) else {
            return Ok(true);
        };
        let mut releases = package.releases().to_vec();
        let before = self.asked_by(releases.first(), known).await?;
        let found = hub.aggregates().await.map(|fleet| {
            let (index, present) = (&fleet.index, Present::of(name, &before, &fleet)?);
            let edits = before.changes(&present.asked, revision, index);
            index
                .revisions
                .contains_key(revision)
                .then(|| (present, edits, index.revision_known_as(revision).version))
        });
        let Some((present, edits, version)) = found.flatten() else { return Ok(false) };
        let is_new = !edits.is_empty() || releases.first().is_none_or(|newest| newest.revision != *revision);
        let asked = if is_new { present.asked.clone() } else { before.with(&present.asked) };
        if is_new {
            let entry = PackageRelease { version, ..Box::pin(self.entry(package, revision, edits)).await? };
            history::push(&mut releases, entry, package.policies.history_limit());
        }
        if is_new || asked != *before {
            (releases[0].installs, releases[0].snapshots) =
                (self.keep(name, &asked).await?, asked.snapshots());
            *known = releases[0].installs.clone().map(|secret| (secret, asked.into()));
        }
        present.add_origins(&mut releases[0].origins);
        if releases == package.releases() {
            return Ok(true);
        }
        let status = sower_proto::PackageStatus { releases, ..package.status.clone().unwrap_or_default() };
        hub.write_status(StatusUpdate::to::<Package>(&package.metadata, package.status.as_ref(), status))
            .await?;
        Ok(true)
    }

    /// What the Secret of `release` holds. One that is lost holds nothing.
    async fn asked_by(
        &self,
        release: Option<&PackageRelease>,
        known: &mut Known,
    ) -> anyhow::Result<Arc<Asked>> {
        let Some((release, name)) = release.and_then(|it| Some((it, it.installs.as_ref()?))) else {
            return Ok(Arc::default());
        };
        if let Some((_, asked)) = known.as_ref().filter(|(own, _)| own == name) {
            return Ok(asked.clone());
        }
        let target = read_target(&self.hub.client, &self.hub.namespace, release).await?;
        Ok(known.insert((name.clone(), target.map(|it| it.asked).unwrap_or_default().into())).1.clone())
    }

    /// The entry for `revision`, with the `edits` of other objects that come with it.
    async fn entry(
        &self,
        package: &PackageInfo,
        revision: &str,
        edits: Vec<(Reason, String)>,
    ) -> anyhow::Result<PackageRelease> {
        let (hub, last) = (&self.hub, package.releases().first());
        let mut edited = edits.first().map(|(object, _)| object.clone());
        let (mut found, own) = (Vec::new(), Reason::new("Package", package.metadata.name()));
        match last.filter(|last| last.revision != revision) {
            None if last.is_none() => edited = Some(own),
            None => {}
            Some(last) => {
                let both = futures::try_join!(
                    hub.get::<PackageRevision>(&last.revision),
                    hub.get::<PackageRevision>(revision)
                )?;
                let (before, Some(Ok(after))) = both else { return Err(Requeue::Conflict.into()) };
                let before = before.and_then(Result::ok);
                if before.as_ref().is_none_or(|before| before.spec.content != after.spec.content) {
                    edited = Some(own);
                }
                let compare =
                    move || Some(changes::between(Side(&before?.spec, None), Side(&after.spec, None)));
                found = off_thread(compare).await.unwrap_or_default();
            }
        }
        let repository = found.iter().find_map(|change| Some(&change.path.as_ref()?.0));
        let repository = repository.or(package.repositories.first().filter(|_| last.is_none()));
        let by = attribution::find(hub, edited.as_ref(), repository, revision, package).await;
        let words = found.iter().map(|change| change.words.clone()).chain(edits.into_iter().map(|it| it.1));
        Ok(PackageRelease {
            number: last.map_or(1, |last| last.number + 1),
            at: history::moment(Timestamp::now()),
            revision: revision.to_owned(),
            version: None,
            changes: sower_proto::changes::bounded(words.collect()),
            by,
            ending: Ending::default(),
            failed_on: Vec::new(),
            trace_id: trace::current_id(),
            origins: Vec::new(),
            installs: None,
            snapshots: Vec::new(),
        })
    }

    /// Writes the Secret for `asked`, unless the hub has it, and gives its name.
    async fn keep(&self, package: &str, asked: &Asked) -> anyhow::Result<Option<String>> {
        let (hub, Some(name)) = (&self.hub, asked.secret_name(package)) else { return Ok(None) };
        let json = serde_json::to_vec(asked)?;
        // Its name stays in the entry, so that an undo is refused, and does not go back with other values.
        if json.len() > LARGEST || hub.cache.secret(&name).is_some() {
            return Ok(Some(name));
        }
        let labels = Some([(names::HISTORY_LABEL.to_owned(), package.to_owned())].into());
        let mut secret = Secret {
            metadata: ObjectMeta { name: Some(name.clone()), labels, ..ObjectMeta::default() },
            type_: Some("sower.dev/history".to_owned()),
            immutable: Some(true),
            data: Some([(KEY.to_owned(), ByteString(json))].into()),
            ..Secret::default()
        };
        crate::origin::carry(&mut secret.metadata);
        match Api::namespaced(hub.client.clone(), &hub.namespace).create(&posted_by_sower(), &secret).await {
            Err(error) if already_exists(&error) => Ok(Some(name)),
            Err(error) => Err(anyhow!("cannot create Secret {name}: {}", explain(&error))),
            Ok(_) => Ok(Some(name)),
        }
    }
}
