//! Where a plan's trials run: on a cluster that this command dials, or in a seed's agent.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use sower_deliver::{
    Cluster, Failure, explain,
    trial::{self, Trial, Tried},
};
use sower_fleet::SeedAccess;
use sower_plan::summary;
use sower_proto::{condition::Phase, names};

use super::preview::Preview;
use crate::inquiry;

const ANSWER_WITHIN: Duration = Duration::from_mins(3);

pub(super) enum Reached {
    Dialled(Box<Cluster>),
    /// That of the trial's Seed.
    Agent,
}

impl Preview<'_> {
    pub(super) async fn reach(&self, name: &str) -> anyhow::Result<Reached> {
        let seed = self.dry_run.index.seed(name).context("it cannot be read")?;
        if seed.spec.agent.is_some() && summary::no_cluster(seed).is_none() {
            ensure!(
                seed.labels().get(names::WORKER_LABEL).is_none_or(String::is_empty),
                "the agents of a named worker cannot be asked"
            );
            return summary::out_of_reach(seed).map_or(Ok(Reached::Agent), |why| Err(anyhow!(why.message)));
        }
        let secret = match &seed.spec.kubeconfig {
            Some(kubeconfig) => self.dry_run.secrets.get(&kubeconfig.secret_name).await?.data,
            None => None,
        };
        let secret = secret.map(|data| data.into_iter().map(|(key, value)| (key, value.0)).collect());
        let access = SeedAccess::new(seed, &self.dry_run.index.namespace, secret);
        let client = access
            .and_then(|access| access.client(self.dry_run.mirror.client(), &self.allowed, None))
            .map_err(Failure)?;
        // Its kubeconfig may have been dropped, and then this is not its cluster.
        if let Some(id) = seed.cluster_id().filter(|_| seed.spec.ways() == 0) {
            let found = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
            let found = found.map_err(|error| anyhow!(explain(&error)))?;
            ensure!(found.uid().as_deref() == Some(id), summary::unnamed_cluster().message);
        }
        let cluster = Cluster::new(client, &seed.spec.namespace);
        cluster.capabilities().await?;
        Ok(Reached::Dialled(cluster.into()))
    }

    /// The error is a [`Failure`] if it is the trial's own.
    pub(super) async fn try_on(&self, reached: &Reached, mut trial: Trial) -> anyhow::Result<Tried> {
        match reached {
            Reached::Dialled(cluster) => {
                if let Some(recorded) = trial.recorded(cluster).await? {
                    // Its snapshots may have been collected.
                    trial.masked.extend(
                        self.values(&recorded).await.into_iter().flatten().take(recorded.values_from.len()),
                    );
                }
                Ok(trial.run(cluster, &self.renderer).await?)
            }
            Reached::Agent => {
                // An agent does not get to name the Secrets that it is sent, so the hub's history stands in for its record.
                let earlier = self
                    .present(&trial.spec)
                    .into_iter()
                    .flat_map(|it| it.history())
                    .flat_map(|it| &it.values_from);
                for name in earlier.map(|it| &it.snapshot).collect::<std::collections::BTreeSet<_>>() {
                    trial.masked.extend(self.snapshot(name).await.ok());
                }
                let (hub, namespace) = (self.dry_run.mirror.client().clone(), &self.dry_run.index.namespace);
                let answers = inquiry::preview(
                    hub,
                    namespace,
                    &trial.spec.seed_name,
                    &trial::pack(&trial),
                    ANSWER_WITHIN,
                )
                .await?;
                ensure!(answers.verdict.phase == Phase::Ready, answers.verdict.message);
                let packed = BASE64_STANDARD
                    .decode(answers.preview.context("sower on the hub is too old to ask an agent")?)?;
                Ok(trial::unpack::<Result<Tried, Failure>>(&packed)
                    .map_err(|why| anyhow!(why.0.message))??)
            }
        }
    }
}
