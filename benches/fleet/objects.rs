//! The objects that the scenarios are made of.

use fastrand::Rng;
use serde_json::{Value, json};
use sower::proto::names::DEFAULT_NAMESPACE;

pub(crate) const REGISTRATIONS: usize = 20;
/// How many of the registrations the Shoots of one seed use between them.
const IN_USE: usize = 14;

pub(crate) fn own(kind: &str, name: &str, spec: Value) -> Value {
    let mut object = json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}});
    object["spec"] = spec;
    object
}

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// `count` ConfigMaps with 1 kB of random letters each. Each `version` has other letters.
pub(crate) fn config_maps(prefix: &str, count: usize, version: u64) -> Vec<Value> {
    let mut random = Rng::with_seed(version);
    let one = |number| {
        let letters: String = std::iter::repeat_with(|| random.lowercase()).take(1000).collect();
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{prefix}-{number}")}, "data": {"key": letters}})
    };
    (0..count).map(one).collect()
}

pub(crate) fn placed(mut objects: Vec<Value>, namespace: &str) -> Vec<Value> {
    for object in &mut objects {
        object["metadata"]["namespace"] = namespace.into();
    }
    objects
}

pub(crate) fn documents(objects: &[Value]) -> String {
    objects.iter().flat_map(|object| ["---\n".to_owned(), object.to_string(), "\n".to_owned()]).collect()
}

pub(crate) fn package(name: &str, objects: &[Value]) -> Value {
    own("Package", name, json!({"source": {"manifests": documents(objects)}}))
}

/// A Package of one ConfigMap.
pub(crate) fn small_package(name: &str, version: u64) -> Value {
    package(name, &config_maps(name, 1, version))
}

pub(crate) fn configuration(name: &str, packages: &[impl AsRef<str>]) -> Value {
    let components: Value = packages.iter().map(|package| json!({"package": package.as_ref()})).collect();
    own("Configuration", name, json!({"components": components}))
}

pub(crate) fn seed(number: usize, namespace: &str) -> Value {
    let name = format!("s{number}");
    let mut seed = own("Seed", &name, json!({"kubeconfig": {"secretName": name}, "namespace": namespace}));
    seed["metadata"]["labels"] = json!({"name": name});
    seed
}

/// A fleet whose Shoots require extensions. Every seed needs the first, and no seed needs them all.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub(crate) seeds: usize,
    pub(crate) shoots: usize,
    pub(crate) registrations: usize,
}

impl Demand {
    pub(crate) fn extension(number: usize) -> String {
        format!("e{number}")
    }

    /// The extensions that `seed` needs, if it has at least seven Shoots.
    pub(crate) fn needed(self, seed: usize) -> Vec<usize> {
        let others = (0..self.registrations.min(IN_USE) - 1)
            .map(|offset| 1 + (seed + offset) % (self.registrations - 1));
        std::iter::once(0).chain(others).collect()
    }

    pub(crate) fn installations(self) -> usize {
        self.seeds * self.needed(0).len()
    }

    pub(crate) fn packages(self) -> Vec<Value> {
        (0..self.registrations).map(|number| small_package(&Self::extension(number), 0)).collect()
    }

    pub(crate) fn registrations(self) -> Vec<Value> {
        let one = |name: String| {
            own(
                "Registration",
                &name,
                json!({"resources": [{"kind": "Extension", "type": name}], "install": {"package": name}}),
            )
        };
        (0..self.registrations).map(Self::extension).map(one).collect()
    }

    pub(crate) fn all_shoots(self) -> Vec<Value> {
        (0..self.shoots).map(|number| self.shoot(number, None)).collect()
    }

    /// It requires three extensions, and `more`.
    pub(crate) fn shoot(self, number: usize, more: Option<usize>) -> Value {
        let (seed, place) = (number % self.seeds, number / self.seeds);
        let needed = self.needed(seed);
        let others = [0, 1].map(|offset| needed[1 + (2 * place + offset) % (needed.len() - 1)]);
        let requires: Value = [0]
            .iter()
            .chain(&others)
            .chain(&more)
            .map(|number| json!({"kind": "Extension", "type": Self::extension(*number)}))
            .collect();
        let mut shoot = own(
            "Shoot",
            &format!("shoot-{number}"),
            json!({"seedName": format!("s{seed}"), "requires": requires}),
        );
        shoot["metadata"]["namespace"] = DEFAULT_NAMESPACE.into();
        shoot
    }
}
