//! A hub of one scenario's own, and the sower that serves it.

use std::{
    fmt::Debug,
    ops::Range,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use kube::{Api, Client, api::ListParams};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sower::{
    proto::{Configuration, Registration, Reported, Seed, Shoot, condition::Phase, names::DEFAULT_NAMESPACE},
    sandbox::{Cluster, Service, Signal, User},
};
use tokio::time::sleep;

use crate::{
    board::Board,
    floor, objects,
    report::{Report, tally},
    world::{Meter, SERVERS, SOWER, World},
};

/// Longer than sower keeps most statuses back.
const QUIET: Duration = Duration::from_secs(3);

pub(crate) struct Hub<'a> {
    pub(crate) world: &'a World,
    pub(crate) servers: &'a [Cluster],
    pub(crate) board: Board,
    /// Its requests are not counted.
    pub(crate) admin: Client,
    pub(crate) cluster: Cluster,
}

impl<'a> Hub<'a> {
    /// A new hub with the CRDs and the namespace, and the sower that has made them.
    pub(crate) async fn start(world: &'a World) -> anyhow::Result<(Self, Service)> {
        let (servers, cluster) = tokio::try_join!(world.servers(), world.cluster("hub"))?;
        Self::on(world, cluster, servers).await
    }

    /// Likewise on `cluster`. Seeds are spread over `servers`.
    pub(crate) async fn on(
        world: &'a World,
        cluster: Cluster,
        servers: &'a [Cluster],
    ) -> anyhow::Result<(Self, Service)> {
        let sower = serve(world, command(world, &cluster)).await?;
        let admin = cluster.client(User::Admin)?;
        Ok((Self { world, servers, board: Board::start(admin.clone()), admin, cluster }, sower))
    }

    pub(crate) fn command(&self) -> Command {
        command(self.world, &self.cluster)
    }

    pub(crate) async fn serve(&self, command: Command) -> anyhow::Result<Service> {
        serve(self.world, command).await
    }

    pub(crate) async fn apply(&self, objects: &[Value]) -> anyhow::Result<Duration> {
        floor::apply(&self.admin, objects).await
    }

    /// The sower namespace of a seed. No other has it, on any server.
    pub(crate) fn sower_ns(&self, seed: usize) -> String {
        format!("{}-{seed}", self.cluster.name())
    }

