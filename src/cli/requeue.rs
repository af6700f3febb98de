//! `sower requeue`.

use serde_json::json;
use sower_proto::{InquirySpec, RequeueInquiry};

use super::{
    HubArgs, inquire,
    output::{self, Report},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sower requeue eu-1\n  sower requeue --all")]
pub(super) struct Args {
    /// The Seed to wake
    #[arg(required_unless_present = "all", conflicts_with = "all", value_parser = super::parse_name)]
    seed: Option<String>,
    /// Wake every seed
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    inquiry: inquire::Args,
    #[command(flatten)]
    report: Report,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let requeue = Some(RequeueInquiry { seed: args.seed.clone() });
    let answers = args.inquiry.ask(hub, InquirySpec { requeue, tree: None }).await?;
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
