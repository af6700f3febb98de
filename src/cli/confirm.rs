//! `sower confirm`.

use kube::Api;
use serde_json::json;
use sower_proto::names::CONFIRMED_ANNOTATION;

use super::{
    HubArgs, hub,
    output::{self, Report},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The Seed's name
    #[arg(long, value_name = "NAME", value_parser = super::parse_name)]
    seed: String,
    #[command(flatten)]
    format: Report,
}

pub(super) async fn run(Args { seed: name, format }: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let seeds = Api::all(hub.connect().await?);
    let seed = hub::seed(&seeds, name).await?;
    let stranger = seed.status.as_ref().and_then(|status| status.found_cluster_id.as_deref());
    // The ID ties the confirmation to what was reported, so that it cannot release anything later.
    let (id, said) = match (stranger, seed.detached()) {
        (Some(id), _) => {
            (Some(id), format!("now stands for the cluster {id}; the one before is left as it is"))
        }
        (None, Some(id)) => (Some(id), "is attached again".to_owned()),
        (None, None) => (None, "has nothing to confirm".to_owned()),
    };
    if let Some(id) = id {
        hub::annotate(&seeds, &seed, CONFIRMED_ANNOTATION, id).await?;
    }
    output::print(&format.either(&format!("Seed {name} {said}"), &json!({"seed": name, "confirmed": id})))
}
