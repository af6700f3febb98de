//! Whether CRDs admit, and mean, all that earlier ones did. A change that it does not know to be safe is a break.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

/// Rules of validation, each with one that admits all that it did.
const WIDENED: [(&str, &str); 3] = [
    (
        "has(self.tree) != has(self.requeue)",
        "[has(self.tree), has(self.requeue), has(self.preview)].exists_one(given, given)",
    ),
    (
        "has(self.repository) == has(self.chart) && has(self.repository) == has(self.version)",
        "has(self.repository) == has(self.chart) && (has(self.oci) || has(self.repository) == has(self.version))",
    ),
    (
        "[has(self.manifests), has(self.helm), has(self.oci)].exists_one(given, given)",
        "[has(self.manifests), has(self.helm), has(self.oci), has(self.git), has(self.chunks)].exists_one(given, given)",
    ),
];

/// Fields that were required, each with a rule that admits whatever has that field and no newer one.
const REQUIRED_BY_RULE: [(&str, &str); 1] = [(
    "secretName",
    "has(self.secretName) != has(self.repository) && has(self.repository) == has(self.path)",
)];

/// New rules that begin so admit all that lacks a new field.
const ONLY_WITH_NEW_FIELD: [&str; 1] = ["!has(self.spec.agent) || "];

/// Applies `visit` to each schema directly below `schema`.
fn below(schema: &mut Value, visit: fn(&mut Value)) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for (keyword, value) in keywords {
        match (&**keyword, value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(visit),
            ("items" | "additionalProperties", value) => visit(value),
            _ => {}
        }
    }
}

/// `spec` is a CRD's.
pub(super) fn without_descriptions(mut spec: Value) -> Value {
    fn strip(schema: &mut Value) {
        schema.as_object_mut().map(|fields| fields.remove("description"));
        below(schema, strip);
    }
    for version in spec["versions"].as_array_mut().unwrap() {
        strip(&mut version["schema"]["openAPIV3Schema"]);
    }
    spec
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn has_all(list: &Value, of: &Value) -> bool {
    items(of).iter().all(|item| items(list).contains(item))
}

/// Both are the specs of CRDs.
pub(super) fn breaks(earlier: &[Value], now: &[Value]) -> Vec<String> {
    let mut found = Vec::new();
    for was in earlier {
        let kind = was["names"]["kind"].as_str().unwrap();
        let is = now.iter().find(|spec| spec["names"]["kind"] == kind).unwrap_or(&Value::Null);
        let [old, new] = [was, is].map(|spec| &spec["names"]);
        let is_named_alike = ["plural", "singular"].iter().all(|key| old[key] == new[key])
            && ["shortNames", "categories"].iter().all(|key| has_all(&new[key], &old[key]));
        if !is_named_alike || ["group", "scope"].iter().any(|key| was[key] != is[key]) {
            found.push(format!("{kind}: it is gone, or has another name or scope"));
            continue;
        }
        let stored = |spec: &Value| {
            Some(items(&spec["versions"]).iter().find(|version| version["storage"] == true)?["name"].clone())
        };
        if stored(was) != stored(is) || was["conversion"] != is["conversion"] {
            found.push(format!("{kind}: it is stored in another version, or converted in another way"));
        }
        for old in items(&was["versions"]) {
            let new = items(&is["versions"])
                .iter()
                .find(|version| version["name"] == old["name"] && version["served"] == true);
            match new.filter(|version| has_all(&version["selectableFields"], &old["selectableFields"])) {
                Some(new) if new["subresources"] == old["subresources"] => {
                    compare(
                        kind,
                        &old["schema"]["openAPIV3Schema"],
                        &new["schema"]["openAPIV3Schema"],
                        &mut found,
                    );
                }
                _ => found.push(format!("{kind}: {} is not served as it was", old["name"])),
            }
        }
    }
    found
}

fn compare(path: &str, was: &Value, is: &Value, found: &mut Vec<String>) {
    // A number that may now also be text is judged as the number that it was.
    if was["type"] == "integer" && is["x-kubernetes-int-or-string"] == true {
        let mut number = is.clone();
        number
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key != "x-kubernetes-int-or-string" && key != "pattern");
        (number["type"], number["format"]) = (was["type"].clone(), was["format"].clone());
        return compare(path, was, &number, found);
    }
    let (Some(old), Some(new)) = (was.as_object(), is.as_object()) else {
        return found.extend((was != is).then(|| format!("{path}: it has been added or taken away")));
    };
    for keyword in [old, new].into_iter().flat_map(Map::keys).collect::<BTreeSet<_>>() {
        let (old, new) = (&was[keyword], &is[keyword]);
        let rules = |all: &Value| {
            let counts = |rule: &&Value| {
                !ONLY_WITH_NEW_FIELD.iter().any(|start| rule["rule"].as_str().unwrap().starts_with(start))
            };
            items(all)
                .iter()
                .filter(counts)
                .map(|rule| json!([rule["rule"], rule["optionalOldSelf"]]))
                .collect::<Value>()
        };
        let with_widened = |all: Value| {
            let widened = WIDENED.iter().filter(|(was, _)| items(&all).contains(&json!([was, null])));
            let relaxed =
                REQUIRED_BY_RULE.iter().filter(|(field, _)| items(&was["required"]).contains(&json!(field)));
            let added = widened.chain(relaxed).map(|(_, is)| json!([is, null]));
            added.chain(items(&all).iter().cloned()).collect::<Value>()
        };
        let is_safe = match &**keyword {
            "description" | "title" => true,
            "properties" => {
                for (name, field) in old.as_object().into_iter().flatten() {
                    compare(&format!("{path}.{name}"), field, &new[name], found);
                }
                // Where any field was allowed, a new one's type may not fit what is stored.
                let is_known = |name: &String| old.get(name).is_some();
                was["x-kubernetes-preserve-unknown-fields"] != true
                    || new.as_object().into_iter().flat_map(Map::keys).all(is_known)
            }
            "items" | "additionalProperties" => {
                compare(&format!("{path}[]"), old, new, found);
                true
            }
            "required" => has_all(old, new),
            "enum" => new.is_null() || (!old.is_null() && has_all(new, old)),
            "x-kubernetes-validations" => has_all(&with_widened(rules(old)), &rules(new)),
            "pattern" => new.is_null() || old == new,
            "nullable" => old != true || new == true,
            bound if bound.starts_with("max") => {
                new.is_null() || (!old.is_null() && new.as_f64() >= old.as_f64())
            }
            bound if bound.starts_with("min") => {
                new.is_null() || (!old.is_null() && new.as_f64() <= old.as_f64())
            }
            _ => old == new,
        };
        found.extend((!is_safe).then(|| format!("{path}: {keyword} was {old}, and is {new}")));
    }
}

