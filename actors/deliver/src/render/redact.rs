//! helm quotes values in its errors, and any of them may be a password.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// Shorter runs are words of the error more often than they are secrets.
const SHORTEST: usize = 8;

/// Adds every string in `value` to `found`.
pub(super) fn strings(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| strings(field, found)),
        _ => {}
    }
}

/// Hides each run that `message` shares with a secret, since helm may have cut, reflowed or escaped it.
pub(super) fn redact(message: &str, secrets: &[String]) -> String {
    let in_message: HashSet<_> = message.as_bytes().windows(SHORTEST).collect();
    let mut shared = HashSet::<&[u8]>::new();
    for secret in secrets.iter().filter(|secret| secret.len() >= SHORTEST) {
        for form in [secret, &BASE64_STANDARD.encode(secret)] {
            shared.extend(form.as_bytes().windows(SHORTEST).filter_map(|run| in_message.get(run)));
        }
    }
    let mut hidden = vec![false; message.len()];
    for (place, _) in message.as_bytes().windows(SHORTEST).enumerate().filter(|(_, run)| shared.contains(run))
    {
        hidden[place..place + SHORTEST].fill(true);
    }
    let mut clean = String::new();
    for (place, letter) in message.char_indices() {
        if !hidden[place] {
            clean.push(letter);
        } else if !clean.ends_with("[value]") {
            clean.push_str("[value]");
        }
    }
    clean
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_part_of_a_secret_is_hidden_too() {
        let secrets = ["*hunter2hunter2é".to_owned(), "short".to_owned()];
        let redacted = super::redact("anchor 'hunter2hunter2é' is short: Kmh1bnRlcjJodW50ZXIyw6k=", &secrets);
        assert_eq!(redacted, "anchor '[value]' is short: [value]");
    }
}
