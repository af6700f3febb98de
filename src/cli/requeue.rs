//! `sower requeue`.

use anyhow::Context;
use kube::Api;
use serde_json::json;
use sower_proto::{InquirySpec, Package, RequeueInquiry};

use super::{
    HubArgs, inquire,
    output::{self, Report},
    repository,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower requeue eu-1\n  sower requeue --all\n  sower requeue --repository platform"
)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["seed", "all", "repository", "package"]))]
pub(super) struct Args {
    /// The Seed to wake
    #[arg(value_parser = super::parse_name)]
    seed: Option<String>,
    /// Wake every seed, and have every Repository look for a new commit
    #[arg(long)]
    all: bool,
    /// Have this Repository look for a new commit, and wait until its Packages have taken that
    #[arg(long, value_name = "NAME", value_parser = super::parse_name)]
    repository: Option<String>,
    /// Have this Package look for a new version in its range
    #[arg(long, value_name = "NAME", value_parser = super::parse_name)]
    package: Option<String>,
    #[command(flatten)]
    inquiry: inquire::Args,
    #[command(flatten)]
    report: Report,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    if let Some(name) = &args.repository {
        let found = repository::poll(hub.reach("hub").await?.1, name, args.inquiry.timeout).await?;
        // Otherwise a `sower status --wait` after this could find the fleet ready at the commit before.
        let requeue = Some(RequeueInquiry { seed: None, repository: Some(name.clone()) });
        let followed = args.inquiry.ask(hub, InquirySpec { requeue, ..InquirySpec::default() }).await;
        followed
            .with_context(|| format!("cannot tell that the Packages have followed Repository {name}"))?
            .check()?;
        return output::print(&args.report.either(&repository::says(&found), &json!(found.status)));
    }
    if let Some(name) = &args.package {
        let at = repository::request_poll(&Api::<Package>::all(hub.reach("hub").await?.1), name).await?;
        return output::print(
            &args.report.either(&format!("Package {name} is asked to look"), &json!({"requestedAt": at})),
        );
    }
    let requeue = Some(RequeueInquiry { seed: args.seed.clone(), repository: None });
    let answers = args.inquiry.ask(hub, InquirySpec { requeue, ..InquirySpec::default() }).await?;
    let lines = answers.replicas.iter().filter_map(|replica| {
        let what = match (&args.seed, replica.woken?) {
            (Some(seed), _) => format!("Seed {seed}"),
            (None, 1) => "1 seed".to_owned(),
            (None, count) => format!("{count} seeds"),
        };
        Some(output::plain(&format!("Replica {} has woken {what}", replica.name)))
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    if !text.is_empty() || args.report.is_json() {
        output::print(&args.report.either(&text, &json!({"replicas": answers.replicas})))?;
    }
    answers.check()
}
