//! The Secrets that the output names, all in sower's namespace.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{checkout::ENCRYPTED, entries, unique};

/// The keys of a Secret or a ConfigMap.
pub(super) type Data = BTreeMap<String, String>;

pub(super) struct Secrets {
    pub(super) namespace: String,
    /// By name: the data, or what the user must put there.
    pub(super) all: BTreeMap<String, Result<Data, String>>,
}

/// That of a Secret or a ConfigMap. It may be [encrypted](is_encrypted).
pub(super) fn data(object: &Value) -> Data {
    let decoded = |text: &str| {
        let bytes = BASE64_STANDARD
            .decode(text.replace(['\n', '\r'], ""))
            .ok()
            .filter(|_| object["kind"] == "Secret");
        bytes.map_or_else(|| text.to_owned(), |it| String::from_utf8_lossy(&it).into_owned())
    };
    let stored =
        entries(&object["data"]).filter_map(|(key, value)| Some((key.clone(), decoded(value.as_str()?))));
    let written = entries(&object["stringData"])
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
    stored.chain(written).collect()
}

pub(super) fn is_encrypted(object: &Value) -> bool {
    let text = object.to_string();
    object["sops"].is_object() || text.contains(ENCRYPTED) || text.contains("ENC[AES256_GCM,")
}

/// The data of `object`, if it is among the files and can be read.
pub(super) fn readable(object: Option<&Value>) -> Option<Data> {
    object.filter(|it| !is_encrypted(it)).map(data)
}

impl Secrets {
    pub(super) fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), all: BTreeMap::new() }
    }

    /// The name of a Secret with `data`, which is `name` unless another has that. Without data, the user is to make it of `content`.
    pub(super) fn add(&mut self, name: &str, data: Option<Data>, content: &str) -> String {
        let entry = data.ok_or_else(|| content.to_owned());
        let name = unique(name, |it| self.all.get(it).is_some_and(|other| *other != entry));
        self.all.insert(name.clone(), entry);
        name
    }

    /// Likewise for the kubeconfig of the Seed `name`.
    pub(super) fn add_kubeconfig(&mut self, name: &str, kubeconfig: Option<String>) -> String {
        let data = kubeconfig.map(|it| [("kubeconfig".to_owned(), it)].into());
        self.add(name, data, "that cluster's kubeconfig under the key kubeconfig")
    }

    pub(super) fn object(&self, name: &str, data: &Data) -> Value {
        let data: Data = data.iter().map(|(key, text)| (key.clone(), BASE64_STANDARD.encode(text))).collect();
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": self.namespace}, "data": data})
    }
}
