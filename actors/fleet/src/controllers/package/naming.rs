//! The names of snapshots. Installations have them, so they are keyed: no guess at a password can be checked there.

use anyhow::anyhow;
use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::Api;
use sha2::Sha256;
use sower_deliver::{already_exists, explain};
use sower_proto::ObjectMeta;

use crate::hub::posted_by_sower;

const FIELD: &str = "key";

/// What one hub names its snapshots with.
pub struct SnapshotKey(Vec<u8>);

impl SnapshotKey {
    /// The Secret in sower's namespace that holds it.
    pub const SECRET: &str = "sower-snapshot-key";

    /// That of `secret`, or without one a new key.
    pub fn of(secret: Option<&Secret>) -> anyhow::Result<Self> {
        let Some(secret) = secret else {
            let mut key = vec![0; 32];
            return getrandom::fill(&mut key)
                .map(|()| Self(key))
                .map_err(|error| anyhow!("cannot make a key: {error}"));
        };
        let key = secret.data.as_ref().and_then(|data| data.get(FIELD)).filter(|it| !it.0.is_empty());
        key.map(|bytes| Self(bytes.0.clone()))
            .ok_or_else(|| anyhow!("Secret {} has no {FIELD}; delete it", Self::SECRET))
    }

    /// The hub's, which is made at first use.
    pub(super) async fn keep(secrets: &Api<Secret>) -> anyhow::Result<Self> {
        let failed = |error| anyhow!("cannot keep Secret {}: {}", Self::SECRET, explain(&error));
        let found = secrets.get_opt(Self::SECRET).await.map_err(failed)?;
        let key = Self::of(found.as_ref())?;
        if found.is_some() {
            return Ok(key);
        }
        let secret = Secret {
            metadata: ObjectMeta { name: Some(Self::SECRET.to_owned()), ..ObjectMeta::default() },
            type_: Some("sower.dev/key".to_owned()),
            immutable: Some(true),
            data: Some([(FIELD.to_owned(), ByteString(key.0))].into()),
            ..Secret::default()
        };
        let made = match secrets.create(&posted_by_sower(), &secret).await {
            // Another Package was first.
            Err(error) if already_exists(&error) => secrets.get(Self::SECRET).await,
            made => made,
        };
        Self::of(Some(&made.map_err(failed)?))
    }

    /// The keyed form of `digest`.
    pub(super) fn sign(&self, digest: &str) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        hex::encode(&mac.chain_update(digest).finalize().into_bytes()[..16])
    }
}
