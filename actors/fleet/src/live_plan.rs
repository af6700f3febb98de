//! A plan from live reads. The index can lag, and nothing is removed on its word alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Context;
use futures::future::try_join_all;
use kube::{ResourceExt, api::ListParams};
use sower_plan::{Plan, Query, SeedInput, Store, planner, summary};
use sower_proto::{Installation, InstallationSpec, Seed};

use crate::{
    cache::Update,
    crds::Crds,
    hub::{Hub, Requeue},
    replica::LocalReplica,
};

pub(crate) struct LivePlan {
    plan: Plan,
    present: Store<Installation>,
}

pub(crate) struct LivePlanner {
    pub(crate) crds: Arc<Crds>,
    pub(crate) replica: Arc<LocalReplica>,
}

impl LivePlanner {
    /// It requeues if nothing may be removed from the Seed `name` by this worker now.
    pub(crate) async fn plan(&self, name: &str) -> anyhow::Result<LivePlan> {
        let hub = &self.crds.hub;
        let may_remove = |seed: &Arc<Seed>| {
            self.replica.serves(&seed.metadata)
                && !seed.orphans()
                && summary::paused(&seed.metadata).is_none()
        };
        let seed =
            hub.get::<Seed>(name).await?.and_then(Result::ok).filter(may_remove).ok_or(Requeue::Conflict)?;
        let mut cached = hub.view(|snapshot| snapshot.index.clone()).ok_or(Requeue::NotSynced)?;
        let (mut live, mut answered) = (cached.emptied(), BTreeSet::new());
        loop {
            let mut by_kind = BTreeMap::<_, Vec<_>>::new();
            for query in SeedInput::from_live(&seed, &live, &cached).1 {
                if answered.insert(query.clone()) {
                    by_kind.entry(query.kind.clone()).or_default().push(query);
                }
            }
            if by_kind.is_empty() {
                break;
            }
            let found =
                try_join_all(by_kind.iter().map(|(kind, queries)| answer(hub, kind, queries))).await?;
            found.iter().flatten().for_each(|update| update.store(&mut live));
        }
        cached.definitions = self.crds.confirm().await?;
        let plan = planner::plan(&SeedInput::from_live(&seed, &live, &cached).0);
        Ok(LivePlan { plan, present: live.installations.on(name).clone() })
    }
}

/// Lists what `queries`, which are all for `kind`, ask for, one after the other.
async fn answer(hub: &Hub, kind: &str, queries: &[Query]) -> anyhow::Result<Vec<Update>> {
    let kind = hub.cache.kind(kind).with_context(|| format!("sower does not know the kind {kind}"))?;
    let mut found = Vec::new();
    for query in queries {
        let params =
            ListParams::default().fields(&selector(query)).labels(&kind.labels("")).limit(kind.page_size);
        hub.list_json(&kind.resource, params, &mut |json| kind.decode(json).map(|update| found.push(update)))
            .await?;
    }
    Ok(found)
}

/// The field selector for `query`. Its values are users' text.
fn selector(query: &Query) -> String {
    let escape = |value: &str| value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
    query
        .fields
        .iter()
        .map(|(field, value)| format!("{field}={}", escape(value)))
        .collect::<Vec<_>>()
        .join(",")
}

impl LivePlan {
    /// The Installation as it is now, if it is still unwanted and nothing holds it.
    pub(crate) fn confirm(&self, unwanted: &Installation) -> Result<Arc<Installation>, Requeue> {
        let name = unwanted.name_any();
        let live = self.present.get(&name).cloned().and_then(Result::ok).ok_or(Requeue::Conflict)?;
        let agrees = self.plan.installations.get(&name).is_some_and(|planned| {
            planned.is_unwanted()
                && *planned == InstallationSpec { unwanted_since: None, ..live.spec.clone() }
        }) && !self.plan.holds.contains_key(&name);
        let same = live.metadata.uid == unwanted.metadata.uid && live.spec == unwanted.spec;
        if agrees && same && summary::paused(&live.metadata).is_none() {
            Ok(live)
        } else {
            Err(Requeue::Conflict)
        }
    }

    /// Whether another extension has taken its place, so that it may go while in use.
    pub(crate) fn is_replaced(&self, unwanted: &Installation) -> bool {
        self.plan.replaced.contains(&unwanted.name_any())
    }
}
