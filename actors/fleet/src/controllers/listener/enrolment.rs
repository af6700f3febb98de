//! Which agent belongs to a Seed. The hub knows it by its key, so neither a certificate that has run out nor a new
//! authority locks it out.

use anyhow::anyhow;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::Patch};
use serde_json::json;
use sower_deliver::explain;
use sower_proto::agent::{EXPIRES, KEY, PROOF, TOKEN, hash, secret_name};

use crate::hub::{Hub, by_sower};

/// What an agent has shown.
pub(super) struct Shown<'a> {
    /// The hash of the key that it holds.
    pub(super) key: String,
    pub(super) token: Option<&'a str>,
    /// Whether the listener's authority has ever certified that key for this Seed.
    pub(super) was_certified: bool,
}

pub(super) struct Enrolled {
    /// By this the agent knows the hub.
    pub(super) proof: String,
    /// That of the Secret.
    pub(super) version: Option<String>,
}

#[derive(Debug, PartialEq)]
enum Standing {
    Known,
    Joins,
    Stranger,
}

fn field<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}

fn standing(secret: &Secret, shown: &Shown<'_>, now: Timestamp) -> Standing {
    let has_token = shown.token.is_some_and(|token| field(secret, TOKEN) == Some(&hash(token.as_bytes())));
    let is_fresh =
        field(secret, EXPIRES).and_then(|it| it.parse::<Timestamp>().ok()).is_some_and(|end| now < end);
    // A hub that was restored from before the agent joined has the token again, and no key.
    let has_joined_before = shown.was_certified && field(secret, KEY).is_none();
    match field(secret, KEY) {
        _ if has_token && (is_fresh || has_joined_before) => Standing::Joins,
        Some(key) if key == shown.key => Standing::Known,
        _ => Standing::Stranger,
    }
}

/// Uses up the token of an agent that joins. Gives `None` for a stranger.
pub(super) async fn enrol(hub: &Hub, seed: &str, shown: &Shown<'_>) -> anyhow::Result<Option<Enrolled>> {
    let (secrets, name) = (Api::<Secret>::namespaced(hub.client.clone(), &hub.namespace), secret_name(seed));
    let failed = |error| anyhow!("cannot use Secret {name}: {}", explain(&error));
    // Without it in the cache, a stranger costs the hub no read.
    if hub.cache.secret(&name).is_none() {
        return Ok(None);
    }
    let Some(secret) = secrets.get_opt(&name).await.map_err(failed)? else { return Ok(None) };
    let secret = match standing(&secret, shown, Timestamp::now()) {
        Standing::Stranger => return Ok(None),
        Standing::Known => secret,
        Standing::Joins => {
            // The version lets only one of two use the token.
            let patch = json!({
                "metadata": {"resourceVersion": secret.metadata.resource_version},
                "data": {TOKEN: null, EXPIRES: null},
                "stringData": {KEY: shown.key, PROOF: sower_deliver::random_hex(32)?},
            });
            let joined = secrets.patch(&name, &by_sower(), &Patch::Merge(patch)).await.map_err(failed)?;
            tracing::info!(seed, "an agent has joined");
            joined
        }
    };
    let proof = field(&secret, PROOF).ok_or_else(|| anyhow!("Secret {name} lacks {PROOF}"))?.to_owned();
    Ok(Some(Enrolled { proof, version: secret.metadata.resource_version }))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::{Standing::*, *};

    #[test]
    fn a_token_serves_until_it_expires_and_after_that_only_the_agent_that_a_restore_has_forgotten() {
        let (token, now) = (hash(b"right"), "2026-01-02T00:00:00Z".parse().unwrap());
        let [fresh, old] =
            ["2026-01-03T00:00:00Z", "2026-01-01T00:00:00Z"].map(|end| [(TOKEN, &*token), (EXPIRES, end)]);
        for (stored, pinned, given, was_certified, expected) in [
            (&fresh[..], None, Some("right"), false, Joins),
            (&fresh, Some("other"), Some("right"), false, Joins),
            (&fresh, None, Some("wrong"), true, Stranger),
            (&fresh, None, None, true, Stranger),
            (&old, None, Some("right"), false, Stranger),
            (&old, None, Some("right"), true, Joins),
            (&old, Some("other"), Some("right"), true, Stranger),
            (&[], Some("own"), None, false, Known),
            (&[], Some("other"), Some("right"), true, Stranger),
            (&[], None, None, true, Stranger),
        ] {
            let data = stored.iter().copied().chain(pinned.map(|key| (KEY, key)));
            let data = Some(data.map(|(key, value)| (key.to_owned(), ByteString(value.into()))).collect());
            let shown = Shown { key: "own".into(), token: given, was_certified };
            assert_eq!(
                standing(&Secret { data, ..Secret::default() }, &shown, now),
                expected,
                "{stored:?} {pinned:?} {given:?}"
            );
        }
    }
}
