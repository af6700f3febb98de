//! One large Package to four API servers, beside the floor, kubectl and helm.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use kube::Client;
use serde_json::Value;
use sower::sandbox::{Request, Signal, User};
use tokio::process::Command;

use crate::{
    floor,
    hub::Hub,
    objects::{config_maps, configuration, documents, namespace, package, placed},
    report::{Report, figure, float, median, ratio, resource, tally},
    world::{Meter, SERVERS, World},
};

/// The writes on the hub for each Installation: itself, its status, and its Seed's. A delivery that takes over a second
/// adds two: the Seed's status that says it is not ready, and the event when it is again.
const WRITES_EACH: usize = 5;
/// Each with the writes on the hub that do not grow with the seeds: the Package's status, the revision, two statuses of the
/// Configuration, and a new Package's finalizer.
const STEPS: [(&str, usize); 2] = [("create", 5), ("update", 4)];

/// One step of one round.
struct Measured {
    sower: Duration,
    floor: Duration,
    on_hub: Vec<Request>,
    on_seeds: Vec<Request>,
}

pub(crate) async fn run(world: &World, report: &mut Report) -> anyhow::Result<()> {
    let ((hub, sower), count) = (Hub::start(world).await?, world.size(20, 250));
    let clients =
        hub.servers.iter().map(|cluster| cluster.client(User::Sower)).collect::<Result<Vec<_>, _>>()?;
    hub.add_seeds(0..SERVERS).await?;
    // The servers set up what serves a kind at its first use.
    let first = config_maps("first", count, 0);
    hub.deliver(&[package("first", &first), configuration("first", &["first"])], SERVERS).await?;
    hub.rest().await?;

    let (mut steps, mut frozen) = ([Vec::new(), Vec::new()], Vec::new());
    for _ in 0..world.size(1, 5) {
        let name = world.name("p");
        for (version, measured) in (0..).zip(&mut steps) {
            measured
                .push(step(&hub, &clients, &name, config_maps(&name, count, version), version == 0).await?);
        }
        hub.servers[0].signal(Signal::STOP)?;
        frozen.push(hub.deliver(&[package(&name, &config_maps(&name, count, 2))], SERVERS - 1).await?);
        hub.servers[0].signal(Signal::CONT)?;
        hub.board.reaches(|it| it.ready, hub.board.read(|it| it.all)).await?;
        hub.rest().await?;
    }

    let mut tools = [Vec::new(), Vec::new()];
    for _ in 0..world.size(1, 3) {
        let name = world.name("t");
        for (version, times) in (0..).zip(&mut tools) {
            times.push(
                with_tools(&hub, &clients, &name, &config_maps(&name, count, version), version == 0).await?,
            );
        }
    }

    let ours = |rounds: &[Measured]| median(rounds.iter().map(|it| it.sower).collect());
    for (((step, shared), rounds), tools) in STEPS.into_iter().zip(&steps).zip(tools) {
        let floor = median(rounds.iter().map(|it| it.floor).collect());
        let [kubectl, helm] = [0, 1].map(|tool| median(tools.iter().map(|times| times[tool]).collect()));
        for (baseline, time, most) in
            [("the floor", floor, 1.25), ("kubectl", kubectl, 1.0), ("helm", helm, 1.0)]
        {
            ratio(&format!("{step}, against {baseline}"), ours(rounds), time, Some(most));
        }
        count_requests(report, (step, shared), rounds, count);
    }
    let (frozen, well) = (median(frozen), ours(&steps[1]));
    ratio("update with one server frozen, against all well", frozen, well, Some(1.1));
    // The servers share the cores, so a frozen one leaves more to the others.
    ratio(
        "the same, for each server that answers",
        frozen.div_f64(float(SERVERS - 1)),
        well.div_f64(float(SERVERS)),
        Some(1.1),
    );
    hub.restart(sower, report).await
}

/// Of the round that has made the most writes on the hub.
fn count_requests(report: &mut Report, (step, shared): (&str, usize), rounds: &[Measured], objects: usize) {
    let Some(Measured { on_hub, on_seeds, .. }) = rounds.iter().max_by_key(|it| it.on_hub.len()) else {
        return;
    };
    report.requests(&format!("{step}, hub writes"), on_hub, WRITES_EACH * SERVERS + shared);
    figure(
        &format!("{step}, hub writes for each Installation"),
        float(on_hub.len()) / float(SERVERS),
        Some(3.0),
        "",
    );
    let applies =
        on_seeds.iter().filter(|request| resource(request) == "configmaps" && request.is_write()).count();
    report.count(&format!("{step}, writes of the objects"), applies, objects * SERVERS, "");
    report.count(
        &format!("{step}, other requests to seeds"),
        on_seeds.len() - applies,
        10 * SERVERS,
        tally(on_seeds),
    );
}

async fn step(
    hub: &Hub<'_>,
    clients: &[Client],
    name: &str,
    objects: Vec<Value>,
    is_new: bool,
) -> anyhow::Result<Measured> {
    let place = format!("{name}-floor");
    let (namespaces, direct) = ([namespace(&place)], placed(objects.clone(), &place));
    try_join_all(clients.iter().map(|client| floor::apply(client, &namespaces))).await?;
    let floor =
        try_join_all(clients.iter().map(|client| floor::apply(client, &direct))).await?.into_iter().max();
    tokio::time::sleep(Duration::from_secs(1)).await;

    let (on_hub, on_seeds) = (Meter::start([&hub.cluster])?, Meter::start(hub.servers)?);
    let package = [package(name, &objects)];
    let sower = match is_new {
        // In this order, or the seeds would first report that the Package is missing.
        true => hub.apply(&package).await? + hub.deliver(&[configuration(name, &[name])], SERVERS).await?,
        false => hub.deliver(&package, SERVERS).await?,
    };
    hub.rest().await?;
    Ok(Measured {
        sower,
        floor: floor.unwrap_or_default(),
        on_hub: on_hub.writes()?,
        on_seeds: on_seeds.requests()?,
    })
}

/// The times of kubectl and of helm.
async fn with_tools(
    hub: &Hub<'_>,
    clients: &[Client],
    name: &str,
    objects: &[Value],
    is_new: bool,
) -> anyhow::Result<[Duration; 2]> {
    let places = ["kubectl", "helm"].map(|tool| format!("{name}-{tool}"));
    let namespaces = places.each_ref().map(|place| namespace(place));
    try_join_all(clients.iter().map(|client| floor::apply(client, &namespaces))).await?;
    let (chart, binaries) = (hub.world.folder().join("static"), &hub.world.binaries);
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: static, version: 1.0.0}")?;
    fs::write(chart.join("templates/all.yaml"), documents(objects))?;
    let apply = ["apply", "--server-side", "-f", "static/templates/all.yaml", "-n", &places[0]];
    let install = [if is_new { "install" } else { "upgrade" }, name, "./static", "-n", &places[1]];
    Ok([on_each(hub, &binaries.kubectl, &apply).await?, on_each(hub, &binaries.helm, &install).await?])
}

/// Runs `program` once for each server, all at once.
async fn on_each(hub: &Hub<'_>, program: &Path, arguments: &[&str]) -> anyhow::Result<Duration> {
    let begun = Instant::now();
    let runs = hub.servers.iter().map(async |server| {
        hub.world
            .run(Command::new(program).args(arguments).env("KUBECONFIG", server.kubeconfig_file(User::Sower)))
            .await
    });
    try_join_all(runs).await.map(|_| begun.elapsed())
}
