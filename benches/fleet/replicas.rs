//! What each of three replicas carries, and how long its seeds go unserved when one ends.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream::BoxStream};
use kube::{
    Api, ResourceExt,
    runtime::watcher::{self, Event, watcher},
};
use sower::{
    proto::Seed,
    sandbox::{Service, Signal},
};

use crate::{
    hub::{Hub, requests, stop},
    objects::{configuration, small_package},
    report::{figure, float, ratio},
    usage::Usage,
    world::World,
};

const LEASE: Duration = Duration::from_secs(10);
const NAMES: [&str; 3] = ["a", "b", "c"];
const PACKAGES: [&str; 5] = ["p0", "p1", "p2", "p3", "p4"];

pub(crate) async fn run(world: &World) -> anyhow::Result<()> {
    let (hub, replicas, _) = fleet(world, &NAMES, world.size(9, 100), &PACKAGES[..1]).await?;
    hand_over(hub, replicas, [Some(0.2), Some(1.5)]).await?;

    let seeds = world.size(9, 300);
    let alone = fleet(world, &NAMES[..1], seeds, &PACKAGES).await?.2[0];
    let (hub, replicas, added) = fleet(world, &NAMES, seeds, &PACKAGES).await?;
    shares(&hub, &replicas).await?;
    // Against the sum of the three, three full copies would have a third each too.
    let largest = added.iter().copied().fold(0.0, f64::max);
    let detail = format!("{added:.0?} MiB, and {alone:.0} alone");
    figure(
        "largest share of the memory that the seeds add to one replica alone",
        largest / alone,
        Some(0.5),
        detail,
    );
    hand_over(hub, replicas, [Some(0.3), Some(1.3)]).await
}

/// Replicas that have delivered `packages` to each seed, and the MiB that the seeds have added to each.
async fn fleet<'a>(
    world: &'a World,
    names: &[&str],
    seeds: usize,
    packages: &[&str],
) -> anyhow::Result<(Hub<'a>, Vec<Service>, Vec<f64>)> {
    let (hub, first) = Hub::start(world).await?;
    stop(first).await?;
    let start = async |name: &str| {
        let mut command = hub.command();
        command.args(["--replica-name", name]);
        hub.serve(command).await
    };
    let replicas = try_join_all(names.iter().map(|name| start(name))).await?;
    let objects =
        packages.iter().map(|package| small_package(package, 0)).chain([configuration("base", packages)]);
    hub.apply(&objects.collect::<Vec<_>>()).await?;
    hub.rest().await?;
    let memory =
        || replicas.iter().map(|replica| Ok(Usage::of(replica)?.memory)).collect::<anyhow::Result<Vec<_>>>();
    let before = memory()?;
    hub.add_seeds(0..seeds).await?;
    hub.board.reaches(|it| it.ready, seeds * packages.len()).await?;
    hub.settle().await?;
    let added = memory()?.into_iter().zip(before).map(|(now, before)| now - before).collect();
    Ok((hub, replicas, added))
}

async fn shares(hub: &Hub<'_>, replicas: &[Service]) -> anyhow::Result<()> {
    // A server cannot tell the replicas apart.
    let requests =
        try_join_all(replicas.chunks(1).map(|one| requests(one, r#"cluster="seed""#, "0"))).await?;
    let shares = try_join_all(NAMES.map(|name| Owned::watch(hub, name))).await?;
    let shares = shares.into_iter().map(|owned| float(owned.names.len())).collect();
    for (what, parts) in [("seeds", shares), ("requests to seeds", requests)] {
        let largest = parts.iter().copied().fold(0.0, f64::max) / parts.iter().sum::<f64>();
        figure(&format!("largest share of the {what}"), largest, Some(0.4), format!("{parts:.0?}"));
    }
    Ok(())
}

/// Stops one replica, and then kills another.
async fn hand_over(
    hub: Hub<'_>,
    mut replicas: Vec<Service>,
    targets: [Option<f64>; 2],
) -> anyhow::Result<()> {
    let ends = [("c", "SIGTERM", Signal::TERM), ("b", "kill -9", Signal::KILL)];
    for ((name, what, signal), most) in ends.into_iter().zip(targets) {
        let (replica, mut seeds) = (replicas.pop().context("none is left")?, Owned::watch(&hub, name).await?);
        let (count, begun) = (seeds.names.len(), Instant::now());
        replica.signal(signal)?;
        // A replica names itself once it has connected to the seed, probed it and planned it.
        let taken = async {
            while !seeds.names.is_empty() {
                seeds.follow().await?;
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(12 * LEASE, taken).await.context("no replica has taken over")??;
        ratio(
            &format!("handover of {count} seeds at {what}, against the Lease"),
            begun.elapsed(),
            LEASE,
            most,
        );
        hub.rest().await?;
    }
    Ok(())
}

/// The Seeds that name one replica. Lists of them would take a core from the handover.
struct Owned {
    replica: &'static str,
    names: HashSet<String>,
    events: BoxStream<'static, watcher::Result<Event<Seed>>>,
}

impl Owned {
    async fn watch(hub: &Hub<'_>, replica: &'static str) -> anyhow::Result<Self> {
        let events = watcher(Api::all(hub.admin.clone()), watcher::Config::default()).boxed();
        let mut owned = Self { replica, names: HashSet::new(), events };
        while !owned.follow().await? {}
        Ok(owned)
    }

    /// Takes in one event, and returns whether that ends the list.
    async fn follow(&mut self) -> anyhow::Result<bool> {
        let event = self.events.try_next().await?.context("the watch has ended")?;
        if let Event::InitApply(seed) | Event::Apply(seed) = &event {
            match seed.status.as_ref().and_then(|it| it.replica.as_deref()) == Some(self.replica) {
                true => self.names.insert(seed.name_any()),
                false => self.names.remove(&seed.name_any()),
            };
        }
        Ok(matches!(event, Event::InitDone))
    }
}
