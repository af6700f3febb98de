//! Random objects for all four sources.

use fastrand::Rng;
use serde_json::{Value, json};

use super::config_map;

const SEEDS: [&str; 3] = ["a", "b", "c"];
/// As `KIND/NAME`.
pub(crate) const OBJECTS: [&str; 18] = [
    "Package/one",
    "Package/two",
    "Package/three",
    "Package/dns",
    "Package/mesh",
    "Package/placed",
    "Seed/a",
    "Seed/b",
    "Seed/c",
    "Configuration/first",
    "Configuration/second",
    "Registration/dns",
    "Shoot/shop",
    "Shoot/blog",
    "ModuleTemplate/mesh",
    "ModuleSet/a",
    "Placement/some",
    "Assignment/placed",
];

/// What all chance in a test follows from.
pub(crate) fn test_seed() -> u64 {
    std::env::var("SOWER_TEST_SEED").map_or(8, |it| it.parse().unwrap())
}

pub(crate) fn pick<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

fn selector(random: &mut Rng) -> Value {
    if random.u8(..3) == 0 {
        json!({})
    } else {
        json!({"matchLabels": {"env": pick(random, &["dev", "prod"])}})
    }
}

/// `None` takes it out of the files.
pub(crate) fn draw(random: &mut Rng, id: &str, ns: &str) -> Option<Value> {
    let (kind, name) = id.split_once('/').unwrap();
    let spec = match kind {
        "Package" if random.u8(..3) == 0 => {
            json!({"source": {"manifests": config_map(name, pick(random, &["3", "4"]))}, "rollout": {"waves": [{"maxConcurrent": 2}]}})
        }
        "Package" => {
            json!({"source": {"manifests": config_map(name, pick(random, &["1", "2", "${seed.labels.env}"]))}})
        }
        "Seed" => json!({"kubeconfig": {"secretName": name}, "namespace": ns}),
        // The last Shoot stays, as Shoots are pruned only if the files have one.
        "Shoot" if name == "shop" || random.bool() => {
            json!({"seedName": pick(random, &SEEDS), "requires": Vec::from_iter(random.bool().then(|| json!({"kind": "DNSRecord", "type": "x"})))})
        }
        "Configuration" if random.u8(..5) > 0 => {
            let components: Value = ["one", "two", "three"]
                .into_iter()
                .filter(|_| random.bool())
                .map(|name| json!({"package": name}))
                .collect();
            json!({"seedSelector": selector(random), "components": components})
        }
        "Registration" => json!({
            "resources": [{"kind": "DNSRecord", "type": "x"}],
            "policy": pick(random, &["OnDemand", "Always", "AlwaysExceptNoShoots"]),
            "install": {"package": "dns"},
        }),
        "ModuleTemplate" => {
            json!({"module": "mesh", "version": "1.0.0", "channels": ["regular"], "install": {"package": "mesh"}})
        }
        "ModuleSet" if random.u8(..4) > 0 => {
            json!({"seedName": "a", "modules": Vec::from_iter(random.bool().then(|| json!({"name": "mesh"})))})
        }
        "Placement" if random.bool() => json!({"predicates": [{"labelSelector": selector(random)}]}),
        "Placement" => json!({"numberOfSeeds": random.u8(1..3)}),
        "Assignment" if random.u8(..4) > 0 => json!({"placement": "some", "install": {"package": "placed"}}),
        _ => return None,
    };
    let labels = if kind == "Seed" { json!({"env": pick(random, &["dev", "prod"])}) } else { json!({}) };
    Some(
        json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec}),
    )
}
