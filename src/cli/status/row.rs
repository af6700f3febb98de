//! One line of `sower status`.

use serde::{Serialize, Serializer};
use serde_json::Value;
use sower_proto::condition::Phase;

#[derive(Serialize)]
pub(crate) struct Row {
    pub(super) name: String,
    #[serde(serialize_with = "by_name")]
    pub(super) state: Phase,
    pub(super) reason: String,
    pub(super) message: String,
    #[serde(flatten)]
    pub(super) details: Value,
}

pub(crate) fn by_name<S: Serializer>(state: &impl std::fmt::Debug, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{state:?}"))
}
