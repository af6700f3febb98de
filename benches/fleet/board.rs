//! The Installations of a hub, as a watch shows them.

use std::{collections::HashMap, time::Duration};

use anyhow::Context;
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use sower::proto::{HealthySince, Installation, Reported, condition::Phase};
use tokio::{sync::watch, task::JoinHandle};

/// A wait fails if no Installation changes for this long.
const PATIENCE: Duration = Duration::from_mins(2);

#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub(crate) all: usize,
    pub(crate) ready: usize,
    /// By name: its generation, and the last one at which it was ready.
    generations: HashMap<String, (Option<i64>, Option<i64>)>,
    /// How often one has become ready at a generation at which it had not been.
    pub(crate) deliveries: usize,
    /// By name: the digest of the last release at which it was healthy.
    healthy: HashMap<String, String>,
    /// How often one has become healthy at another release.
    pub(crate) releases: usize,
}

impl Counts {
    fn see(&mut self, installation: &Installation) {
        let (generation, ready_at) = self.generations.entry(installation.name_any()).or_default();
        self.ready -= usize::from(generation.is_some() && generation == ready_at);
        *generation = installation.metadata.generation;
        if installation.verdict().is_some_and(|verdict| verdict.phase == Phase::Ready)
            && ready_at != generation
        {
            (*ready_at, self.deliveries) = (*generation, self.deliveries + 1);
        }
        self.ready += usize::from(generation == ready_at);
        self.all = self.generations.len();
        if let Some(HealthySince { release, .. }) =
            installation.status.as_ref().and_then(|it| it.healthy.as_ref())
        {
            let before = self.healthy.insert(installation.name_any(), release.clone());
            self.releases += usize::from(before.as_ref() != Some(release));
        }
    }
}

pub(crate) struct Board {
    counts: watch::Receiver<Counts>,
    task: JoinHandle<()>,
}

impl Board {
    pub(crate) fn start(hub: Client) -> Self {
        let (sender, counts) = watch::channel(Counts::default());
        let events = watcher(Api::<Installation>::all(hub), watcher::Config::default()).default_backoff();
        let task = tokio::spawn(events.applied_objects().for_each(move |event| {
            if let Ok(installation) = event {
                sender.send_modify(|counts| counts.see(&installation));
            }
            async {}
        }));
        Self { counts, task }
    }

    pub(crate) fn read(&self, count: impl Fn(&Counts) -> usize) -> usize {
        count(&self.counts.borrow())
    }

    /// Waits until `count` has reached `least`.
    pub(crate) async fn reaches(&self, count: impl Fn(&Counts) -> usize, least: usize) -> anyhow::Result<()> {
        let mut counts = self.counts.clone();
        loop {
            let now = count(&counts.borrow_and_update());
            if now >= least {
                return Ok(());
            }
            let changed = tokio::time::timeout(PATIENCE, counts.changed()).await;
            changed.with_context(|| format!("the Installations are stuck at {now} of {least}"))??;
        }
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.task.abort();
    }
}
