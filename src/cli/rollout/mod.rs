//! `sower rollout`. It steers by annotations, and never writes a spec.

mod advice;
mod order;
mod pause;
mod progress;
mod undo;

use kube::Api;
use serde_json::json;
use sower_proto::{Action, Package, Rollout};

pub(super) use self::undo::find;
use super::{
    HubArgs, complete, hub, orders,
    output::{self, Report},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List all rollouts, or show the waves of one; on a terminal, follow those to the end
    #[command(
        after_help = "Examples:\n  sower rollout status\n  sower rollout status ingress\n  sower rollout status ingress --wait --timeout 1h"
    )]
    Status(progress::Args),
    /// Give no seed another release, and roll none back
    #[command(
        after_help = "Examples:\n  sower rollout pause ingress\n  sower rollout pause --all --reason outage"
    )]
    Pause(pause::Args),
    /// Go on after a pause, or after a failure under `onFailure: Pause`
    #[command(after_help = "Examples:\n  sower rollout resume ingress --retry\n  sower rollout resume --all")]
    Resume {
        #[command(flatten)]
        args: pause::Args,
        /// Also try a release again that was rolled back
        #[arg(long, conflicts_with = "all")]
        retry: bool,
    },
    /// Pass the present wave: its soak, its manual step, or whatever else it waits for
    #[command(after_help = "Example:\n  sower rollout promote ingress")]
    Promote(Target),
    /// Go back to the release before, or to any in the history, and reject what is asked for
    #[command(
        after_help = "Examples:\n  sower rollout undo ingress\n  sower rollout undo ingress --to 4.11.3 --dry-run"
    )]
    Undo(undo::Args),
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The Package's name
    #[arg(value_parser = super::parse_name, add = complete::packages())]
    package: String,
    #[command(flatten)]
    reason: orders::Reason,
    #[command(flatten)]
    format: Report,
}

fn rollout(package: &Package) -> Option<&Rollout> {
    package.status.as_ref()?.gate.rollout.as_ref()
}

pub(super) async fn run(command: &Command, hub: &HubArgs) -> anyhow::Result<()> {
    match command {
        Command::Status(args) => progress::run(args, hub).await,
        Command::Pause(args) => pause::pause(args, &hub.connect().await?).await,
        Command::Resume { args, retry } => pause::resume(args, *retry, &hub.connect().await?).await,
        Command::Undo(args) => undo::run(args, hub).await,
        Command::Promote(Target { package: name, reason, format }) => {
            let client = hub.connect().await?;
            let package = hub::package(&Api::all(client.clone()), name).await?;
            let (mut record, promotion) =
                (reason.order(&client, "promote").await, order::for_rollout(&package, Action::Promote)?);
            record.detail = format!("past wave {}", promotion.passed + 1);
            order::give(&client, name, promotion, &record).await?;
            say(format, name, "promote", &format!("goes on {}", record.detail))
        }
    }
}

fn say(format: &Report, package: &str, action: &str, said: &str) -> anyhow::Result<()> {
    let message = format!("The rollout of Package {package} {said}");
    output::print(
        &format.either(&message, &json!({"package": package, "action": action, "message": message})),
    )
}
