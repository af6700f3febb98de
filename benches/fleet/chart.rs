//! How often helm runs when one chart goes to many seeds with equal inputs, and how long that takes.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use serde_json::Value;
use sower::sandbox::User;
use sower_deliver::yaml;
use tokio::process::Command;

use crate::{
    floor,
    hub::{Hub, stop},
    objects::{configuration, namespace, placed},
    report::{Report, ratio},
    world::{SOWER, World},
};

/// The kinds without a namespace that charts have.
const GLOBAL: [&str; 7] = [
    "APIService",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// The Package of a chart, or of what `helm create` makes.
pub(crate) async fn package(world: &World, name: &str, chart: Option<&Path>) -> anyhow::Result<Value> {
    let source = match chart {
        Some(chart) => chart.canonicalize()?,
        None => {
            world.run(Command::new(&world.binaries.helm).args(["create", name])).await.map(|_| name.into())?
        }
    };
    let mut print = Command::new(SOWER);
    print.args(["package", name, "-o", "json"]).arg(world.folder().join(source));
    print.envs(world.binaries.helm.parent().map(|folder| ("PATH", folder)));
    Ok(world.run(&mut print).await?.parse()?)
}

pub(crate) async fn run(world: &World, report: &mut Report, chart: Option<&Path>) -> anyhow::Result<()> {
    let ((hub, sower), seeds) = (Hub::start(world).await?, world.size(8, 100));
    let (folder, mut command) = (world.folder().join("counting"), hub.command());
    let (log, helm) = (folder.join("runs"), folder.join("helm"));
    let [quoted_log, real] =
        [&log, &world.binaries.helm].map(|path| shlex::try_quote(&path.to_string_lossy()).map(String::from));
    fs::create_dir(&folder)?;
    fs::write(&helm, format!("#!/bin/sh\necho \"$1\" >> {}\nexec {} \"$@\"\n", quoted_log?, real?))?;
    fs::set_permissions(&helm, fs::Permissions::from_mode(0o755))?;
    let renders =
        || fs::read_to_string(&log).unwrap_or_default().lines().filter(|line| *line == "template").count();
    stop(sower).await?;
    command.env("PATH", &folder);
    let sower = hub.serve(command).await?;

    let mut package = package(world, "addon", chart).await?;
    // The namespace is an input.
    package["spec"]["namespace"] = "addon".into();
    hub.add_seeds(0..seeds).await?;
    hub.apply(&[package]).await?;
    hub.rest().await?;
    let checks = renders();
    let time = hub.deliver(&[configuration("base", &["addon"])], seeds).await?;
    hub.rest().await?;
    anyhow::ensure!(renders() > checks, "no render was counted");
    report.count(
        &format!("renders for {seeds} seeds"),
        renders() - checks,
        2,
        format!("all ready after {time:.1?}"),
    );
    report.count("renders that check the Package when it is applied", checks, 1, "");
    stop(sower).await?;
    ratio(
        "until all are ready, against applying the objects",
        time,
        directly(&hub, chart, seeds).await?,
        Some(1.5),
    );
    Ok(())
}

/// The time in which the floor applies what helm renders under another name. As sower does, it applies that once for each seed, with
/// the seed's own label and field manager. Otherwise all but the first on each server would change nothing.
async fn directly(hub: &Hub<'_>, chart: Option<&Path>, seeds: usize) -> anyhow::Result<Duration> {
    let (world, mut helm) = (hub.world, Command::new(&hub.world.binaries.helm));
    let chart = chart.map_or_else(|| Ok("addon".into()), Path::canonicalize)?;
    helm.args(["template", "direct", "--namespace=direct", "--no-hooks"]).arg(chart);
    let objects = yaml::objects(&world.run(&mut helm).await?)
        .map_err(anyhow::Error::msg)?
        .into_iter()
        .map(Value::Object);
    let is_global = |object: &Value| GLOBAL.iter().any(|kind| object["kind"] == *kind);
    let (global, own): (Vec<_>, Vec<_>) = objects.partition(is_global);
    let objects = [global, placed(own, "direct")].concat();
    let clients =
        hub.servers.iter().map(|server| server.client(User::Sower)).collect::<Result<Vec<_>, _>>()?;
    try_join_all(clients.iter().map(async |client| floor::apply(client, &[namespace("direct")]).await))
        .await?;
    let of_seed = |number: usize| {
        let (seed, mut own) = (format!("seed-{number}"), objects.clone());
        for object in &mut own {
            object["metadata"]["labels"][&seed] = "true".into();
        }
        (seed, own)
    };
    let (all, begun): (Vec<_>, _) = ((0..seeds / clients.len()).map(of_seed).collect(), Instant::now());
    // One seed after the other, as writes to one object would only make each other start again.
    let to_server = async |client| {
        for (seed, own) in &all {
            floor::apply_as(client, seed, own).await?;
        }
        anyhow::Ok(())
    };
    try_join_all(clients.iter().map(to_server)).await?;
    Ok(begun.elapsed())
}
