//! A plan from live reads. The index can lag, and nothing is removed on its word alone.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Weak},
    time::Instant,
};

use futures::future::{join_all, try_join_all};
use kube::{ResourceExt, api::ListParams};
use parking_lot::Mutex;
use sower_plan::{
    Index, Plan, Query, SeedInput, Store, StoreExt, planner,
    rules::{Askers, RuleInfo},
    summary,
};
use sower_proto::{Installation, InstallationSpec, Seed};

use crate::{
    askers,
    cache::Update,
    crds::Crds,
    hub::Requeue,
    protocol::{Execute, SeedRules},
    replica::LocalReplica,
};

pub(crate) struct LivePlan {
    plan: Plan,
    present: Store<Installation>,
}

pub(crate) struct LivePlanner {
    pub(crate) crds: Arc<Crds>,
    replica: Arc<LocalReplica>,
    /// By rule, while any plan waits for its objects on the hub.
    lists: Mutex<HashMap<String, Weak<SharedList>>>,
}

/// The last list of one rule's objects, and when it began.
type SharedList = tokio::sync::Mutex<Option<(Instant, Askers)>>;

impl LivePlanner {
    pub(crate) fn new(crds: Arc<Crds>, replica: Arc<LocalReplica>) -> Self {
        Self { crds, replica, lists: Mutex::default() }
    }

    /// It requeues if nothing may be removed from the Seed `name` by this worker now. Without that seed's `executor`, what
    /// its own objects ask for is unknown.
    pub(crate) async fn plan(&self, name: &str, executor: Option<&dyn Execute>) -> anyhow::Result<LivePlan> {
        let hub = &self.crds.hub;
        let may_remove = |seed: &Arc<Seed>| {
            self.replica.serves(&seed.metadata)
                && !seed.orphans()
                && summary::paused(&seed.metadata).is_none()
        };
        let mut seed =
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
            let answers = by_kind.iter().map(async |(kind, queries)| match &**kind {
                Query::ASKERS => Ok(self.askers(queries, &live).await),
                _ => hub.answer(queries, ListParams::default()).await,
            });
            let found = try_join_all(answers).await?;
            found.iter().flatten().for_each(|update| update.store(&mut live));
        }
        let rules = SeedRules::of(&seed, &live);
        if let Some(status) = &mut Arc::make_mut(&mut seed).status {
            status.demand = match executor.filter(|_| !rules.all.is_empty()) {
                Some(executor) => {
                    rules.accept(executor.read_demand(rules.question.clone()).await).unwrap_or_default()
                }
                None => Vec::new(),
            };
        }
        cached.definitions = self.crds.confirm().await?;
        let plan = planner::plan(&SeedInput::from_live(&seed, &live, &cached).0);
        Ok(LivePlan { plan, present: live.installations.on(name).clone() })
    }

    async fn askers(&self, queries: &[Query], live: &Index) -> Vec<Update> {
        let rules =
            queries.iter().flat_map(|query| &query.fields).filter_map(|(_, name)| live.rules.all.read(name));
        join_all(rules.map(async |rule| Update::askers(rule.name(), Some(&self.list(rule).await), None)))
            .await
    }

    /// No field selects one seed's objects, so the plans of all seeds share each list that began after they asked.
    async fn list(&self, rule: &RuleInfo) -> Askers {
        let (asked_at, key) = (Instant::now(), format!("{} {}", rule.name(), rule.digest));
        let shared = {
            let mut lists = self.lists.lock();
            lists.retain(|_, list| list.strong_count() > 0);
            let shared = lists.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            lists.insert(key, Arc::downgrade(&shared));
            shared
        };
        let mut last = shared.lock().await;
        match &*last {
            Some((began, listed)) if *began > asked_at => listed.clone(),
            _ => last.insert((Instant::now(), askers::read(&self.crds.hub.client, rule).await)).1.clone(),
        }
    }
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
