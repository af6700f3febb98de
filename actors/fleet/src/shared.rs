//! What all actors of one process share.

use std::{
    collections::HashMap,
    num::NonZero,
    sync::{Arc, Weak},
};

use kube::Client;
use parking_lot::Mutex;
use sower_deliver::{Intents, render::Renderer};
use sower_proto::{Installation, InstallationSpec, ObjectMeta, Reported, names, push::Event};
use sower_runtime::{Cause, Family, Limiter};

use crate::{
    Settings,
    hub::{Hub, Stale},
    listener::Authority,
    seed::watches::SeedWatches,
};

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) hub: Hub,
    pub(crate) seeds: Family,
    pub(crate) packages: Family,
    pub(crate) configurations: Family,
    pub(crate) secrets: Family,
    pub(crate) registrations: Family,
    pub(crate) consumers: Family,
    pub(crate) templates: Family,
    pub(crate) sets: Family,
    pub(crate) watchers: Family,
    pub(crate) listener: Family,
    pub(crate) placements: Family,
    pub(crate) assignments: Family,
    pub(crate) strategies: Family,
    /// Set while this worker has a listener.
    pub(crate) authority: Mutex<Option<Arc<Authority>>>,
    pub(crate) renderer: Renderer,
    /// Turns at delivering an Installation, by seed.
    pub(crate) deliveries: Limiter,
    /// Turns at rendering, by seed.
    pub(crate) renders: Limiter,
    /// Turns at writing Installations to the hub, by seed.
    pub(crate) hub_writes: Limiter,
    /// Turns at writing consumers' statuses, by their namespace. They hold up no Installation.
    pub(crate) reports: Limiter,
    /// A seed reads it from its plan until that is written. Whoever writes it knows that no Installation
    /// is about to be made from an older state of the hub.
    pub(crate) planning: tokio::sync::RwLock<()>,
    /// By Seed: where its pushed events go.
    links: Mutex<HashMap<String, Weak<SeedWatches>>>,
    /// By cluster ID.
    intents: Mutex<HashMap<String, Weak<Intents>>>,
}

impl Shared {
    pub(crate) fn new(hub: Client, settings: Settings) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get).min(8);
        Self {
            hub: Hub::new(hub),
            renderer: Renderer::new(settings.helm.clone()),
            settings,
            secrets: Family::default(),
            seeds: Family::default(),
            templates: Family::default(),
            sets: Family::default(),
            watchers: Family::default(),
            listener: Family::default(),
            placements: Family::default(),
            assignments: Family::default(),
            strategies: Family::default(),
            authority: Mutex::default(),
            links: Mutex::default(),
            registrations: Family::default(),
            consumers: Family::default(),
            packages: Family::default(),
            configurations: Family::default(),
            // A frozen seed holds its turns until their deadlines.
            deliveries: Limiter::new(64, 4).with_one_for_each_key(),
            // One each, since a lookup on a seed that has just frozen holds its turn for a while.
            renders: Limiter::new(cores.max(2), 1),
            hub_writes: Limiter::new(64, 8),
            reports: Limiter::new(16, 8),
            planning: tokio::sync::RwLock::default(),
            intents: Mutex::default(),
        }
    }

    pub(crate) fn introduce(&self, seed: &str, watches: &Arc<SeedWatches>) {
        let mut all = self.links.lock();
        all.retain(|_, watches| watches.strong_count() > 0);
        all.insert(seed.to_owned(), Arc::downgrade(watches));
    }

    /// A seed without a link loses nothing by this: a new link reads everything.
    pub(crate) fn pushed(&self, seed: &str, event: Event) {
        let watches = self.links.lock().get(seed).and_then(Weak::upgrade);
        match watches {
            Some(watches) => watches.pushed(event),
            None => self.seeds.wake(seed, &Cause::observed(format!("an event was pushed on {seed}"))),
        }
    }

    /// Takes the finalizer off an object, unless one of the Installations that match `fields` is its own.
    pub(crate) async fn release_after_last<K: Reported>(
        &self,
        object: &ObjectMeta,
        fields: &str,
        is_own: impl Fn(&InstallationSpec) -> bool,
    ) -> anyhow::Result<()> {
        if !names::is_held(object) {
            return Ok(());
        }
        let _no_plan_in_flight = self.planning.write().await;
        if self.hub.list::<Installation>(fields).await?.values().flatten().any(|it| is_own(&it.spec)) {
            return Err(Stale.into());
        }
        self.hub.release::<K>(object).await
    }

    /// What all Seeds on one cluster share.
    pub(crate) fn intents(&self, cluster_id: &str) -> Arc<Intents> {
        let mut all = self.intents.lock();
        all.retain(|_, intents| intents.strong_count() > 0);
        let intents = all.get(cluster_id).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(cluster_id.to_owned(), Arc::downgrade(&intents));
        intents
    }

    /// Whether the Seed with this metadata is this worker's.
    pub(crate) fn serves(&self, seed: &ObjectMeta) -> bool {
        let label = seed.labels.as_ref().and_then(|labels| labels.get(names::WORKER_LABEL));
        label.map_or("", String::as_str) == self.settings.worker_name
    }

    /// Whether this worker looks after what belongs to no seed.
    pub(crate) fn is_unnamed(&self) -> bool {
        self.settings.worker_name.is_empty()
    }
}
