//! The live hub as it would be with some files applied. Nothing is written.

mod merge;
pub(crate) mod preview;
mod secrets;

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
use sower_deliver::{Failure, explain};
use sower_fleet::{Author, HubKind, Mirror};
use sower_plan::{Index, PackageInfo, placing};
use sower_proto::{MetaExt, Package, PackageRevisionSpec, Reason, Time, names};
use sower_runtime::list_all;

use self::secrets::PlannedSecrets;
use crate::{
    input::objects::Found,
    offline::{self, outcome::Outcome},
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

    /// `default` is the namespace of objects which name none.
    pub(crate) async fn new(
        mirror: &'a Mirror,
        found: &[Found],
        default: &str,
        prune: bool,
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
        let mut dry_run =
            Self { mirror, index, pruned: Vec::new(), revisions: BTreeMap::new(), secrets, known };
        dry_run.secrets.apply(found, &mut dry_run.index).await?;
        let is_planned = |kind: &HubKind| {
            (prune && kind.author == Author::Users) || given.iter().any(|(id, _)| id.kind == kind.name)
        };
        let mut kinds: Vec<_> = HubKind::built_in().into_iter().filter(is_planned).collect();
        kinds.sort_by_key(|kind| kind.name);
        for kind in kinds {
            let mut live = list(mirror.client(), kind.name).await?;
            for (id, item) in given.iter().filter(|item| item.0.kind == kind.name) {
                dry_run
                    .apply(id, live.remove(id), &item.object)
                    .await
                    .map_err(|why| anyhow!(item.says(&format!("{why:#}"))))?;
            }
            if prune && matches!(kind.author, Author::Users | Author::UsersOrPrograms) {
                live.into_iter().try_for_each(|(id, object)| dry_run.prune(&kind, id, object))?;
            }
        }
        dry_run.pruned.extend(offline::added::apply(&mut dry_run.index, mirror.kinds(), found, prune)?);
        dry_run.secrets.snapshot(&mut dry_run.index).await?;
        offline::placing::settle(&mut dry_run.index, Timestamp::now());
        Ok(dry_run)
    }

    /// The plan, without the problems that the hub has already, and how many those are.
    pub(crate) fn outcome(&self) -> (Outcome, usize) {
        let mut outcome = Outcome::of(&self.index);
        outcome.refuse_seeds_without_a_cluster(&self.index);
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
        let package: Package = serde_json::from_value(object)?;
        let revision = match self.mirror.revision(&package, &self.secrets.planned).await {
            Ok(spec) => Ok((spec.name(), spec)),
            Err(error) => Err(error.downcast::<Failure>()?.0),
        };
        self.revisions.extend(revision.iter().map(|(name, spec)| (name.clone(), Arc::new(spec.clone()))));
        offline::set_package(&mut self.index, id.name.clone(), PackageInfo::from(&package), revision);
        Ok(())
    }

    fn prune(&mut self, kind: &HubKind, id: Reason, mut object: Value) -> anyhow::Result<()> {
        let metadata = serde_json::from_value(object["metadata"].clone())?;
        if placing::is_derived(&metadata) || metadata.is_deleting() {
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
    let listed = listed.map_err(|error| anyhow!("cannot list the {kind} objects: {}", explain(&error)))?;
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
