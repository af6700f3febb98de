//! The live hub as it would be with some files applied. Nothing is written.

mod check;
mod foreign;
mod merge;
mod policies;
pub(crate) mod preview;
mod reached;
mod secrets;
pub(crate) mod working_tree;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::anyhow;
use jiff::Timestamp;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use serde_json::{Value, json};
use sower_deliver::{Failure, explain, git::Tree};
use sower_fleet::{Author, HubKind, Mirror, Planned, is_prunable};
use sower_plan::{Index, PackageInfo, StoreExt, discovery::Discovered, placing};
use sower_proto::{MetaExt, Package, PackageRevisionSpec, Reason, Time, names, stalled};
use sower_runtime::list_all;

use self::secrets::PlannedSecrets;
use crate::{
    input::{checkout::Checkout, objects::Found},
    offline::{
        self,
        foreign::{Foreign, Remarks},
        outcome::{Outcome, PolicyChange},
    },
};

pub(crate) struct DryRun<'a> {
    mirror: &'a Mirror,
    /// The hub with the files applied, before sower has acted on that.
    pub(crate) index: Index,
    /// The objects that count as deleted.
    pub(crate) pruned: Vec<Reason>,
    /// The revisions that sower would make, by name.
    revisions: BTreeMap<String, Arc<PackageRevisionSpec>>,
    secrets: PlannedSecrets,
    known: Outcome,
    policies: Vec<PolicyChange>,
    /// The Packages that may get another revision. They are drafted last, when all that they read is known.
    packages: BTreeMap<String, Package>,
    /// By Repository: the checkout's files, which stand in for its commit.
    pub(crate) working_trees: BTreeMap<String, Arc<Tree>>,
    /// By each of those that has `sync`: the objects in its folder, or why it would apply none.
    synced: BTreeMap<String, Result<Vec<Reason>, String>>,
    pub(crate) remarks: Remarks,
}

/// What a plan is made of.
pub(crate) struct Files<'a> {
    pub(crate) found: &'a [Found],
    pub(crate) foreign: &'a Foreign,
    /// The namespace of objects which name none.
    pub(crate) default: &'a str,
    /// Whether they are all that the hub is to have.
    pub(crate) prune: bool,
    /// The checkout that they are in, and the Repositories that the user says it is for.
    pub(crate) checkout: Option<(&'a Checkout, &'a [String])>,
}

impl<'a> DryRun<'a> {
    /// Whether a plan against the hub has any use for `item`.
    pub(crate) fn reads(item: &Found, sower_ns: &str, default: &str) -> bool {
        match item.kind() {
            ("sower.dev", kind) => HubKind::named(kind).is_none_or(|kind| kind.author != Author::Sower),
            ("", "Secret") => {
                [item.text("/metadata/namespace"), default].into_iter().find(|it| !it.is_empty())
                    == Some(sower_ns)
            }
            _ => false,
        }
    }

    pub(crate) async fn new(
        mirror: &'a Mirror,
        Files { found, foreign, default, prune, checkout }: Files<'_>,
    ) -> anyhow::Result<Self> {
        let index = mirror.view(|snapshot| snapshot.index.clone());
        let given = offline::identify(found, default)?;
        for (id, item) in &given {
            let mut object = item.object.clone();
            object["metadata"]["namespace"] = json!(id.namespace);
            offline::check(&mut object).map_err(|why| anyhow!(item.says(&why)))?;
        }
        let mut known = Outcome::of(&index);
        let secrets = PlannedSecrets::new(mirror.client(), &index.namespace);
        known.refuse_seeds_without_a_cluster(&index);
        let (pruned, revisions, policies, packages, working_trees, synced, remarks) = Default::default();
        let mut dry_run = Self {
            mirror,
            index,
            pruned,
            revisions,
            secrets,
            known,
            policies,
            packages,
            working_trees,
            synced,
            remarks,
        };
        dry_run.secrets.apply(found, &mut dry_run.index).await?;
        let mut kinds = HubKind::built_in();
        kinds.retain(|kind| kind.crd.is_some() && kind.author != Author::Sower);
        kinds.sort_by_key(|kind| (kind.name != "Repository", kind.name));
        for kind in kinds {
            let own: Vec<_> = given.iter().filter(|item| item.0.kind == kind.name).collect();
            let prunes = prune
                && (kind.author == Author::Users
                    || (kind.author == Author::UsersOrPrograms && !own.is_empty()));
            let follows =
                kind.name == "Package" && dry_run.index.packages.readable().any(|it| it.is_composed);
            if prunes || follows || !own.is_empty() || !dry_run.synced.is_empty() {
                dry_run.apply_kind(&kind, &own, prunes).await?;
            }
            if let Some((checkout, named)) = checkout.filter(|_| kind.name == "Repository") {
                dry_run.use_checkout(checkout, named)?;
            }
        }
        dry_run.add_foreign(foreign, default).await;
        dry_run.draft_packages().await?;
        dry_run.pruned.extend(offline::added::apply(&mut dry_run.index, mirror.kinds(), found, prune)?);
        dry_run.secrets.snapshot(&mut dry_run.index).await?;
        offline::placing::settle(&mut dry_run.index, Timestamp::now());
        Ok(dry_run)
    }

