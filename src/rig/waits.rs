//! Waiting for an object to be in some state.

use kube::api::ListParams;
use serde_json::Value;

use super::{Kube, eventually};

impl Kube {
    /// Waits until the object has `value` at the JSON pointer `at`.
    pub async fn shows(&self, kind: &str, name: &str, at: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(async || {
            let found =
                self.find(kind, name).await.map(|object| object.pointer(at).cloned().unwrap_or_default());
            (found.as_ref() == Some(&value))
                .then_some(())
                .ok_or(format!("{kind} {name} has {found:?} at {at}"))
        })
        .await;
    }

    /// Waits until the ConfigMap `name` has `value` under the key `key`.
    pub async fn holds(&self, name: &str, value: &str) {
        self.shows("ConfigMap", name, "/data/key", value).await;
    }

    /// Waits until there is no such object.
    pub async fn gone(&self, kind: &str, name: &str) {
        eventually(async || self.find(kind, name).await.map_or(Ok(()), Err)).await;
    }

    /// Waits until the condition `type_` is true for the present spec, with `reason`, and gives its message.
    pub async fn condition(&self, kind: &str, name: &str, type_: &str, reason: &str) -> String {
        eventually(async || has(&self.find(kind, name).await.unwrap_or_default(), type_, reason)).await
    }

    /// Waits until it is `Ready`, and gives the message.
    pub async fn ready(&self, kind: &str, name: &str) -> String {
        self.condition(kind, name, "Ready", "").await
    }

    /// Waits until it is `Stalled` for `reason`, and gives the message.
    pub async fn stalled(&self, kind: &str, name: &str, reason: &str) -> String {
        self.condition(kind, name, "Stalled", reason).await
    }

    /// Waits until the object is `Stalled` for `reason`, with a message that has `part`.
    pub async fn says(&self, kind: &str, name: &str, reason: &str, part: &str) -> String {
        eventually(async || {
            let message = has(&self.find(kind, name).await.unwrap_or_default(), "Stalled", reason)?;
            message.contains(part).then(|| message.clone()).ok_or(message)
        })
        .await
    }

    /// Waits until the object is `Reconciling` with a message that has `part`.
    pub async fn waits_for(&self, kind: &str, name: &str, part: &str) {
        eventually(async || {
            let message = has(&self.find(kind, name).await.unwrap_or_default(), "Reconciling", "")?;
            message.contains(part).then_some(()).ok_or(message)
        })
        .await;
    }

    /// Waits for an event about the object with `uid`, and gives its type and message.
    pub async fn event(&self, uid: &Value, reason: &str) -> String {
        let (api, _) = self.api("Event", "*/");
        let about = ListParams::default()
            .fields(&format!("involvedObject.uid={},reason={reason}", uid.as_str().unwrap()));
        let event = eventually(async || api.list(&about).await.unwrap().items.pop().ok_or(reason)).await.data;
        format!("{}: {}", event["type"].as_str().unwrap(), event["message"].as_str().unwrap())
    }

    /// How many events with `reason` the object has.
    pub async fn count_events(&self, kind: &str, name: &str, reason: &str) -> usize {
        let uid = self.uid(kind, name).await;
        let about = format!("involvedObject.uid={},reason={reason}", uid.as_str().unwrap());
        self.api("Event", "*/").0.list(&ListParams::default().fields(&about)).await.unwrap().items.len()
    }
}

/// The message of the condition `type_`, if that is true and current. An empty `reason` matches any.
pub fn has(object: &Value, type_: &str, reason: &str) -> Result<String, String> {
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let current =
        conditions.filter(|condition| condition["observedGeneration"] == object["metadata"]["generation"]);
    let mut holding = current.filter(|condition| condition["type"] == type_ && condition["status"] == "True");
    let found = holding.find(|condition| reason.is_empty() || condition["reason"] == reason);
    let message = found.map(|condition| condition["message"].as_str().unwrap().to_owned());
    message.ok_or_else(|| {
        format!("{} is not {type_} {reason}: {}", object["metadata"]["name"], object["status"])
    })
}
