//! What a chart's `lookup` is shown of the objects that the seed has. No I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sower_proto::names;

use super::decoy::FakeSecret;
use crate::{
    ObjectId, Owner,
    helm_release::{MANAGED_BY, NAME_ANNOTATION, NAMESPACE_ANNOTATION},
    object::{LAST_APPLIED, SECRET},
};

/// How one render sees the seed.
#[derive(Clone)]
pub(super) struct View {
    pub(super) owner: Owner,
    /// The owner's field manager.
    pub(super) manager: String,
    /// What stands in for the data of Secrets.
    pub(super) decoy: Option<FakeSecret>,
    /// Whether the chart has values from a Secret.
    pub(super) has_secrets: bool,
    /// Objects that seem not to exist.
    pub(super) hidden: Vec<ObjectId>,
}

/// What a render has been shown.
#[derive(Clone, Default)]
pub(super) struct Shown {
    /// The values of Secrets.
    pub(super) secrets: Vec<String>,
    /// The objects that the owner has applied.
    pub(super) own: Vec<ObjectId>,
}

impl View {
    /// The seed's `answer`, one object or a list, as helm is to see it. `None` if it is hidden.
    pub(super) fn show(&self, mut answer: Value, shown: &mut Shown) -> Option<Value> {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| answer[key].as_str().unwrap_or_default().to_owned());
        let group = names::split_api_version(&api_version).0;
        match (kind.strip_suffix("List"), answer.get_mut("items").and_then(Value::as_array_mut)) {
            (Some(kind), Some(items)) => items.retain_mut(|items| self.show_one((group, kind), items, shown)),
            _ => self.show_one((group, &kind), &mut answer, shown).then_some(())?,
        }
        Some(answer)
    }

    fn show_one(&self, kind: (&str, &str), object: &mut Value, shown: &mut Shown) -> bool {
        let [namespace, name] =
            ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
        let id = ObjectId::new(kind, namespace, name);
        let mut claims = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let is_own = claims.any(|claim| claim["manager"] == *self.manager);
        // What the chart has put anywhere but in a Secret has no decoy, and may be made from a value.
        if self.hidden.contains(&id) || (self.decoy.is_some() && is_own && kind != SECRET) {
            return false;
        }
        // kubectl's annotation repeats the data.
        if let Some(Value::Object(all)) =
            object.pointer_mut("/metadata/annotations").filter(|_| self.decoy.is_some())
        {
            all.remove(LAST_APPLIED);
        }
        let data = object.get_mut("data").and_then(Value::as_object_mut).filter(|_| kind == SECRET);
        for value in data.into_iter().flat_map(|it| it.values_mut()) {
            let bytes = BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            if let Some(decoy) = self.decoy {
                *value = BASE64_STANDARD.encode(decoy.text(&text)).into();
            }
            shown.secrets.push(text.into_owned());
        }
        // Charts know their own objects by helm's marks. On the cluster itself, those would let a `helm install` take them.
        if is_own {
            let metadata = &mut object["metadata"];
            metadata["labels"][MANAGED_BY] = "Helm".into();
            metadata["annotations"][NAME_ANNOTATION] = self.owner.name.clone().into();
            metadata["annotations"][NAMESPACE_ANNOTATION] = self.owner.namespace.clone().into();
            shown.own.push(id);
        }
        true
    }
}
