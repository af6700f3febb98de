//! What is counted of the fleet. Each replica counts what it serves, so sums over replicas are right.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use opentelemetry::{KeyValue, global, metrics::Counter};
use sower_plan::{Index, StoreExt, summary};
use sower_proto::{
    ConditionReason, Reported, RolloutState,
    condition::{Phase, Verdict},
};
use sower_runtime::MeshStats;
use strum::VariantArray;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{
    hub::Hub,
    replica::LocalReplica,
    requests::{Actor, Families},
};

static REPAIRS: LazyLock<Counter<u64>> =
    LazyLock::new(|| counter("sower.drift.repairs", "Objects that were put back"));
static ROLLOUTS: LazyLock<Counter<u64>> =
    LazyLock::new(|| counter("sower.rollouts", "Rollouts that have entered a state"));

/// What the gauges and `/readyz` are read from.
pub(crate) struct Observed {
    pub(crate) hub: Arc<Hub>,
    pub(crate) replica: Arc<LocalReplica>,
    pub(crate) families: Families,
}

impl Observed {
    /// Why this replica is not ready, if it is not.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match (self.replica.fence.is_open(), self.hub.cache.is_current()) {
            (false, _) => Err("the Lease of this replica has run out"),
            (_, false) => Err("the watches on the hub are not current"),
            _ => Ok(()),
        }
    }
}

fn counter(name: &'static str, about: &'static str) -> Counter<u64> {
    global::meter("sower").u64_counter(name).with_description(about).build()
}

pub(crate) fn repaired(objects: usize) {
    REPAIRS.add(objects as u64, &[]);
}

pub(crate) fn rollout(state: RolloutState, count: u64) {
    ROLLOUTS.add(count, &[KeyValue::new("state", format!("{state:?}"))]);
}

/// Says on the pass's span what it is about.
pub(crate) fn tag(key: &'static str, value: &str) {
    Span::current().set_attribute(key, value.to_owned());
}

/// Has the figures of `fleet` read whenever metrics are collected.
pub(crate) fn observe(fleet: &Arc<Observed>) {
    let meter = global::meter("sower");
    repaired(0);
    observe_attention(fleet);
    for state in
        [RolloutState::Progressing, RolloutState::Failed, RolloutState::RolledBack, RolloutState::Complete]
    {
        rollout(state, 0);
    }
    let gauge = |name, about, read: fn(&Observed) -> usize| {
        let fleet = Arc::downgrade(fleet);
        let gauge = meter.u64_observable_gauge(name).with_description(about);
        gauge
            .with_callback(move |to| {
                fleet.upgrade().iter().for_each(|live| to.observe(read(live) as u64, &[]));
            })
            .build();
    };
    gauge("sower.shards", "Shards that this replica holds, of 256", |live| {
        live.replica.membership.get().map_or(0, sower_runtime::Membership::shards)
    });
    gauge("sower.replicas", "Replicas that have a Lease", |it| it.replica.peers().len());
    gauge("sower.ready", "1 while the Lease holds and the watches on the hub work", |live| {
        live.check().is_ok().into()
    });
    gauge(
        "sower.backlog",
        "Passes for the hub's objects, and writes of statuses, that wait or run",
        |live| {
            let passes: usize = Actor::VARIANTS.iter().map(|actor| live.families[*actor].busy()).sum();
            passes + live.hub.status_tasks.len()
        },
    );
    gauge("sower.mesh.peers", "Replicas that the mesh is connected to", |live| {
        live.replica.mesh.get().map_or(0, |it| it.stats().connected)
    });

    let total = |name, about, read: fn(MeshStats) -> u64| {
        let fleet = Arc::downgrade(fleet);
        let total = meter.u64_observable_counter(name).with_description(about);
        let stats = move || Some(fleet.upgrade()?.replica.mesh.get()?.stats());
        total
            .with_callback(move |to| stats().into_iter().for_each(|stats| to.observe(read(stats), &[])))
            .build();
    };
    total("sower.mesh.dropped_messages", "Messages that were unknown or corrupt", |it| it.dropped);
    total("sower.mesh.refused_connections", "Connections without a good certificate", |it| it.refused);

    let by_state = |name, about, read: fn(&Observed, &Index) -> Vec<Option<Verdict>>| {
        let fleet = Arc::downgrade(fleet);
        let gauge = meter.u64_observable_gauge(name).with_description(about);
        let verdicts =
            move || fleet.upgrade().and_then(|live| Some(read(&live, &*live.hub.cache.snapshot()?)));
        let counts = move || count(verdicts().unwrap_or_default());
        gauge
            .with_callback(move |to| counts().iter().for_each(|(labels, count)| to.observe(*count, labels)))
            .build();
    };
    by_state("sower.seeds", "Seeds of this replica", |fleet, index| {
        fleet.families[Actor::Seed].keys().iter().map(|name| index.seed(name)?.verdict()).collect()
    });
    by_state("sower.installations", "Installations on the seeds of this replica", |fleet, index| {
        let all = fleet.families[Actor::Seed]
            .keys()
            .into_iter()
            .flat_map(|name| index.installations.on(&name).readable());
        all.map(|installation| Some(summary::installation(installation))).collect()
    });
    by_state("sower.packages", "Packages whose gate this replica keeps", |fleet, index| {
        fleet.families[Actor::Package]
            .keys()
            .iter()
            .filter_map(|name| Some(index.package(name)?.verdict()))
            .collect()
    });
}

/// It has series only while a Package needs a person.
fn observe_attention(fleet: &Arc<Observed>) {
    let (fleet, meter) = (Arc::downgrade(fleet), global::meter("sower"));
    let gauge = meter.u64_observable_gauge("sower.package.attention");
    let all = move || {
        let (live, now) = (fleet.upgrade()?, jiff::Timestamp::now());
        let (index, names) = (live.hub.cache.snapshot()?, live.families[Actor::Package].keys());
        let own = names.iter().filter_map(|name| index.package(name));
        Some(own.flat_map(|package| crate::attention::of(package, &index, now)).collect::<Vec<_>>())
    };
    gauge
        .with_description("1 for each rollback, failed rollout, held removal and awaited promotion")
        .with_callback(move |to| {
            for labels in all().unwrap_or_default() {
                to.observe(1, &labels.map(|(key, value)| KeyValue::new(key, value)));
            }
        })
        .build();
}

/// Reasons are words in sower's own code, so there are only so many.
fn count(verdicts: Vec<Option<Verdict>>) -> Vec<([KeyValue; 2], u64)> {
    let mut counts = BTreeMap::from(
        [Phase::Ready, Phase::Reconciling, Phase::Stalled].map(|phase| ((phase, String::new()), 0)),
    );
    for verdict in verdicts {
        *counts
            .entry(
                verdict
                    .map_or((Phase::Reconciling, ConditionReason::Pending.as_ref().to_owned()), |verdict| {
                        (verdict.phase, verdict.reason)
                    }),
            )
            .or_default() += 1;
    }
    let labelled = |((phase, reason), count)| {
        ([KeyValue::new("state", format!("{phase:?}")), KeyValue::new("reason", reason)], count)
    };
    counts.into_iter().map(labelled).collect()
}
