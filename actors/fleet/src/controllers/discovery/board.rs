//! What one Discovery knows of its clusters: whose actor is due, and what its status says. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use sower_plan::{
    EntryExt, Index, StoreExt,
    discovery::{Cluster, Discovered, is_registered_twice},
};
use sower_proto::{
    Counts, Discovery, Seed,
    condition::{Phase, Verdict},
    digest, ready,
};

/// What a cluster's actor has last found.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Standing {
    /// Whether it is to have a Seed, now or once it is up.
    pub(super) counts: bool,
    pub(super) has_seed: bool,
    /// A fault, or with `Ready` something that is worth saying.
    pub(super) verdict: Option<Verdict>,
    /// The Seed, not its own, on which that depends.
    pub(super) other_seed: Option<String>,
}

/// An object as its watch has it.
struct Seen {
    digest: String,
    /// If it is selected: the name that it would give its Seed, and its age.
    claim: Option<(String, String)>,
}

/// Everything is by the key of a cluster's object, `NAMESPACE/NAME`.
#[derive(Default)]
pub(super) struct Board {
    kind: &'static str,
    /// By namespace: how its list went. `None` until the first has ended.
    pub(super) lists: BTreeMap<String, Option<Result<(), Verdict>>>,
    pub(super) has_lost_kind: bool,
    /// When each object whose Seed is still there was first found missing.
    pub(super) missed_since: BTreeMap<String, Instant>,
    seen: BTreeMap<String, Seen>,
    /// The UID of each object without a Seed of its own, and the cluster that it last led to.
    ids: BTreeMap<String, (Option<String>, String)>,
    /// Of all Discoveries, as one may have to take over another's Seeds.
    rivals: String,
    due: BTreeSet<String>,
    /// `None` until its actor has had a pass.
    standings: BTreeMap<String, Option<Standing>>,
    /// By Seed: what was last seen of each that a cluster has or depends on, and which those clusters are.
    seeds: BTreeMap<String, (Mark, Vec<String>)>,
    /// Its Seeds whose objects are where it no longer looks.
    strays: Vec<String>,
}

/// It differs after each change of a Seed that matters here.
type Mark = Option<String>;

fn mark(seed: &Seed) -> String {
    let (of, is_twice) = (&seed.metadata, is_registered_twice(seed));
    digest(&(&of.uid, of.generation, &of.labels, &of.annotations, seed.cluster_id(), is_twice))
}

pub(super) fn keeping_seeds(why: &Verdict) -> Verdict {
    Verdict::stalled(&why.reason, format!("{}; no Seed is removed meanwhile", why.message))
}

impl Board {
    pub(super) fn new(kind: &'static str) -> Self {
        Self { kind, ..Self::default() }
    }

    /// Takes in an object, with whether it is selected, or its loss. Returns whether that is a change.
    pub(super) fn see(&mut self, key: &str, now: Option<(Cluster, bool)>) -> bool {
        let now = now.map(|(it, is_selected)| Seen {
            digest: digest(&it),
            claim: is_selected.then_some((it.name, it.created)),
        });
        if self.seen.get(key).map(|it| &it.digest) == now.as_ref().map(|it| &it.digest) {
            return false;
        }
        match now {
            Some(now) => self.seen.insert(key.to_owned(), now),
            None => self.seen.remove(key),
        };
        self.due.insert(key.to_owned());
        true
    }

    /// Its credentials have changed. Returns whether there is such a cluster.
    pub(super) fn touch(&mut self, key: &str) -> bool {
        self.seen.contains_key(key) && self.due.insert(key.to_owned())
    }

    pub(super) fn remember(&mut self, cluster: &Cluster, id: Option<&str>) {
        self.ids.extend(id.map(|id| (cluster.key.clone(), (cluster.uid.clone(), id.to_owned()))));
    }

    pub(super) fn id_of(&self, cluster: &Cluster) -> Option<String> {
        self.ids.get(&cluster.key).filter(|(uid, _)| *uid == cluster.uid).map(|(_, id)| id.clone())
    }

    /// Whether no older cluster would have the name of `cluster`.
    pub(super) fn is_first(&self, cluster: &Cluster) -> bool {
        let mut rivals = self.seen.iter().filter_map(|(key, seen)| Some((key, seen.claim.as_ref()?)));
        !rivals.any(|(key, (name, created))| {
            *name == cluster.name && (created, key) < (&cluster.created, &cluster.key)
        })
    }

