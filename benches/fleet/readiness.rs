//! How soon an object that stops being ready says so.

use std::time::{Duration, Instant};

use anyhow::Context;
use kube::{Api, Resource, runtime::wait::await_condition};
use serde::de::DeserializeOwned;
use serde_json::json;
use sower::proto::{
    Configuration, Reported, Seed, Shoot,
    condition::{self, READY},
    names::DEFAULT_NAMESPACE,
};

use crate::{
    hub::Hub,
    objects::{Demand, configuration, package, small_package},
    report::ratio,
};

const TARGET: Duration = Duration::from_secs(2);
const ROUNDS: u64 = 5;
/// The name of the Package that breaks, and of its Configuration.
const NAME: &str = "fragile";

/// `hub` has `fleet`, and is at rest. Each time is the worst of the rounds, from the request that does the damage.
pub(crate) async fn run(hub: &Hub<'_>, fleet: Demand) -> anyhow::Result<()> {
    let seeds = Api::<Seed>::all(hub.admin.clone());
    let configurations = Api::<Configuration>::all(hub.admin.clone());
    let shoots = Api::<Shoot>::namespaced(hub.admin.clone(), DEFAULT_NAMESPACE);
    let all_say = async |is_ready| {
        let begun = Instant::now();
        let (seed, configuration, shoot) = Box::pin(futures::future::try_join3(
            says(&seeds, "s1", is_ready),
            says(&configurations, NAME, is_ready),
            says(&shoots, "shoot-0", is_ready),
        ))
        .await?;
        anyhow::Ok([seed, configuration, shoot].map(|at| at - begun))
    };

    let mut baseline = configuration(NAME, &[NAME]);
    baseline["spec"]["seedSelector"] = json!({"matchLabels": {"name": "s1"}});
    let unserved = json!({"apiVersion": "example.com/v1", "kind": "Unserved", "metadata": {"name": NAME}});
    let damage = [package(NAME, &[unserved]), fleet.shoot(0, Some(fleet.registrations))];
    let mut worst = [Duration::ZERO; 3];
    for round in 0..ROUNDS {
        hub.apply(&[small_package(NAME, round), baseline.clone(), fleet.shoot(0, None)]).await?;
        all_say(true).await?;
        hub.rest().await?;
        let (times, _) = tokio::try_join!(all_say(false), hub.apply(&damage))?;
        worst.iter_mut().zip(times).for_each(|(worst, time)| *worst = time.max(*worst));
    }
    for (kind, time) in ["Seed", "Configuration", "Shoot"].into_iter().zip(worst) {
        ratio(&format!("until a {kind} says that it is not ready, against 2 s"), time, TARGET, Some(1.0));
    }
    Ok(())
}

/// When the object's `Ready` condition was seen to be `is_ready`.
async fn says<K>(api: &Api<K>, name: &str, is_ready: bool) -> anyhow::Result<Instant>
where
    K: Reported + Resource + Clone + std::fmt::Debug + DeserializeOwned + Send + 'static,
{
    let agrees = |object: Option<&K>| {
        let ready = object.and_then(|object| condition::find(object.conditions(), READY));
        ready.is_some_and(|ready| (ready.status == "True") == is_ready)
    };
    let waited = tokio::time::timeout(60 * TARGET, await_condition(api.clone(), name, agrees)).await;
    waited.with_context(|| format!("{name} does not say that Ready is {is_ready}"))??;
    Ok(Instant::now())
}
