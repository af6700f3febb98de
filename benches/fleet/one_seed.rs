//! Whether the cost of one seed grows in step with its objects, and with a chain of dependencies.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    hub::Hub,
    objects::{configuration, package, small_package},
    report::{float, ratio},
    usage::Usage,
    world::World,
};

pub(crate) async fn run(world: &World) -> anyhow::Result<()> {
    let objects = world.size(50, 5000);
    let (few, many) = (cpu(world, &bulk(objects / 10)).await?, cpu(world, &bulk(objects)).await?);
    ratio(&format!("CPU for {objects} objects, against a tenth"), many, few, Some(11.0));
    let links = world.size(20, 200);
    let (short, long) = (cpu(world, &chain(links / 10)).await?, cpu(world, &chain(links)).await?);
    let [short, long] = [short.div_f64(float(links / 10)), long.div_f64(float(links))];
    ratio(&format!("CPU for each of {links} dependencies, against a tenth"), long, short, Some(1.1));
    Ok(())
}

fn bulk(objects: usize) -> Vec<Value> {
    let one =
        |number| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("c{number}")}});
    vec![package("bulk", &(0..objects).map(one).collect::<Vec<_>>())]
}

/// Each depends on the one before it.
fn chain(links: usize) -> Vec<Value> {
    let link = |number: usize| {
        let mut link = small_package(&format!("link-{number}"), 0);
        link["spec"]["dependsOn"] =
            number.checked_sub(1).map(|before| format!("link-{before}")).into_iter().collect();
        link
    };
    (0..links).map(link).collect()
}

/// What it takes to deliver `packages`, which the hub has already, to a seed that has been reached.
async fn cpu(world: &World, packages: &[Value]) -> anyhow::Result<Duration> {
    let (hub, sower) = Hub::start(world).await?;
    hub.add_seeds(0..1).await?;
    hub.apply(packages).await?;
    hub.settle().await?;
    let names: Vec<_> = packages.iter().filter_map(|package| package["metadata"]["name"].as_str()).collect();
    let before = Usage::of(&sower)?.cpu;
    hub.deliver(&[configuration("base", &names)], names.len()).await?;
    hub.settle().await?;
    Ok(Usage::of(&sower)?.cpu.saturating_sub(before))
}
