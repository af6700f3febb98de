//! Writes the statuses that nodes would bring about. No pod runs in a sandbox.

use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::watcher,
};
use serde_json::{Value, json};
use sower_runtime::{ActorType, Cause, Change, Family, Feed, Next, Pass, Runtime, Watch};

use super::api_services;

const KINDS: [(&str, &str); 5] = [
    ("apiregistration.k8s.io", "APIService"),
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
];

/// Runs until the returned value is dropped.
pub(super) async fn start(client: Client) -> anyhow::Result<Runtime> {
    api_services::silence_the_server(&client).await?;
    let runtime = Runtime::start().await?;
    for (group, kind) in KINDS {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let family = Family::default();
        runtime
            .register(&family, StandIn { client: client.clone(), resource, family: family.clone() })
            .await?;
        family.wake(WATCHER, &Cause::new("the cluster started"));
    }
    Ok(runtime)
}

/// The key of the actor that holds the watch. All others are `namespace/name`.
const WATCHER: &str = "watcher";

struct StandIn {
    client: Client,
    resource: ApiResource,
    family: Family,
}

impl ActorType for StandIn {
    const NAME: &str = "stand-in";
    type State = Option<(Feed<Change<DynamicObject>>, Watch)>;

    async fn reconcile(&self, pass: &Pass, watch: &mut Self::State) -> anyhow::Result<Next> {
        let Some((namespace, name)) = pass.key().split_once('/') else {
            let family = self.family.clone();
            let wake = move |change| {
                if let Change::<DynamicObject>::Applied(object) = change {
                    let key = format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any());
                    family.wake(&key, &Cause::new("it changed"));
                }
            };
            let feed = pass.scope().feed(wake).await?;
            let all = Api::all_with(self.client.clone(), &self.resource);
            let started = feed.watch(all, watcher::Config::default(), |change| change);
            *watch = Some((feed, started));
            return Ok(Next::Idle);
        };
        let api = match namespace {
            "" => Api::<DynamicObject>::all_with(self.client.clone(), &self.resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &self.resource),
        };
        let Some(object) = api.get_opt(name).await? else { return Ok(Next::Stop) };
        let (status, next) = match &*self.resource.kind {
            "APIService" if object.data["spec"]["service"].is_null() => (None, Next::Stop),
            "APIService" => {
                (api_services::status(&self.client, &object).await?, Next::After(api_services::AGAIN_IN))
            }
            kind => (status(kind, &object), Next::Stop),
        };
        if let Some(status) = status {
            let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status});
            api.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        }
        Ok(next)
    }
}

/// The status that a workload should be given, unless it has it.
fn status(kind: &str, object: &DynamicObject) -> Option<Value> {
    let (spec, present) = (&object.data["spec"], &object.data["status"]);
    let pod = &spec["template"]["spec"];
    let containers =
        ["containers", "initContainers"].into_iter().filter_map(|list| pod[list].as_array()).flatten();
    let broken = containers
        .filter_map(|container| container["image"].as_str()?.split('@').next())
        .any(|image| image.ends_with(":broken"));
    if kind == "Job" {
        let runs = !broken && spec["suspend"] != true && present["conditions"].is_null();
        return runs.then(completed);
    }
    let generation = object.metadata.generation;
    if present["observedGeneration"] == json!(generation) {
        return None;
    }
    let all = spec["replicas"].as_i64().unwrap_or(1);
    let ready = if broken { 0 } else { all };
    let mut status = match kind {
        "DaemonSet" => json!({
            "desiredNumberScheduled": all, "currentNumberScheduled": all, "updatedNumberScheduled": all,
            "numberReady": ready, "numberAvailable": ready,
        }),
        _ => {
            json!({"replicas": all, "updatedReplicas": all, "readyReplicas": ready, "availableReplicas": ready})
        }
    };
    if kind == "Deployment" {
        status["conditions"] =
            json!([{"type": "Available", "status": if broken { "False" } else { "True" }}]);
    }
    status["observedGeneration"] = json!(generation);
    Some(status)
}

fn completed() -> Value {
    let now = json!(sower_proto::Time(jiff::Timestamp::now()));
    // A Job expires from the time of its condition.
    let condition = |type_| json!({"type": type_, "status": "True", "lastTransitionTime": now});
    let conditions = ["SuccessCriteriaMet", "Complete"].map(condition);
    json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions})
}
