//! `sower confirm`.

use std::sync::Arc;

use anyhow::anyhow;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;
use serde_json::json;
use sower_deliver::explain;
use sower_plan::{Consumer, Index, OnDemand};
use sower_proto::{BackupBucket, BackupEntry, Installation, Reason, Seed, Shoot, names};
use sower_runtime::Decoded;

use super::{
    HubArgs, hub,
    output::{self, Report},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The Seed's name. After a move, that is the old one
    #[arg(long, value_name = "NAME", value_parser = super::parse_name)]
    seed: String,
    /// Print what would be confirmed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Report,
}

pub(super) async fn run(Args { seed: name, dry_run, format }: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let client = hub.connect().await?;
    let seeds = Api::all(client.clone());
    let seed = hub::seed(&seeds, name).await?;
    let stranger = seed.status.as_ref().and_then(|status| status.found_cluster_id.as_deref());
    // The ID ties the confirmation to what was reported, so that it cannot release anything later.
    let id = stranger.or(seed.detached());
    let mut lines = Vec::new();
    let mut objects = Vec::new();
    // One thing at a time: whoever accepts a cluster has not agreed to delete anything.
    if let Some(id) = id {
        if !dry_run {
            hub::annotate(&seeds, &seed, names::CONFIRMED_ANNOTATION, id).await?;
        }
        lines.push(match stranger {
            Some(_) => {
                format!("Seed {name} now stands for the cluster {id}; the one before is left as it is")
            }
            None => format!("Seed {name} is attached again"),
        });
    } else {
        for (object, confirmation) in left_behind(&client, &seed, hub.namespace()).await? {
            if !dry_run {
                hub::annotate(&Api::all(client.clone()), &object, names::LEFT_ANNOTATION, &confirmation)
                    .await?;
            }
            let of = object.spec.consumer.as_ref().map(ToString::to_string).unwrap_or_default();
            lines.push(format!(
                "{of} has left Seed {name}; its Installation {} there is removed",
                object.name_any()
            ));
            objects.push(json!({"consumer": object.spec.consumer, "installation": object.name_any()}));
        }
    }
    let dry = if *dry_run { " (dry run)" } else { "" };
    let nothing = lines.is_empty().then(|| format!("Seed {name} has nothing to confirm"));
    let text: Vec<_> = lines.into_iter().map(|line| line + dry).chain(nothing).collect();
    let report = json!({"seed": name, "confirmed": id, "objects": objects, "dryRun": dry_run});
    output::print(&format.either(&text.join("\n"), &report))
}

/// The objects on `seed` whose consumers have left it, each with the value that confirms that.
async fn left_behind(hub: &Client, seed: &Seed, home: &str) -> anyhow::Result<Vec<(Installation, String)>> {
    async fn consumers<K>(hub: &Client, index: &mut Index) -> anyhow::Result<()>
    where
        K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned + Into<Consumer>,
    {
        for consumer in list::<K>(hub, "").await? {
            index.consumers.set(&Reason::of::<K>(consumer.meta()), Some(Ok(Arc::new(consumer.into()))));
        }
        Ok(())
    }
    let mut index = Index::new(home);
    index.seeds.insert(seed.name_any(), Ok(Arc::new(seed.clone())));
    let present = list::<Installation>(hub, &format!("spec.seedName={}", seed.name_any())).await?;
    consumers::<Shoot>(hub, &mut index).await?;
    consumers::<BackupBucket>(hub, &mut index).await?;
    consumers::<BackupEntry>(hub, &mut index).await?;
    Ok(present
        .into_iter()
        .filter_map(|it| OnDemand::confirmation(&it, &index).map(|value| (it, value)))
        .collect())
}

async fn list<K>(hub: &Client, fields: &str) -> anyhow::Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned,
{
    let listed = Api::<Decoded<K>>::all(hub.clone()).list(&ListParams::default().fields(fields)).await;
    let listed = listed.map_err(|error| anyhow!("cannot list {}: {}", K::plural(&()), explain(&error)))?;
    Ok(listed.into_iter().filter_map(|it| it.0.ok()).collect())
}
