//! From the request that damages one of a package's objects until a watch shows it whole again.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, WatchEvent, WatchParams},
};
use serde_json::{Value, json};
use sower::{
    proto::push::REPORTER,
    sandbox::{Process, User},
};

use crate::{
    floor,
    hub::{Hub, stop},
    objects::{config_maps, configuration, package, placed, seed},
    report::{Report, median, ratio},
    world::{Meter, SOWER, World},
};

/// Lets what follows one repair end before the next is timed.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
enum Damage {
    Edit,
    Delete,
}

pub(crate) async fn run(world: &World, report: &mut Report) -> anyhow::Result<()> {
    let ((hub, sower), rounds) = (Hub::start(world).await?, world.size(5, 51));
    // Each is damaged once, since one that is damaged again and again is repaired less often.
    let objects = config_maps("c", world.size(20, 250), 0);
    let mut parts = objects.chunks(rounds);
    let mut next = || parts.next().context("there are too few objects");
    hub.add_seeds(0..1).await?;
    hub.deliver(&[package("app", &objects), configuration("base", &["app"])], 1).await?;
    hub.rest().await?;
    for (what, damage) in [("edited", Damage::Edit), ("deleted", Damage::Delete)] {
        let meter = Meter::start(hub.servers)?;
        let (repair, write) = measure(&hub, next()?, damage).await?;
        ratio(&format!("{what}, against one write"), repair, write, Some(2.5));
        hub.rest().await?;
        report.requests(
            &format!("{what}, writes on the seed for {rounds} repairs"),
            &meter.writes()?,
            rounds,
        );
    }

    stop(sower).await?;
    let mut listening = hub.command();
    listening.arg("--listen=127.0.0.1:0");
    let (_sower, mut pushing) = (hub.serve(listening).await?, seed(0, &hub.sower_ns(0)));
    pushing["spec"]["observe"] = "Push".into();
    hub.deliver(&[pushing], 1).await?;
    let _reporter = reporter(&hub).await?;
    hub.rest().await?;
    let (repair, write) = measure(&hub, next()?, Damage::Edit).await?;
    ratio("edited on a seed that pushes, against one write", repair, write, None);
    Ok(())
}

/// The medians of the repair, and of an apply that changes such an object directly.
async fn measure(hub: &Hub<'_>, objects: &[Value], damage: Damage) -> anyhow::Result<(Duration, Duration)> {
    let (client, sower_ns) = (hub.servers[0].client(User::Admin)?, hub.sower_ns(0));
    let api = Api::<ConfigMap>::namespaced(client.clone(), &sower_ns);
    let (mut repairs, mut writes) = (Vec::new(), Vec::new());
    for (version, object) in (0..).zip(objects) {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let since = api.get(name).await?.metadata.resource_version.unwrap_or_default();
        let mut events = api
            .watch(&WatchParams::default().fields(&format!("metadata.name={name}")), &since)
            .await?
            .boxed();
        tokio::time::sleep(PAUSE).await;
        writes.push(floor::apply(&client, &placed(config_maps("direct", 1, version), &sower_ns)).await?);
        tokio::time::sleep(PAUSE).await;

        let (begun, edit) = (Instant::now(), Patch::Merge(json!({"data": {"key": "edited"}})));
        match damage {
            Damage::Edit => api.patch(name, &PatchParams::default(), &edit).await.map(drop)?,
            Damage::Delete => api.delete(name, &DeleteParams::default()).await.map(drop)?,
        }
        loop {
            match events.try_next().await?.with_context(|| format!("{name} was not repaired"))? {
                WatchEvent::Added(now) | WatchEvent::Modified(now) if json!(now.data) == object["data"] => {
                    break;
                }
                _ => {}
            }
        }
        repairs.push(begun.elapsed());
    }
    Ok((median(repairs), median(writes)))
}

/// Runs the command of the reporter's Deployment.
async fn reporter(hub: &Hub<'_>) -> anyhow::Result<Process> {
    let (server, kubeconfig) = (&hub.servers[0], hub.world.folder().join("reporter.kubeconfig"));
    let deployment =
        Api::<Deployment>::namespaced(server.client(User::Admin)?, &hub.sower_ns(0)).get(REPORTER).await?;
    let words =
        deployment.spec.and_then(|spec| spec.template.spec?.containers.pop()?.command).unwrap_or_default();
    fs::write(&kubeconfig, server.kubeconfig(User::Admin))?;
    let mut command = Command::new(SOWER);
    command.args(words.iter().skip(1)).env_clear().env("KUBECONFIG", kubeconfig);
    Process::spawn(command, &hub.world.folder().join("reporter.log"))
}
