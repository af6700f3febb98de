//! The actor for a Seed: it plans, writes Installations, and keeps the link that delivers them.

mod connection;
mod link;
pub(crate) mod removal;
pub(crate) mod watches;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;
use sower_deliver::Failure;
use sower_plan::{Plan, Step, Steps, Store, steps, summary};
use sower_proto::{
    Installation, InstallationSpec, Seed, SeedStatus,
    condition::{REACHABLE, Verdict},
    names,
};
use sower_runtime::{ActorType, Crash, Next, Pass};

use self::connection::Connection;
use crate::{
    Shared,
    hub::{is_stale, metadata, unless_stale},
};

pub(crate) struct Seeds(pub(crate) Arc<Shared>);

impl ActorType for Seeds {
    const NAME: &str = "seed";
    type State = Connection;

    async fn reconcile(&self, pass: &Pass, connection: &mut Connection) -> anyhow::Result<Next> {
        let (shared, name) = (&*self.0, pass.key());
        let Some(entry) = shared.hub.view(|index| index.seeds.get(name).cloned()) else {
            return Ok(Next::Idle);
        };
        let next = match entry {
            Some(entry) if !shared.serves(metadata(&entry)) => Ok(Next::Stop),
            Some(Ok(seed)) => self.serve(pass, &seed, connection).await,
            Some(Err(unreadable)) => {
                *connection = Connection::default();
                shared.hub.report_by_name::<Seed>(name, &unreadable.verdict()).await.map(|()| Next::Idle)
            }
            None => {
                *connection = Connection::default();
                removal::report_strays(shared, name).await.map(|()| Next::Stop)
            }
        };
        unless_stale(next)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.0.hub.report_crash::<Seed>(crash).await
    }
}

impl Seeds {
    async fn serve(
        &self,
        pass: &Pass,
        seed: &Arc<Seed>,
        connection: &mut Connection,
    ) -> anyhow::Result<Next> {
        let shared = &self.0;
        shared.hub.hold::<Seed>(&seed.metadata).await?;
        let deleting = seed.metadata.deletion_timestamp.is_some();
        if removal::orphans(seed) {
            *connection = Connection::default();
        }
        if deleting && removal::finish_seed(shared, seed).await? {
            return Ok(Next::Stop);
        }

        // Planning comes first: it needs no connection, and nothing is delivered from a stale plan.
        let Some((plan, present)) = self.plan(seed) else { return Ok(Next::Idle) };
        let grace = if deleting { Duration::ZERO } else { shared.settings.removal_grace };
        let Steps { now, next_in } = steps(&plan, &present, Timestamp::now(), grace);
        let (removals, edits): (Vec<_>, Vec<_>) =
            now.into_iter().partition(|it| matches!(it, Step::Remove(_)));
        let mut errors = self.write(seed, edits).await;

        let reachable = connection.check(shared, pass.scope(), seed).await?;
        if let Some(link) = connection.link() {
            if !deleting {
                errors.extend(link.keep_home(&plan).await.err().map(anyhow::Error::from));
            }
            errors.extend(self.write(seed, removals).await);
        }
        let Some((plan, present)) = self.plan(seed) else { return Ok(Next::Idle) };
        if let Some(link) = connection.link() {
            link.dispatch(&plan, &present);
        }

        let failed = errors.iter().find(|error| !is_stale(error));
        let failed = failed.map(|error| match error.downcast_ref() {
            Some(Failure(on_the_seed)) => on_the_seed.clone(),
            None => Verdict::stalled("HubRequestFailed", format!("{error:#}")),
        });
        let (installed, installations) = summary::seed(&plan, &present);
        let mut overall = Verdict::worst([reachable.clone()]).or(failed).unwrap_or(installed);
        if deleting {
            overall = removal::waiting(&overall);
        }
        let known = seed.status.as_ref().and_then(|status| status.kubernetes_version.clone());
        let fields = SeedStatus {
            kubernetes_version: connection.link().map(|link| link.version.clone()).or(known),
            installations: Some(installations),
            ..SeedStatus::default()
        };
        shared.hub.report(&**seed, &overall, &[(REACHABLE, &reachable)], fields).await?;

        let next_check = connection.next_check();
        let next = Next::After(next_in.map_or(next_check, |grace_ends| grace_ends.min(next_check)));
        errors.into_iter().min_by_key(is_stale).map_or(Ok(next), Err)
    }

    fn plan(&self, seed: &Seed) -> Option<(Plan, Store<Installation>)> {
        let Shared { hub, settings, .. } = &*self.0;
        hub.view(|index| {
            (settings.planner.plan(seed, index), index.installations.on(&seed.name_any()).clone())
        })
    }

    /// Takes all of `steps`, whichever of them fail.
    async fn write(&self, seed: &Seed, steps: Vec<Step>) -> Vec<anyhow::Error> {
        let Shared { hub, hub_writes, .. } = &*self.0;
        let writes = steps.into_iter().map(|step| async move {
            let _turn = hub_writes.acquire(&seed.name_any()).await;
            match step {
                Step::Create(spec) => hub.create(&new_installation(spec)).await,
                Step::Update(present, spec) => {
                    hub.replace(&Installation { spec, ..(*present).clone() }).await
                }
                Step::Release(present) => hub.release::<Installation>(&present.metadata).await,
                Step::Remove(present) => {
                    let live = removal::confirm_unwanted(&self.0, &present).await?;
                    hub.delete::<Installation>(&live.metadata).await
                }
            }
        });
        futures::future::join_all(writes).await.into_iter().filter_map(Result::err).collect()
    }
}

fn new_installation(spec: InstallationSpec) -> Installation {
    let seed = spec.seed_name.clone();
    let mut installation = Installation::new(&spec.object_name(), spec);
    // No owner reference: the garbage collector must never decide that an add-on goes.
    installation.labels_mut().insert(names::SEED_LABEL.to_owned(), seed);
    installation.finalizers_mut().push(names::FINALIZER.to_owned());
    installation
}
