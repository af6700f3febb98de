//! Kubernetes events. They mark changes only, so a fleet at rest has none.

use anyhow::anyhow;
use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ApiResource, PostParams},
};
use serde::Serialize;
use sower_deliver::{already_exists, explain};
use sower_proto::{ObjectMeta, Reason, Reported, condition::Verdict, digest, names};

use super::client::Hub;
use crate::hub::status_update::Severity;

impl Hub {
    /// Logs `verdict` and records it as an event.
    pub(crate) async fn emit_event<K: Reported>(
        &self,
        about: &ObjectMeta,
        severity: Severity,
        verdict: &Verdict,
    ) {
        let kind = &ApiResource::erase::<K>(&());
        log(kind, about, severity, verdict);
        record(&self.client, kind, about, severity, verdict).await;
    }

    /// Records an event, unless the object has one for this `occasion`.
    pub(crate) async fn emit_event_once<K: Reported>(
        &self,
        object: &ObjectMeta,
        occasion: &impl Serialize,
        verdict: &Verdict,
    ) -> anyhow::Result<()> {
        let (about, uid) = (&Reason::of::<K>(object), object.uid.as_deref());
        let name = names::derived(&about.name, &digest(&(uid, occasion)));
        let event = Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            ..event(&K::api_version(&()), about, uid, Severity::Normal, verdict)
        };
        match create(&self.client, about, &event).await {
            Err(error) if already_exists(&error) => Ok(()),
            // The hub will not take it however often it is sent.
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 404 | 422) => Ok(()),
            created => {
                created.map_err(|error| anyhow!("cannot record an event on {about}: {}", explain(&error)))
            }
        }
    }
}

pub(super) fn log(kind: &ApiResource, about: &ObjectMeta, severity: Severity, verdict: &Verdict) {
    let (kind, namespace, name) = (&kind.kind, about.namespace.as_deref(), about.name.as_deref());
    match severity {
        Severity::Normal => {
            tracing::info!(%kind, namespace, name, reason = verdict.reason, "{}", verdict.message);
        }
        Severity::Warning => {
            tracing::warn!(%kind, namespace, name, reason = verdict.reason, "{}", verdict.message);
        }
    }
}

/// Records an event on any cluster. kube's recorder would fold it into an earlier one with the same
/// reason, and keep that one's message.
pub(crate) async fn record(
    cluster: &Client,
    kind: &ApiResource,
    about: &ObjectMeta,
    severity: Severity,
    verdict: &Verdict,
) {
    let id = Reason {
        namespace: about.namespace.clone(),
        ..Reason::new(&kind.kind, about.name.as_deref().unwrap_or_default())
    };
    if let Err(error) =
        create(cluster, &id, &event(&kind.api_version, &id, about.uid.as_deref(), severity, verdict)).await
    {
        tracing::warn!("cannot record an event: {}", explain(&error));
    }
}

async fn create(cluster: &Client, about: &Reason, event: &Event) -> kube::Result<()> {
    // Kubernetes keeps the events of cluster-scoped objects in `default`.
    let events = Api::namespaced(cluster.clone(), about.namespace.as_deref().unwrap_or("default"));
    events.create(&PostParams::default(), event).await.map(drop)
}

fn event(
    api_version: &str,
    about: &Reason,
    uid: Option<&str>,
    severity: Severity,
    verdict: &Verdict,
) -> Event {
    Event {
        metadata: ObjectMeta { generate_name: Some(format!("{}-", about.name)), ..ObjectMeta::default() },
        event_time: Some(MicroTime(Timestamp::now())),
        type_: Some(format!("{severity:?}")),
        action: Some("Reconcile".to_owned()),
        reason: Some(verdict.reason.clone()),
        note: Some(verdict.message.clone()),
        regarding: Some(ObjectReference {
            api_version: Some(api_version.to_owned()),
            kind: Some(about.kind.clone()),
            namespace: about.namespace.clone(),
            name: Some(about.name.clone()),
            uid: uid.map(str::to_owned),
            ..ObjectReference::default()
        }),
        reporting_controller: Some("sower.dev/sower".to_owned()),
        reporting_instance: Some("sower".to_owned()),
        ..Event::default()
    }
}
