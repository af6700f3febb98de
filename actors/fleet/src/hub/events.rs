//! Kubernetes events. They mark changes only, so a fleet at rest has none.

use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, api::PostParams};
use sower_deliver::explain;
use sower_proto::{ObjectMeta, Reported, condition::Verdict};

use super::Hub;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Severity {
    Normal,
    Warning,
}

impl Hub {
    /// Logs `news` and records it as an event.
    pub(crate) async fn announce<K: Reported>(&self, about: &ObjectMeta, severity: Severity, news: &Verdict) {
        let (kind, name) = (K::kind(&()), about.name.as_deref().unwrap_or_default());
        match severity {
            Severity::Normal => tracing::info!(%kind, name, reason = news.reason, "{}", news.message),
            Severity::Warning => tracing::warn!(%kind, name, reason = news.reason, "{}", news.message),
        }
        record_event::<K>(&self.client, about, severity, news).await;
    }
}

/// Records an event on any cluster. kube's recorder would fold it into an earlier one with the same
/// reason, and keep that one's message.
pub(crate) async fn record_event<K: Reported>(
    cluster: &Client,
    about: &ObjectMeta,
    severity: Severity,
    news: &Verdict,
) {
    let (kind, name) = (K::kind(&()), about.name.as_deref().unwrap_or_default());
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{name}-")), ..ObjectMeta::default() },
        event_time: Some(MicroTime(Timestamp::now())),
        type_: Some(format!("{severity:?}")),
        action: Some("Reconcile".to_owned()),
        reason: Some(news.reason.clone()),
        note: Some(news.message.clone()),
        regarding: Some(ObjectReference {
            api_version: Some(K::api_version(&()).into_owned()),
            kind: Some(kind.into_owned()),
            name: about.name.clone(),
            uid: about.uid.clone(),
            ..ObjectReference::default()
        }),
        reporting_controller: Some("sower.dev/sower".to_owned()),
        reporting_instance: Some("sower".to_owned()),
        ..Event::default()
    };
    // Kubernetes keeps the events of cluster-scoped objects in `default`.
    let events = Api::<Event>::namespaced(cluster.clone(), "default");
    if let Err(error) = events.create(&PostParams::default(), &event).await {
        tracing::warn!("cannot record an event: {}", explain(&error));
    }
}
