//! Extensions for Shoots, from a first start of sower on a hub that is already full.

use std::time::{Duration, Instant};

use anyhow::ensure;
use kube::{
    Api,
    api::ListParams,
    runtime::wait::{await_condition, conditions::is_crd_established},
};
use serde_json::{Value, json};
use sower::{
    proto::Installation,
    sandbox::{Service, User},
};

use crate::{
    floor,
    hub::{Hub, late_requests, stop},
    objects::{Demand, REGISTRATIONS, small_package},
    readiness,
    report::{Report, figure, float, median, ratio, resource, tally},
    usage::Usage,
    world::{Meter, World},
};

/// How long it was from the start of the process until every Installation existed, until each was ready, and until
/// nothing more was written.
pub(crate) struct Start {
    pub(crate) made: Duration,
    ready: Duration,
    pub(crate) rested: Duration,
    /// When they existed, and at the end.
    pub(crate) usage: [Usage; 2],
    /// The requests that have passed their deadline.
    late: f64,
}

/// `askers` are the objects that require the extensions. What is `first` is applied before them.
pub(crate) async fn first_start<'a>(
    world: &'a World,
    fleet: Demand,
    first: &[Value],
    askers: Vec<Value>,
) -> anyhow::Result<(Hub<'a>, Service, Start)> {
    let (hub, sower) = Hub::start(world).await?;
    stop(sower).await?;
    hub.apply(first).await?;
    for crd in first.iter().filter(|it| it["kind"] == "CustomResourceDefinition") {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        await_condition(Api::all(hub.admin.clone()), name, is_crd_established()).await?;
    }
    hub.add_seeds(0..fleet.seeds).await?;
    hub.apply(&[fleet.packages(), fleet.registrations(), askers].concat()).await?;
    hub.rest().await?;

    let begun = Instant::now();
    let sower = hub.serve(hub.command()).await?;
    hub.board.reaches(|it| it.all, fleet.installations()).await?;
    let (made, early) = (begun.elapsed(), Usage::of(&sower)?);
    hub.board.reaches(|it| it.ready, fleet.installations()).await?;
    let ready = begun.elapsed();
    let rested = hub.settle().await? - begun;
    let (late, _) = late_requests(std::slice::from_ref(&sower)).await?;
    let start = Start { made, ready, rested, late, usage: [early, Usage::of(&sower)?] };
    Ok((hub, sower, start))
}

pub(crate) async fn run(world: &World, report: &mut Report) -> anyhow::Result<()> {
    let seeds = world.size(4, 100);
    let fleet = Demand { seeds, shoots: seeds * world.size(7, 50), registrations: REGISTRATIONS };
    let (hub, sower, Start { made, ready, rested, usage: [early, late], .. }) =
        first_start(world, fleet, &[], fleet.all_shoots()).await?;
    let installations = copies(&hub).await?;
    let (bare, other) = Hub::start(world).await?;
    stop(other).await?;
    bare.rest().await?;
    let client = bare.cluster.client(User::Sower)?;
    // Until one request has connected, each would open a connection.
    client.apiserver_version().await?;
    let floor = floor::apply(&client, &installations).await?;
    ratio(
        &format!("until {} Installations exist, against the floor", installations.len()),
        made,
        floor,
        Some(1.3),
    );
    figure("MiB until then", early.peak, Some(90.0), format!("{:.1?} of CPU", early.cpu));
    let detail = format!("all ready after {ready:.1?}, at rest after {rested:.1?}, {:.1?} of CPU", late.cpu);
    figure("MiB until all is delivered and reported", late.peak, None, detail);

    let (on_hub, on_seeds) = (Meter::start([&hub.cluster])?, Meter::start(hub.servers)?);
    hub.deliver(&[small_package(&Demand::extension(0), 1)], seeds).await?;
    hub.rest().await?;
    let on_hub = on_hub.writes()?;
    let mut touched: Vec<_> = on_hub
        .iter()
        .filter_map(|request| request.uri.split("/installations/").nth(1)?.split(['/', '?']).next())
        .collect();
    touched.sort_unstable();
    touched.dedup();
    ensure!(touched.len() >= seeds, "not every Installation's write was counted: {}", tally(&on_hub));
    report.count("one package changes: Installations touched", touched.len(), seeds, tally(&on_hub));
    let events: Vec<_> = on_hub.iter().filter(|request| resource(request) == "events").cloned().collect();
    // One for each Installation and one for the Package. A Shoot has one only if its status has changed.
    let statuses = on_hub.iter().filter(|request| resource(request) == "shoots/status").count();
    report.requests("one package changes: events", &events, seeds + 1 + statuses);
    let share = float(statuses) / float(fleet.shoots);
    figure("one package changes: statuses for each Shoot", share, None, format!("{statuses} in all"));
    let (records, objects): (Vec<_>, Vec<_>) =
        on_seeds.writes()?.into_iter().partition(|request| resource(request) == "secrets");
    report.requests("one package changes: records written", &records, 2 * seeds);
    report.requests("one package changes: objects written", &objects, seeds);

    let (mut times, mut writes) = (Vec::new(), Vec::new());
    for (seed, mut direct) in (0..seeds.min(21)).zip(installations) {
        direct["metadata"]["name"] = format!("direct-{seed}").into();
        writes.push(bare.apply(&[direct]).await?);
        let lacking = (0..REGISTRATIONS).find(|extension| !fleet.needed(seed).contains(extension));
        let (before, begun) = (hub.board.read(|it| it.all), Instant::now());
        hub.apply(&[fleet.shoot(seed, lacking)]).await?;
        hub.board.reaches(|it| it.all, before + 1).await?;
        times.push(begun.elapsed());
        hub.board.reaches(|it| it.ready, before + 1).await?;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    ratio("a Shoot needs a new extension, against one write", median(times), median(writes), Some(4.0));
    hub.restart(sower, report).await
}

/// The hub's Installations, as a client would write them.
async fn copies(hub: &Hub<'_>) -> anyhow::Result<Vec<Value>> {
    let copy = |Installation { metadata, spec, .. }| {
        let metadata =
            json!({"name": metadata.name, "labels": metadata.labels, "finalizers": metadata.finalizers});
        json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Installation", "metadata": metadata, "spec": spec})
    };
    Ok(Api::all(hub.admin.clone()).list(&ListParams::default()).await?.into_iter().map(copy).collect())
}

pub(crate) async fn scale(world: &World) -> anyhow::Result<()> {
    let fleet = |seeds| Demand { seeds, shoots: 10 * seeds, registrations: 10 };
    let seeds = world.size(10, 1000);
    let tenth = first_start(world, fleet(seeds / 10), &[], fleet(seeds / 10).all_shoots()).await?.2;
    let (hub, _sower, whole) = first_start(world, fleet(seeds), &[], fleet(seeds).all_shoots()).await?;
    let (small, large) = (tenth.usage[1], whole.usage[1]);
    ratio("until all Installations exist, against a tenth", whole.made, tenth.made, Some(12.0));
    ratio("until all are ready, against a tenth", whole.ready, tenth.ready, Some(12.0));
    ratio("until at rest, against a tenth", whole.rested, tenth.rested, Some(12.0));
    ratio("CPU, against a tenth", large.cpu, small.cpu, Some(11.0));
    figure("memory, against a tenth", large.peak / small.peak, Some(12.0), format!("{:.0} MiB", small.peak));
    figure("MiB", large.peak, Some(600.0), format!("{:.0} at rest", large.memory));
    figure("requests past their deadline", whole.late, Some(0.0), "");
    readiness::run(&hub, fleet(seeds)).await
}
