//! A fleet that two cores cannot run for real. The hub and the replicas are real, and the seeds are stand-ins.

mod changes;
mod comeback;
mod commands;
mod fleet;

use self::fleet::{Fleet, PACKAGES};
use crate::{
    report::{Report, figure, float, ratio, tally},
    world::World,
};

const REPLICAS: usize = 3;

pub(crate) async fn run(world: &World, report: &mut Report, seeds: Option<usize>) -> anyhow::Result<()> {
    let seeds = seeds.unwrap_or(world.size(100, 10_000));
    let of_ten = changes::one_seed(&Fleet::start(world, 10, REPLICAS).await?.0).await?;
    let alone = Fleet::start(world, seeds / 10, 1).await?.1;
    let (tenth, tenth_start) = Fleet::start(world, seeds / 10, REPLICAS).await?;
    let tenth_waves = changes::in_waves(&tenth).await?;
    drop(tenth);
    let detail = format!("{} seeds: {:.0} MiB against {:.0}", seeds / 10, tenth_start.added, alone.added);
    figure(
        "memory added to one of three, against one alone",
        tenth_start.added / alone.added,
        Some(0.5),
        detail,
    );

    let (mut fleet, start) = Fleet::start(world, seeds, REPLICAS).await?;
    ratio("until at rest, against a tenth", start.cost.time, tenth_start.cost.time, None);
    ratio("CPU until at rest, against a tenth", start.cost.cpu, tenth_start.cost.cpu, Some(11.0));
    let each = float(start.cost.writes.len()) / float(seeds * PACKAGES);
    figure("hub writes for each Installation, Seeds joining", each, Some(2.2), tally(&start.cost.writes));
    figure("MiB added to a replica", start.added, None, "");
    figure("cores that the replicas take at rest", start.idle_cores, None, "");
    fleet.print_totals("after the start", false).await?;

    let of_all = changes::one_seed(&fleet).await?;
    for (what, large, small) in [("at once", of_all[0], of_ten[0]), ("by a rollout", of_all[1], of_ten[1])] {
        ratio(&format!("one seed changes {what}, against ten seeds"), large, small, Some(2.0));
    }
    let waves = changes::in_waves(&fleet).await?;
    ratio("three waves: CPU, against a tenth", waves.cpu, tenth_waves.cpu, Some(11.0));
    changes::on_all_at_once(&fleet).await?;
    commands::run(&fleet).await?;
    fleet.print_totals("after the changes", false).await?;
    comeback::run(&mut fleet, report).await?;
    changes::one_more_package(&fleet).await?;
    fleet.print_totals("with one more package", true).await?;
    let floor = changes::floor(fleet, &waves.writes).await?;
    ratio("three waves, against the hub's time for the writes", waves.time, floor, Some(1.5));
    Ok(())
}