    /// With `None`, the cluster and its Seed are gone. Returns whether that is a change.
    pub(super) fn stand(&mut self, key: &str, standing: Option<Standing>) -> bool {
        let Some(standing) = standing else {
            self.ids.remove(key);
            self.missed_since.remove(key);
            return self.standings.remove(key).is_some();
        };
        self.standings.insert(key.to_owned(), Some(standing.clone())) != Some(Some(standing))
    }

    /// The clusters whose actors must look. None do before each list has ended, as the oldest of a name is not known.
    pub(super) fn due(&mut self, discovery: &Discovery, index: &Index) -> BTreeSet<String> {
        let seeds = &index.seeds;
        if self.lists.values().any(Option::is_none) {
            return BTreeSet::new();
        }
        let (mut now, mut strays) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let own = seeds
            .iter()
            .filter(|(_, it)| Discovered::keeper(it.metadata()) == discovery.metadata.name.as_deref());
        for (name, found) in own.filter_map(|(name, it)| Some((name, Discovered::of(it.metadata())?))) {
            let namespace = found.object.split('/').next().unwrap_or_default();
            match found.from == discovery.spec.from && self.lists.contains_key(namespace) {
                true => now.entry(name.clone()).or_default().push(found.object),
                false => strays.push(name.clone()),
            }
        }
        let rivals = index.discoveries.values().map(EntryExt::metadata).map(|it| (&it.uid, it.generation));
        let rivals = digest(&rivals.collect::<Vec<_>>());
        let has_new_rivals = std::mem::replace(&mut self.rivals, rivals) != self.rivals;
        for (key, standing) in &self.standings {
            if let Some(other) = standing.as_ref().and_then(|it| it.other_seed.clone()) {
                self.due.extend(has_new_rivals.then(|| key.clone()));
                now.entry(other).or_default().push(key.clone());
            }
        }
        let with_mark =
            |(name, keys): (String, _)| (name.clone(), (seeds.read(&name).map(|seed| mark(seed)), keys));
        let before = std::mem::replace(&mut self.seeds, now.into_iter().map(with_mark).collect());
        let changed = self.seeds.iter().filter(|(name, now)| before.get(*name) != Some(now));
        let gone = before.iter().filter(|(name, _)| !self.seeds.contains_key(*name));
        self.due.extend(changed.chain(gone).flat_map(|(_, (_, keys))| keys).cloned());
        self.strays = strays;
        for key in &self.due {
            self.standings.entry(key.clone()).or_default();
        }
        std::mem::take(&mut self.due)
    }

    /// `None` until all has been looked at once, so that a restart writes nothing.
    pub(super) fn summary(&self) -> Option<(Verdict, Counts)> {
        let lists: Vec<_> = self.lists.values().map(Option::as_ref).collect::<Option<_>>()?;
        let all: Vec<_> =
            self.standings.iter().map(|(key, it)| Some((key, it.as_ref()?))).collect::<Option<_>>()?;
        let counted = || all.iter().filter(|(_, it)| it.counts);
        let counts =
            Counts { total: counted().count(), ready: counted().filter(|(_, it)| it.has_seed).count() };
        let said = all
            .iter()
            .filter_map(|(key, it)| Some(it.verdict.as_ref()?.about(&format!("{} {key}", self.kind))));
        let strays = self
            .strays
            .iter()
            .map(|seed| ready!(Discovered, "Seed {seed} stays, though its cluster is not looked for"));
        let (notes, faults): (Vec<_>, Vec<_>) = said.chain(strays).partition(|it| it.phase == Phase::Ready);
        let note = match &*notes {
            [] => String::new(),
            [only] => format!("; {}", only.message),
            [first, others @ ..] => format!("; {} (and {} more)", first.message, others.len()),
        };
        let unread = Verdict::worst(lists.into_iter().filter_map(|it| it.clone().err()))
            .map(|why| keeping_seeds(&why));
        let ready = || ready!(Discovered, "{} of {} clusters have a Seed{note}", counts.ready, counts.total);
        Some((unread.or_else(|| Verdict::worst(faults)).unwrap_or_else(ready), counts))
    }
}
