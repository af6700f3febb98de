//! The actor for a Watcher: its route on the hub. The seeds see to the reporting.

mod route;

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, Preconditions},
    runtime::watcher::Config,
};
use serde_json::json;
use sower_deliver::{Failure, served};
use sower_plan::Reporting;
use sower_proto::{
    ConditionReason, Gateway, GatewayKind, MetaExt, Watcher, WatcherStatus,
    condition::{Phase, Verdict},
    names, ready,
};
use sower_runtime::{ActorType, Cause, Change, Crash, Family, Feed, Next, Pass, Watch, list_all};

use crate::hub::{Hub, or_requeue};

/// Nothing tells of a CRD's arrival.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

pub(crate) struct Watchers {
    pub(crate) hub: Arc<Hub>,
    pub(crate) family: Family,
}

/// The watches on gateways and on the route.
#[derive(Default)]
pub(crate) struct RouteWatches {
    feed: Option<Feed<Change<DynamicObject>>>,
    watches: HashMap<ApiResource, Watch>,
}

impl ActorType for Watchers {
    const NAME: &str = "watcher";
    type State = RouteWatches;

    async fn reconcile(&self, pass: &Pass, watches_of_route: &mut RouteWatches) -> anyhow::Result<Next> {
        let (hub, name) = (&self.hub, pass.key());
        let watcher = match hub.view(|index| index.watchers.get(name).cloned()).flatten() {
            None => return Ok(Next::Stop),
            Some(Err(unreadable)) => {
                return or_requeue(
                    hub.report_by_key::<Watcher>(name, &unreadable.verdict()).await.map(|()| Next::Idle),
                );
            }
            Some(Ok(watcher)) => watcher,
        };
        if watches_of_route.feed.is_none() {
            let (family, name) = (self.family.clone(), name.to_owned());
            let wake = move |_| family.wake(&name, &Cause::observed("a gateway or a route changed"));
            watches_of_route.feed = Some(pass.scope().feed(wake).await?);
        }
        or_requeue(self.pass(&watcher, watches_of_route).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.hub.report_crash::<Watcher>(crash).await
    }
}

impl Watchers {
    async fn pass(&self, watcher: &Watcher, watches_of_route: &mut RouteWatches) -> anyhow::Result<Next> {
        let hub = &self.hub;
        let is_deleting = watcher.metadata.is_deleting();
        let gateway = watcher.spec.gateway.as_ref().filter(|_| !is_deleting);
        if gateway.is_some() {
            hub.add_finalizer::<Watcher>(&watcher.metadata).await?;
        }
        let routed = async {
            let verdict = if let Some(gateway) = gateway {
                self.keep_route(watcher, gateway, watches_of_route).await?
            } else {
                watches_of_route.watches.clear();
                ready!(Watching, "it has no gateway, and so no route")
            };
            // Without a finalizer it has never had a route.
            if watcher.metadata.has_finalizer() {
                self.remove_other_routes(watcher, gateway).await?;
            }
            Ok(verdict)
        };
        let routed = routed.await.unwrap_or_else(|Failure(verdict)| verdict);
        if is_deleting && routed.phase == Phase::Ready {
            return hub.remove_finalizer::<Watcher>(&watcher.metadata).await.map(|()| Next::Stop);
        }
        let overall = Reporting::fault(watcher).unwrap_or_else(|| routed.clone());
        let parts: Vec<_> = gateway.map(|_| ("RouteReady", &routed)).into_iter().collect();
        hub.report(watcher, &overall, &parts, WatcherStatus::default()).await?;
        Ok(if routed.phase == Phase::Ready { Next::Idle } else { Next::After(LOOK_AGAIN) })
    }

