//! Asking the running replicas something, with nothing but the hub's API.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, PostParams},
    runtime::wait::await_condition,
};
use sower_deliver::{chunks, explain};
use sower_proto::{
    Inquiry, InquirySpec, ObjectMeta, PreviewInquiry, ReplicaAnswer, Reported, condition::Verdict,
};

pub(crate) struct Answers {
    pub(crate) replicas: Vec<ReplicaAnswer>,
    /// Ready if every replica has answered.
    pub(crate) verdict: Verdict,
    pub(crate) preview: Option<String>,
}

pub(crate) async fn ask(
    hub: Client,
    namespace: &str,
    spec: InquirySpec,
    timeout: Duration,
) -> anyhow::Result<Answers> {
    let mut inquiry = Inquiry::new("", spec);
    (inquiry.metadata.name, inquiry.metadata.generate_name) = (None, Some("cli-".to_owned()));
    inquire(hub, namespace, inquiry, &[], timeout).await
}

/// Has the agent of `seed` run the packed `trial`.
pub(crate) async fn preview(
    hub: Client,
    namespace: &str,
    seed: &str,
    trial: &[u8],
    timeout: Duration,
) -> anyhow::Result<Answers> {
    let number = sower_deliver::random_hex(8)?;
    let spec =
        InquirySpec { preview: Some(PreviewInquiry { trial: chunks::of(trial) }), ..InquirySpec::default() };
    inquire(hub, namespace, Inquiry::new(&format!("cli-{number}.{seed}"), spec), trial, timeout).await
}

/// `attached` goes into Secrets that the Inquiry owns.
async fn inquire(
    hub: Client,
    namespace: &str,
    mut inquiry: Inquiry,
    attached: &[u8],
    timeout: Duration,
) -> anyhow::Result<Answers> {
    let inquiries = Api::<Inquiry>::namespaced(hub.clone(), namespace);
    inquiry
        .annotations_mut()
        .extend(std::env::var("TRACEPARENT").map(|value| ("traceparent".to_owned(), value)));
    let created = match inquiries.create(&PostParams::default(), &inquiry).await {
        Ok(created) => created,
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!(
                "sower has not run in the namespace {namespace} of this hub; check --namespace and --context"
            )
        }
        Err(error) => bail!("cannot create an Inquiry in {namespace}: {}", explain(&error)),
    };
    let (name, owner_references) = (created.name_any(), Some(created.owner_ref(&()).into_iter().collect()));
    let secrets = Api::namespaced(hub, namespace);
    let written =
        chunks::write(&secrets, &name, &ObjectMeta { owner_references, ..ObjectMeta::default() }, attached)
            .await;
    let is_answered = |inquiry: Option<&Inquiry>| inquiry.is_none_or(|it| it.verdict().is_some());
    let answered = tokio::time::timeout(
        if written.is_ok() { timeout } else { Duration::ZERO },
        await_condition(inquiries.clone(), &name, is_answered),
    )
    .await;
    // sower deletes it otherwise.
    let _ = inquiries.delete(&name, &DeleteParams::default()).await;
    // The garbage collector deletes them otherwise.
    for chunk in chunks::of(attached).names(&name) {
        let _ = secrets.delete(&chunk, &DeleteParams::default()).await;
    }
    written.map_err(|why| anyhow!("{why}"))?;
    let late = format!(
        "no replica has answered within {}; check that a `sower run` without --worker-name is running",
        humantime::format_duration(timeout)
    );
    let answered =
        answered.map_err(|_| anyhow!(late))?.with_context(|| format!("cannot watch Inquiry {name}"))?;
    let (verdict, status) = answered
        .and_then(|inquiry| inquiry.verdict().zip(inquiry.status))
        .context("the Inquiry was deleted")?;
    Ok(Answers { replicas: status.replicas, verdict, preview: status.preview })
}
