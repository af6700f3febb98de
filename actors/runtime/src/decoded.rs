//! Decoding that fails for one object, not for its whole list.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{Resource, api::ObjectMeta};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::value::RawValue;

use crate::raw::Raw;

/// An object, or why it cannot be read.
///
/// kube's own guard buffers each object as a tree, so one that nests too deeply still fails the list.
#[derive(Clone, Debug)]
pub struct Decoded<K>(pub Result<K, Box<Undecodable>>);

/// An object that does not fit its type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Undecodable {
    /// Its metadata, without `managedFields`.
    pub metadata: ObjectMeta,
    /// What did not fit.
    pub error: String,
    /// The object as JSON, from which single fields may still be read.
    pub text: Box<str>,
}

impl Undecodable {
    fn new(metadata: ObjectMeta, error: &serde_json::Error, json: Box<RawValue>) -> Box<Self> {
        let error = error.to_string();
        // The position moves with every write to the object, and would make each look like a new fault.
        let error = error.rsplit_once(" at line ").map_or(&*error, |(what, _)| what).to_owned();
        Box::new(Self { metadata, error, text: json.into() })
    }
}

/// Reads an object's metadata, without `managedFields`: they nest as deeply as the object does.
pub(crate) fn metadata(json: &RawValue) -> serde_json::Result<ObjectMeta> {
    #[derive(Deserialize)]
    struct Object<'a> {
        #[serde(borrow)]
        metadata: BTreeMap<String, &'a RawValue>,
    }
    let mut fields = serde_json::from_str::<Object<'_>>(json.get())?.metadata;
    fields.remove("managedFields");
    serde_json::from_str(&serde_json::to_string(&fields)?)
}

impl<K: DeserializeOwned> Decoded<K> {
    pub(crate) fn from_raw(Raw { metadata: identity, json }: Raw) -> Self {
        match serde_json::from_str(json.get()) {
            Ok(object) => Self(Ok(object)),
            Err(error) => Self(Err(Undecodable::new(metadata(&json).unwrap_or(identity), &error, json))),
        }
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Decoded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        Ok(Self(match serde_json::from_str(json.get()) {
            Ok(object) => Ok(object),
            Err(error) => Err(Undecodable::new(metadata(&json).map_err(D::Error::custom)?, &error, json)),
        }))
    }
}

impl<K: Resource> Resource for Decoded<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dt: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dt)
    }

    fn group(dt: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dt)
    }

    fn version(dt: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dt)
    }

    fn plural(dt: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dt)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|bad| &bad.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|bad| &mut bad.metadata, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use kube::{
        ResourceExt,
        api::{DynamicObject, ObjectList, WatchEvent},
    };

    use super::*;

    #[test]
    fn an_object_nested_too_deeply_fails_alone_in_a_list_and_in_a_watch() {
        let deep =
            format!(r#"{{"metadata":{{"name":"deep"}},"spec":{}1{}}}"#, "[".repeat(500), "]".repeat(500));
        let list = format!(r#"{{"metadata":{{}},"items":[{deep},{{"metadata":{{"name":"fine"}}}}]}}"#);
        let list: ObjectList<Decoded<DynamicObject>> = serde_json::from_str(&list).unwrap();
        let read: Vec<_> = list.iter().map(|item| (item.name_any(), item.0.is_ok())).collect();
        assert_eq!(read, [("deep".to_owned(), false), ("fine".to_owned(), true)]);

        let event = serde_json::from_str(&format!(r#"{{"type":"ADDED","object":{deep}}}"#)).unwrap();
        let WatchEvent::<Decoded<DynamicObject>>::Added(Decoded(Err(bad))) = event else { panic!("decoded") };
        assert_eq!(bad.error, "recursion limit exceeded");
    }
}
