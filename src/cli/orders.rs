//! Keeps who gave an order, and why, on the Package or the Seed. The order and its record are one write.

use std::fmt::Debug;

use anyhow::anyhow;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sower_deliver::explain;
use sower_proto::{HISTORY_LIMIT, ObjectMeta, OrderRecord, Package, Seed, names};

use super::output;

const LONGEST_REASON: usize = 500;
/// So often a write is tried again that another has come before.
const ATTEMPTS: usize = 10;

#[derive(clap::Args)]
pub(super) struct Reason {
    /// Why, for `sower history`
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    pub(super) reason: Option<String>,
}

fn parse_reason(text: &str) -> Result<String, String> {
    match text.chars().count() {
        ..=LONGEST_REASON => Ok(output::plain(text.trim())),
        _ => Err(format!("use at most {LONGEST_REASON} characters")),
    }
}

impl Reason {
    /// The record of `action`, given now by whoever the hub takes this command for.
    pub(super) async fn order(&self, hub: &Client, action: &str) -> OrderRecord {
        let review = Api::<SelfSubjectReview>::all(hub.clone())
            .create(&PostParams::default(), &SelfSubjectReview::default())
            .await;
        let user = review.ok().and_then(|it| it.status?.user_info?.username);
        OrderRecord {
            at: Timestamp::now(),
            action: action.to_owned(),
            package: None,
            seed: None,
            detail: String::new(),
            user: user.unwrap_or("unknown".to_owned()),
            reason: self.reason.clone().unwrap_or_default(),
        }
    }
}

/// A kind that takes orders.
pub(super) trait Ordered: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned {
    fn history_limit(&self) -> usize {
        HISTORY_LIMIT
    }
}

impl Ordered for Seed {}

impl Ordered for Package {
    fn history_limit(&self) -> usize {
        self.spec.policies.history_limit()
    }
}

/// The step of a JSON patch that sets an annotation of `object`, or with `None` takes it off.
pub(super) fn annotation(object: &ObjectMeta, key: &str, value: Option<&str>) -> Option<Value> {
    match value {
        Some(value) => Some(json!({"op": "add", "path": path(key), "value": value})),
        None => names::annotation(object, key).map(|_| json!({"op": "remove", "path": path(key)})),
    }
}

fn path(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}

/// Applies the JSON patch that `steps` makes for the object `name`, and adds `order` to its record. Gives the object as
/// it was.
pub(super) async fn give<K: Ordered>(
    hub: &Client,
    name: &str,
    order: &OrderRecord,
    steps: impl Fn(&K) -> anyhow::Result<Vec<Value>>,
) -> anyhow::Result<K> {
    write(hub, name, |all| all.insert(0, order.clone()), steps).await
}

/// Takes an order that was refused out of the record.
pub(super) async fn withdraw(hub: &Client, package: &str, order: &OrderRecord) -> anyhow::Result<()> {
    write::<Package>(hub, package, |all| all.retain(|it| it != order), |_| Ok(Vec::new())).await.map(drop)
}

/// For an order that is given on other objects. It stands, also where this user may not write `name`.
pub(super) async fn note_afterwards<K: Ordered>(hub: &Client, name: &str, order: &OrderRecord) {
    if let Err(why) = give::<K>(hub, name, order, |_| Ok(Vec::new())).await {
        output::note(&output::plain(&format!("note: this is not in the history: {why:#}")));
    }
}

async fn write<K: Ordered>(
    hub: &Client,
    name: &str,
    edit: impl Fn(&mut Vec<OrderRecord>),
    steps: impl Fn(&K) -> anyhow::Result<Vec<Value>>,
) -> anyhow::Result<K> {
    let (api, key) = (Api::<K>::all(hub.clone()), names::ORDERS_ANNOTATION);
    let failed = |error| anyhow!("cannot change {} {name}: {}", K::kind(&()), explain(&error));
    for attempt in 1.. {
        let object = api.get(name).await.map_err(failed)?;
        let (metadata, mut all) = (object.meta(), OrderRecord::of(object.meta()));
        edit(&mut all);
        all.truncate(object.history_limit());
        // A status is written too often to test the object's version.
        let test = |path: &str, value: Value| json!({"op": "test", "path": path, "value": value});
        let mut patch = vec![
            test("/metadata/uid", json!(object.uid())),
            test("/metadata/generation", json!(metadata.generation)),
        ];
        match &metadata.annotations {
            Some(annotations) => patch.push(test(&path(key), json!(annotations.get(key)))),
            None => patch.extend([
                test("/metadata/annotations", Value::Null),
                json!({"op": "add", "path": "/metadata/annotations", "value": {}}),
            ]),
        }
        patch.extend(steps(&object)?.into_iter().chain(annotation(
            metadata,
            key,
            Some(&json!(all).to_string()),
        )));
        let params = PatchParams { field_manager: Some("sower-cli".to_owned()), ..PatchParams::default() };
        match api
            .patch_metadata(name, &params, &Patch::Json::<()>(serde_json::from_value(patch.into())?))
            .await
        {
            Err(kube::Error::Api(status)) if matches!(status.code, 409 | 422) && attempt < ATTEMPTS => {}
            written => return written.map(|_| object).map_err(failed),
        }
    }
    unreachable!("the loop ends by its last attempt")
}
