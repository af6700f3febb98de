//! Asking the running replicas something, with nothing but the hub's API.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
    runtime::wait::await_condition,
};
use sower_deliver::explain;
use sower_proto::{
    Inquiry, InquirySpec, ReplicaAnswer, Reported,
    condition::{Phase, Verdict},
};

use super::HubArgs;

#[derive(clap::Args)]
#[group(id = "inquiry")]
pub(super) struct Args {
    /// How long to wait for the answer
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub(super) struct Answers {
    pub(super) replicas: Vec<ReplicaAnswer>,
    verdict: Verdict,
}

impl Answers {
    /// An error unless every replica has answered.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        if self.verdict.phase != Phase::Ready {
            bail!("{}", super::output::plain(&self.verdict.message));
        }
        Ok(())
    }
}

impl Args {
    pub(super) async fn ask(&self, hub: &HubArgs, spec: InquirySpec) -> anyhow::Result<Answers> {
        let (namespace, mut inquiry) = (hub.namespace(), Inquiry::new("", spec));
        let inquiries = Api::<Inquiry>::namespaced(hub.connect().await?, namespace);
        (inquiry.metadata.name, inquiry.metadata.generate_name) = (None, Some("cli-".to_owned()));
        inquiry
            .annotations_mut()
            .extend(std::env::var("TRACEPARENT").map(|it| ("traceparent".to_owned(), it)));
        let name = match inquiries.create(&PostParams::default(), &inquiry).await {
            Ok(created) => created.name_any(),
            Err(kube::Error::Api(status)) if status.code == 404 => {
                bail!(
                    "sower has not run in the namespace {namespace} of this hub; check --namespace and --context"
                )
            }
            Err(error) => bail!("cannot create an Inquiry in {namespace}: {}", explain(&error)),
        };
        let is_answered = |it: Option<&Inquiry>| it.is_none_or(|it| it.verdict().is_some());
        let answered =
            tokio::time::timeout(self.timeout, await_condition(inquiries.clone(), &name, is_answered)).await;
        // sower deletes it otherwise.
        let _ = inquiries.delete(&name, &DeleteParams::default()).await;
        let late = format!(
            "no replica has answered within {}; check that a `sower run` without --worker-name is running",
            humantime::format_duration(self.timeout)
        );
        let answered =
            answered.map_err(|_| anyhow!(late))?.with_context(|| format!("cannot watch Inquiry {name}"))?;
        let (verdict, status) =
            answered.and_then(|it| it.verdict().zip(it.status)).context("the Inquiry was deleted")?;
        Ok(Answers { replicas: status.replicas, verdict })
    }
}
