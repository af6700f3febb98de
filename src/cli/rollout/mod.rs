//! `sower rollout`. It steers by annotations, and never writes a spec.

mod progress;

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use kube::{Api, ResourceExt, runtime::wait::await_condition};
use serde_json::json;
use sower_proto::{Action, Order, Package, Rollout, RolloutState, digest, names};

use super::{
    HubArgs, hub,
    output::{self, Report, plain},
};

const ANSWER_WITHIN: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the waves; on a terminal, follow them to the end
    #[command(
        after_help = "Examples:\n  sower rollout status ingress\n  sower rollout status ingress --wait --timeout 1h"
    )]
    Status(progress::Args),
    /// Give no seed another release, and roll none back
    #[command(after_help = "Example:\n  sower rollout pause ingress")]
    Pause(Target),
    /// Go on after a pause, or after a failure under `onFailure: Pause`
    #[command(after_help = "Example:\n  sower rollout resume ingress --retry")]
    Resume {
        #[command(flatten)]
        target: Target,
        /// Also try a release again that was rolled back
        #[arg(long)]
        retry: bool,
    },
    /// Pass the present wave: its soak, its manual step, or whatever else it waits for
    #[command(after_help = "Example:\n  sower rollout promote ingress")]
    Promote(Target),
    /// Return the seeds that the present or last rollout has touched, and reject its release
    #[command(after_help = "Example:\n  sower rollout undo ingress")]
    Undo(Target),
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The Package's name
    #[arg(value_parser = super::parse_name)]
    package: String,
    #[command(flatten)]
    format: Report,
}

fn rollout(package: &Package) -> Option<&Rollout> {
    package.status.as_ref()?.gate.rollout.as_ref()
}

pub(super) async fn run(command: &Command, hub: &HubArgs) -> anyhow::Result<()> {
    let api = Api::all(hub.connect().await?);
    let Target { package: name, format } = match command {
        Command::Status(args) => return progress::run(args, api).await,
        Command::Pause(target)
        | Command::Resume { target, .. }
        | Command::Promote(target)
        | Command::Undo(target) => target,
    };
    let package = hub::package(&api, name).await?;
    let (action, said) = match command {
        Command::Status(_) | Command::Pause(_) => {
            hub::annotate(&api, &package, names::PAUSED_ANNOTATION, "true").await?;
            ("pause", "is paused".to_owned())
        }
        Command::Resume { retry, .. } => ("resume", resume(&api, &package, *retry).await?.to_owned()),
        Command::Promote(_) => {
            let wave = order(&api, &package, Action::Promote).await?.passed + 1;
            ("promote", format!("goes on past wave {wave}"))
        }
        Command::Undo(_) => {
            order(&api, &package, Action::Undo).await?;
            ("undo", "is being rolled back, and its release is not tried again".to_owned())
        }
    };
    let message = format!("The rollout of Package {name} {said}");
    output::print(&format.either(&message, &json!({"package": name, "action": action, "message": message})))
}

async fn resume(api: &Api<Package>, package: &Package, retry: bool) -> anyhow::Result<&'static str> {
    let has_failed = rollout(package).is_some_and(|rollout| rollout.state == RolloutState::Failed);
    let is_paused = names::is_set(&package.metadata, names::PAUSED_ANNOTATION);
    for (action, is_due) in [(Action::Resume, has_failed), (Action::Retry, retry)] {
        if is_due {
            order(api, package, action).await?;
        }
    }
    if is_paused {
        hub::annotate(api, package, names::PAUSED_ANNOTATION, None).await?;
    }
    Ok(match rollout(package).map(|it| it.state) {
        _ if retry => "tries the rejected release again",
        _ if has_failed => "goes on, and leaves the seeds that have failed as they are",
        _ if is_paused => "goes on",
        Some(RolloutState::RolledBack) => {
            "was rolled back, and is not paused; to try that release again, add --retry"
        }
        _ => "is not paused",
    })
}

/// Gives the order, and waits for sower to say what came of it.
async fn order(api: &Api<Package>, package: &Package, action: Action) -> anyhow::Result<Order> {
    let name = package.name_any();
    let rollout = rollout(package).with_context(|| match package.spec.policies.rollout {
        Some(_) => format!("Package {name} has had no rollout yet"),
        None => format!("Package {name} has no spec.rollout, so its changes reach all seeds at once; to go back, apply its earlier spec, or narrow its range of versions"),
    })?;
    let order = Order {
        action,
        rollout: rollout.identity(),
        passed: rollout.passed,
        at: Timestamp::now().to_string(),
    };
    let text = serde_json::to_string(&order)?;
    hub::annotate(api, package, names::ORDER_ANNOTATION, &*text).await?;

    let own = digest(&text);
    let receipt = |package: Option<&Package>| {
        package?.status.as_ref()?.gate.last_order.clone().filter(|receipt| receipt.order == own)
    };
    let answered =
        await_condition(api.clone(), &name, |package: Option<&Package>| receipt(package).is_some());
    let Ok(answered) = tokio::time::timeout(ANSWER_WITHIN, answered).await else {
        bail!(
            "sower has not answered within {ANSWER_WITHIN:?}; check that it runs. The order stands unless the rollout changes"
        );
    };
    let answered = answered
        .map_err(|error| anyhow!("the order is given, but Package {name} cannot be watched: {error}"))?;
    match receipt(answered.as_ref()).and_then(|it| it.refused) {
        Some(why) => bail!("nothing was done: {}; see `sower rollout status {name}`", plain(&why)),
        None => Ok(order),
    }
}
