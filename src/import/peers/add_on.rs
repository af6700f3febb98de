//! What another tool installs on one set of seeds, in sower's terms.

use serde_json::{Value, json};
use sower_proto::{Values, placeholder::Filter};

use super::{checkout::has_login, merge, secrets::Secrets, seeds::Seeds, symbol};
use crate::import::fields::Field;

pub(super) const REPAIRS_DRIFT: &str =
    "it does not repair drift, and sower always does; list what others may change under `ignore`";
pub(super) const NO_EQUAL: &str = "sower has nothing like it; check that you do not rely on it";
pub(super) const PAUSED: &str = "it does not follow its source by itself, so its Package is paused; \
    take the annotation sower.dev/paused out of the file to let changes through";

#[derive(Clone, Default)]
pub(super) struct AddOn {
    /// Those of one group share a file, and as far as they can a Package.
    pub(super) group: String,
    /// The object that it comes from.
    pub(super) place: String,
    pub(super) seeds: Seeds,
    /// The name on the seed, and of the Helm release.
    pub(super) name: String,
    pub(super) namespace: Option<String>,
    /// That of its Package, but with manifests as lists of objects, and with symbols.
    pub(super) spec: Value,
    /// The values that win over those of files and Secrets.
    pub(super) last_values: Value,
    pub(super) is_chart: bool,
    pub(super) is_paused: bool,
    /// Whether its manifests must stay out of Git.
    pub(super) is_secret: bool,
    pub(super) notes: Vec<String>,
}

/// One source of a chart's values.
pub(super) enum Layer {
    Inline(Value),
    /// An entry of `valuesFrom`.
    From(Value),
}

impl AddOn {
    pub(super) fn new(seeds: Seeds, name: &str, namespace: Option<&str>) -> Self {
        let (name, namespace) = (symbol::untyped(name), namespace.map(symbol::untyped));
        Self { seeds, name, namespace, spec: json!({"adopt": "IfUnchanged"}), ..Self::default() }
    }

    /// Notes that `field` is not carried over, if it says anything.
    pub(super) fn pass_over(&mut self, field: &Field<'_>, advice: &str) {
        if field.is_set() {
            self.notes.push(format!("{} is not carried over: {advice}", field.path()));
        }
    }

    /// Notes each field of `root` that was not read. One below a path in `decisive` may change what is installed, and is an error.
    pub(super) fn note_unread(&mut self, root: &Field<'_>, decisive: &[&str]) -> Result<(), String> {
        for path in root.left() {
            let shown = root.with_suggestion(&path);
            if shown != path || decisive.iter().any(|it| path.starts_with(it)) {
                return Err(format!(
                    "sower does not know {shown}, which may change what is \
                         installed; correct it, or take it out if it does not"
                ));
            }
            self.notes.push(format!("{shown} is not carried over: {NO_EQUAL}"));
        }
        Ok(())
    }

    /// Adds `items` to the list `field` of the spec.
    pub(super) fn extend(&mut self, field: &str, items: impl IntoIterator<Item = Value>) {
        for item in items {
            match &mut self.spec[field] {
                Value::Array(all) => all.push(item),
                none => *none = json!([item]),
            }
        }
    }

    /// It stays on a seed that no longer wants it.
    pub(super) fn orphan(&mut self) {
        self.spec["removal"] = json!({"policy": "Orphan"});
    }

    /// The last of `layers` wins. sower has a place for inline values before and after all others.
    pub(super) fn set_values(&mut self, layers: Vec<Layer>, secrets: &mut Secrets) -> Result<(), String> {
        let mut inline = json!({});
        for layer in layers {
            match layer {
                Layer::Inline(values) => merge(&mut inline, &values),
                Layer::From(entry) => {
                    let before = std::mem::replace(&mut inline, json!({}));
                    if self.spec["valuesFrom"].is_null() {
                        self.spec["values"] = spelt_out(before);
                    } else if before != json!({}) {
                        let entry = secret_values(&format!("{}-values", self.name), &before, secrets)?;
                        self.extend("valuesFrom", [entry]);
                    }
                    self.extend("valuesFrom", [entry]);
                }
            }
        }
        *if self.spec["valuesFrom"].is_null() { &mut self.spec["values"] } else { &mut self.last_values } =
            spelt_out(inline);
        Ok(())
    }
}

