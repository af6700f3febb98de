//! Objects as YAML for people and for kubectl.

use serde_json::Value;

/// Each document begins with a marker, so that the output of several commands can be joined.
pub(crate) fn document(object: &Value) -> anyhow::Result<String> {
    let options = serde_saphyr::ser_options! {
        prefer_block_scalars: !has_leading_tab(object),
        folded_wrap_chars: usize::MAX,
    };
    Ok(format!("---\n{}", serde_saphyr::to_string_with_options(object, options)?))
}

/// kubectl takes a tab at the start of a block of text for indentation, and refuses it.
fn has_leading_tab(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim_start_matches([' ', '\n']).starts_with('\t'),
        Value::Array(items) => items.iter().any(has_leading_tab),
        Value::Object(fields) => fields.values().any(has_leading_tab),
        _ => false,
    }
}
