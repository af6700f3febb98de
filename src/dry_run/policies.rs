//! The changes to the hub that no Installation shows at once, and that decide what later ones may do. No I/O.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sower_proto::{DemandRule, Discovery, Package, Reason, Registration, Repository, Seed};

use crate::offline::outcome::PolicyChange;

/// `spec` with its defaults, as the hub would have it.
fn whole<K: Serialize + DeserializeOwned>(object: &Value) -> Value {
    serde_json::from_value::<K>(object.clone()).map_or(Value::Null, |typed| json!(typed)["spec"].take())
}

pub(super) fn changed(id: &Reason, before: &Value, after: &Value) -> Vec<PolicyChange> {
    let (whole, fields): (fn(&Value) -> Value, &[&str]) = match &*id.kind {
        "Package" => (
            whole::<Package>,
            &[
                "rollout",
                "requiresDowntime",
                "removal",
                "historyLimit",
                "adopt",
                "assignableFrom",
                "overridable",
                "source.helm.verify",
                "source.oci.verify",
                "overlays",
            ],
        ),
        "Seed" => {
            (whole::<Seed>, &["deletionPolicy", "maintenance", "overrides", "shootsFrom", "assignableFrom"])
        }
        "Repository" => (whole::<Repository>, &["verify", "sync"]),
        "Discovery" => (whole::<Discovery>, &["from", "namespaces", "selector", "providers"]),
        "DemandRule" => {
            (whole::<DemandRule>, &["watch", "where", "seedSelector", "seedNames", "requires", "asShoot"])
        }
        "Registration" => (whole::<Registration>, &["policy"]),
        _ => return Vec::new(),
    };
    let both = [before, after].map(whole);
    let change = |field: &&str| {
        let [before, after] =
            both.each_ref().map(|spec| field.split('.').fold(spec, |parent, key| &parent[key]));
        let count = |list: &Value| list.as_array().map_or(0, Vec::len);
        let message = match (*field, before, after) {
            _ if before == after => return None,
            // They hold values, and show in the Installations. Only their loss is easily missed.
            ("overlays" | "overrides", ..) if count(after) >= count(before) => return None,
            ("overlays" | "overrides", ..) => format!("{field} go from {} to {}", count(before), count(after)),
            ("rollout", _, Value::Null) => "rollout is removed, so this change and all later ones reach all seeds at once, with no rollback".to_owned(),
            (_, _, Value::Null) => format!("{field} is removed; it was {before}"),
            (_, Value::Null, _) => format!("{field} is set to {after}"),
            _ => format!("{field} changes from {before} to {after}"),
        };
        Some(PolicyChange { of: id.clone(), field: (*field).to_owned(), message })
    };
    fields.iter().filter_map(change).collect()
}
