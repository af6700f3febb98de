//! Asking the running replicas something, with nothing but the hub's API.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams},
    runtime::wait::await_condition,
};
use sower_deliver::explain;
use sower_proto::{Inquiry, InquirySpec, ReplicaAnswer, Reported, condition::Verdict};

pub(crate) struct Answers {
    pub(crate) replicas: Vec<ReplicaAnswer>,
    /// Ready if every replica has answered.
    pub(crate) verdict: Verdict,
}

pub(crate) async fn ask(
    hub: Client,
    namespace: &str,
    spec: InquirySpec,
    timeout: Duration,
) -> anyhow::Result<Answers> {
    let (inquiries, mut inquiry) = (Api::<Inquiry>::namespaced(hub, namespace), Inquiry::new("", spec));
    (inquiry.metadata.name, inquiry.metadata.generate_name) = (None, Some("cli-".to_owned()));
    inquiry
        .annotations_mut()
        .extend(std::env::var("TRACEPARENT").map(|value| ("traceparent".to_owned(), value)));
    let name = match inquiries.create(&PostParams::default(), &inquiry).await {
        Ok(created) => created.name_any(),
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!(
                "sower has not run in the namespace {namespace} of this hub; check --namespace and --context"
            )
        }
        Err(error) => bail!("cannot create an Inquiry in {namespace}: {}", explain(&error)),
    };
    let is_answered = |inquiry: Option<&Inquiry>| inquiry.is_none_or(|it| it.verdict().is_some());
    let answered =
        tokio::time::timeout(timeout, await_condition(inquiries.clone(), &name, is_answered)).await;
    // sower deletes it otherwise.
    let _ = inquiries.delete(&name, &DeleteParams::default()).await;
    let late = format!(
        "no replica has answered within {}; check that a `sower run` without --worker-name is running",
        humantime::format_duration(timeout)
    );
    let answered =
        answered.map_err(|_| anyhow!(late))?.with_context(|| format!("cannot watch Inquiry {name}"))?;
    let (verdict, status) = answered
        .and_then(|inquiry| inquiry.verdict().zip(inquiry.status))
        .context("the Inquiry was deleted")?;
    Ok(Answers { replicas: status.replicas, verdict })
}
