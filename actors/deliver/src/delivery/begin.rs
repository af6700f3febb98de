//! Taking on a render: check it against the cluster, then write the record. Nothing is applied here.

use std::collections::{BTreeMap, BTreeSet, HashMap, btree_map};

use sower_proto::{ConditionReason, Release, digest, names, stalled};

use super::{Delivery, Watches, bounded, decide::WriteAction};
use crate::{
    Failure, GroupKind, Kind, Manifest, ObjectId, Observed, argo, crd, hook,
    hook::Hook,
    inventory_entry::Entry,
    object::{CRD, JOB, NAMESPACE, SECRET},
    off_thread,
    progress::Progress,
    record::{Objects, Record},
    render::Rendered,
    workload,
};

/// So many objects of one kind, in one namespace.
const WORTH_A_LIST: usize = 8;
/// A longer list would cost the server more than the reads that it spares.
const LISTED_FOR_ONE_READ: usize = 10;

pub(super) type Manifests = BTreeMap<ObjectId, Manifest>;

impl<W: Watches> Delivery<'_, W> {
    /// Makes `rendered` what the record holds. On failure the record, and the cluster, are as before.
    ///
    /// `apis` is the digest of the capabilities that it was rendered for, if those matter. If the record
    /// holds `release` already, this is a render for other capabilities: it runs no hook and prunes nothing.
    pub async fn begin(
        &mut self,
        release: &Release,
        rendered: &Rendered,
        apis: Option<&str>,
    ) -> Result<(), Failure> {
        self.conceal(rendered);
        let (again, nothing) = (self.holds(release), Record::default());
        let before = self.record.as_ref().unwrap_or(&nothing);
        let defined = rendered.defines();
        let mut manifests = self.place_all(&rendered.manifests, &defined).await?;
        if let Some(outside) =
            manifests.keys().find(|id| rendered.confined && id.namespace != self.owner.namespace)
        {
            let message = format!(
                "{} is cluster-scoped, and a Shoot may have only namespaced objects",
                outside.kind.kind
            );
            return Err(Failure(stalled!(NotNamespaced, "{message}")));
        }
        // Whatever a later version calls it, it has been made.
        if before
            .inventory
            .iter()
            .any(|entry| entry.once && entry.fields.is_some() && !manifests.contains_key(&entry.id))
        {
            manifests = before
                .unpack(&self.record_id)?
                .manifests
                .into_iter()
                .map(|manifest| (manifest.id(), manifest))
                .collect();
        }
        self.keep_existing(before, rendered, &mut manifests)?;
        let mut hooks = Vec::new();
        for hook in &rendered.hooks {
            match self.place(hook, &defined).await {
                Err(failure) if failure.is(ConditionReason::UnknownKind) && argo::is_skipped(hook) => {}
                placed => hooks.push(placed?),
            }
        }
        hook::sort(&mut hooks);
        if again {
            self.keep_dropped(before, &mut manifests).await?;
        }
        let mut record = Record {
            chunks: before.chunks.clone(),
            release: release.clone(),
            apis: apis.filter(|_| rendered.repeatable).map(str::to_owned),
            renew_at: rendered.renew_at,
            number: Some(self.number(release)).filter(|number| *number > 1),
            progress: if again {
                before.progress.clone()
            } else {
                self.first_step(release, rendered, before)
            },
            stored: before.stored.clone(),
            helm: before.helm.clone(),
            reads_secrets: rendered.reads_secrets,
            secret_data: rendered.secret_data.clone(),
            ..Record::default()
        };
        (record.inventory, record.hooks) = inventory(before, rendered, &mut manifests, &hooks);

        let names: BTreeSet<_> =
            record.entries().flat_map(|entry| [&entry.id.name, &entry.id.namespace]).collect();
        let secret: BTreeSet<_> = before.secret_names.iter().chain(&rendered.secret_fields.names).collect();
        record.secret_names = names.intersection(&secret).map(|name| (*name).clone()).collect();
        let contents =
            |record: &Record| record.inventory.iter().map(|it| it.content.clone()).collect::<Vec<_>>();
        if again && contents(&record) == contents(before) {
            // Not worth a write: at worst it is rendered once more after a restart.
            self.record.iter_mut().for_each(|known| known.apis.clone_from(&record.apis));
            return Ok(());
        }
        let foreign = self.check(&mut record.inventory).await?;
        if !self.policy().is_never() {
            self.adopt(&mut record, &manifests, &foreign).await?;
        }
        if self.record.is_none() && !rendered.repeatable && !self.options.render_anew {
            self.check_nothing_is_lost(&record.inventory)?;
        }
        let objects = Objects { manifests: manifests.into_values().collect(), hooks };
        record.objects = off_thread(move || objects.pack()).await;
        self.store(&mut record).await?;
        (*self.record, self.helm) = (Some(record), None);
        Ok(())
    }

    fn first_step(&self, release: &Release, rendered: &Rendered, before: &Record) -> Progress {
        let attempt = digest(&(&self.owner, &before.stored, &before.progress.attempt));
        Progress {
            upgrade: self.is_upgrade(release),
            rollback: self.options.rollback,
            adopts: before.progress.is_adopting(),
            owes_install: before.progress.leaves_install_undone(),
            untested: (rendered.is_tested && !self.options.rollback)
                || rendered.hooks.iter().any(argo::is_post_sync),
            attempt,
            ..Progress::default()
        }
    }

    /// Looks at the place of each wanted object. It is an error if someone else's is there, unless that may be
    /// taken over. Gives the places in `inventory` of those.
    async fn check(&mut self, inventory: &mut [Entry]) -> Result<Vec<usize>, Failure> {
        let mut served = Vec::new();
        for (place, entry) in inventory.iter().enumerate().filter(|(_, entry)| entry.content.is_some()) {
            // An object may exist under an older version of a CRD that this release upgrades.
            let kind = self.cluster.discovery.find_any(&entry.id.kind, &entry.version).await?;
            served.extend(kind.map(|kind| (place, kind)));
        }
        self.just_read = self.absent(served.iter().map(|(at, kind)| (&**kind, &inventory[*at].id))).await;
        let reads =
            bounded(served.iter().map(|(at, kind)| self.observe(kind, &inventory[*at])).collect()).await;
        self.just_read.clear();
        let (mut just_read, mut refusal, mut foreign) = (HashMap::new(), None, Vec::new());
        for ((place, kind), live) in served.into_iter().zip(reads) {
            let (entry, live) = (&mut inventory[place], live?);
            // Even our own claim does not show who made a Namespace, once the record that knew is lost.
            let found = entry.id.kind.pair() == NAMESPACE && entry.uid.is_none() && live.is_some();
            match self.write_action(entry, live.as_ref()) {
                Ok(action) => {
                    entry.borrowed |= found || action == WriteAction::Borrow;
                    foreign.extend(
                        (matches!(action, WriteAction::Borrow | WriteAction::Leave)
                            || (entry.adopting && live.is_some()))
                        .then_some(place),
                    );
                }
                Err(failure) if failure.is(ConditionReason::ObjectExists) && !self.policy().is_never() => {
                    foreign.push(place);
                }
                // All are looked at, so that every shared object has our intent.
                Err(failure) => drop(refusal.get_or_insert((failure, kind, entry.id.clone()))),
            }
            just_read.insert(entry.id.clone(), live);
        }
        if let Some((failure, kind, id)) = refusal {
            self.watches.follow(&kind, vec![id.clone()]).await;
            self.obstacle = Some(id);
            return Err(failure);
        }
        self.just_read = just_read;
        Ok(foreign)
    }

    /// Those of `objects` that a live list shows not to exist. That spares a read of each, where there are many.
    async fn absent(
        &self,
        objects: impl Iterator<Item = (&Kind, &ObjectId)>,
    ) -> HashMap<ObjectId, Option<Observed>> {
        let mut unknown = HashMap::<_, (_, Vec<_>)>::new();
        for (kind, id) in objects.filter(|(_, id)| self.watches.get(id).is_none()) {
            unknown.entry((&id.kind, &id.namespace)).or_insert((kind, Vec::new())).1.push(id);
        }
        let lists =
            unknown.into_values().filter(|(_, ids)| ids.len() >= WORTH_A_LIST).map(async |(kind, ids)| {
                let names =
                    self.cluster.names(kind, &ids[0].namespace, ids.len() * LISTED_FOR_ONE_READ).await;
                ids.into_iter().filter(move |id| names.as_ref().is_some_and(|all| !all.contains(&id.name)))
            });
        bounded(lists.collect()).await.into_iter().flatten().map(|id| (id.clone(), None)).collect()
    }

    /// Objects of ours without a record may hold passwords that only the lost render had.
    fn check_nothing_is_lost(&self, inventory: &[Entry]) -> Result<(), Failure> {
        let would_change = |entry: &&Entry| {
            let live = self.just_read.get(&entry.id).and_then(Option::as_ref);
            live.is_some_and(|live| {
                live.claim(&self.manager).is_some() && !live.is_left_behind() && live.content != entry.content
            })
        };
        let Some(entry) = inventory.iter().find(would_change) else { return Ok(()) };
        let message = format!(
            "its record is gone, and its chart may generate values, so rendering it anew would change {}; to allow \
             that, annotate the Installation {}=render",
            entry.id,
            names::CONFIRMED_ANNOTATION,
        );
        Err(Failure(stalled!(RecordLost, "{message}")))
    }

    /// Adds the objects that the chart has left out only because they exist.
    pub(super) fn keep_existing(
        &self,
        before: &Record,
        rendered: &Rendered,
        manifests: &mut Manifests,
    ) -> Result<(), Failure> {
        if !rendered.existing.is_empty() && !before.objects.is_empty() {
            let earlier = before
                .unpack(&self.record_id)?
                .manifests
                .into_iter()
                .map(|manifest| (manifest.id(), manifest));
            manifests.extend(earlier.filter(|shipped| rendered.existing.contains(&shipped.0)));
        }
        Ok(())
    }

    /// Only a new release removes objects. An API that has gone takes its own along.
    async fn keep_dropped(&self, before: &Record, manifests: &mut Manifests) -> Result<(), Failure> {
        for manifest in before.unpack(&self.record_id)?.manifests {
            if let btree_map::Entry::Vacant(dropped) = manifests.entry(manifest.id())
                && self.cluster.discovery.ask(&dropped.key().kind, manifest.version()).await?.is_some()
            {
                dropped.insert(manifest);
            }
        }
        Ok(())
    }

    pub(super) async fn place_all(
        &self,
        manifests: &[Manifest],
        defined: &HashMap<GroupKind, bool>,
    ) -> Result<Manifests, Failure> {
        let mut placed = BTreeMap::new();
        for manifest in manifests {
            let manifest = self.place(manifest, defined).await?;
            match placed.entry(manifest.id()) {
                btree_map::Entry::Vacant(free) => drop(free.insert(manifest)),
                btree_map::Entry::Occupied(twin) if *twin.get() == manifest => {}
                btree_map::Entry::Occupied(twin) => {
                    let message =
                        format!("the package has two different objects that are both {}", twin.key());
                    return Err(Failure(stalled!(DuplicateObject, "{message}")));
                }
            }
        }
        Ok(placed)
    }

    /// Gives a manifest its namespace, which takes knowing the scope of its kind.
    async fn place(
        &self,
        manifest: &Manifest,
        defined: &HashMap<GroupKind, bool>,
    ) -> Result<Manifest, Failure> {
        let (id, mut placed) = (manifest.id(), manifest.clone());
        let namespaced = match defined.get(&id.kind) {
            Some(namespaced) => *namespaced,
            None => self.served(&id, manifest.version()).await?.namespaced,
        };
        placed.place(namespaced, &self.owner.namespace);
        Ok(placed)
    }
}

