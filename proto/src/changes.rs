//! How a history words what has changed. Its entries are stored, so they are kept short.

use crate::Values;

const MOST_KEYS: usize = 8;
const MOST_CHANGES: usize = 6;
const LONGEST: usize = 240;

/// Such as "values: image.tag, replicas", if the two differ. It names keys, and no value.
pub fn of_values(subject: &str, before: &Values, after: &Values) -> Option<String> {
    let keys: Vec<_> = before.differences(after).iter().map(|path| path.join(".")).collect();
    (!keys.is_empty()).then(|| format!("{subject}: {}", first_of(keys, MOST_KEYS).join(", ")))
}

/// As much of `changes` as an entry keeps.
pub fn bounded(changes: Vec<String>) -> Vec<String> {
    first_of(changes, MOST_CHANGES).iter().map(|change| shortened(change)).collect()
}

/// As much of `text` as an entry keeps. The middle goes, as a message ends with its cause.
pub fn shortened(text: &str) -> String {
    if text.len() <= LONGEST {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(LONGEST / 2), text.ceil_char_boundary(text.len() - LONGEST / 2));
    format!("{} ... {}", &text[..head], &text[tail..])
}

fn first_of(mut all: Vec<String>, most: usize) -> Vec<String> {
    if all.len() > most {
        let rest = all.split_off(most - 1).len();
        all.push(format!("and {rest} more"));
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn words(before: Value, after: Value) -> Option<String> {
        let [before, after] = [before, after].map(|it| serde_json::from_value(it).unwrap());
        of_values("values", &before, &after)
    }

    #[test]
    fn keys_are_named_down_to_the_value_that_differs_and_no_value_is() {
        let before =
            json!({"a": {"same": 1, "b": "hunter2"}, "list": [1], "gone": {"x": 1}, "flat": {"y": 1}});
        let after =
            json!({"a": {"same": 1, "b": "other"}, "list": [2], "new": {"$patch": "delete"}, "flat": 3});
        assert_eq!(words(before.clone(), after).unwrap(), "values: a.b, flat, gone.x, list, new");
        assert_eq!(words(before.clone(), before), None);
    }

    #[test]
    fn an_entry_stays_small_whatever_changes() {
        let many: Value = (0..500).map(|n| (format!("{n}{}", "é".repeat(300)), json!(n))).collect();
        let kept = bounded(vec![words(json!({}), many).unwrap(); 100]);
        assert_eq!(kept.last().unwrap(), "and 95 more");
        assert!(kept[0].ends_with("and 493 more") && kept.concat().len() < 1500, "{kept:?}");
    }
}
