//! An order to the gate, and its answer.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use kube::{Api, Client, ResourceExt, runtime::wait::await_condition};
use sower_proto::{Action, Order, OrderRecord, Package, digest, names};

use crate::cli::{orders, output::plain};

const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// `action` for the rollout that `package` has now.
pub(super) fn for_rollout(package: &Package, action: Action) -> anyhow::Result<Order> {
    let name = package.name_any();
    let rollout = super::rollout(package).with_context(|| match package.spec.policies.rollout {
        Some(_) => format!("Package {name} has had no rollout yet"),
        None => format!("Package {name} has no spec.rollout, so its changes reach all seeds at once"),
    })?;
    Ok(Order {
        action,
        rollout: rollout.identity(),
        passed: rollout.passed,
        at: Timestamp::now().to_string(),
        by: String::new(),
    })
}

/// Gives `order` to the Package `name`, and waits for sower to say what came of it.
pub(super) async fn give(hub: &Client, name: &str, order: Order, record: &OrderRecord) -> anyhow::Result<()> {
    let by = if record.reason.is_empty() {
        record.user.clone()
    } else {
        format!("{}: {}", record.user, record.reason)
    };
    let text = serde_json::to_string(&Order { by, ..order })?;
    let annotate = |it: &Package| {
        Ok(Vec::from_iter(orders::annotation(&it.metadata, names::ORDER_ANNOTATION, Some(&text))))
    };
    orders::give(hub, name, record, annotate).await?;
    let own = digest(&text);
    let receipt = |package: Option<&Package>| {
        package?.status.as_ref()?.gate.last_order.clone().filter(|it| it.order == own)
    };
    let answered =
        await_condition(Api::all(hub.clone()), name, |package: Option<&Package>| receipt(package).is_some());
    let Ok(answered) = tokio::time::timeout(ANSWER_WITHIN, answered).await else {
        bail!(
            "sower has not answered within {ANSWER_WITHIN:?}; check that it runs. The order stands unless the rollout changes"
        );
    };
    let answered = answered
        .map_err(|error| anyhow!("the order is given, but Package {name} cannot be watched: {error}"))?;
    let Some(why) = receipt(answered.as_ref()).and_then(|it| it.refused) else { return Ok(()) };
    orders::withdraw(hub, name, record).await?;
    Err(refusal(name, &why))
}

pub(super) fn refusal(package: &str, why: &str) -> anyhow::Error {
    anyhow!("nothing was done: {}; see `sower rollout status {package}`", plain(why))
}
