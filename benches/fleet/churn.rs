//! Whether memory, descriptors and actors stay flat while seeds, Shoots, Packages and releases come and go.

use std::time::{Duration, Instant};

use anyhow::Context;
use fastrand::Rng;
use serde_json::{Value, json};
use sower::sandbox::{Service, User};
use tokio::process::Command;

use crate::{
    floor,
    hub::{Hub, stop},
    objects::{Demand, REGISTRATIONS, config_maps, configuration, placed, seed, small_package},
    report::{Report, figure, float},
    usage::Usage,
    world::{SERVERS, SOWER, World},
};

/// At rest, with as many of each kind as at every other sample.
#[derive(Clone, Copy)]
struct Sample {
    memory: f64,
    descriptors: usize,
    actors: usize,
}

/// Each name is used once, so whatever is remembered of a name adds up.
struct Churn<'a> {
    hub: Hub<'a>,
    fleet: Demand,
    random: Rng,
    /// How many seeds, and as many Shoots, have been replaced.
    replaced: usize,
    round: u64,
}

pub(crate) async fn run(world: &World, report: &mut Report) -> anyhow::Result<()> {
    let (seeds, period, periods) =
        world.size((8, Duration::from_secs(5), 2), (200, Duration::from_mins(5), 6));
    let ((hub, first), fleet) =
        (Hub::start(world).await?, Demand { seeds, shoots: seeds, registrations: REGISTRATIONS });
    stop(first).await?;
    let mut command = hub.command();
    command.arg("--removal-grace=1s");
    let sower = hub.serve(command).await?;
    hub.apply(&[fleet.packages(), fleet.registrations(), vec![small_package("all", 0)]].concat()).await?;
    let mut churn = Churn { hub, fleet, random: Rng::with_seed(0), replaced: 0, round: 0 };
    churn.add(0..seeds).await?;
    let mut samples = Vec::new();
    for number in 1..=periods {
        let begun = Instant::now();
        while begun.elapsed() < period {
            churn.round().await?;
        }
        let sample @ Sample { memory, descriptors, actors } = churn.sample(&sower).await?;
        samples.push(sample);
        let detail = format!("{descriptors} descriptors, {actors} actors, {} rounds", churn.round);
        figure(&format!("MiB after {:?}", period * number), memory, None, detail);
    }
    let (first, last) = samples.first().zip(samples.last()).context("there is no sample")?;
    figure("memory, against the first sample", last.memory / first.memory, Some(1.1), "");
    // A connection may be closing, or an actor looking at something.
    report.count("descriptors", last.descriptors, first.descriptors + 4, "");
    report.count("actors", last.actors, first.actors + 4, "");
    figure("seeds that were replaced", float(churn.replaced), None, "");
    Ok(())
}

impl Churn<'_> {
    fn shoot(&self, number: usize) -> Value {
        let mut shoot = self.fleet.shoot(number, None);
        shoot["spec"]["seedName"] = format!("s{number}").into();
        shoot
    }

    async fn add(&self, numbers: std::ops::Range<usize>) -> anyhow::Result<()> {
        self.hub.add_seeds(numbers.clone()).await?;
        self.hub.apply(&numbers.map(|number| self.shoot(number)).collect::<Vec<_>>()).await.map(drop)
    }

    /// Replaces a twentieth of the seeds and a Package on a few, upgrades one on all, and damages some objects.
    async fn round(&mut self) -> anyhow::Result<()> {
        let (hub, seeds, some) = (&self.hub, self.fleet.seeds, self.fleet.seeds.div_ceil(20));
        let (old, living) =
            (self.replaced..self.replaced + some, self.replaced + some..self.replaced + seeds);
        let [last, next] = [self.round, self.round + 1].map(|round| format!("few-{round}"));
        let mut few = configuration(&next, &[&next]);
        let chosen: Vec<_> = living.clone().rev().take(3).map(|number| format!("s{number}")).collect();
        few["spec"]["seedSelector"] =
            json!({"matchExpressions": [{"key": "name", "operator": "In", "values": chosen}]});
        hub.apply(&[
            small_package(&next, 0),
            small_package("all", self.round),
            configuration("all", &["all"]),
        ])
        .await?;
        hub.apply(&[few]).await?;
        let secret = |number| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{number}"), "namespace": "sower-system"}});
        let going = old.flat_map(|number| [self.shoot(number), seed(number, ""), secret(number)]);
        for object in going.chain([configuration(&last, &[""; 0]), small_package(&last, 0)]) {
            floor::delete(&hub.admin, &object).await?;
        }
        for number in self.random.choose_multiple(living, some) {
            let server = hub.servers[number % SERVERS].client(User::Admin)?;
            floor::delete(&server, &placed(config_maps("all", 1, 0), &hub.sower_ns(number))[0]).await?;
        }
        self.add(self.replaced + seeds..self.replaced + seeds + some).await?;
        (self.replaced, self.round) = (self.replaced + some, self.round + 1);
        self.hub.settle().await.map(drop)
    }

    async fn sample(&self, sower: &Service) -> anyhow::Result<Sample> {
        // Freed memory is given back after 10 s.
        tokio::time::sleep(Duration::from_secs(15)).await;
        self.hub.settle().await?;
        let mut tree = Command::new(SOWER);
        tree.args(["tree", "--limit=1000", "-o", "json"])
            .env("KUBECONFIG", self.hub.cluster.kubeconfig_file(User::Admin));
        let tree: Value = self.hub.world.run(&mut tree).await?.parse()?;
        let nodes = tree["replicas"][0]["tree"]["nodes"].as_array().context("there is no tree")?;
        // Those at even depths are parents, and count their children.
        let parents = nodes.iter().filter(|node| node["depth"].as_u64().is_some_and(|depth| depth % 2 == 0));
        Ok(Sample {
            memory: Usage::of(sower)?.memory,
            descriptors: std::fs::read_dir(format!("/proc/{}/fd", sower.id()))?.count(),
            actors: parents
                .map(|node| 1 + node["count"].as_u64().unwrap_or_default())
                .sum::<u64>()
                .try_into()?,
        })
    }
}
