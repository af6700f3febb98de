//! sower beside its baselines, on real API servers. `docs/performance.md` has the method.

mod account;
mod agents;
mod board;
mod chart;
mod churn;
mod demand;
mod distance;
mod floor;
mod git;
mod hub;
mod idle;
mod objects;
mod one_seed;
mod package;
mod planner;
mod readiness;
mod repair;
mod replicas;
mod report;
mod rules;
mod simulated;
mod stand_in;
mod traces;
mod usage;
mod world;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use self::{report::Report, world::World};

/// Prints each figure with its target. It fails only if a count, such as of requests, is too high.
#[derive(Parser)]
#[command(name = "cargo bench --features jemalloc --")]
struct Args {
    /// What to measure [default: all but churn]
    #[arg(value_enum)]
    scenarios: Vec<Scenario>,
    /// Use a size at which only the counts mean anything
    #[arg(long)]
    small: bool,
    /// The folder or archive for `chart` [default: what `helm create` makes]
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    /// The size of the largest fleet in `simulated` [default: 10000]
    #[arg(long, value_name = "COUNT")]
    seeds: Option<usize>,
    /// cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Scenario {
    /// One large Package to four servers: create, update, with one frozen, and a restart
    Package,
    /// Many objects on one seed, and a long chain of dependencies, each against a tenth
    OneSeed,
    /// An object that is edited or deleted
    Repair,
    /// Extensions for Shoots: a first start, two changes, and a restart
    Demand,
    /// The objects of a DemandRule against Shoots, and updates that change nothing
    Rules,
    /// One chart to many seeds
    Chart,
    /// A commit against an edit on the hub, and a Repository at rest
    Git,
    /// Memory and requests of seeds at rest
    Idle,
    /// Delivery by agent against that by kubeconfig, and idle agents and connections
    Agents,
    /// The shares of three replicas, and a handover
    Replicas,
    /// Tracing on against off
    Traces,
    /// A large fleet against a tenth of it, and how soon its statuses tell of a fault
    Scale,
    /// Ten thousand simulated seeds by agent, on three replicas: a first delivery, changes, restarts and commands
    Simulated,
    /// The planner alone
    Planner,
    /// Memory, descriptors and actors over half an hour of changes
    Churn,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    anyhow::ensure!(
        args.small || cfg!(feature = "jemalloc"),
        "measure the program as production builds it: cargo bench --features jemalloc"
    );
    let (world, mut report) = (World::new(args.small)?, Report::default());
    let is_chosen = |scenario: &&Scenario| {
        (args.scenarios.is_empty() && **scenario != Scenario::Churn) || args.scenarios.contains(scenario)
    };
    for scenario in Scenario::value_variants().iter().filter(is_chosen) {
        println!("\n{scenario:?}");
        let (world, report) = (&world, &mut report);
        match scenario {
            Scenario::Package => package::run(world, report).await?,
            Scenario::OneSeed => one_seed::run(world).await?,
            Scenario::Repair => repair::run(world, report).await?,
            Scenario::Demand => demand::run(world, report).await?,
            Scenario::Rules => rules::run(world, report).await?,
            Scenario::Chart => chart::run(world, report, args.chart.as_deref()).await?,
            Scenario::Git => git::run(world, report).await?,
            Scenario::Agents => agents::run(world, report).await?,
            Scenario::Idle => idle::run(world, report).await?,
            Scenario::Replicas => replicas::run(world).await?,
            Scenario::Traces => traces::run(world).await?,
            Scenario::Scale => demand::scale(world).await?,
            Scenario::Simulated => simulated::run(world, report, args.seeds).await?,
            Scenario::Churn => churn::run(world, report).await?,
            Scenario::Planner => planner::run(world)?,
        }
    }
    report.finish()
}
