//! A first start with the objects of a DemandRule, against one with as many Shoots that ask for the same.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};
use sower::sandbox::Service;

use crate::{
    demand::{Start, first_start},
    hub::stop,
    objects::{Demand, REGISTRATIONS, own},
    report::{Report, figure, ratio},
    world::World,
};

fn crd() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "tenants.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Tenant", "plural": "tenants"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

fn rule() -> Value {
    let spec = json!({
        "watch": {"apiVersion": "example.com/v1", "kind": "Tenant"},
        "seedNames": "[self.spec.seedName]",
        "requires": "self.spec.requires.map(it, {'kind': it.kind, 'type': it.type})",
    });
    own("DemandRule", "tenants", spec)
}

fn tenant(mut shoot: Value) -> Value {
    (shoot["apiVersion"], shoot["kind"]) = ("example.com/v1".into(), "Tenant".into());
    shoot
}

/// The passes of seeds that had a Tenant for a cause.
fn woken(sower: &Service) -> usize {
    let output = sower.output();
    let lines = output.lines().filter_map(|line| line.parse::<Value>().ok());
    let passes = lines.filter(|line| line["message"] == "pass ended" && line["span"]["actor"] == "seed");
    passes
        .filter(|line| line["span"]["causes"].as_str().is_some_and(|causes| causes.contains("Tenant ")))
        .count()
}

pub(crate) async fn run(world: &World, report: &mut Report) -> anyhow::Result<()> {
    let seeds = world.size(2, 100);
    let fleet = Demand { seeds, shoots: seeds * world.size(7, 50), registrations: REGISTRATIONS };
    let shoots = first_start(world, fleet, &[], fleet.all_shoots()).await?.2;
    let mut tenants: Vec<_> = fleet.all_shoots().into_iter().map(tenant).collect();
    let (hub, sower, Start { made, rested, usage: [_, usage], .. }) =
        first_start(world, fleet, &[crd(), rule()], tenants.clone()).await?;
    ratio(
        &format!("until {} Installations exist, against Shoots", fleet.installations()),
        made,
        shoots.made,
        Some(1.0),
    );
    ratio("until at rest, against Shoots", rested, shoots.rested, Some(1.0));
    ratio("CPU, against Shoots", usage.cpu, shoots.usage[1].cpu, Some(1.0));
    let detail = format!("{:.0} against {:.0} MiB", usage.peak, shoots.usage[1].peak);
    figure("peak memory, against Shoots", usage.peak / shoots.usage[1].peak, Some(1.0), detail);

    stop(sower).await?;
    let (meter, mut command) = (hub.meter()?, hub.command());
    command.arg("--log-level=debug");
    let sower = hub.serve(command).await?;
    hub.rest().await?;
    for tenant in &mut tenants {
        tenant["spec"]["size"] = 2.into();
    }
    hub.apply(&tenants).await?;
    hub.rest().await?;
    report.requests("writes at a restart, and for an update of each", &meter.writes()?, 0);

    // The watch keeps the order, so all those updates have been seen once this one has.
    let lacking = (0..REGISTRATIONS).find(|extension| !fleet.needed(0).contains(extension));
    hub.apply(&[tenant(fleet.shoot(0, lacking))]).await?;
    let begun = Instant::now();
    while woken(&sower) == 0 {
        ensure!(begun.elapsed() < Duration::from_mins(2), "an update that asks for more has woken no seed");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    report.count("seeds woken by updates that change no result", woken(&sower) - 1, 0, "");
    Ok(())
}