    /// Applies the objects of one kind. With `prunes`, all others count as deleted, and else those that `sync` would prune.
    async fn apply_kind(
        &mut self,
        kind: &HubKind,
        given: &[&(Reason, &Found)],
        prunes: bool,
    ) -> anyhow::Result<()> {
        let mut live = list(self.mirror.client(), kind.name).await?;
        for package in live
            .values()
            .filter(|_| kind.name == "Package")
            .flat_map(|it| serde_json::from_value::<Package>(it.clone()))
        {
            let info = PackageInfo::from(&package);
            let reads_checkout = info.repositories.iter().any(|name| self.working_trees.contains_key(name));
            if (reads_checkout || !info.versions.is_empty()) && !info.is_deleting() {
                self.packages.insert(package.metadata.name().to_owned(), package);
            }
        }
        for (id, item) in given {
            // A file that has only left the `sync` folder does not save its object.
            if !live.get(id).is_some_and(|object| self.is_pruned_by_sync(id, object)) {
                self.apply(id, live.remove(id), &item.object)
                    .await
                    .map_err(|why| anyhow!(item.says(&format!("{why:#}"))))?;
            }
        }
        for (id, object) in live {
            if prunes || self.is_pruned_by_sync(&id, &object) {
                self.packages.retain(|name, _| id != Reason::new("Package", name));
                self.prune(kind, id, object)?;
            }
        }
        Ok(())
    }

    fn is_pruned_by_sync(&self, id: &Reason, live: &Value) -> bool {
        self.synced.iter().any(|(name, objects)| {
            self.index.repositories.read(name).and_then(|it| it.spec.sync.as_ref()).is_some_and(|it| it.prune)
                && objects.as_ref().is_ok_and(|all| all.binary_search(id).is_err())
                && serde_json::from_value(live["metadata"].clone())
                    .is_ok_and(|live| is_prunable(id, &live, name))
        })
    }

    fn use_checkout(&mut self, checkout: &Checkout, named: &[String]) -> anyhow::Result<()> {
        let names = working_tree::repositories(checkout, named, &self.index)?;
        let Some(tree) = (!names.is_empty()).then(|| checkout.tree()).transpose()?.map(Arc::new) else {
            return Ok(());
        };
        for name in names {
            if let Some(sync) = self.index.repositories.read(&name).and_then(|it| it.spec.sync.as_ref()) {
                self.synced.insert(name.clone(), self.mirror.synced(&name, &tree, &sync.path));
            }
            self.working_trees.insert(name, tree.clone());
        }
        Ok(())
    }

    async fn draft_packages(&mut self) -> anyhow::Result<()> {
        for (name, package) in std::mem::take(&mut self.packages) {
            let planned = Planned { index: &self.index, working_trees: &self.working_trees };
            let revision = match self.mirror.revision(&package, &self.secrets.planned, planned).await {
                Ok(spec) => Ok((spec.name(), spec)),
                Err(error) => Err(error.downcast::<Failure>()?.0),
            };
            self.revisions.extend(revision.iter().map(|(name, spec)| (name.clone(), Arc::new(spec.clone()))));
            offline::set_package(&mut self.index, name, PackageInfo::from(&package), revision);
        }
        Ok(())
    }

