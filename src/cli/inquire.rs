//! What the commands that ask the replicas have in common.

use std::time::Duration;

use anyhow::bail;
use sower_proto::{InquirySpec, condition::Phase};

use super::HubArgs;
use crate::inquiry::{self, Answers};

#[derive(clap::Args)]
#[group(id = "inquiry")]
pub(super) struct Args {
    /// How long to wait for the answer
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(super) timeout: Duration,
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
        inquiry::ask(hub.connect().await?, hub.namespace(), spec, self.timeout).await
    }
}
