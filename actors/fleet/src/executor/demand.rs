//! What the cluster's own objects ask for under the hub's DemandRules.

use std::sync::Arc;

use sower_deliver::Cluster;
use sower_plan::rules::{Askers, RuleInfo, on_seed};
use sower_proto::{DemandRule, RuleDemand, Where};
use sower_runtime::{Cause, Scope};
use tokio::sync::Mutex;

use crate::{
    askers::{self, AskerWatch, Changed},
    protocol::{News, Wake, Whom},
};

pub(super) struct DemandReader {
    scope: Scope,
    cluster: Arc<Cluster>,
    actors: Arc<dyn Wake>,
    /// Without it, each answer comes from a list.
    may_watch: bool,
    watches: Mutex<Vec<AskerWatch>>,
    /// The last answer that the hub plans from.
    told: parking_lot::Mutex<Vec<RuleDemand>>,
}

fn compiled(rules: Vec<DemandRule>) -> impl Iterator<Item = RuleInfo> {
    rules.into_iter().map(RuleInfo::from).filter(|rule| rule.reads(Where::Seeds))
}

impl DemandReader {
    pub(super) fn new(scope: &Scope, cluster: Arc<Cluster>, actors: Arc<dyn Wake>, may_watch: bool) -> Self {
        Self {
            scope: scope.clone(),
            cluster,
            actors,
            may_watch,
            watches: Mutex::default(),
            told: Vec::new().into(),
        }
    }

    /// Watches the objects of `rules`, and of no others. A rule is left out until its first list has ended.
    pub(super) async fn follow(&self, rules: Vec<DemandRule>) -> anyhow::Result<Vec<RuleDemand>> {
        let all = if self.may_watch { self.watch(rules).await? } else { self.list(rules).await };
        self.told.lock().clone_from(&all);
        Ok(all)
    }

    /// From live reads alone.
    pub(super) async fn read(&self, rules: Vec<DemandRule>) -> Vec<RuleDemand> {
        let all = self.list(rules).await;
        // A seed that is not watched would otherwise find this anew at each try of a removal.
        if all != *self.told.lock() {
            self.actors.wake(Whom::Seed(News::DemandChanged), &Cause::new("a live read found other demand"));
        }
        all
    }

    async fn list(&self, rules: Vec<DemandRule>) -> Vec<RuleDemand> {
        let mut all = Vec::new();
        for rule in compiled(rules) {
            all.push(self.sum_up(&rule, &askers::read(self.cluster.client(), &rule).await));
        }
        all
    }

    async fn watch(&self, mut rules: Vec<DemandRule>) -> anyhow::Result<Vec<RuleDemand>> {
        let (mut watches, mut all) = (self.watches.lock().await, Vec::new());
        watches.retain(|watch| rules.contains(&watch.rule.rule));
        rules.retain(|rule| watches.iter().all(|watch| watch.rule.rule != *rule));
        for rule in compiled(rules) {
            let (actors, what) =
                (self.actors.clone(), format!("the objects of DemandRule {} changed", rule.name()));
            let wake = move |_: &_, _: Changed<'_>| {
                actors.wake(Whom::Seed(News::DemandChanged), &Cause::observed(&*what));
            };
            watches.push(AskerWatch::new(&self.scope, rule.into(), Box::new(wake)).await?);
        }
        for watch in watches.iter_mut() {
            watch.check(self.cluster.client()).await;
            all.extend(watch.known().map(|askers| self.sum_up(&watch.rule, &askers)));
        }
        all.sort_by(|a, b| a.rule.cmp(&b.rule));
        Ok(all)
    }

    /// A chart may have made an object's name from a Secret.
    fn sum_up(&self, rule: &RuleInfo, askers: &Askers) -> RuleDemand {
        let mut demand = on_seed::sum_up(rule, askers, None);
        let names = demand.requires.iter_mut().flat_map(|it| &mut it.objects);
        for text in names.chain(demand.unknown.iter_mut().map(|it| &mut it.message)) {
            *text = self.cluster.secret_names().conceal(text);
        }
        demand
    }
}
