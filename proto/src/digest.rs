//! Content digests. They are stored on hubs and seeds, so the method must never change.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// The first 128 bits, in hex, of the SHA-256 of `value` as compact JSON with sorted keys.
///
/// # Panics
/// If `value` has no JSON form, such as a map whose keys are not strings.
pub fn digest(value: &impl Serialize) -> String {
    let mut json = serde_json::to_value(value).expect("only JSON data is digested");
    // Any crate in the build can switch serde_json to insertion order.
    json.sort_all_objects();
    hex::encode(&Sha256::digest(json.to_string())[..16])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_digest_is_that_of_sorted_compact_json() {
        // printf '{"a":[true],"b":1}' | sha256sum
        assert_eq!(
            super::digest(&serde_json::json!({"b": 1, "a": [true]})),
            "708747538ba81fd60b5aac8c646370de"
        );
    }
}
