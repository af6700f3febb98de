//! Confirms the removals that the gate holds.

use futures::{StreamExt, TryStreamExt};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use sower_plan::gate::needs_approval;
use sower_proto::{Approval, Installation, MetaExt, names};

use super::hub;

/// Confirms those of `package`, on `seed`, or both. Gives what to say of them, as text and as JSON.
pub(super) async fn confirm(
    client: &Client,
    package: Option<&str>,
    seed: Option<&str>,
    dry_run: bool,
) -> anyhow::Result<(Vec<String>, Vec<Value>)> {
    let fields = [("spec.release.package", package), ("spec.seedName", seed)];
    let fields: Vec<_> =
        fields.iter().filter_map(|(field, value)| Some(format!("{field}={}", (*value)?))).collect();
    let all = hub::list::<Installation>(client, &fields.join(",")).await?;
    if all.is_empty() {
        if let Some(name) = package {
            hub::package(&Api::all(client.clone()), name).await?;
        }
        if let Some(name) = seed {
            hub::seed(&Api::all(client.clone()), name).await?;
        }
    }
    let waits = |installation: &Installation| {
        needs_approval(&installation.spec) || installation.spec.removal == Some(Approval::Held)
    };
    let unwanted =
        all.iter().filter(|installation| waits(installation) && !installation.metadata.is_deleting());
    let (held, early): (Vec<_>, Vec<_>) =
        unwanted.partition(|installation| installation.spec.removal == Some(Approval::Held));

    // The generation ties each confirmation to what was listed, so that it cannot release anything later.
    let api = &Api::all(client.clone());
    let writes = held.iter().filter(|_| !dry_run).map(async |it| {
        hub::annotate(
            api,
            *it,
            names::REMOVE_ANNOTATION,
            &*it.metadata.generation.unwrap_or_default().to_string(),
        )
        .await
    });
    futures::stream::iter(writes).buffered(16).try_collect::<()>().await?;

    let fate = if dry_run { "would be uninstalled" } else { "is uninstalled" };
    let line = |installation: &&Installation| {
        let after = installation
            .spec
            .moved_to
            .as_ref()
            .map(|place| format!(", once {place} is ready there"))
            .unwrap_or_default();
        format!("{} {fate} from Seed {}{after}", installation.spec.place(), installation.spec.seed_name)
    };
    let later = (package.is_some() && !early.is_empty())
        .then(|| format!("Not confirmed, as their grace period is not over: {}", early.len()));
    let report = |installation: &&Installation| json!({"installation": installation.name_any(), "seedName": installation.spec.seed_name, "namespace": installation.spec.namespace, "name": installation.spec.name});
    Ok((held.iter().map(line).chain(later).collect(), held.iter().map(report).collect()))
}
