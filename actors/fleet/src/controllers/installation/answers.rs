//! The hub's answers to an executor that is at work on one Installation. The executor may be an agent, so nothing that it
//! names is taken on trust, and nothing that it gets is another seed's.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use anyhow::Context;
use async_trait::async_trait;
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use sower_deliver::{
    Failure,
    previous_owner::{self, Mark, PreviousOwner, Searched},
    yaml,
};
use sower_plan::{Entry, EntryExt};
use sower_proto::{
    Installation, MetaExt, ModuleSet, Release, Seed, Values, digest, names, ready, reconciling, stalled,
};

use super::{Installations, content, surroundings};
use crate::{
    controllers::{listener, package::values},
    hub::{Requeue, Severity},
    protocol::{Content, HubApi, Neighbours, Removal},
};

pub(super) struct Answers<'a> {
    of: &'a Installations,
    installation: &'a Installation,
    epoch: u64,
    /// The releases of the neighbours, as it was last told them.
    shown: Mutex<Vec<Release>>,
    /// Why an answer has ended the pass. Its own words stay on the hub.
    pub(super) error: Mutex<Option<anyhow::Error>>,
    /// The Installation as it was read when its removal was confirmed.
    pub(super) confirmed: Mutex<Option<Arc<Installation>>>,
}

impl<'a> Answers<'a> {
    pub(super) fn new(of: &'a Installations, installation: &'a Installation, epoch: u64) -> Self {
        Self {
            of,
            installation,
            epoch,
            shown: Mutex::default(),
            error: Mutex::default(),
            confirmed: Mutex::default(),
        }
    }

    async fn or_end<T>(&self, answer: impl Future<Output = anyhow::Result<T>>) -> Result<T, Failure> {
        answer.await.map_err(|error| {
            *self.error.lock() = Some(error);
            Failure(reconciling!(Pending, "the hub has ended the pass"))
        })
    }

    /// Whether `release` is one that the hub has given this Installation, or has shown as a neighbour's.
    fn is_seeds_own(&self, release: &Release) -> bool {
        self.installation.spec.has_had(release) || self.shown.lock().contains(release)
    }
}

#[async_trait]
impl HubApi for Answers<'_> {
    /// A seed can be this replica's under such a record if it has come from another worker, or the hub has been restored.
    async fn confirm_epoch(&self, later: u64) -> Result<(), Failure> {
        let (Installations { ctx, seed, .. }, epoch) = (self.of, self.epoch);
        let confirm = async {
            ctx.replica.membership.get().ok_or(Requeue::NotSynced)?.confirm(seed, epoch).await?;
            let seed = ctx.hub.get::<Seed>(seed).await?;
            anyhow::Ok(
                seed.filter(|entry| ctx.replica.serves(entry.metadata()))
                    .map(drop)
                    .ok_or(Requeue::NotSynced)?,
            )
        };
        let context = || format!("its record has the epoch {later}, and this replica only {epoch}");
        self.or_end(async { confirm.await.with_context(context) }).await
    }

    async fn rival(&self, other: String) -> Result<Option<Failure>, Failure> {
        if !names::is_name(&other) {
            return Ok(None);
        }
        let hub = &self.of.ctx.hub;
        let both = futures::future::try_join(hub.get::<Seed>(&self.of.seed), hub.get::<Seed>(&other));
        let (ours, theirs) = self.or_end(both).await?;
        let place = |seed: Option<Entry<Seed>>| {
            seed?.ok().map(|seed| (seed.cluster_id().map(str::to_owned), seed.spec.namespace.clone()))
        };
        let exists = place(theirs).is_some_and(|theirs| Some(theirs) == place(ours));
        let fix = "remove one of the two with `sower seed remove --orphan`";
        Ok(exists.then(|| {
            Failure(stalled!(
                RegisteredTwice,
                "Seed {other} has the same cluster and namespace, and installed this; {fix}"
            ))
        }))
    }

    async fn previous_owners(&self, marks: BTreeSet<Mark>) -> Result<BTreeSet<PreviousOwner>, Failure> {
        let hub = &self.of.ctx.hub;
        let cluster = hub.view(|index| Some(index.seed(&self.of.seed)?.cluster_name().to_owned())).flatten();
        let searched = Searched::Hub(cluster.as_deref().unwrap_or(&self.of.seed));
        previous_owner::active(&hub.client, searched, &marks).await
    }

    async fn intents(&self) -> Result<HashSet<String>, Failure> {
        Ok(self
            .of
            .ctx
            .hub
            .view(|index| surroundings::intents(&self.of.cluster_id, index))
            .unwrap_or_default())
    }

    async fn neighbours(&self) -> Result<Neighbours, Failure> {
        let found = self
            .of
            .ctx
            .hub
            .view(|index| surroundings::neighbours(&self.installation.name_any(), &self.of.seed, index));
        let found = found.flatten().unwrap_or_else(|| Err("waiting for the hub to be read".to_owned()));
        let found = found.map_err(|why| Failure(reconciling!(HandingOver, "{why}")))?;
        *self.shown.lock() = found.all.iter().flat_map(|it| it.spec.releases()).cloned().collect();
        Ok(found)
    }

    async fn content(&self, release: Box<Release>) -> Result<Content, Failure> {
        if !self.is_seeds_own(&release) {
            return Err(Failure(stalled!(RevisionMissing, "the hub has not given this seed that release")));
        }
        content::read(&self.of.ctx, &release).await
    }

    async fn same_values(
        &self,
        recorded: Box<Release>,
        known: Option<String>,
    ) -> Result<Option<Vec<Values>>, Failure> {
        let (hub, Some(release)) = (&self.of.ctx.hub, &self.installation.spec.release) else {
            return Ok(None);
        };
        let values = values::read(hub, release).await?;
        let are_same = known.map_or_else(
            || values::were_named(hub, release, &values, &recorded),
            |known| known == digest(&values),
        );
        Ok(are_same.then_some(values))
    }

    async fn reporter(&self) -> Result<(Vec<yaml::Object>, Timestamp), Failure> {
        let spec = &self.installation.spec;
        let reporter = spec.release.as_ref().and_then(|it| it.reporter.as_ref());
        let reporter = reporter.ok_or_else(|| Failure(stalled!(Refused, "it is no reporter")))?;
        listener::reporter::render(self.of.ctx.endpoint.as_deref(), reporter, spec)
    }

    async fn confirm_removal(&self) -> Result<Removal, Failure> {
        self.or_end(async {
            anyhow::ensure!(self.installation.metadata.is_deleting(), Requeue::Conflict);
            let plan = self.of.ctx.live.plan(&self.of.seed, Some(&*self.of.executor)).await?;
            let live = plan.confirm(self.installation)?;
            let removal =
                Removal { is_replaced: plan.is_replaced(&live), stands_still: live.standstill().is_some() };
            *self.confirmed.lock() = Some(live);
            Ok(removal)
        })
        .await
    }

    async fn note_purge(&self, what: String) -> Result<(), Failure> {
        let (hub, module) = (&self.of.ctx.hub, self.installation.spec.module.as_ref());
        let module = module.filter(|module| module.purge.is_some());
        if let Some(set) =
            module.and_then(|module| hub.view(|index| index.sets.all().get(&module.set).cloned())?)
        {
            hub.emit_event::<ModuleSet>(set.metadata(), Severity::Warning, &ready!(Purged, "{what}")).await;
        }
        Ok(())
    }
}