    /// Spreads them over the servers. Each has a Secret, and so a connection, of its own.
    pub(crate) async fn add_seeds(&self, numbers: Range<usize>) -> anyhow::Result<()> {
        let secret = |number: usize| {
            json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{number}"), "namespace": DEFAULT_NAMESPACE},
                "stringData": {"kubeconfig": self.servers[number % SERVERS].kubeconfig(User::Sower)},
            })
        };
        self.apply(&numbers.clone().map(secret).collect::<Vec<_>>()).await?;
        self.apply(&numbers.map(|number| objects::seed(number, &self.sower_ns(number))).collect::<Vec<_>>())
            .await
            .map(drop)
    }

    /// Applies `objects`, and gives the time until `count` Installations have become ready with the change.
    pub(crate) async fn deliver(&self, objects: &[Value], count: usize) -> anyhow::Result<Duration> {
        let (before, begun) = (self.board.read(|it| it.deliveries), Instant::now());
        self.apply(objects).await?;
        self.board.reaches(|it| it.deliveries, before + count).await.map(|()| begun.elapsed())
    }

    /// Of the hub and all servers.
    pub(crate) fn meter(&self) -> anyhow::Result<Meter<'_>> {
        Meter::start(self.servers.iter().chain([&self.cluster]))
    }

    /// Waits until sower has stopped writing, and gives the time of its last write.
    pub(crate) async fn rest(&self) -> anyhow::Result<Instant> {
        let begun = Instant::now();
        let (mut meter, mut last) = (self.meter()?, begun);
        while last.elapsed() < QUIET {
            sleep(Duration::from_millis(250)).await;
            let writes = std::mem::replace(&mut meter, self.meter()?).writes()?;
            if !writes.is_empty() {
                ensure!(begun.elapsed() < self.world.patience(), "the writes do not end: {}", tally(&writes));
                last = Instant::now();
            }
        }
        Ok(last)
    }

    /// Likewise, and until no status is still kept back.
    pub(crate) async fn settle(&self) -> anyhow::Result<Instant> {
        let begun = Instant::now();
        loop {
            let last = self.rest().await?;
            if self.are_ready::<Configuration>().await?
                && self.are_ready::<Registration>().await?
                && self.are_ready::<Seed>().await?
                && self.are_ready::<Shoot>().await?
            {
                return Ok(last);
            }
            ensure!(begun.elapsed() < self.world.patience(), "not everything has become ready");
        }
    }

    async fn are_ready<K: Reported + Clone + Debug + DeserializeOwned>(&self) -> anyhow::Result<bool> {
        let all = Api::<K>::all(self.admin.clone()).list(&ListParams::default()).await?;
        Ok(all.iter().all(|object| object.verdict().is_some_and(|verdict| verdict.phase == Phase::Ready)))
    }

    /// Counts what a restart writes, until every Installation has been looked at.
    pub(crate) async fn restart(&self, sower: Service, report: &mut Report) -> anyhow::Result<()> {
        self.settle().await?;
        stop(sower).await?;
        let (meter, all) = (self.meter()?, self.board.read(|it| it.all));
        let sower = self.serve(self.command()).await?;
        let records_read = || {
            anyhow::Ok(
                meter.requests()?.iter().filter(|request| request.uri.contains("/secrets/sower.")).count(),
            )
        };
        let begun = Instant::now();
        while records_read()? < all {
            ensure!(
                begun.elapsed() < Duration::from_mins(5),
                "not every record was read:\n{}",
                sower.output()
            );
            sleep(Duration::from_millis(500)).await;
        }
        // A status that differed would be kept back for at most this long.
        sleep(self.world.size(Duration::ZERO, Duration::from_secs(10))).await;
        self.rest().await?;
        report.requests("writes at a restart", &meter.writes()?, 0);
        Ok(())
    }
}

fn command(world: &World, hub: &Cluster) -> Command {
    let mut command = Service::command(SOWER.as_ref(), &world.binaries, hub);
    command.env("OTEL_SDK_DISABLED", "true");
    command
}

async fn serve(world: &World, command: Command) -> anyhow::Result<Service> {
    Service::start_within(world.patience(), command, &world.folder().join(world.name("sower-log"))).await
}

/// By their own count: how many of the requests of `replicas` have `label`, and have taken over so many `seconds`. That is
/// 0, or the bound of a bucket.
pub(crate) async fn requests(replicas: &[Service], label: &str, seconds: &str) -> anyhow::Result<f64> {
    let metrics = metrics(replicas).await?;
    let up_to = |bound: &str| {
        let buckets =
            metrics.lines().filter(|line| line.starts_with("sower_request_duration_seconds_bucket"));
        let counts = buckets.filter(|line| line.contains(label) && line.contains(&format!("le=\"{bound}\"")));
        counts.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>()
    };
    Ok(up_to("+Inf") - up_to(seconds))
}

/// How many requests of `replicas` have passed their deadline, and how many of those were for Leases.
pub(crate) async fn late_requests(replicas: &[Service]) -> anyhow::Result<(f64, f64)> {
    let metrics = metrics(replicas).await?;
    let sum = |name: &str| {
        let lines = metrics.lines().filter(|line| line.starts_with(name));
        let counts = lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        counts.reduce(|sum, count| sum + count).with_context(|| format!("there is no metric {name}"))
    };
    let leases = sum("sower_lease_timeouts_total")?;
    Ok((sum("sower_request_timeouts_total")? + leases, leases))
}

async fn metrics(replicas: &[Service]) -> anyhow::Result<String> {
    let mut metrics = String::new();
    for replica in replicas {
        metrics += &replica.read("/metrics").await.context("it has no metrics")?.1;
    }
    Ok(metrics)
}

pub(crate) async fn stop(sower: Service) -> anyhow::Result<()> {
    sower.signal(Signal::TERM)?;
    let begun = Instant::now();
    while sower.ended().is_none() {
        ensure!(begun.elapsed() < Duration::from_mins(2), "sower does not stop:\n{}", sower.output());
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
