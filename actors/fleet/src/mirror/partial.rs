//! Mirrors that leave out most of a large fleet. To list 100,000 Installations takes a hub a minute.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kube::{Api, Client, api::ListParams};
use sower_plan::{Query, SeedInput};
use sower_proto::{Installation, MetaExt, Seed, agent};

use super::{Mirror, SECRET, find_listener};
use crate::cache::HubKind;

/// A hub with more Installations is large.
const MOST_FOR_A_LIST: i64 = 5000;
const SEED: &str = "Seed";
const INSTALLATION: &str = "Installation";

fn query(kind: &str, field: &'static str, value: &str) -> Query {
    Query { kind: kind.to_owned(), fields: vec![(field, value.to_owned())] }
}

/// The built-in kinds that are not `left_out`, and no agent's Secret. Of a hub that `is_large`, the Seeds and their Secrets
/// come from its watch cache.
fn kinds(is_large: bool, left_out: fn(&HubKind) -> bool) -> Vec<HubKind> {
    let mut all = HubKind::built_in();
    all.retain(|kind| !left_out(kind));
    for kind in &mut all {
        kind.may_lag = is_large && [SEED, SECRET].contains(&kind.name);
        if kind.name == SECRET {
            kind.fields = format!("type!={}", agent::SECRET_TYPE);
        }
    }
    all
}

impl Mirror {
    /// Whether `hub` has so many Installations that a person should not wait for all. One that does not say has not.
    pub async fn is_large(hub: &Client) -> bool {
        let first =
            Api::<Installation>::all(hub.clone()).list_metadata(&ListParams::default().limit(1)).await;
        first.is_ok_and(|list| list.metadata.remaining_item_count >= Some(MOST_FOR_A_LIST))
    }

    /// Of a large hub, it returns before it has the Installations and the other objects of single seeds, which follow.
    pub async fn gradual(hub: Client, namespace: &str, sources: &[HubKind]) -> anyhow::Result<Self> {
        if !Self::is_large(&hub).await {
            return Self::start(hub, namespace, sources).await;
        }
        let all = kinds(true, |_| false);
        let later = all.iter().filter(|kind| kind.is_of_one_seed && kind.name != SEED).map(|kind| kind.name);
        let later: Vec<_> = later.collect();
        Self::watch(hub, namespace, all, sources, &later).await
    }

    /// For a large hub. It has no Installations but those that are [added](Self::add_installations).
    pub async fn without_installations(
        hub: Client,
        namespace: &str,
        sources: &[HubKind],
    ) -> anyhow::Result<Self> {
        Self::watch(hub, namespace, kinds(true, |kind| kind.name == INSTALLATION), sources, &[]).await
    }

    /// Reads those of `seeds`, once.
    pub async fn add_installations(&self, seeds: &BTreeSet<String>) -> anyhow::Result<()> {
        self.add(seeds.iter().map(|seed| query(INSTALLATION, "spec.seedName", seed)).collect(), true).await
    }

    /// It has all that the Seed `name` and its hosts are planned from, and of other seeds as little as may be. `None` if
    /// there is no such Seed, or its plan rests on what others run.
    pub async fn of_seed(
        hub: Client,
        namespace: &str,
        sources: &[HubKind],
        name: &str,
    ) -> anyhow::Result<Option<Self>> {
        let (is_large, mut answered) = (Self::is_large(&hub).await, BTreeSet::new());
        let mirror =
            Self::watch(hub, namespace, kinds(is_large, |kind| kind.is_of_one_seed), sources, &[]).await?;
        let mut due = vec![query(SEED, "metadata.name", name), query(INSTALLATION, "spec.guest", name)];
        // Why a Placement has passed over a seed depends on all others.
        let is_placed = mirror.view(|index| !index.assignments.is_empty());
        due.extend(is_placed.then(|| Query { kind: SEED.to_owned(), fields: Vec::new() }));
        while !due.is_empty() {
            answered.extend(due.clone());
            mirror.add(due, is_large).await?;
            due = mirror.view(|index| {
                let host = index.seed(name).and_then(|seed| seed.spec.hosted_on.as_deref());
                let seeds = index.installations.hosts_of(name).map(String::as_str).chain(host).chain([name]);
                let queries = seeds.flat_map(|seed| match index.seed(seed) {
                    Some(seed) => SeedInput::from_live(seed, index, index).1,
                    None => vec![query(SEED, "metadata.name", seed)],
                });
                let is_watched =
                    |query: &Query| HubKind::named(&query.kind).is_none_or(|kind| !kind.is_of_one_seed);
                let queries = queries.filter(|query| !is_watched(query) && !answered.contains(query));
                queries.collect::<BTreeSet<_>>().into_iter().collect()
            });
        }
        find_listener(&mut mirror.hub.cache.state.write());
        let is_enough = mirror.view(|index| {
            let is_concerned = |seed: &Seed| {
                let own = seed.metadata.name();
                own == name || !index.installations.on(own).is_empty()
            };
            let rests_on_others =
                |seed: &Seed| index.plan(seed).reads_fleet || (seed.pushes() && index.listener.is_none());
            let mut seeds = index.seeds.values().flatten().filter(|seed| is_concerned(seed));
            index.seed(name).is_some() && !seeds.any(|seed| rests_on_others(seed))
        });
        Ok(is_enough.then_some(mirror))
    }

    /// With `from_cache` the hub answers from its watch cache, which may be a moment behind. Some hubs would otherwise decode
    /// all objects of the kind to select a few.
    async fn add(&self, queries: Vec<Query>, from_cache: bool) -> anyhow::Result<()> {
        let params = if from_cache { ListParams::default().match_any() } else { ListParams::default() };
        let answers = queries.chunks(1).map(|query| self.hub.answer(query, params.clone()));
        let (found, state) = (try_join_all(answers).await?, &mut self.hub.cache.state.write());
        found.iter().flatten().for_each(|update| drop(state.apply(update)));
        Ok(())
    }
}
