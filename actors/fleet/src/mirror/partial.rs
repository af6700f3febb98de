//! Mirrors that leave out most of a large fleet. To list 100,000 Installations takes a hub a minute.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kube::{Api, Client, api::ListParams};
use sower_plan::{Query, SeedInput};
use sower_proto::{Installation, MetaExt, Seed, agent};

use super::{Mirror, SECRET, reporter};
use crate::cache::HubKind;

/// A hub with more Installations is large.
const MOST_FOR_A_LIST: i64 = 5000;
const SEED: &str = "Seed";
const INSTALLATION: &str = "Installation";

fn query(kind: &str, field: &'static str, value: &str) -> Query {
    Query { kind: kind.to_owned(), fields: vec![(field, value.to_owned())] }
}

/// The built-in kinds that are not `left_out`, and no agent's Secret.
fn kinds(left_out: fn(&HubKind) -> bool) -> Vec<HubKind> {
    let mut all = HubKind::built_in();
    all.retain(|kind| !left_out(kind));
    for secrets in all.iter_mut().filter(|kind| kind.name == SECRET) {
        secrets.fields = format!("type!={}", agent::SECRET_TYPE);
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

    /// It has no Installations but those that are [added](Self::add_installations).
    pub async fn without_installations(
        hub: Client,
        namespace: &str,
        sources: &[HubKind],
    ) -> anyhow::Result<Self> {
        Self::watch(hub, namespace, kinds(|kind| kind.name == INSTALLATION), sources).await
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
        let start = Self::watch(hub.clone(), namespace, kinds(|kind| kind.is_of_one_seed), sources);
        let (mirror, is_large) = futures::join!(start, Self::is_large(&hub));
        let (mirror, mut answered) = (mirror?, BTreeSet::new());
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
        let listener = mirror.view(|index| index.installations.all().find_map(reporter));
        mirror.hub.cache.state.write().edit(|index| index.listener = listener);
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
