//! All that is done on one seed's cluster. It runs in the hub's replica for a seed that is dialled, and otherwise in the
//! agent. It knows the hub only by the [protocol](crate::protocol).

mod copy;
mod demand;
mod pass;
pub(crate) mod probe;
mod self_service;
mod usage_watch;
pub(crate) mod watches;

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use kube::{Client, CustomResourceExt, ResourceExt};
use parking_lot::Mutex;
use sower_deliver::{
    Cluster, Delivery, Failure, Intents, Left, Memory, Options, Outcome, Owner, Stray, Watches,
};
use sower_proto::{
    ModuleSet, ModuleTemplate, ObjectMeta, RuleDemand, Seed, condition::Verdict, names, reconciling,
};
use sower_runtime::Scope;

pub(crate) use self::self_service::shown;
use self::{
    demand::DemandReader,
    pass::{Attempt, Pass},
    self_service::SelfService,
    usage_watch::UsageWatch,
    watches::SeedWatches,
};
use crate::{
    hub::{Severity, record_event},
    protocol::{
        DemandQuestion, Ending, Execute, HubApi, NamespaceClaim, Order, Place, SeedApi, SeedCopy, Wake,
    },
    renders::Renders,
};

/// Dropping it ends every watch on the seed.
pub(crate) struct Executor {
    seed: String,
    cluster: Arc<Cluster>,
    pub(crate) watches: Arc<SeedWatches>,
    usage: UsageWatch,
    demand: DemandReader,
    renders: Arc<Renders>,
    /// By Installation. A pass takes its entry out, so a panic leaves nothing half-changed.
    memories: Mutex<HashMap<String, (Memory, Attempt)>>,
}

/// The cluster that an executor is for.
pub(crate) struct Target<'a> {
    pub(crate) seed: &'a str,
    pub(crate) client: Client,
    /// The seed's sower namespace.
    pub(crate) namespace: &'a str,
    /// Whether a reporter stands in for watches.
    pub(crate) pushes: bool,
}

impl Executor {
    pub(crate) async fn start(
        scope: &Scope,
        Target { seed, client, namespace, pushes }: Target<'_>,
        renders: Arc<Renders>,
        actors: Arc<dyn Wake>,
    ) -> anyhow::Result<Self> {
        let cluster = Arc::new(Cluster::new(client, namespace));
        let watches = Arc::new(SeedWatches::start(scope, &cluster, seed, actors.clone(), pushes).await?);
        let demand = DemandReader::new(scope, cluster.clone(), actors.clone(), !pushes);
        let usage = UsageWatch::start(scope, cluster.clone(), actors, !pushes).await?;
        Ok(Self {
            seed: seed.to_owned(),
            cluster,
            watches,
            usage,
            demand,
            renders,
            memories: Mutex::default(),
        })
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Puts back what has drifted from the record of `owner`, without the hub. `name` is woken when there is more.
    pub(crate) async fn repair(&self, name: &str, owner: Owner) -> Result<Option<Outcome>, Failure> {
        let (following, intents, mut memory) =
            (self.watches.of(name), Intents::new(&|_| false), self.take(name));
        let repair = async {
            let opened =
                Delivery::open(&self.cluster, &following, owner, Options::default(), &intents, &mut memory.0);
            opened.await?.repair().await
        };
        let repaired = self.concealing(Box::pin(repair)).await;
        self.memories.lock().insert(name.to_owned(), memory);
        repaired
    }

    fn take(&self, name: &str) -> (Memory, Attempt) {
        self.memories.lock().remove(name).unwrap_or_default()
    }

    /// Keeps the names that were made from Secrets out of the spans and the error of `work`.
    async fn concealing<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.cluster
            .secret_names()
            .out_of_spans(work)
            .await
            .map_err(|failure| Failure(self.conceal(failure.0)))
    }

    fn conceal(&self, verdict: Verdict) -> Verdict {
        self.cluster.secret_names().conceal_verdict(verdict)
    }

    fn self_service(&self) -> SelfService<'_> {
        SelfService { cluster: &self.cluster, watches: &self.watches }
    }
}

#[async_trait]
impl Execute for Executor {
    async fn deliver(&self, order: Order, hub: &dyn HubApi) -> Result<Ending, Failure> {
        let name = order.installation.name_any();
        let (following, (mut memory, attempt)) = (self.watches.of(&name), self.take(&name));
        let mut attempt = if order.goes_on { attempt } else { Attempt::default() };
        let pass = Pass::new(self, &order, hub);
        let ending = self.concealing(Box::pin(pass.run(&following, &mut memory, &mut attempt))).await;
        self.memories.lock().insert(name, (memory, attempt));
        ending
    }
}

