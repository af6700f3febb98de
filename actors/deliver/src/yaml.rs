//! YAML as kubectl reads it, and as helm reads its own files.

pub use sower_proto::yaml::*;

const STACK: usize = 16 << 20;

/// Runs a parser on a stack that holds the deepest YAML that is allowed. A thread's usual one does not.
pub(crate) fn with_room<T>(parse: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK, STACK, parse)
}

/// A file of Helm's own, in which `1.10` is text wherever text is expected.
pub(crate) fn typed<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let budget = serde_saphyr::budget! { max_depth: DEEPEST };
    let (text, options) =
        (text(bytes)?, serde_saphyr::options! { with_snippet: false, emit_comments: false, budget: budget });
    with_room(|| serde_saphyr::from_str_with_options(&text, options)).map_err(|error| error.to_string())
}
