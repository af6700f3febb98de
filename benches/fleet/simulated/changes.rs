//! Changes to one seed of a fleet at rest, and to all of them.

use std::time::{Duration, Instant};

use axum::http::Request;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::Serialize;
use serde_json::{Value, json};
use sower::{
    proto::{Installation, Seed},
    sandbox::{self, User},
};

use super::fleet::{self, Cost, Fleet, IN_WAVES, package_name, versioned_package};
use crate::{
    floor::IN_FLIGHT,
    report::{figure, float, median, resource, tally},
};

/// A Package without a rollout policy.
const AT_ONCE: usize = 1;

/// The time from a new label until the seed has the release that follows from it, at once and by a rollout.
pub(super) async fn one_seed(fleet: &Fleet<'_>) -> anyhow::Result<[Duration; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for number in 0..fleet.hub.world.size(1, 9) {
        let mut seed = fleet::seed(number);
        for (times, package) in times.iter_mut().zip([AT_ONCE, IN_WAVES]) {
            seed["metadata"]["labels"][package_name(package)] = "own".into();
            let (before, begun) = (fleet.hub.board.read(|it| it.releases), Instant::now());
            fleet.hub.apply(std::slice::from_ref(&seed)).await?;
            fleet.hub.board.reaches(|it| it.releases, before + 1).await?;
            times.push(begun.elapsed());
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
    fleet.hub.rest().await?;
    Ok(times.map(median))
}

async fn publish(fleet: &Fleet<'_>, package: usize) -> anyhow::Result<Cost> {
    let change = async {
        let before = fleet.hub.board.read(|it| it.releases);
        fleet.hub.apply(&[versioned_package(package, 1)]).await?;
        fleet.hub.board.reaches(|it| it.releases, before + fleet.seeds).await
    };
    fleet.cost(change).await
}

pub(super) async fn in_waves(fleet: &Fleet<'_>) -> anyhow::Result<Cost> {
    let cost = publish(fleet, IN_WAVES).await?;
    let what = format!("three waves on {} seeds: hub writes for each", fleet.seeds);
    figure(&what, float(cost.writes.len()) / float(fleet.seeds), None, tally(&cost.writes));
    Ok(cost)
}

pub(super) async fn on_all_at_once(fleet: &Fleet<'_>) -> anyhow::Result<()> {
    let Cost { writes, .. } = publish(fleet, AT_ONCE).await?;
    let each = float(writes.len()) / float(fleet.seeds);
    figure("hub writes to update an Installation", each, Some(2.2), tally(&writes));
    Ok(())
}

pub(super) async fn one_more_package(fleet: &Fleet<'_>) -> anyhow::Result<()> {
    let create = async {
        let before = fleet.hub.board.read(|it| it.releases);
        let name = package_name(fleet::PACKAGES);
        fleet.hub.apply(&[versioned_package(fleet::PACKAGES, 0)]).await?;
        fleet.hub.apply(&[crate::objects::configuration(&name, &[&name])]).await?;
        fleet.hub.board.reaches(|it| it.releases, before + fleet.seeds).await
    };
    let Cost { writes, .. } = fleet.cost(create).await?;
    let each = float(writes.len()) / float(fleet.seeds);
    figure("hub writes to create one", each, Some(2.2), tally(&writes));
    Ok(())
}

/// Ends the replicas, and has a bare client make as many writes to Installations and Seeds as `writes` has.
pub(super) async fn floor(mut fleet: Fleet<'_>, writes: &[sandbox::Request]) -> anyhow::Result<Duration> {
    fleet.replicas.clear();
    let client = fleet.hub.cluster.client(User::Sower)?;
    let count = |what: &str| writes.iter().filter(|request| resource(request) == what).count();
    // From the watch cache: to select by a field in etcd, the hub would decode every Installation.
    let cached = ListParams::default().match_any();
    let own = cached.clone().fields(&format!("spec.release.package={}", package_name(IN_WAVES)));
    let installations = Api::<Installation>::all(client.clone()).list(&own).await?.items;
    let seeds = Api::<Seed>::all(client.clone()).list(&cached).await?.items;
    let time = patch(&client, &installations, "", count("installations")).await?
        + patch(&client, &installations, "/status", count("installations/status")).await?;
    Ok(time + patch(&client, &seeds, "/status", count("seeds/status")).await?)
}

/// Changes one field of the spec or the status, in one of `objects` after the other.
async fn patch<K: Resource<DynamicType = ()> + Serialize>(
    client: &Client,
    objects: &[K],
    subresource: &str,
    count: usize,
) -> anyhow::Result<Duration> {
    let request = |(number, object): (usize, &K)| {
        let patch: Value = match subresource {
            "" => json!({"spec": {"earlier": [number.to_string()]}}),
            _ => json!({"status": {"conditions": conditions(object, number)}}),
        };
        Request::patch(format!("{}/{}{subresource}", K::url_path(&(), None), object.name_any()))
            .header("content-type", "application/merge-patch+json")
            .body(patch.to_string().into_bytes())
    };
    let requests =
        objects.iter().cycle().take(count).enumerate().map(request).collect::<Result<Vec<_>, _>>()?;
    let (answers, begun) =
        (stream::iter(requests).map(|request| client.request_text(request)), Instant::now());
    answers.buffer_unordered(IN_FLIGHT).try_for_each(async |_| Ok(())).await?;
    Ok(begun.elapsed())
}

/// Those of `object`, with another message.
fn conditions(object: &impl Serialize, number: usize) -> Value {
    let mut conditions = json!(object)["status"]["conditions"].take();
    conditions[0]["message"] = number.to_string().into();
    conditions
}
