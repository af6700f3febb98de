//! One hub, its replicas, and a stand-in for the agent of each seed.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use serde_json::{Value, json};
use sower::{
    proto::names::DEFAULT_NAMESPACE,
    sandbox::{Request, Service, free_port},
};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    account,
    hub::{Hub, late_requests, requests, stop},
    objects::{config_maps, configuration, own, package},
    report::figure,
    stand_in::StandIns,
    usage::Usage,
    world::World,
};

pub(super) const PACKAGES: usize = 10;
/// The one of them that is rolled out in waves.
pub(super) const IN_WAVES: usize = 0;

pub(super) struct Fleet<'a> {
    pub(super) seeds: usize,
    pub(super) stand_ins: Arc<StandIns>,
    agents: JoinSet<()>,
    pub(super) replicas: Vec<Service>,
    listeners: Vec<SocketAddr>,
    kubeconfig: PathBuf,
    pub(super) hub: Hub<'a>,
}

/// What some work has taken, until nothing more was written.
pub(super) struct Cost {
    pub(super) time: Duration,
    /// Of all replicas.
    pub(super) cpu: Duration,
    pub(super) writes: Vec<Request>,
}

pub(super) struct Start {
    pub(super) cost: Cost,
    /// The most MiB that the fleet has added to a replica at rest.
    pub(super) added: f64,
    /// What all replicas take at rest.
    pub(super) idle_cores: f64,
}

pub(super) fn package_name(number: usize) -> String {
    format!("p{number}")
}

/// One ConfigMap, in which a seed's label of the Package's name has a place.
pub(super) fn versioned_package(number: usize, version: u64) -> Value {
    let name = package_name(number);
    let mut objects = config_maps(&name, 1, version);
    objects[0]["data"]["own"] = format!("${{seed.labels.{name}:-none}}").into();
    let mut package = package(&name, &objects);
    if number == IN_WAVES {
        let wave = |name: &str| json!({"seedSelector": {"matchLabels": {"wave": name}}});
        package["spec"]["rollout"] = json!({"waves": [wave("first"), wave("second")]});
    }
    package
}

/// A tenth of them are in the first wave, and three tenths in the second.
pub(super) fn seed(number: usize) -> Value {
    let mut seed = own("Seed", &format!("s{number}"), json!({"agent": {}, "namespace": DEFAULT_NAMESPACE}));
    let wave = match number % 10 {
        0 => "first",
        1..=3 => "second",
        _ => "last",
    };
    seed["metadata"]["labels"] = json!({"wave": wave});
    seed
}

async fn start_replicas(
    hub: &Hub<'_>,
    listeners: &[SocketAddr],
    kubeconfig: &Path,
) -> anyhow::Result<Vec<Service>> {
    let start = |(number, address)| {
        let mut command = hub.command();
        command.env("KUBECONFIG", kubeconfig);
        command.args([format!("--replica-name=r{number}"), format!("--listen={address}")]);
        command.arg(format!("--listen-url=https://{}", listeners[0]));
        hub.serve(command)
    };
    try_join_all(listeners.iter().enumerate().map(start)).await
}

impl<'a> Fleet<'a> {
    /// All seeds join at once, and get every package.
    pub(super) async fn start(
        world: &'a World,
        seeds: usize,
        replicas: usize,
    ) -> anyhow::Result<(Self, Start)> {
        let (hub, first) = Hub::on(world, world.cluster("hub").await?, &[]).await?;
        stop(first).await?;
        let listeners = (0..replicas).map(|_| Ok(SocketAddr::from(([127, 0, 0, 1], free_port()?))));
        let listeners = listeners.collect::<anyhow::Result<Vec<_>>>()?;
        let kubeconfig = account::kubeconfig(&hub).await?;
        let replicas = start_replicas(&hub, &listeners, &kubeconfig).await?;
        let stand_ins = StandIns::new(&hub.admin, listeners.clone()).await?;
        let names: Vec<_> = (0..PACKAGES).map(package_name).collect();
        let packages = (0..PACKAGES).map(|number| versioned_package(number, 0));
        hub.apply(&packages.chain([configuration("base", &names)]).collect::<Vec<_>>()).await?;
        hub.settle().await?;
        let mut fleet =
            Self { seeds, stand_ins, agents: JoinSet::new(), replicas, listeners, kubeconfig, hub };

        let (empty, names) = (fleet.usage()?, (0..seeds).map(|number| format!("s{number}")));
        let mut agents = JoinSet::new();
        let join = async {
            fleet
                .hub
                .apply(&names.clone().map(|name| fleet.stand_ins.secret(&name)).collect::<Vec<_>>())
                .await?;
            fleet.hub.apply(&(0..seeds).map(seed).collect::<Vec<_>>()).await?;
            agents.extend(names.map(|name| fleet.stand_ins.clone().run(name)));
            fleet.hub.board.reaches(|it| it.ready, seeds * PACKAGES).await
        };
        let cost = fleet.cost(join).await?;
        fleet.agents = agents;
        // The allocator gives back what a burst has taken.
        let (before, pause) = (fleet.cpu()?, Duration::from_secs(if seeds > 100 { 20 } else { 1 }));
        sleep(pause).await;
        let idle_cores = fleet.cpu()?.saturating_sub(before).div_duration_f64(pause);
        let added = fleet.usage()?.into_iter().zip(empty).map(|(now, before)| now.memory - before.memory);
        let added = added.fold(0.0, f64::max);
        Ok((fleet, Start { cost, added, idle_cores }))
    }

    /// Starts the replicas anew, under their names.
    pub(super) async fn start_replicas(&mut self) -> anyhow::Result<()> {
        self.replicas = start_replicas(&self.hub, &self.listeners, &self.kubeconfig).await?;
        Ok(())
    }

    pub(super) async fn cost(&self, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<Cost> {
        let (meter, before, begun) = (self.hub.meter()?, self.cpu()?, Instant::now());
        work.await?;
        let time = self.hub.settle().await? - begun;
        Ok(Cost { time, cpu: self.cpu()?.saturating_sub(before), writes: meter.writes()? })
    }

    fn cpu(&self) -> anyhow::Result<Duration> {
        Ok(self.usage()?.iter().map(|it| it.cpu).sum())
    }

    fn usage(&self) -> anyhow::Result<Vec<Usage>> {
        self.replicas.iter().map(|replica| Usage::of(replica)).collect()
    }

    /// Prints what the replicas have come to since their start. No request should be late unless the hub `was_away`.
    pub(super) async fn print_totals(&self, when: &str, was_away: bool) -> anyhow::Result<()> {
        let peak = self.usage()?.iter().map(|it| it.peak).fold(0.0, f64::max);
        figure(&format!("{when}: MiB of a replica at the peak"), peak, Some(1024.0), "");
        let (late, for_leases) = late_requests(&self.replicas).await?;
        let slow = requests(&self.replicas, "", "10").await?;
        let throttled = requests(&self.replicas, r#"code="429""#, "0").await?;
        let detail = format!("{for_leases} for Leases; {slow} took over 10 s; {throttled} got 429");
        let what = format!("{when}: requests past their deadline");
        figure(&what, late, (!was_away).then_some(0.0), detail);
        Ok(())
    }
}
