//! All agents come back at once: after every replica was killed, and after the hub's servers were.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::ensure;
use sower::sandbox::Signal;
use tokio::time::sleep;

use super::fleet::Fleet;
use crate::report::{Report, resource, tally};

/// Longer than a Lease, so that every replica gives up its seeds.
const OUTAGE: Duration = Duration::from_secs(20);
/// At most, to check its agent's certificate and to find that nothing has changed.
const READS_FOR_A_SEED: usize = 3;
/// Those that do not grow with the fleet, such as the replicas' watches.
const READS: usize = 500;

pub(super) async fn run(fleet: &mut Fleet<'_>, report: &mut Report) -> anyhow::Result<()> {
    fleet.replicas.clear();
    let before = Before::now(fleet)?;
    fleet.start_replicas().await?;
    measure(fleet, "after a restart", before, report).await?;
    fleet.print_totals("after a restart", false).await?;

    fleet.hub.cluster.signal(Signal::STOP)?;
    sleep(OUTAGE).await;
    let before = Before::now(fleet)?;
    fleet.hub.cluster.restart(&fleet.hub.world.binaries, |_| {}).await?;
    measure(fleet, "after an outage", before, report).await?;
    fleet.print_totals("after an outage", true).await
}

struct Before {
    at: Instant,
    mark: sower::sandbox::Mark,
    orders: usize,
    dials: usize,
}

impl Before {
    fn now(fleet: &Fleet<'_>) -> anyhow::Result<Self> {
        let counts = &fleet.stand_ins.counts;
        let [orders, dials] = [&counts.orders, &counts.dials].map(|count| count.load(Ordering::Relaxed));
        Ok(Self { at: Instant::now(), mark: fleet.hub.cluster.mark()?, orders, dials })
    }
}

/// Waits until every Installation has been looked at.
async fn measure(fleet: &Fleet<'_>, what: &str, before: Before, report: &mut Report) -> anyhow::Result<()> {
    let (counts, all) = (&fleet.stand_ins.counts, fleet.hub.board.read(|it| it.all));
    while counts.orders.load(Ordering::Relaxed) < before.orders + all
        || counts.connected.load(Ordering::Relaxed) < fleet.seeds
    {
        ensure!(before.at.elapsed() < fleet.hub.world.patience(), "{what}, the agents have not come back");
        sleep(Duration::from_millis(100)).await;
    }
    let time = before.at.elapsed();
    fleet.hub.rest().await?;
    let (writes, reads): (Vec<_>, Vec<_>) =
        fleet.hub.cluster.requests(before.mark)?.into_iter().partition(sower::sandbox::Request::is_write);
    let dials = counts.dials.load(Ordering::Relaxed) - before.dials;
    let detail = format!("back in {time:.0?}, with {dials} dials: {}", tally(&reads));
    report.count(&format!("{what}: hub reads"), reads.len(), READS_FOR_A_SEED * fleet.seeds + READS, detail);
    // A replica that is given shards sees by such a write that its watch is up to date. It makes more while that lags.
    let (checks, writes): (Vec<_>, Vec<_>) =
        writes.into_iter().partition(|it| it.verb == "patch" && resource(it) == "installations");
    report.requests(&format!("{what}: checks of the watch"), &checks, 20);
    report.requests(&format!("{what}: other hub writes"), &writes, 0);
    Ok(())
}
