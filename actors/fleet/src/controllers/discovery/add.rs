//! A cluster that has no Seed of its own.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use kube::{Api, ResourceExt, api::PostParams};
use sower_deliver::{Failure, explain};
use sower_plan::{
    Has,
    discovery::{self, Cluster, Discovered, Findings, Place},
};
use sower_proto::{Seed, stalled};

use super::{
    board::Standing,
    cluster::{Clusters, Outcome, RETRY, noting, shared},
    credentials::{self, Credentials, Stored},
};
use crate::hub::{Requeue, posted_by_sower};

impl Clusters {
    fn place(&self, cluster: &Cluster, id: Option<&str>) -> Result<Place, Requeue> {
        let is_first = self.board.lock().is_first(cluster);
        let place =
            self.ctx.hub.view(|index| discovery::place(&self.discovery.spec, cluster, id, is_first, index));
        place.ok_or(Requeue::NotSynced)
    }

    pub(super) async fn add(&self, cluster: &Cluster, mut found: Findings) -> anyhow::Result<Outcome> {
        let (hub, counted) = (&self.ctx.hub, Standing { counts: true, ..Standing::default() });
        // A cluster that is away, or that only another worker can reach, does not answer now.
        let known = self.board.lock().id_of(cluster);
        if let Some(why) = cluster.waits {
            return Ok(match self.place(cluster, known.as_deref())? {
                Place::Shared(seed) => shared(&seed),
                _ => (Some(Standing { counts: true, ..noting(why) }), None),
            });
        }
        let credentials = credentials::fetch(hub, &self.resource, cluster).await.map_err(Failure)?;
        found.cluster_id = self.identify(cluster, credentials.as_ref()).await.or(known);
        self.board.lock().remember(cluster, found.cluster_id.as_deref());

        let _naming = self.ctx.naming.lock().await;
        // Another Discovery may just have made it.
        ensure!(self.own_seed(&cluster.key, &cluster.name).is_none(), Requeue::Conflict);
        let name = match self.place(cluster, found.cluster_id.as_deref())? {
            Place::New(name) => name,
            Place::Shared(seed) => return Ok(shared(&seed)),
            Place::Taken(seed, why) => {
                let standing = Standing { verdict: Some(why), other_seed: Some(seed), ..counted };
                return Ok((Some(standing), found.cluster_id.is_none().then_some(RETRY)));
            }
        };
        let seed = discovery::seed(&self.discovery, cluster, &name, None, &found).map_err(Failure)?;
        if let Some(credentials) = &credentials {
            self.store_first(&seed, credentials).await?;
        }
        hub.create(&seed).await?;
        Ok((Some(Standing { has_seed: true, ..counted }), Some(Duration::ZERO)))
    }

    /// So that the Seed never lacks its Secret. That is the Discovery's until the next pass gives it to the Seed.
    async fn store_first(&self, seed: &Seed, credentials: &Credentials) -> anyhow::Result<()> {
        let (hub, name) = (&self.ctx.hub, seed.name_any());
        let secret = Discovered::secret_name(&name);
        if let Some(user) = hub
            .view(|index| Some(index.seeds.with(&Has::Kubeconfig(secret.clone())).next()?.name_any()))
            .flatten()
        {
            let why = stalled!(NameTaken, "Seed {user} uses the Secret {secret}; give that one another");
            return Err(Failure(why).into());
        }
        let mut stored = Stored::read(hub, &name).await?;
        ensure!(!stored.is_going(), Requeue::Waiting);
        // Credentials must not be left behind by a Seed that the hub refuses.
        let tried = Api::<Seed>::all(hub.client.clone())
            .create(&PostParams { dry_run: true, ..posted_by_sower() }, seed)
            .await;
        tried.map_err(|error| anyhow!("cannot create Seed {name}: {}", explain(&error)))?;
        stored.keep(credentials, &*self.discovery).await
    }
}
