//! The watches of one Discovery: its objects in each namespace, and the Secrets of Cluster API beside them.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    runtime::watcher::{self, Config},
};
use parking_lot::Mutex;
use serde_json::json;
use sower_deliver::Failure;
use sower_plan::discovery::{Cluster, Listed};
use sower_proto::{ConditionReason, Discovery, Inventory, MetaExt, condition::Verdict, stalled};
use sower_runtime::{Cause, Change, Feed, Scope, Watch};

use super::{Context, board::Board};
use crate::entry::key;

pub(super) struct Watches {
    _feed: Feed<Event>,
    _all: Vec<Watch>,
}

enum Event {
    /// With whether it is selected.
    Object(String, Box<Option<(Cluster, bool)>>),
    /// The Secret with the kubeconfig of this cluster.
    Credentials(String),
    Listed(String, Result<(), Verdict>),
    LostKind,
    Nothing,
}

/// What a Discovery says whose request for `what` has failed.
pub(super) fn refused(from: Inventory, what: &str, error: &kube::Error) -> Verdict {
    match Failure::request(what, error).0 {
        why if why.reason == ConditionReason::Forbidden => {
            stalled!(
                Forbidden,
                "{}; add the namespace to the chart's rbac.discovery.{}",
                why.message,
                Listed::by(from).right
            )
        }
        why => Verdict::stalled(why.reason, why.message),
    }
}

impl Watches {
    pub(super) async fn start(
        ctx: &Context,
        scope: &Scope,
        discovery: &Arc<Discovery>,
        resource: &ApiResource,
        board: &Arc<Mutex<Board>>,
    ) -> anyhow::Result<Self> {
        board.lock().lists =
            discovery.spec.namespaces.iter().map(|namespace| (namespace.clone(), None)).collect();
        let (fed, family, name) = (board.clone(), ctx.family.clone(), discovery.metadata.name().to_owned());
        let take = move |event| {
            if let Some(what) = event_on(&mut fed.lock(), event) {
                family.wake(&name, &Cause::observed(what));
            }
        };
        let (feed, mut all) = (scope.feed(take).await?.without_freshness(), Vec::new());
        // Without the Discovery's selector: a cluster that leaves it is not gone, and its end must still be seen.
        let config = Config::default().labels(Listed::by(discovery.spec.from).labels).page_size(100);
        for namespace in discovery.spec.namespaces.iter().cloned().collect::<BTreeSet<_>>() {
            let client = || ctx.hub.client.clone();
            if discovery.spec.from == Inventory::ClusterApi {
                all.push(feed.watch(Api::namespaced(client(), &namespace), Config::default(), of_secret));
            }
            let (api, discovery, plural) = (
                Api::namespaced_with(client(), &namespace, resource),
                discovery.clone(),
                resource.plural.clone(),
            );
            all.push(feed.watch(api, config.clone(), move |change| {
                of_object(&discovery, &namespace, &plural, change)
            }));
        }
        Ok(Self { _feed: feed, _all: all })
    }
}

fn of_object(discovery: &Discovery, namespace: &str, plural: &str, change: Change<DynamicObject>) -> Event {
    match change {
        Change::Applied(object) => {
            let cluster = object.0.as_ref().ok().and_then(|it| Cluster::read(&discovery.spec, &json!(it)));
            let is_selected =
                cluster.iter().any(|it| it.is_selected_by(&discovery.spec) && it.left_out.is_none());
            Event::Object(key(object.meta()), cluster.map(|it| (it, is_selected)).into())
        }
        Change::Deleted(metadata) => Event::Object(key(&metadata), None.into()),
        Change::Synced => Event::Listed(namespace.to_owned(), Ok(())),
        Change::Failed(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
            Event::LostKind
        }
        Change::Failed(watcher::Error::InitialListFailed(error)) => {
            let why = refused(discovery.spec.from, &format!("list {plural} in {namespace}"), &error);
            Event::Listed(namespace.to_owned(), Err(why))
        }
        Change::Failed(_) => Event::Nothing,
    }
}

fn of_secret(change: Change<PartialObjectMeta<Secret>>) -> Event {
    let Change::Applied(secret) = change else { return Event::Nothing };
    let cluster = key(secret.meta()).strip_suffix(Cluster::KUBECONFIG_SUFFIX).map(str::to_owned);
    cluster.map_or(Event::Nothing, Event::Credentials)
}

/// Gives the cause, if the Discovery's actor must look.
fn event_on(board: &mut Board, event: Event) -> Option<String> {
    match event {
        Event::Object(key, cluster) => {
            board.see(&key, *cluster).then(|| format!("the cluster {key} changed"))
        }
        Event::Credentials(key) => board.touch(&key).then(|| format!("the kubeconfig of {key} changed")),
        Event::Listed(namespace, result) => {
            let cause = format!("the clusters in {namespace} were listed");
            (board.lists.insert(namespace, Some(result.clone())) != Some(Some(result))).then_some(cause)
        }
        Event::LostKind => {
            board.has_lost_kind = true;
            Some("its kind is no longer served".to_owned())
        }
        Event::Nothing => None,
    }
}
