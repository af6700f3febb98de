//! What an agent does while the hub is away: it keeps each add-on as its record has it. Its client cannot delete.

use std::{collections::HashMap, sync::Arc};

use sower_deliver::{Failure, Owner, connect};
use sower_proto::{
    agent::{self, AGENT},
    condition::Phase,
};
use sower_runtime::{ActorType, Cause, Family, Limiter, Next, Pass, Scope, Supervised};

use super::OwnSeed;
use crate::{
    executor::{Executor, Target},
    protocol::{Repairs, Wake, Whom},
};

/// Dropping it ends every repair.
pub(super) struct Repairing {
    pub(super) repairs: Repairs,
    _actors: Option<Supervised>,
}

impl Repairing {
    pub(super) async fn start(seed: &OwnSeed, scope: &Scope, repairs: Repairs) -> anyhow::Result<Self> {
        let Repairs::AllBut(left_alone) = &repairs else {
            tracing::info!("repairing nothing, as the hub has not asked for that");
            return Ok(Self { repairs, _actors: None });
        };
        let (family, client) = (Family::default(), connect::without_deletes(seed.client.clone()));
        let target = Target { seed: &seed.name, client, namespace: &seed.namespace, pushes: false };
        let executor = Executor::start(scope, target, seed.renders.clone(), Arc::new(family.clone())).await?;
        // Its own Deployment is left to whoever must put a broken agent right by hand.
        let is_own = |it: &Owner| it.name == AGENT && it.namespace == agent::namespace(&seed.namespace);
        let owners = executor.cluster().owners().await?.into_iter().filter(|it| !is_own(it));
        let owners = owners.filter(|it| {
            it.seed == seed.name && !left_alone.contains(&(it.namespace.clone(), it.name.clone()))
        });
        let owners: HashMap<_, _> = owners.map(|it| (format!("{}/{}", it.namespace, it.name), it)).collect();
        let keys: Vec<_> = owners.keys().cloned().collect();
        let actors = scope.spawn(&family, Repairers { executor, owners, passes: Limiter::new(4, 4) }).await?;
        tracing::info!(add_ons = keys.len(), "repairing from the records");
        for key in keys {
            family.wake(&key, &Cause::untraced("the hub is away"));
        }
        Ok(Self { repairs, _actors: Some(actors) })
    }
}

impl Wake for Family {
    fn wake(&self, whom: Whom, cause: &Cause) {
        if let Whom::Installation(key) = whom {
            Family::wake(self, &key, cause);
        }
    }
}

struct Repairers {
    executor: Executor,
    /// By NAMESPACE/NAME.
    owners: HashMap<String, Owner>,
    passes: Limiter,
}

impl ActorType for Repairers {
    const NAME: &str = "repair";
    type State = ();

    fn queue<'a>(&'a self, _: &'a str) -> Option<(&'a Limiter, &'a str)> {
        Some((&self.passes, ""))
    }

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let (key, cluster) = (pass.key(), self.executor.cluster());
        let Some(owner) = self.owners.get(key) else { return Ok(Next::Stop) };
        // A hub that has turned to a kubeconfig cannot tell this agent, but it marks the namespace before it delivers.
        let namespace = cluster.read_sower_namespace().await?;
        if !namespace.has_agent() || namespace.seed() != Some(&owner.seed) {
            tracing::info!(key, "not repaired, as the hub now reaches this cluster in another way");
            return Ok(Next::Stop);
        }
        let Some(outcome) = self.executor.repair(key, owner.clone()).await? else { return Ok(Next::Stop) };
        let conceal = |text: String| cluster.secret_names().conceal(&text);
        for object in &outcome.repaired {
            tracing::info!(key, "restored {}", conceal(object.to_string()));
        }
        match outcome.applied {
            applied if applied.phase == Phase::Ready => Ok(Next::Stop),
            failed => Err(anyhow::anyhow!(conceal(Failure(failed).to_string()))),
        }
    }
}
