//! The fields with which every source names what it wants.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One package to install. `name`, `namespace` and strings in `values` may hold `${seed...}` placeholders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Install {
    /// The name of a Package.
    #[schemars(length(min = 1, max = 63))]
    pub package: String,
    /// The name on the seed, and of the Helm release. Default: the Package's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The namespace on the seed. Default: the Package's, else the Seed's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Helm values, over those of the Package.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
}

/// A JSON object of any shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Values(pub Map<String, Value>);

impl Values {
    /// Whether it has no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lays `over` on it as helm does. A null stays, as it tells helm to drop the chart's default.
    pub fn merge(&mut self, over: &Self) {
        merge(&mut self.0, &over.0);
    }

    /// The path of each value that only one of the two has, or in which they differ. A list counts as one value.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<Vec<&'a str>> {
        let mut found = Vec::new();
        differences([Some(&self.0), Some(&other.0)], &[], &mut found);
        found
    }

    /// Writes each null as `{$patch: delete}`, since kubectl and other tools drop the nulls of what they apply.
    #[must_use]
    pub fn with_nulls_spelt_out(mut self) -> Self {
        replace(&mut self.0, &Value::is_null, &serde_json::json!({"$patch": "delete"}));
        self
    }

    /// The other way round, as helm takes them.
    #[must_use]
    pub fn with_nulls(mut self) -> Self {
        replace(&mut self.0, &|value| value.as_object().is_some_and(is_unset), &Value::Null);
        self
    }
}

fn differences<'a>(
    both: [Option<&'a Map<String, Value>>; 2],
    above: &[&'a str],
    found: &mut Vec<Vec<&'a str>>,
) {
    let keys: std::collections::BTreeSet<_> = both.into_iter().flatten().flat_map(Map::keys).collect();
    for key in keys {
        let (values, path) = (both.map(|fields| fields?.get(key)), [above, &[key]].concat());
        let maps = values.map(|value| value?.as_object().filter(|it| !it.is_empty() && !is_unset(it)));
        match values.iter().zip(maps).all(|(value, map)| value.is_none() || map.is_some()) {
            true => differences(maps, &path, found),
            false if values[0] != values[1] => found.push(path),
            false => {}
        }
    }
}

fn is_unset(value: &Map<String, Value>) -> bool {
    value.len() == 1 && value.get("$patch").is_some_and(|directive| directive == "delete")
}

/// No tool drops anything inside a list, so lists are left alone.
fn replace(fields: &mut Map<String, Value>, is_it: &dyn Fn(&Value) -> bool, with: &Value) {
    for field in fields.values_mut() {
        match field {
            _ if is_it(field) => field.clone_from(with),
            Value::Object(below) => replace(below, is_it, with),
            _ => {}
        }
    }
}

fn merge(base: &mut Map<String, Value>, over: &Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(over)) if !is_unset(base) && !is_unset(over) => {
                merge(base, over);
            }
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

impl JsonSchema for Values {
    fn schema_name() -> Cow<'static, str> {
        "Values".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // Atomic, or managedFields would repeat the whole tree.
        json_schema!({
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
            "x-kubernetes-map-type": "atomic",
        })
    }
}
