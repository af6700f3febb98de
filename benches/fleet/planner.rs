//! The planner alone, on one thread and with no server.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::ensure;
use kube::ResourceExt;
use serde_json::from_value;
use sower::proto::{Installation, Reason, Registration, Seed, Shoot, names};
use sower_plan::{Index, PackageInfo, RevisionInfo, planner};

use crate::{
    objects::{Demand, REGISTRATIONS, seed},
    report::{figure, float, ratio},
    world::World,
};

pub(crate) fn run(world: &World) -> anyhow::Result<()> {
    let seeds = world.size(100, 10_000);
    let (tenth, whole) = (plan_all(seeds / 10)?, plan_all(seeds)?);
    ratio(&format!("{seeds} seeds and {} Shoots, against a tenth", 10 * seeds), whole, tenth, None);
    figure("ms for each seed", whole.as_secs_f64() * 1000.0 / float(seeds), None, "");
    Ok(())
}

/// How long it takes to plan every seed, once all have their Installations.
fn plan_all(seeds: usize) -> anyhow::Result<Duration> {
    let fleet = Demand { seeds, shoots: 10 * seeds, registrations: REGISTRATIONS };
    let mut index = index(fleet)?;
    let all: Vec<_> = index.seeds.values().flatten().cloned().collect();
    for seed in &all {
        for (name, spec) in planner::plan(&sower_plan::SeedInput::new(seed, &index)).installations {
            index.installations.set(&name, Some(Ok(Arc::new(Installation::new(&name, spec)))));
        }
    }
    let begun = Instant::now();
    let planned: usize = all
        .iter()
        .map(|seed| planner::plan(&sower_plan::SeedInput::new(seed, &index)).installations.len())
        .sum();
    ensure!(planned == fleet.installations(), "{planned} Installations were planned");
    Ok(begun.elapsed())
}

fn index(fleet: Demand) -> anyhow::Result<Index> {
    let mut index = Index::new(names::DEFAULT_NAMESPACE);
    for registration in fleet.registrations() {
        let mut registration: Registration = from_value(registration)?;
        let name = registration.name_any();
        registration.finalizers_mut().push(names::FINALIZER.to_owned());
        index.packages.insert(
            name.clone(),
            Ok(Arc::new(PackageInfo { revision: Ok(name.clone()), ..PackageInfo::default() })),
        );
        index.revisions.insert(name.clone(), Ok(Arc::new(RevisionInfo::default())));
        index.registrations.insert(name, Ok(Arc::new(registration.into())));
    }
    for number in 0..fleet.seeds {
        let seed: Seed = from_value(seed(number, names::DEFAULT_NAMESPACE))?;
        index.seeds.put(&seed.name_any(), seed);
    }
    for number in 0..fleet.shoots {
        let shoot: Shoot = from_value(fleet.shoot(number, None))?;
        index.consumers.set(&Reason::of::<Shoot>(&shoot.metadata), Some(Ok(Arc::new(shoot.into()))));
    }
    Ok(index)
}