    /// The plan, without the problems that the hub has already, and how many those are.
    pub(crate) fn outcome(&self) -> (Outcome, usize) {
        let mut outcome = Outcome::of(&self.index);
        outcome.refuse_seeds_without_a_cluster(&self.index);
        outcome.policies.clone_from(&self.policies);
        self.remarks.add_faults_to(&mut outcome);
        outcome.new_seeds = self.mirror.view(|hub| {
            self.index.seeds.keys().filter(|name| !hub.seeds.contains_key(*name)).cloned().collect()
        });
        for (name, why) in
            self.synced.iter().filter_map(|(name, objects)| Some((name, objects.as_ref().err()?)))
        {
            outcome.add_problem(
                Reason::new("Repository", name),
                None,
                stalled!(SyncFailed, "nothing would be applied: {why}"),
            );
        }
        let known: BTreeSet<_> = self
            .known
            .problems
            .iter()
            .map(|problem| (&problem.of, &problem.seed_name, &problem.message))
            .collect();
        let all = outcome.problems.len();
        outcome
            .problems
            .retain(|problem| !known.contains(&(&problem.of, &problem.seed_name, &problem.message)));
        let old = all - outcome.problems.len();
        (outcome, old)
    }

    async fn apply(&mut self, id: &Reason, live: Option<Value>, file: &Value) -> anyhow::Result<()> {
        let new = json!({"apiVersion": offline::API_VERSION, "kind": id.kind, "metadata": {"name": id.name, "namespace": id.namespace}, "spec": {}});
        let mut object = merge::apply(live.as_ref().unwrap_or(&new), file);
        if live.as_ref() == Some(&object) {
            return Ok(());
        }
        try_out(self.mirror.client(), id, &object, live.is_some()).await?;
        self.policies.extend(live.iter().flat_map(|live| policies::changed(id, live, &object)));
        if live.as_ref().is_none_or(|live| live["spec"] != object["spec"]) {
            object["metadata"]["generation"] =
                json!(object["metadata"]["generation"].as_i64().unwrap_or_default() + 1);
        }
        // After a move, a consumer counts on its old seed only by the objects that it has left there.
        if object["status"]["seedName"].is_string() {
            object["status"]["seedName"] = object["spec"]["seedName"].clone();
        }
        if id.kind != "Package" {
            return offline::add(&mut self.index, id, object).map_err(anyhow::Error::msg);
        }
        self.packages.insert(id.name.clone(), serde_json::from_value(object)?);
        Ok(())
    }

    fn prune(&mut self, kind: &HubKind, id: Reason, mut object: Value) -> anyhow::Result<()> {
        let metadata = serde_json::from_value(object["metadata"].clone())?;
        if placing::is_derived(&metadata) || Discovered::of(&metadata).is_some() || metadata.is_deleting() {
            return Ok(());
        }
        if kind.is_gone_at_once {
            kind.deletion(&id).store(&mut self.index);
        } else {
            object["metadata"]["deletionTimestamp"] = json!(Time(Timestamp::now()));
            offline::add(&mut self.index, &id, object).map_err(|why| anyhow!("{id} on the hub: {why}"))?;
        }
        self.pruned.push(id);
        Ok(())
    }
}

fn api(hub: &Client, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("sower.dev", "v1alpha1", kind));
    namespace.map_or_else(
        || Api::all_with(hub.clone(), &resource),
        |namespace| Api::namespaced_with(hub.clone(), namespace, &resource),
    )
}

/// The index lacks who has set which field.
async fn list(hub: &Client, kind: &str) -> anyhow::Result<BTreeMap<Reason, Value>> {
    let listed =
        list_all(&api(hub, kind, None), ListParams::default().labels(&format!("!{}", names::COPY_LABEL)))
            .await;
    let listed = match listed {
        // A hub of format 1 lacks some kinds.
        Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
        listed => listed.map_err(|error| anyhow!("cannot list the {kind} objects: {}", explain(&error)))?,
    };
    let entry = |object: DynamicObject| {
        let id = Reason {
            namespace: object.metadata.namespace.clone(),
            ..Reason::new(kind, object.metadata.name())
        };
        (id, json!(object))
    };
    Ok(listed.into_iter().map(entry).collect())
}

/// Has the hub check its rules by a dry run, if it lets this user ask for one.
async fn try_out(hub: &Client, id: &Reason, object: &Value, exists: bool) -> anyhow::Result<()> {
    let api = api(hub, &id.kind, id.namespace.as_deref());
    let object = serde_json::from_value(object.clone())?;
    let dry = PostParams { dry_run: true, ..PostParams::default() };
    match if exists { api.replace(&id.name, &dry, &object).await } else { api.create(&dry, &object).await } {
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 413 | 422) => {
            Err(anyhow!("the hub would refuse it: {}", status.message))
        }
        _ => Ok(()),
    }
}
