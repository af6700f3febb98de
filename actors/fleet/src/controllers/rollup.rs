//! The actor that adds up how one source object stands on all seeds, from their plans. The seeds do the installing.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use anyhow::Context;
use serde::Serialize;
use serde_json::json;
use sower_plan::{Entry, summary};
use sower_proto::{
    Configuration, ConfigurationStatus, Counts, InstallationSpec, ModuleTemplate, ObjectMeta, Reason,
    Registration, condition::Verdict,
};
use sower_runtime::{ActorType, Crash, Family, Next, Pass};

use crate::{
    cache::Snapshot,
    entry::metadata,
    hub::{Hub, StatusUpdate, crashing, or_requeue},
    in_flight::PlansInFlight,
};

/// A kind whose status sums up its seeds. Each such status has the fields of a Configuration's, or fewer.
pub(crate) trait Summarized: Send + Sync + 'static {
    const NAME: &str;
    /// Set for a kind whose objects outlast their Installations: whether one is of the object with that name.
    const OWNS: Option<fn(&InstallationSpec, &str) -> bool> = None;

    /// The object that an actor's key stands for.
    fn id(key: &str) -> Reason;
    fn metadata<'a>(id: &Reason, hub: &'a Snapshot) -> Option<&'a ObjectMeta>;
    /// An error says why the object cannot be read.
    fn summarize(id: &Reason, hub: &Snapshot) -> Option<Result<Summary, Verdict>>;
}

pub(crate) struct Summary {
    before: Option<ConfigurationStatus>,
    verdict: Verdict,
    seeds: Option<Counts>,
}

impl Summary {
    fn new(before: Option<&impl Serialize>, verdict: Verdict, seeds: Option<Counts>) -> Self {
        Self { before: serde_json::from_value(json!(before)).unwrap_or_default(), verdict, seeds }
    }

    fn of<T>(entry: &Entry<T>, summarize: impl FnOnce(&T) -> Self) -> Result<Self, Verdict> {
        entry.as_deref().map(summarize).map_err(|unreadable| unreadable.verdict())
    }
}

pub(crate) struct Rollup<K> {
    hub: Arc<Hub>,
    in_flight: Arc<PlansInFlight>,
    family: Family,
    kind: PhantomData<K>,
}

impl<K: Summarized> ActorType for Rollup<K> {
    const NAME: &str = K::NAME;
    /// Every Installation's progress wakes it.
    const DEBOUNCE: Duration = Duration::from_millis(250);
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        or_requeue(self.pass(pass.key()).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.report_only(&K::id(&crash.key), &crashing(crash)).await.map(drop)
    }
}

impl<K: Summarized> Rollup<K> {
    pub(crate) fn new(hub: &Arc<Hub>, in_flight: &Arc<PlansInFlight>, family: &Family) -> Self {
        Self { hub: hub.clone(), in_flight: in_flight.clone(), family: family.clone(), kind: PhantomData }
    }

    async fn pass(&self, key: &str) -> anyhow::Result<Next> {
        let (hub, id) = (&self.hub, K::id(key));
        let kind = &hub.cache.kind(&id.kind).context("its kind is not known")?.resource;
        let object = hub.view(|snapshot| K::metadata(&id, snapshot).cloned()).flatten();
        if let Some(object) = object.as_ref().filter(|_| K::OWNS.is_some()) {
            // First, as no seed installs it before that.
            hub.set_finalizer(kind, object, true).await?;
        }
        if let Some(unknown) = hub.cache.list_error() {
            return self.report_only(&id, &unknown).await;
        }
        if let Some((object, owns)) = object.filter(|object| object.deletion_timestamp.is_some()).zip(K::OWNS)
        {
            let is_own = &|spec: &InstallationSpec| owns(spec, &id.name);
            if hub.view(|snapshot| snapshot.installations.all().any(|found| is_own(&found.spec)))
                == Some(false)
            {
                return self
                    .in_flight
                    .finalize_after_last(kind, &object, "", is_own)
                    .await
                    .map(|()| Next::Stop);
            }
        }
        let found = hub.view(|snapshot| K::metadata(&id, snapshot).cloned().zip(K::summarize(&id, snapshot)));
        let update = match found.flatten() {
            None => return Ok(Next::Stop),
            Some((_, Err(unreadable))) => return self.report_only(&id, &unreadable).await,
            Some((object, Ok(Summary { before, verdict, seeds }))) => {
                let fields = ConfigurationStatus { seeds, ..ConfigurationStatus::default() };
                StatusUpdate::new::<Configuration>(&object, before.as_ref(), &verdict, &[], fields)
                    .of_kind(kind)
                    .often_reconciling()
            }
        };
        // Pipelines wait for these objects, so one that is no longer ready says so without a debounce.
        if update.ends_readiness() {
            hub.write_status(update).await?;
        } else {
            hub.queue_status(update, &self.family, key);
        }
        Ok(Next::Idle)
    }

