//! What the cluster's own objects ask for under the hub's DemandRules.

use std::sync::Arc;

use sower_deliver::Cluster;
use sower_plan::rules::{RuleInfo, on_seed::sum_up};
use sower_proto::{DemandRule, RuleDemand, Where};
use sower_runtime::{Cause, Scope};
use tokio::sync::Mutex;

use crate::{
    askers::{self, AskerWatch, Changed},
    protocol::{DemandQuestion, News, Wake, Whom},
};

pub(super) struct DemandReader {
    scope: Scope,
    cluster: Arc<Cluster>,
    actors: Arc<dyn Wake>,
    /// Without it, each answer comes from a list.
    may_watch: bool,
    watches: Mutex<Vec<AskerWatch>>,
    /// The last answer that the hub plans from, if that came from a list.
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
    pub(super) async fn follow(&self, question: DemandQuestion) -> anyhow::Result<Vec<RuleDemand>> {
        if self.may_watch {
            return self.watch(question).await;
        }
        let all = self.list(question).await;
        self.told.lock().clone_from(&all);
        Ok(all)
    }

    /// From live reads alone.
    pub(super) async fn read(&self, question: DemandQuestion) -> Vec<RuleDemand> {
        let all = self.list(question).await;
        // A seed that is not watched would otherwise find this anew at each try of a removal.
        if !self.may_watch && all != *self.told.lock() {
            self.actors.wake(Whom::Seed(News::DemandChanged), &Cause::new("a live read found other demand"));
        }
        all
    }

    async fn list(&self, DemandQuestion { rules, registered }: DemandQuestion) -> Vec<RuleDemand> {
        let mut all = Vec::new();
        for rule in compiled(rules) {
            all.push(sum_up(&rule, &askers::read(self.cluster.client(), &rule).await, &registered, None));
        }
        all
    }

    async fn watch(
        &self,
        DemandQuestion { mut rules, registered }: DemandQuestion,
    ) -> anyhow::Result<Vec<RuleDemand>> {
        let (mut watches, mut all) = (self.watches.lock().await, Vec::new());
        watches.retain(|watch| rules.contains(&watch.rule.rule));
        rules.retain(|rule| watches.iter().all(|watch| watch.rule.rule != *rule));
        for rule in compiled(rules) {
            let (actors, what) =
                (self.actors.clone(), format!("the objects of DemandRule {} changed", rule.name()));
            let wake = move |_: &_, changed: Changed<'_>| {
                // A check finds those, and its caller then has the answer.
                if !matches!(changed, Changed::One(_, false)) {
                    actors.wake(Whom::Seed(News::DemandChanged), &Cause::observed(&*what));
                }
            };
            watches.push(AskerWatch::new(&self.scope, rule.into(), Box::new(wake)).await?);
        }
        for watch in watches.iter_mut() {
            watch.check(self.cluster.client()).await;
            all.extend(watch.known().map(|askers| sum_up(&watch.rule, &askers, &registered, None)));
        }
        Ok(all)
    }
}
