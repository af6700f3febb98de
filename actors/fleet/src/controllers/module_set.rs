//! The actor for a ModuleSet: its status and its finalizer. It lives only while there is work. Its seed does
//! the installing, and keeps its copy.

use std::sync::Arc;

use kube::CustomResourceExt;
use sower_plan::{EntryExt, Sets, StoreExt, summary};
use sower_proto::{InstallationSpec, MetaExt, ModuleSet};
use sower_runtime::{ActorType, Crash, Next, Pass};

use crate::{
    hub::{Hub, or_requeue},
    in_flight::PlansInFlight,
};

pub(crate) struct ModuleSets {
    pub(crate) hub: Arc<Hub>,
    pub(crate) in_flight: Arc<PlansInFlight>,
}

impl ActorType for ModuleSets {
    const NAME: &str = "moduleset";
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        or_requeue(self.pass(pass.key()).await.map(|()| Next::Stop))
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.hub.report_crash::<ModuleSet>(crash).await
    }
}

impl ModuleSets {
    async fn pass(&self, name: &str) -> anyhow::Result<()> {
        let hub = &self.hub;
        let read = || hub.view(|index| index.sets.all().get(name).cloned()).flatten();
        let Some(entry) = read() else { return Ok(()) };
        let (set, seed) = (entry.metadata(), Sets::seed_of(&entry).cloned().unwrap_or_default());
        let is_own = |spec: &InstallationSpec| spec.module.as_ref().is_some_and(|module| module.set == name);
        let has_any = hub.view(|index| {
            index.installations.on(&seed).readable().any(|installation| is_own(&installation.spec))
        });
        if set.is_deleting() && has_any == Some(false) && summary::paused(set).is_none() {
            return self
                .in_flight
                .finalize_after_last(
                    &ModuleSet::api_resource(),
                    set,
                    &format!("spec.seedName={seed}"),
                    &is_own,
                )
                .await;
        }
        hub.add_finalizer::<ModuleSet>(set).await?;
        match read() {
            None => Ok(()),
            Some(Err(unreadable)) => hub.report_by_key::<ModuleSet>(name, &unreadable.verdict()).await,
            Some(Ok(set)) => match hub.view(|index| summary::set(&set, index, &index.plans)) {
                Some((verdict, status)) => hub.report(&*set, &verdict, &[], status).await,
                None => Ok(()),
            },
        }
    }
}