    async fn report_only(&self, id: &Reason, verdict: &Verdict) -> anyhow::Result<Next> {
        let kind = &self.hub.cache.kind(&id.kind).context("its kind is not known")?.resource;
        self.hub.edit_status::<Configuration>(kind, &id.name, verdict, &|_| {}).await.map(|()| Next::Idle)
    }
}

impl Summarized for Configuration {
    const NAME: &str = "configuration";

    fn id(name: &str) -> Reason {
        Reason::new("Configuration", name)
    }

    fn metadata<'a>(id: &Reason, hub: &'a Snapshot) -> Option<&'a ObjectMeta> {
        hub.configurations.get(&id.name).map(metadata)
    }

    fn summarize(id: &Reason, hub: &Snapshot) -> Option<Result<Summary, Verdict>> {
        Some(Summary::of(hub.configurations.get(&id.name)?, |configuration| {
            let (verdict, seeds) = summary::configuration(configuration, hub, &hub.plans);
            Summary::new(configuration.status.as_ref(), verdict, Some(seeds))
        }))
    }
}

impl Summarized for Registration {
    const NAME: &str = "registration";
    const OWNS: Option<fn(&InstallationSpec, &str) -> bool> =
        Some(|spec, name| spec.extensions.iter().any(|extension| extension.registration == name));

    fn id(name: &str) -> Reason {
        Reason::new(Reason::REGISTRATION, name)
    }

    fn metadata<'a>(id: &Reason, hub: &'a Snapshot) -> Option<&'a ObjectMeta> {
        let entry = hub.registrations.get(&id.name)?.as_ref();
        Some(entry.map_or_else(|unreadable| &unreadable.metadata, |info| &info.registration.metadata))
    }

    fn summarize(id: &Reason, hub: &Snapshot) -> Option<Result<Summary, Verdict>> {
        Some(Summary::of(hub.registrations.get(&id.name)?, |info| {
            let (verdict, seeds) = summary::registration(info, hub, &hub.plans);
            Summary::new(info.registration.status.as_ref(), verdict, Some(seeds))
        }))
    }
}

impl Summarized for ModuleTemplate {
    const NAME: &str = "moduletemplate";
    const OWNS: Option<fn(&InstallationSpec, &str) -> bool> =
        Some(|spec, name| spec.as_module().is_some_and(|module| module.template == name));

    fn id(name: &str) -> Reason {
        Reason::new("ModuleTemplate", name)
    }

    fn metadata<'a>(id: &Reason, hub: &'a Snapshot) -> Option<&'a ObjectMeta> {
        hub.templates.get(&id.name).map(metadata)
    }

    fn summarize(id: &Reason, hub: &Snapshot) -> Option<Result<Summary, Verdict>> {
        Some(Summary::of(hub.templates.get(&id.name)?, |template| {
            let (verdict, seeds) = summary::template(template, hub);
            Summary::new(template.status.as_ref(), verdict, Some(seeds))
        }))
    }
}

/// The sources that a program adds, by `KIND/NAME`.
pub(crate) struct AddedSources;

impl Summarized for AddedSources {
    const NAME: &str = "source";

    fn id(key: &str) -> Reason {
        let (kind, name) = key.split_once('/').unwrap_or_default();
        Reason::new(kind, name)
    }

    fn metadata<'a>(id: &Reason, hub: &'a Snapshot) -> Option<&'a ObjectMeta> {
        let entry = hub.added.get(&*id.kind)?.get(&id.name)?.as_ref();
        Some(entry.map_or_else(|unreadable| &unreadable.metadata, |added| &added.metadata))
    }

    fn summarize(id: &Reason, hub: &Snapshot) -> Option<Result<Summary, Verdict>> {
        Some(Summary::of(hub.added.get(&*id.kind)?.get(&id.name)?, |added| {
            Summary::new(added.status.as_ref(), summary::added(id, added, hub, &hub.plans), None)
        }))
    }
}