#[async_trait]
impl SeedApi for Executor {
    async fn node_facts(&self) -> Result<[Option<String>; 2], Failure> {
        Ok(probe::node_facts(self.cluster.client()).await.unwrap_or_default())
    }

    async fn refresh_apis(&self) -> Result<bool, Failure> {
        self.cluster.forget_kinds();
        if self.cluster.known_apis().is_none() {
            return Ok(false);
        }
        self.cluster.capabilities().await.map(|_| self.cluster.take_apis_changed())
    }

    async fn claim_namespace(&self, claim: NamespaceClaim) -> Result<Option<String>, Failure> {
        self.watches.follow_for_seed(self.cluster.sower_ns()).await;
        let (NamespaceClaim { labels, dropped, overrules, by_agent }, live) =
            (claim, self.cluster.read_sower_namespace().await?);
        let counts = |other: &&str| {
            *other != self.seed && names::is_name(other) && Some(*other) != overrules.as_deref()
        };
        match live.seed().filter(counts) {
            Some(other) => Ok(Some(other.to_owned())),
            None => self
                .cluster
                .ensure_sower_namespace(&live, &self.seed, by_agent, &labels, &dropped)
                .await
                .map(|()| None),
        }
    }

    async fn keep_copy(
        &self,
        copy: Box<Seed>,
        of: String,
        confirmed: Option<String>,
    ) -> Result<SeedCopy, Failure> {
        copy::keep(&self.cluster, &self.watches, &copy, &of, confirmed.as_deref()).await
    }

    async fn remove_copy(&self, copy: Box<Seed>) -> Result<(), Failure> {
        copy::remove(&self.cluster, &copy).await
    }

    async fn warn(&self, copy: Box<ObjectMeta>, verdict: Verdict) -> Result<(), Failure> {
        record_event(self.cluster.client(), &Seed::api_resource(), &copy, Severity::Warning, &verdict).await;
        Ok(())
    }

    async fn strays(&self, known: Vec<Place>) -> Result<Vec<Stray>, Failure> {
        self.cluster.strays(&known).await
    }

    async fn keep_stray(&self, (namespace, name): Place) -> Result<(), Failure> {
        self.cluster.let_go(&namespace, &name, Left::AsAnOrphan).await
    }

    async fn hand_over(&self, (namespace, name): Place) -> Result<(), Failure> {
        self.cluster.hand_over(&namespace, &name).await
    }

    async fn keep_set_copy(&self, set: Arc<ModuleSet>) -> Result<ModuleSet, Failure> {
        self.self_service().copy(&set).await
    }

    async fn write_set_status(&self, copy: Box<ModuleSet>) -> Result<ModuleSet, Failure> {
        self.self_service().write_status(&copy).await
    }

    async fn stock_catalog(&self, catalog: Vec<ModuleTemplate>) -> Result<(), Failure> {
        self.self_service().stock(catalog).await
    }

    async fn close_self_service(&self) -> Result<(), Failure> {
        self.self_service().close().await
    }

    async fn follow_demand(&self, question: DemandQuestion) -> Result<Vec<RuleDemand>, Failure> {
        self.demand.follow(question).await.map_err(|error| Failure(reconciling!(RequestFailed, "{error:#}")))
    }

    async fn read_demand(&self, question: DemandQuestion) -> Result<Vec<RuleDemand>, Failure> {
        Ok(self.demand.read(question).await)
    }

    async fn forget(&self, name: String, may_remove: bool) -> Result<Option<Duration>, Failure> {
        self.usage.keep_following(&name, &[]);
        let (following, (mut memory, _)) = (self.watches.of(&name), self.take(&name));
        let Some((owner, left)) = memory.expects_late_creates().filter(|_| may_remove) else {
            following.retain(&|_| false);
            return Ok(None);
        };
        let (intents, is_watched) = (Intents::new(&|_| false), !self.watches.pushes());
        let remove = async {
            let opened =
                Delivery::open(&self.cluster, &following, owner, Options::default(), &intents, &mut memory);
            opened.await?.remove_late_creates(is_watched).await
        };
        let removed = self.concealing(Box::pin(remove)).await;
        self.memories.lock().insert(name, (memory, Attempt::default()));
        removed.map(|()| Some(if is_watched { left } else { left.min(Duration::from_mins(1)) }))
    }
}
