//! Changes one field in a user's YAML, and keeps its comments, order and spacing.

use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};
use sower_deliver::yaml;
use yaml_edit::{Document, Mapping, YamlFile};

/// `text` with `new` at `path` of `object`, which is one of its objects. It is an error if anything else would change.
pub(crate) fn set(text: &str, object: &Value, path: &[&str], new: &Value) -> anyhow::Result<String> {
    let (unix, field) = (text.replace("\r\n", "\n"), path.join("."));
    let by_hand =
        || format!("{field} cannot be changed alone, as where it has an anchor or an alias; edit it by hand");
    let file: YamlFile = unix.parse().map_err(|error| anyhow!("{error}")).with_context(by_hand)?;
    let tops = file.documents().filter_map(|document| document.as_mapping());
    let items = |top: Mapping| {
        let listed = top.get_sequence("items").into_iter().flat_map(|all| all.values().collect::<Vec<_>>());
        listed.filter_map(|item| item.as_mapping().cloned()).chain([top]).collect::<Vec<_>>()
    };
    let says = |mapping: &Mapping, key: &str, value: &Value| {
        mapping
            .get(key)
            .is_some_and(|node| node.as_scalar().is_some_and(|scalar| *value == scalar.as_string()))
    };
    let is_it = |it: &Mapping| {
        says(it, "kind", &object["kind"])
            && it.get_mapping("metadata").is_some_and(|it| says(&it, "name", &object["metadata"]["name"]))
    };
    let mut wanted = object.clone();
    *path.iter().fold(&mut wanted, |parent, key| &mut parent[key]) = new.clone();
    change(&tops.flat_map(items).find(is_it).with_context(by_hand)?, object, &wanted)?;
    let edited = file.to_string();
    let read =
        |text: &str| yaml::objects(text).map(|all| all.into_iter().map(Value::Object).collect::<Vec<_>>());
    let mut expected = read(&unix).map_err(anyhow::Error::msg)?;
    expected.iter_mut().filter(|it| *it == object).for_each(|it| it.clone_from(&wanted));
    ensure!(read(&edited) == Ok(expected), by_hand());
    Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

/// Makes `new` of `mapping`, which holds `old`, and touches only the fields that differ.
fn change(mapping: &Mapping, old: &Value, new: &Value) -> anyhow::Result<()> {
    for (key, value) in new.as_object().into_iter().flatten().filter(|(key, value)| old[key] != **value) {
        if let Some(below) = mapping.get_mapping(&**key).filter(|_| value.is_object()) {
            change(&below, &old[key], value)?;
            continue;
        }
        let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
        let field = json!({key: value});
        let written = if mapping.is_flow_style() {
            field.to_string()
        } else {
            serde_saphyr::to_string_with_options(&field, options)?
        };
        let parsed = written.parse::<Document>().ok().and_then(|it| it.as_mapping()?.iter().next());
        let (key, value) = parsed.context("the new value cannot be written")?;
        mapping.set(key, value);
    }
    for key in old.as_object().into_iter().flat_map(|it| it.keys()).filter(|key| new.get(key).is_none()) {
        mapping.remove(&**key);
    }
    Ok(())
}
