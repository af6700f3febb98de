//! Delivery by agent against delivery by kubeconfig, and what an agent and its connection cost at rest.

use std::{
    fs,
    net::SocketAddr,
    process::Command,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::ensure;
use serde_json::{Value, json};
use sower::{
    proto::names::DEFAULT_NAMESPACE,
    sandbox::{Process, Service, User, free_port},
};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    distance,
    hub::{self, Hub},
    objects::{config_maps, configuration, own, package},
    report::{Report, figure, float, median, ratio},
    stand_in::StandIns,
    usage::Usage,
    world::{Meter, SERVERS, SOWER, World},
};

const WAYS: [&str; 2] = ["agent", "kubeconfig"];

pub(crate) async fn run(world: &World, report: &mut Report) -> anyhow::Result<()> {
    for (what, round_trip, most) in [("side by side", 0, 1.2), ("100 ms apart", 100, 1.0)] {
        race(world, what, Duration::from_millis(round_trip), most).await?;
    }
    connections(world, report).await
}

/// A new hub whose sower listens at the address that is given.
async fn listening(world: &World) -> anyhow::Result<(Hub<'_>, Service, SocketAddr)> {
    let ((hub, first), address) =
        (Hub::start(world).await?, SocketAddr::from(([127, 0, 0, 1], free_port()?)));
    hub::stop(first).await?;
    let mut command = hub.command();
    command.arg(format!("--listen={address}"));
    let sower = hub.serve(command).await?;
    Ok((hub, sower, address))
}

/// Each server has one seed of each way.
async fn race(world: &World, what: &str, round_trip: Duration, most: f64) -> anyhow::Result<()> {
    let ((hub, _sower, listener), mut agents) = (listening(world).await?, Vec::new());
    let listener = distance::to(listener, round_trip).await?;
    for (number, server) in hub.servers.iter().enumerate() {
        let add = async |way: &str, number: usize, flags: &[&str]| {
            let (name, namespace, label) = (format!("s{number}"), hub.sower_ns(number), format!("way={way}"));
            let mut add = tokio::process::Command::new(SOWER);
            add.args(["seed", "add", &name, "--seed-namespace", &namespace, "--label", &label]).args(flags);
            world.run(add.env("KUBECONFIG", hub.cluster.kubeconfig_file(User::Admin))).await
        };
        let (file, far) = (world.name("file"), distance::to(server.address(), round_trip).await?);
        let path = world.folder().join(&file);
        fs::write(
            &path,
            server.kubeconfig(User::Sower).replace(&server.address().to_string(), &far.to_string()),
        )?;
        add(WAYS[1], SERVERS + number, &["--from", &file]).await?;
        add(WAYS[0], number, &["--agent", "--join-file", &file]).await?;
        let mut join: Value = fs::read_to_string(&path)?.parse()?;
        join["url"] = format!("https://{listener}").into();
        fs::write(&path, join.to_string())?;
        let mut agent = Command::new(SOWER);
        agent.args(["agent", "--namespace", &hub.sower_ns(number), "--join-file"]).arg(path).env_clear();
        agent.env("KUBECONFIG", server.kubeconfig_file(User::Sower)).env("PATH", world.binaries.path());
        agents.push(Process::spawn(agent, &world.folder().join(world.name("agent-log")))?);
    }
    hub.settle().await?;

    let (count, mut times) = (world.size(20, 250), <[[Vec<Duration>; 2]; 2]>::default());
    // In the first round the servers set up what serves a kind.
    for round in 0..=world.size(1, 5) {
        for (place, way) in WAYS.into_iter().enumerate() {
            let name = world.name("p");
            let mut wanted = configuration(&name, &[&name]);
            wanted["spec"]["seedSelector"] = json!({"matchLabels": {"way": way}});
            let [first, second] = [0, 1].map(|version| [package(&name, &config_maps(&name, count, version))]);
            let created = hub.apply(&first).await? + hub.deliver(&[wanted], SERVERS).await?;
            hub.rest().await?;
            let updated = hub.deliver(&second, SERVERS).await?;
            hub.rest().await?;
            for (step, time) in [created, updated].into_iter().enumerate().filter(|_| round > 0) {
                times[step][place].push(time);
            }
        }
    }
    for (step, [by_agent, directly]) in ["create", "update"].into_iter().zip(times) {
        ratio(
            &format!("{what}: {step} by agent, against directly"),
            median(by_agent),
            median(directly),
            Some(most),
        );
    }
    if round_trip.is_zero() {
        sleep(world.size(Duration::ZERO, Duration::from_secs(30))).await;
        let most =
            agents.iter().map(Usage::of).try_fold(0.0, |most, usage| usage.map(|it| it.memory.max(most)))?;
        figure(
            "MiB of an idle agent",
            most,
            Some(40.0),
            format!("with {} objects", count * (1 + world.size(1, 5))),
        );
    }
    Ok(())
}

/// The agents are stand-ins, and have no cluster.
async fn connections(world: &World, report: &mut Report) -> anyhow::Result<()> {
    let (seeds, window) = world.size((20, Duration::from_secs(3)), (5000, Duration::from_mins(2)));
    let (hub, sower, listener) = listening(world).await?;
    let stand_ins = StandIns::new(&hub.admin, vec![listener]).await?;
    let names: Vec<_> = (0..seeds).map(|number| format!("s{number}")).collect();
    let at_rest = async || {
        hub.rest().await?;
        // The allocator gives back what a burst has taken.
        sleep(world.size(Duration::ZERO, Duration::from_secs(20))).await;
        Usage::of(&sower)
    };
    let empty = at_rest().await?;
    hub.apply(&names.iter().map(|name| stand_ins.secret(name)).collect::<Vec<_>>()).await?;
    let spec = json!({"agent": {}, "namespace": DEFAULT_NAMESPACE});
    hub.apply(&names.iter().map(|name| own("Seed", name, spec.clone())).collect::<Vec<_>>()).await?;
    let unconnected = at_rest().await?;

    let begun = Instant::now();
    let _tasks: JoinSet<_> = names.iter().map(|name| stand_ins.clone().run(name.clone())).collect();
    let ready = hub.settle().await?.duration_since(begun);
    let (connected, meter) = (at_rest().await?, Meter::start([&hub.cluster])?);
    let dials = stand_ins.counts.dials.load(Ordering::Relaxed);
    sleep(window).await;
    let after = Usage::of(&sower)?;
    ensure!(stand_ins.counts.dials.load(Ordering::Relaxed) == dials, "the hub has ended a connection");
    let each = |since: Usage| (after.memory - since.memory) * 1024.0 / float(seeds);
    let detail = format!("{seeds} of them; {:.0} MiB in all; ready in {ready:.0?}", after.memory);
    figure("KiB of a replica for each idle connection", each(unconnected), Some(64.0), detail);
    figure("the same with its Seed and that one's actor", each(empty), None, "");
    let cpu = after.cpu.saturating_sub(connected.cpu).as_secs_f64() * 1000.0;
    figure("ms of CPU a minute for each", cpu / float(seeds) / (window.as_secs_f64() / 60.0), None, "");
    report.requests("hub writes for idle connections", &meter.writes()?, 0);
    Ok(())
}
