//! The actor that says how one source object stands on all seeds, from the aggregates. The seeds do the installing.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use anyhow::Context;
use serde::Serialize;
use serde_json::json;
use sower_plan::{
    AddedObject, Aggregates, Entry, EntryExt, HasMetadata, Index, RegistrationInfo,
    rules::RuleInfo,
    summary::{self, RuleSummary},
};
use sower_proto::{
    Configuration, ConfigurationStatus, Counts, DemandRule, InstallationSpec, ModuleTemplate, Reason,
    Registration,
    condition::{SERVED, Verdict},
};
use sower_runtime::{ActorType, Crash, Family, Next, Pass};

use crate::{
    hub::{Hub, StatusUpdate, crashing, or_requeue},
    in_flight::PlansInFlight,
};

/// A kind whose status sums up its seeds. Each such status has the fields of a Configuration's, or fewer.
pub(crate) trait Summarized: Send + Sync + 'static {
    const NAME: &str;
    /// Set for a kind whose objects outlast their Installations: whether one is of the object with that name.
    const OWNS: Option<fn(&InstallationSpec, &str) -> bool> = None;

    /// What the index keeps of an object.
    type Object: HasMetadata;

    /// The object that an actor's key stands for.
    fn id(key: &str) -> Reason;
    fn entry<'a>(id: &Reason, hub: &'a Index) -> Option<&'a Entry<Self::Object>>;
    /// `None` while that is not known. The status then stays.
    fn summarize(id: &Reason, object: &Self::Object, fleet: &Aggregates) -> Option<Summary>;
}

pub(crate) struct Summary {
    before: Option<ConfigurationStatus>,
    verdict: Verdict,
    seeds: Option<Counts>,
    /// One more condition.
    part: Option<(&'static str, Verdict)>,
}

impl Summary {
    fn new(before: Option<&impl Serialize>, (verdict, seeds): (Verdict, impl Into<Option<Counts>>)) -> Self {
        Self {
            before: serde_json::from_value(json!(before)).unwrap_or_default(),
            verdict,
            seeds: seeds.into(),
            part: None,
        }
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
        let object =
            hub.view(|snapshot| K::entry(&id, snapshot).map(|entry| entry.metadata().clone())).flatten();
        if let Some(object) = object.as_ref().filter(|_| K::OWNS.is_some()) {
            // First, as no seed installs it before that.
            hub.set_finalizer(kind, object, true).await?;
        }
        if let Some(unknown) = hub.cache.list_error() {
            return self.report_only(&id, &unknown).await;
        }
        let Some(fleet) = hub.aggregates().await else { return Ok(Next::Stop) };
        if let Some((object, owns)) = object.filter(sower_proto::MetaExt::is_deleting).zip(K::OWNS)
            && !summary::is_installed(&id, &fleet)
        {
            let is_own = &|spec: &InstallationSpec| owns(spec, &id.name);
            return self.in_flight.finalize_after_last(kind, &object, "", is_own).await.map(|()| Next::Stop);
        }
        let object = match K::entry(&id, &fleet.index) {
            None => return Ok(Next::Stop),
            Some(Err(unreadable)) => return self.report_only(&id, &unreadable.verdict()).await,
            Some(Ok(object)) => &**object,
        };
        let Some(Summary { before, verdict, seeds, part }) = K::summarize(&id, object, &fleet) else {
            return Ok(Next::Idle);
        };
        let part = part.as_ref().map(|(type_, verdict)| (*type_, verdict));
        let fields = ConfigurationStatus { seeds, ..ConfigurationStatus::default() };
        let update = StatusUpdate::new::<Configuration>(
            object.object_meta(),
            before.as_ref(),
            &verdict,
            part.as_slice(),
            fields,
        )
        .of_kind(kind)
        .often_reconciling();
        drop(fleet);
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
    type Object = Self;

    fn id(name: &str) -> Reason {
        Reason::new("Configuration", name)
    }

    fn entry<'a>(id: &Reason, hub: &'a Index) -> Option<&'a Entry<Self>> {
        hub.configurations.get(&id.name)
    }

    fn summarize(_: &Reason, object: &Self, fleet: &Aggregates) -> Option<Summary> {
        Some(Summary::new(object.status.as_ref(), summary::configuration(object, fleet)))
    }
}

impl Summarized for Registration {
    const NAME: &str = "registration";
    const OWNS: Option<fn(&InstallationSpec, &str) -> bool> =
        Some(|spec, name| spec.extensions.iter().any(|extension| extension.registration == name));
    type Object = RegistrationInfo;

    fn id(name: &str) -> Reason {
        Reason::new(Reason::REGISTRATION, name)
    }

    fn entry<'a>(id: &Reason, hub: &'a Index) -> Option<&'a Entry<RegistrationInfo>> {
        hub.registrations.get(&id.name)
    }

    fn summarize(_: &Reason, info: &RegistrationInfo, fleet: &Aggregates) -> Option<Summary> {
        Some(Summary::new(info.registration.status.as_ref(), summary::registration(info, fleet)))
    }
}

impl Summarized for DemandRule {
    const NAME: &str = "demandrule";
    type Object = RuleInfo;

    fn id(name: &str) -> Reason {
        Reason::new(Self::KIND, name)
    }

    fn entry<'a>(id: &Reason, hub: &'a Index) -> Option<&'a Entry<RuleInfo>> {
        hub.rules.all.get(&id.name)
    }

    fn summarize(_: &Reason, info: &RuleInfo, fleet: &Aggregates) -> Option<Summary> {
        let RuleSummary { overall, served, seeds, .. } = summary::rule(info, fleet)?;
        Some(Summary {
            part: Some((SERVED, served)),
            ..Summary::new(info.rule.status.as_ref(), (overall, seeds))
        })
    }
}

impl Summarized for ModuleTemplate {
    const NAME: &str = "moduletemplate";
    const OWNS: Option<fn(&InstallationSpec, &str) -> bool> =
        Some(|spec, name| spec.as_module().is_some_and(|module| module.template == name));
    type Object = Self;

    fn id(name: &str) -> Reason {
        Reason::new("ModuleTemplate", name)
    }

    fn entry<'a>(id: &Reason, hub: &'a Index) -> Option<&'a Entry<Self>> {
        hub.templates.get(&id.name)
    }

    fn summarize(_: &Reason, template: &Self, fleet: &Aggregates) -> Option<Summary> {
        Some(Summary::new(template.status.as_ref(), summary::template(template, fleet)))
    }
}

/// The sources that a program adds, by `KIND/NAME`.
pub(crate) struct AddedSources;

impl Summarized for AddedSources {
    const NAME: &str = "source";
    type Object = AddedObject;

    fn id(key: &str) -> Reason {
        let (kind, name) = key.split_once('/').unwrap_or_default();
        Reason::new(kind, name)
    }

    fn entry<'a>(id: &Reason, hub: &'a Index) -> Option<&'a Entry<AddedObject>> {
        hub.added.get(&*id.kind)?.get(&id.name)
    }

    fn summarize(id: &Reason, added: &AddedObject, fleet: &Aggregates) -> Option<Summary> {
        Some(Summary::new(added.status.as_ref(), (summary::over_seeds(id, fleet).0, None)))
    }
}
