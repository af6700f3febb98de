//! `sower rollout pause` and `resume`.

use anyhow::anyhow;
use futures::{StreamExt, stream};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::json;
use sower_deliver::explain;
use sower_proto::{
    Action, OrderRecord, Package, RolloutState,
    names::{self, PAUSED_ANNOTATION, PAUSED_WITH_ALL_ANNOTATION, is_set},
};

use super::{order, rollout, say};
use crate::cli::{
    complete, hub, orders,
    output::{self, Report, sample},
};

const AT_ONCE: usize = 8;
/// The value of the second annotation on a Package that was paused before the fleet was.
const ALSO: &str = "also";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The Package's name
    #[arg(value_parser = crate::cli::parse_name, required_unless_present = "all", add = complete::packages())]
    package: Option<String>,
    /// The whole fleet, removals too. What was paused on its own stays so
    #[arg(long, conflicts_with = "package")]
    all: bool,
    #[command(flatten)]
    reason: orders::Reason,
    #[command(flatten)]
    format: Report,
}

/// Sets the two annotations of a pause, or takes them off.
async fn set(
    hub: &Client,
    name: &str,
    order: &OrderRecord,
    paused: Option<&str>,
    with_all: Option<&str>,
) -> anyhow::Result<()> {
    let steps = |it: &Package| {
        let both = [(PAUSED_ANNOTATION, paused), (PAUSED_WITH_ALL_ANNOTATION, with_all)];
        Ok(both.into_iter().filter_map(|(key, value)| orders::annotation(&it.metadata, key, value)).collect())
    };
    orders::give(hub, name, order, steps).await.map(drop)
}

pub(super) async fn pause(args: &Args, hub: &Client) -> anyhow::Result<()> {
    let Some(name) = &args.package else { return all(args, true, hub).await };
    let package = hub::package(&Api::all(hub.clone()), name).await?;
    // While the fleet is stopped, its removals must stay held.
    let is_stopped = is_set(&package.metadata, PAUSED_ANNOTATION)
        && names::annotation(&package.metadata, PAUSED_WITH_ALL_ANNOTATION).is_some();
    set(hub, name, &args.reason.order(hub, "pause").await, Some("true"), is_stopped.then_some(ALSO)).await?;
    say(&args.format, name, "pause", "is paused")
}

pub(super) async fn resume(args: &Args, retry: bool, hub: &Client) -> anyhow::Result<()> {
    let Some(name) = &args.package else { return all(args, false, hub).await };
    let package = hub::package(&Api::all(hub.clone()), name).await?;
    let has_failed = rollout(&package).is_some_and(|rollout| rollout.state == RolloutState::Failed);
    let (is_paused, record) =
        (is_set(&package.metadata, PAUSED_ANNOTATION), args.reason.order(hub, "resume").await);
    for (action, is_due, detail) in
        [(Action::Resume, has_failed, "after a failure"), (Action::Retry, retry, "tries what was rejected")]
    {
        if is_due {
            let record = OrderRecord { detail: detail.to_owned(), ..record.clone() };
            order::give(hub, name, order::for_rollout(&package, action)?, &record).await?;
        }
    }
    if is_paused {
        set(hub, name, &record, None, None).await?;
    }
    let said = match rollout(&package).map(|it| it.state) {
        _ if retry => "tries the rejected release again",
        _ if has_failed => "goes on, and leaves the seeds that have failed as they are",
        _ if is_paused => "goes on",
        Some(RolloutState::RolledBack) => {
            "was rolled back, and is not paused; to try that release again, add --retry"
        }
        _ => "is not paused",
    };
    say(&args.format, name, "resume", said)
}

/// Every Package is tried, whichever of them fail.
async fn all(args: &Args, pauses: bool, hub: &Client) -> anyhow::Result<()> {
    let listed = Api::<Package>::all(hub.clone()).list_metadata(&ListParams::default()).await;
    let listed = listed.map_err(|error| anyhow!("cannot list the Packages: {}", explain(&error)))?;
    let (mut own, mut due) = (Vec::new(), Vec::new());
    for package in listed {
        match (
            is_set(&package.metadata, PAUSED_ANNOTATION),
            names::annotation(&package.metadata, PAUSED_WITH_ALL_ANNOTATION),
        ) {
            (true, None | Some(ALSO)) => own.push((
                package.name_any(),
                names::annotation(&package.metadata, PAUSED_WITH_ALL_ANNOTATION).is_some(),
            )),
            (is_paused, _) if is_paused != pauses => due.push(package.name_any()),
            _ => {}
        }
    }
    let action = if pauses { "pause" } else { "resume" };
    let record =
        &OrderRecord { detail: "the whole fleet".to_owned(), ..args.reason.order(hub, action).await };
    let on = pauses.then_some("true");
    let writes = due.iter().map(|name| (name, on, on));
    let of_own =
        own.iter().filter(|it| it.1 != pauses).map(|it| (&it.0, Some("true"), pauses.then_some(ALSO)));
    let each = writes.chain(of_own).map(|(name, paused, with_all)| set(hub, name, record, paused, with_all));
    let results: Vec<_> = stream::iter(each).buffered(AT_ONCE).collect().await;
    let count = results.iter().filter(|it| it.is_err()).count();
    if let Some(first) = results.into_iter().find_map(Result::err) {
        return Err(first.context(format!("{count} of the Packages are as they were")));
    }
    let own: Vec<_> = own.into_iter().map(|it| it.0).collect();
    let mut message = match pauses {
        true => "The fleet is paused: no seed gets another release or loses an add-on, until `sower rollout resume --all`".to_owned(),
        false => "The fleet goes on".to_owned(),
    };
    if !pauses && !own.is_empty() {
        message = format!("{message}, but for what was paused on its own: {}", sample(&own));
    }
    output::print(&args.format.either(
        &message,
        &json!({"action": action, "packages": due, "pausedOnTheirOwn": own, "message": message}),
    ))
}
