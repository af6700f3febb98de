//! How often helm runs when one chart goes to many seeds with equal inputs.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::Value;
use tokio::process::Command;

use crate::{
    hub::{Hub, stop},
    objects::configuration,
    report::Report,
    world::{SOWER, World},
};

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
    let _sower = hub.serve(command).await?;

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
    Ok(())
}