    /// If its gateways cannot be found, a route that is there stays.
    async fn keep_route(
        &self,
        watcher: &Watcher,
        gateway: &Gateway,
        watches_of_route: &mut RouteWatches,
    ) -> Result<Verdict, Failure> {
        let (client, name, (group, kind)) = (&self.hub.client, watcher.name_any(), route::api(gateway.kind));
        let stalled = |reason, message: String| Failure(Verdict::stalled(reason, message));
        let service = watcher
            .spec
            .service_info
            .as_ref()
            .ok_or_else(|| stalled(ConditionReason::NoService, "a gateway needs serviceInfo".into()))?;
        let missing = |kind| {
            stalled(
                ConditionReason::CRDMissing,
                format!("the hub has no kind {kind} in {group}; install its CRD"),
            )
        };
        let gateways = self.find(group, "Gateway").await?.ok_or_else(|| missing("Gateway"))?;
        let routes = self.find(group, kind).await?.ok_or_else(|| missing(kind))?;
        watches_of_route.watches.retain(|resource, _| [&gateways, &routes].contains(&resource));
        for (resource, config) in [
            (&gateways, Config::default()),
            (&routes, Config::default().fields(&format!("metadata.name={name}"))),
        ] {
            if let (Some(feed), false) =
                (&watches_of_route.feed, watches_of_route.watches.contains_key(resource))
            {
                watches_of_route.watches.insert(
                    resource.clone(),
                    feed.watch(Api::all_with(client.clone(), resource), config, |change| change),
                );
            }
        }

        let listed =
            list_all(&Api::<DynamicObject>::all_with(client.clone(), &gateways), ListParams::default()).await;
        let mut selected = listed.map_err(|error| Failure::request("list the gateways", &error))?;
        gateway
            .selector
            .check()
            .map_err(|why| stalled(ConditionReason::InvalidSelector, format!("gateway.selector: {why}")))?;
        selected.retain(|object| gateway.selector.matches(object.metadata.labels.as_ref()) == Ok(true));
        let spec = route::spec(watcher, gateway.kind, service, &selected).map_err(Failure)?;

        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &service.namespace, &routes);
        let title = format!("{kind} {}/{name}", service.namespace);
        let live =
            api.get_opt(&name).await.map_err(|error| Failure::request(&format!("read {title}"), &error))?;
        if live.as_ref().is_some_and(|live| !is_of(live, watcher)) {
            return Err(stalled(
                ConditionReason::ObjectExists,
                format!("{title} exists and is not this Watcher's; delete it, or rename one of the two"),
            ));
        }
        let metadata = json!({"name": name, "labels": {route::LABEL: watcher.uid()}, "ownerReferences": [watcher.controller_owner_ref(&())]});
        let mut wanted =
            json!({"apiVersion": routes.api_version, "kind": kind, "metadata": metadata, "spec": spec});
        if !route::covers(&json!(live), &wanted) {
            wanted["metadata"]["uid"] = json!(live.as_ref().and_then(ResourceExt::uid));
            let params = PatchParams { force: live.is_some(), ..PatchParams::apply(names::MANAGER) };
            api.patch(&name, &params, &Patch::Apply(wanted))
                .await
                .map_err(|error| Failure::request(&format!("apply {title}"), &error))?;
        }
        Ok(ready!(Routed, "{title} leads to the Service {}", service.name))
    }

    /// Deletes its routes, but for the one that `gateway` asks for.
    async fn remove_other_routes(&self, watcher: &Watcher, gateway: Option<&Gateway>) -> Result<(), Failure> {
        let client = &self.hub.client;
        let wanted =
            gateway.map(|it| it.kind).zip(watcher.spec.service_info.as_ref().map(|it| it.namespace.clone()));
        for sort in [GatewayKind::Istio, GatewayKind::GatewayApi] {
            let (group, kind) = route::api(sort);
            let Some(routes) = self.find(group, kind).await? else { continue };
            let ours = ListParams::default().labels(&format!(
                "{}={}",
                route::LABEL,
                watcher.uid().unwrap_or_default()
            ));
            let listed = match list_all(&Api::<DynamicObject>::all_with(client.clone(), &routes), ours).await
            {
                // sower may have rights for one sort only. The owner reference backs this up.
                Err(kube::Error::Api(status)) if status.code == 403 => continue,
                listed => listed.map_err(|error| Failure::request("list the routes", &error))?,
            };
            for live in listed
                .into_iter()
                .filter(|object| is_of(object, watcher) && object.name_any() == watcher.name_any())
            {
                let namespace = live.namespace().unwrap_or_default();
                if wanted != Some((sort, namespace.clone())) {
                    let same = Preconditions { uid: live.uid(), resource_version: live.resource_version() };
                    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &routes);
                    let deleted =
                        api.delete(&live.name_any(), &DeleteParams::default().preconditions(same)).await;
                    deleted.map_err(|error| {
                        Failure::request(&format!("delete {kind} {namespace}/{}", live.name_any()), &error)
                    })?;
                }
            }
        }
        Ok(())
    }

    async fn find(&self, group: &str, kind: &str) -> Result<Option<ApiResource>, Failure> {
        served(&self.hub.client, group, "*", |resource| resource.kind == kind).await
    }
}

fn is_of(route: &DynamicObject, watcher: &Watcher) -> bool {
    route.owner_references().iter().any(|owner| Some(&owner.uid) == watcher.metadata.uid.as_ref())
}
