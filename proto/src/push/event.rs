//! The body of a pushed event.

use kube::core::GroupVersionKind;
use serde_json::{Value, json};

/// A hint that something on a seed has changed. It is never believed, only followed by a read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// The hub's object that it is for. Version 1 of the contract needs it.
    pub owner: Option<ObjectName>,
    /// What has changed. An empty name stands for everything.
    pub watched: ObjectName,
    /// Its kind.
    pub kind: GroupVersionKind,
}

/// Where an object is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ObjectName {
    /// Empty if it is cluster-scoped.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Event {
    /// The most bytes that a body may have.
    pub const LARGEST: usize = 16384;

    /// Says that anything may have changed.
    pub fn everything() -> Self {
        Self { owner: None, watched: ObjectName::default(), kind: GroupVersionKind::gvk("", "", "") }
    }

    /// Keys may be in any case, and unknown or missing. No error repeats the body.
    pub fn parse(body: &[u8]) -> Result<Self, &'static str> {
        let body: Value = serde_json::from_slice(body).map_err(|_| "the body is not JSON")?;
        if !body.is_object() {
            return Err("the body is not a JSON object");
        }
        let name = |key| {
            let of = field(&body, key)?;
            Ok::<_, &str>(ObjectName { namespace: text(of, "namespace")?, name: text(of, "name")? })
        };
        let kind = field(&body, "watchedGvk")?;
        Ok(Self {
            owner: Some(name("owner")?).filter(|owner| !owner.name.is_empty()),
            watched: name("watched")?,
            kind: GroupVersionKind {
                group: text(kind, "group")?,
                version: text(kind, "version")?,
                kind: text(kind, "kind")?,
            },
        })
    }

    /// As the contract spells it.
    pub fn to_json(&self) -> String {
        let name = |name: &ObjectName| json!({"Namespace": name.namespace, "Name": name.name});
        let mut body = json!({"watched": name(&self.watched), "watchedGvk": self.kind});
        if let Some(owner) = &self.owner {
            body["owner"] = name(owner);
        }
        body.to_string()
    }
}

fn field<'a>(object: &'a Value, key: &str) -> Result<&'a Value, &'static str> {
    match object {
        Value::Null => Ok(object),
        Value::Object(fields) => Ok(fields
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(key))
            .map_or(&Value::Null, |(_, value)| value)),
        _ => Err("owner, watched and watchedGvk must be objects"),
    }
}

fn text(object: &Value, key: &str) -> Result<String, &'static str> {
    match field(object, key)? {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        _ => Err("names and kinds must be strings"),
    }
}
