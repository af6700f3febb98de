//! Tells `sower seed add --agent` where the listener is, by a Secret on the hub.

use anyhow::anyhow;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use sower_deliver::explain;
use sower_proto::{ObjectMeta, agent::Address, names::MANAGER};

use crate::hub::Hub;

/// Writes only if it differs.
pub(super) async fn publish(hub: &Hub, worker: &str, address: &Address) -> anyhow::Result<()> {
    let (secrets, name) =
        (Api::<Secret>::namespaced(hub.client.clone(), &hub.namespace), Address::secret_name(worker));
    let failed = |error| anyhow!("cannot keep Secret {name}: {}", explain(&error));
    let data = Some([(Address::KEY.to_owned(), ByteString(json!(address).to_string().into()))].into());
    if secrets.get_opt(&name).await.map_err(failed)?.is_none_or(|live| live.data != data) {
        let secret = Secret {
            metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
            data,
            ..Secret::default()
        };
        secrets
            .patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(secret))
            .await
            .map_err(failed)?;
    }
    Ok(())
}
