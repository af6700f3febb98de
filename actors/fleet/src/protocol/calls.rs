//! Turns a list of calls into a trait, and into the messages that carry it over a connection.

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use sower_deliver::Failure;
use sower_proto::stalled;

/// An answer on its way.
pub(crate) type Reply = Result<Value, Failure>;

/// The far end of a connection. Whatever is one for a trait's messages has that trait.
#[async_trait]
pub(crate) trait Remote<Call>: Send + Sync {
    /// Whether an answer must be understood [in full](decode).
    const IS_STRICT: bool;

    async fn call(&self, call: Call) -> Reply;
}

macro_rules! declare {
    ($(#[$about:meta])* trait $Api:ident, enum $Call:ident {
        $($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*
    }) => {
        $(#[$about])*
        #[async_trait]
        pub(crate) trait $Api: Send + Sync {
            $($(#[$doc])* async fn $name(&self, $($argument: $type),*) -> Result<$answer, Failure>;)*
        }

        #[derive(Serialize, Deserialize)]
        #[allow(non_camel_case_types, reason = "each is named as its method")]
        pub(crate) enum $Call {
            $($name { $($argument: $type),* },)*
        }

        impl $Call {
            pub(crate) async fn answer(self, api: &dyn $Api) -> Reply {
                match self {
                    $(Self::$name { $($argument),* } => api.$name($($argument),*).await.map(encode),)*
                }
            }
        }

        #[async_trait]
        impl<T: Remote<$Call>> $Api for T {
            $(async fn $name(&self, $($argument: $type),*) -> Result<$answer, Failure> {
                decode(&self.call($Call::$name { $($argument),* }).await?, T::IS_STRICT)
            })*
        }
    };
}
pub(super) use declare;

pub(crate) fn encode(message: impl Serialize) -> Value {
    serde_json::to_value(message).unwrap_or_default()
}

/// An agent `is_strict`: if it dropped a field of a newer hub's release, it would deliver something else than was asked for.
pub(crate) fn decode<T: Serialize + DeserializeOwned>(
    message: &Value,
    is_strict: bool,
) -> Result<T, Failure> {
    // The parser's words may quote a Secret's value.
    let read =
        T::deserialize(message).ok().filter(|read| !is_strict || has_all(&encode(read), message, false));
    read.ok_or_else(|| {
        Failure(stalled!(
            AgentMismatch,
            "the hub and the agent do not understand each other; run the same version of both"
        ))
    })
}

/// Only what says what to deliver `counts`. Any other new field must not keep an old agent from its upgrade.
fn has_all(read: &Value, sent: &Value, counts: bool) -> bool {
    match sent {
        Value::Object(fields) => fields.iter().all(|(key, field)| {
            has_all(&read[key], field, counts || ["spec", "release", "revision"].contains(&&**key))
        }),
        Value::Array(items) => {
            items.iter().enumerate().all(|(place, item)| has_all(&read[place], item, counts))
        }
        _ => !counts || sent.is_null() || !read.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use sower_proto::Release;

    use super::*;

    #[test]
    fn an_agent_refuses_a_release_with_a_field_that_it_does_not_know() {
        type Message = std::collections::BTreeMap<String, Release>;
        let known = json!({"package": "a", "revision": "a-1", "values": {"any": [null, {"key": 1}]}});
        assert_eq!(
            decode::<Message>(&json!({"release": known}), true).map(encode).unwrap()["release"]["values"],
            known["values"]
        );
        let newer = json!({"package": "a", "revision": "a-1", "secrets": [{"entry": 0, "snapshot": "s", "new": true}]});
        for (key, is_strict, is_read) in
            [("release", true, false), ("release", false, true), ("status", true, true)]
        {
            assert_eq!(
                decode::<Message>(&json!({key: newer}), is_strict).is_ok(),
                is_read,
                "{key} {is_strict}"
            );
        }
    }
}