fn spelt_out(values: Value) -> Value {
    match values {
        Value::Object(fields) if !fields.is_empty() => json!(Values(fields).with_nulls_spelt_out()),
        _ => Value::Null,
    }
}

/// An entry of `valuesFrom` for a new Secret with `values`.
pub(super) fn secret_values(name: &str, values: &Value, secrets: &mut Secrets) -> Result<Value, String> {
    let text = format!("{values:#}\n");
    if symbol::is_in(&text) {
        return Err("values that must go into a Secret differ by cluster, and a \
             Secret has no placeholders; make one for each"
            .to_owned());
    }
    Ok(json!({"secretName": secrets.add(name, Some([("values.yaml".to_owned(), text)].into()), "")}))
}

/// The values in `text`, which may have symbols.
pub(super) fn parse_values(text: &str, field: &str) -> Result<Value, String> {
    let mut values = json!({});
    for document in symbol::documents(text).map_err(|why| format!("{field}: {why}"))? {
        if !document.is_object() {
            return Err(format!("{field} is not a map of values"));
        }
        merge(&mut values, &document);
    }
    Ok(values)
}

/// The source of the chart `name` in the chart repository or the registry at `url`.
pub(super) fn chart_source(url: &str, name: &str, version: &str) -> Result<Value, String> {
    if has_login(url) {
        return Err("the URL of its chart has a password in it; move that to a Secret".to_owned());
    }
    if symbol::is_in(url) || symbol::is_in(name) {
        return Err("its chart depends on a cluster's labels or annotations, \
             and only a version can; select by a label"
            .to_owned());
    }
    let version = if version.is_empty() { "*".to_owned() } else { symbol::untyped(version) };
    if url.starts_with("http://") || url.starts_with("https://") {
        return Ok(json!({"repository": url, "chart": name, "version": version}));
    }
    let address = format!("{}/{name}", url.trim_start_matches("oci://").trim_end_matches('/'));
    let address = address.trim_end_matches('/');
    Ok(match version.starts_with("sha256:") {
        true => json!({"oci": format!("oci://{address}@{version}")}),
        false => json!({"oci": format!("oci://{address}"), "version": version.replace('_', "+")}),
    })
}

/// What `helm --set` makes of `text`.
pub(super) fn set_value(text: &str) -> Result<Value, String> {
    match symbol::whole(&symbol::untyped(text)) {
        Some(variable) if variable != "name" => Ok(symbol::of(&format!("{variable}|set")).into()),
        _ => Filter::Set.read(text),
    }
}

/// Puts `value` where `helm --set` would for `path`, such as `a.b\.c[0]`.
pub(super) fn set_at(values: &mut Value, path: &str, value: Value) -> Result<(), String> {
    let (unfit, mut at) = (|| format!("{path} is no path that sower can follow"), values);
    let steps = path.replace("\\.", "\0");
    if steps.matches(['.', '[']).count() > 30 {
        return Err(unfit());
    }
    for step in steps.split('.') {
        let mut parts = step.split('[');
        if !at.is_object() {
            *at = json!({});
        }
        at = &mut at[parts.next().unwrap_or_default().replace('\0', ".")];
        for index in parts {
            let index = index
                .strip_suffix(']')
                .and_then(|it| it.parse::<u8>().ok())
                .map(usize::from)
                .ok_or_else(unfit)?;
            let mut items = at.as_array().cloned().unwrap_or_default();
            items.resize(items.len().max(index + 1), Value::Null);
            *at = items.into();
            at = &mut at[index];
        }
    }
    *at = value;
    Ok(())
}