#[test]
fn narrowing_is_a_break_and_widening_is_not() {
    let field = json!({"type": "string", "enum": ["a", "b"], "maxLength": 5, "default": "a"});
    let free =
        json!({"x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [{"rule": "a"}]});
    let was = json!({"type": "object", "properties": {"f": field, "free": free}});
    let count = |at: &str, keyword: &str, value: Value| {
        let (mut is, mut found) = (was.clone(), Vec::new());
        is.pointer_mut(at).unwrap()[keyword] = value;
        compare("", &was, &is, &mut found);
        found.len()
    };
    for (at, keyword, value, breaks) in [
        ("/properties", "new", json!({"type": "string"}), 0),
        ("/properties/f", "enum", json!(["a", "b", "c"]), 0),
        ("/properties/f", "maxLength", json!(6), 0),
        ("/properties/f", "description", json!("other words"), 0),
        ("/properties", "f", Value::Null, 1),
        ("", "required", json!(["f"]), 1),
        ("", "x-kubernetes-validations", json!([{"rule": "has(self.f)"}]), 1),
        ("/properties/f", "type", json!("integer"), 1),
        ("/properties/f", "enum", json!(["a"]), 1),
        ("/properties/f", "maxLength", json!(4), 1),
        ("/properties/f", "minLength", json!(1), 1),
        ("/properties/f", "pattern", json!("^a$"), 1),
        ("/properties/f", "default", json!("b"), 1),
        ("/properties/free", "properties", json!({"new": {"type": "string"}}), 1),
        ("/properties/free/x-kubernetes-validations/0", "optionalOldSelf", json!(true), 1),
    ] {
        assert_eq!(count(at, keyword, value), breaks, "{at} {keyword}");
    }
    let crds: Vec<_> = sower::proto::crds().iter().map(|crd| json!(crd.spec)).collect();
    assert_eq!((breaks(&crds, &crds).len(), breaks(&crds, &crds[1..]).len()), (0, 1));
    let mut moved = crds.clone();
    moved[0]["versions"][0]["storage"] = false.into();
    assert_eq!(breaks(&crds, &moved).len(), 1);
}