/// The objects of the new release followed by those that only earlier ones had, and the new hooks.
pub(super) fn inventory(
    before: &Record,
    rendered: &Rendered,
    manifests: &mut Manifests,
    hooks: &[Manifest],
) -> (Vec<Entry>, Vec<Hook>) {
    let earlier = before.hooks.iter().map(|hook| &hook.entry).chain(&before.inventory);
    let known: BTreeMap<_, _> = earlier.map(|entry| (&entry.id, entry)).collect();
    let mut hashes = workload::stamp(manifests, |id| known.get(id)?.config.as_ref());
    let new_entry = |manifest: &Manifest| {
        let id = manifest.id();
        Entry {
            version: manifest.version().to_owned(),
            uid: known.get(&id).and_then(|before| before.uid.clone()),
            borrowed: known.get(&id).is_some_and(|before| before.borrowed),
            adopting: known.get(&id).is_some_and(|before| before.adopting),
            keep: manifest.asks_to_be_kept(),
            expires: manifest.expires(),
            wave: argo::wave(manifest),
            secret: (known.get(&id).map(|before| &before.secret).into_iter())
                .chain(rendered.secret_fields.of(&id).map(|it| &it.paths))
                .flatten()
                .cloned()
                .collect(),
            id,
            ..Entry::default()
        }
    };
    let wanted = manifests.iter().map(|(id, manifest)| {
        let applies = |kind: &str, name: Option<&String>| {
            kind == id.kind.kind && name.is_none_or(|wanted| *wanted == id.name)
        };
        let ignored = rendered.ignore.iter().filter(|rule| applies(&rule.kind, rule.name.as_ref()));
        let mut entry = Entry {
            content: Some(digest(manifest)),
            ignore: ignored
                .flat_map(|rule| rule.paths.clone())
                .chain(manifest.left_to_controllers())
                .collect(),
            health: rendered.health.iter().find(|rule| applies(&rule.kind, None)).cloned(),
            config: hashes.remove(id),
            once: rendered.once,
            keep: rendered.keeps_all || manifest.asks_to_be_kept(),
            yields: id.kind.pair() == CRD && rendered.crds.contains(&id.name),
            plain_job: id.kind.pair() == JOB && !rendered.is_chart,
            copy: id.kind.pair() == SECRET && rendered.copies.contains(&id.name),
            ..new_entry(manifest)
        };
        if id.kind.pair() == CRD {
            let past = known.get(id).into_iter().flat_map(|entry| entry.past.iter().chain(&entry.content));
            entry.past = crd::history(past.chain(&entry.content));
        }
        match known.get(id) {
            Some(before)
                if entry.once || (&before.content, &before.ignore) == (&entry.content, &entry.ignore) =>
            {
                (entry.fields, entry.replicas, entry.awaited) =
                    (before.fields.clone(), before.replicas, before.awaited);
                (entry.failed, entry.memory) = (before.failed.clone(), before.memory.clone());
            }
            Some(before) => entry.memory.seen = before.memory.seen,
            None => {}
        }
        entry
    });
    let mut inventory: Vec<_> = wanted.collect();
    let mut hooks: Vec<_> = hooks.iter().map(|manifest| Hook::new(new_entry(manifest), manifest)).collect();
    // As under helm, what a hook has left stays when a later render lacks it: it may be a password.
    let is_dropped = |old: &&Hook| {
        !manifests.contains_key(&old.entry.id) && hooks.iter().all(|hook| hook.entry.id != old.entry.id)
    };
    let lasting =
        before.hooks.iter().filter(is_dropped).filter(|old| !old.runs() && !old.has(hook::ON_SUCCESS));
    let lasting: Vec<_> = lasting.map(|old| Hook { events: Vec::new(), ..old.clone() }).collect();
    hooks.extend(lasting);
    let is_left =
        |id: &ObjectId| !manifests.contains_key(id) && hooks.iter().all(|hook| hook.entry.id != *id);
    let left = known.values().filter(|entry| is_left(&entry.id));
    inventory.extend(left.map(|entry| Entry { content: None, fields: None, ..(*entry).clone() }));
    (inventory, hooks)
}
