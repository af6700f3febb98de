//! The record: what one Installation has put, or is about to put, on a seed.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api,
    api::{DeleteParams, ObjectMeta, PostParams, Preconditions},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sower_proto::names;

use crate::{
    Cluster, Failure, Manifest, ObjectId,
    failure::{has_code, without_values},
};

const FORMAT: u32 = 1;
const RECORD_KEY: &str = "record.json.gz";
const OBJECTS_KEY: &str = "objects.json.gz";
/// A Secret holds 1 MiB. The margin is for the digests that are added after the objects are applied.
const LARGEST: usize = 1000 * 1024;
/// A seed must not be able to fill the hub's memory with a record that unpacks without end.
const LARGEST_UNPACKED: u64 = 64 << 20;

/// The Installation that a record belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Its Seed.
    pub seed: String,
    /// Its `spec.name`.
    pub name: String,
    /// Its `spec.namespace`.
    pub namespace: String,
    /// Its UID.
    pub uid: String,
    /// Its generation.
    pub generation: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u32,
    pub(crate) owner: Owner,
    /// The digest of the Release that was rendered.
    pub(crate) release: String,
    pub(crate) revision: String,
    /// How many Helm hooks the release has.
    #[serde(default)]
    pub(crate) hooks: usize,
    pub(crate) inventory: Vec<Entry>,
    /// The release's manifests, packed. With them, repair needs no hub, no helm and no second render.
    #[serde(skip)]
    objects: Vec<u8>,
    /// The Secret's UID and version; `None` if it is not on the cluster.
    #[serde(skip)]
    pub(crate) stored: Option<(String, String)>,
    /// Whether it has changed since it was stored.
    #[serde(skip)]
    pub(crate) unsaved: bool,
}

/// One object of the inventory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub(crate) id: ObjectId,
    pub(crate) version: String,
    /// The digest of its manifest; `None` if only an earlier release had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) content: Option<String>,
    /// The digest of the fields that applying that manifest claimed; `None` until it has been applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) uid: Option<String>,
    /// Its manifest says never to delete it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) keep: bool,
    /// A Namespace that was there before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) borrowed: bool,
    /// The newest `resourceVersion` seen. A watch that shows an older one is behind.
    #[serde(skip)]
    pub(crate) seen: Option<u64>,
}

impl Record {
    pub(crate) fn new(owner: Owner, release: String, revision: String, manifests: &[Manifest]) -> Self {
        let (inventory, objects) = (Vec::new(), pack(&manifests));
        Self {
            format: FORMAT,
            owner,
            release,
            revision,
            hooks: 0,
            inventory,
            objects,
            stored: None,
            unsaved: true,
        }
    }

    pub(crate) fn manifests(&self) -> Result<Vec<Manifest>, String> {
        unpack(&self.objects)
    }

    pub(crate) async fn load(cluster: &Cluster, id: &ObjectId) -> Result<Option<Self>, Failure> {
        let secret = secrets(cluster).get_opt(&id.name).await.map_err(|error| failed("read", id, error))?;
        secret.map(|secret| Self::decode(secret, id)).transpose()
    }

    fn decode(secret: Secret, id: &ObjectId) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let mut data = secret.data.unwrap_or_default();
        let mut take = |key| data.remove(key).unwrap_or_default().0;
        let (packed, objects) = (take(RECORD_KEY), take(OBJECTS_KEY));
        let Versioned { format } = unpack(&packed).map_err(|why| damaged(id, &why))?;
        if format > FORMAT {
            let message =
                format!("the record, {id}, was written by a newer sower (format {format}); upgrade sower");
            return Err(Failure::stalled("RecordTooNew", message));
        }
        let record = unpack(&packed).map_err(|why| damaged(id, &why))?;
        Ok(Self { objects, stored: secret.metadata.uid.zip(secret.metadata.resource_version), ..record })
    }

    /// Writes the record, unless someone else has since it was read.
    pub(crate) async fn store(&mut self, cluster: &Cluster, id: &ObjectId) -> Result<(), Failure> {
        let packed = pack(self);
        let digests_to_come = 48 * self.inventory.iter().filter(|entry| entry.uid.is_none()).count();
        if packed.len() + self.objects.len() + digests_to_come > LARGEST {
            let message =
                "the release does not fit its record: compressed, it is over 1000 KiB; split the package";
            return Err(Failure::stalled("TooLarge", message));
        }
        let (uid, resource_version) = self.stored.clone().unzip();
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(id.name.clone()),
                labels: Some([(cluster.label().to_owned(), "true".to_owned())].into()),
                uid,
                resource_version,
                ..ObjectMeta::default()
            },
            type_: Some("sower.dev/record".to_owned()),
            data: Some(BTreeMap::from([
                (RECORD_KEY.to_owned(), ByteString(packed)),
                (OBJECTS_KEY.to_owned(), ByteString(self.objects.clone())),
            ])),
            ..Secret::default()
        };
        let params = PostParams { field_manager: Some(names::MANAGER.to_owned()), ..PostParams::default() };
        let written = match self.stored {
            Some(_) => secrets(cluster).replace(&id.name, &params, &secret).await,
            None => secrets(cluster).create(&params, &secret).await,
        };
        let written = written.map_err(|error| failed("write", id, error))?.metadata;
        (self.stored, self.unsaved) = (written.uid.zip(written.resource_version), false);
        Ok(())
    }

    pub(crate) async fn delete(&self, cluster: &Cluster, id: &ObjectId) -> Result<(), Failure> {
        let Some((uid, version)) = self.stored.clone() else { return Ok(()) };
        let unchanged = Preconditions { uid: Some(uid), resource_version: Some(version) };
        match secrets(cluster).delete(&id.name, &DeleteParams::default().preconditions(unchanged)).await {
            Err(error) if !has_code(&error, 404) => Err(failed("delete", id, error)),
            _ => Ok(()),
        }
    }
}

pub(crate) fn damaged(id: &ObjectId, why: &str) -> Failure {
    let message = format!("the record, {id}, is damaged ({why}); delete it, and sower writes a new one");
    Failure::stalled("RecordDamaged", message)
}

fn secrets(cluster: &Cluster) -> Api<Secret> {
    Api::namespaced(cluster.client.clone(), &cluster.namespace)
}

fn failed(verb: &str, id: &ObjectId, error: kube::Error) -> Failure {
    Failure::request(&format!("{verb} the record, {id}"), &without_values(error))
}

fn pack(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(value).expect("records are plain data");
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(&json).and_then(|()| packer.finish()).expect("writing to memory cannot fail")
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T, String> {
    let mut json = Vec::new();
    GzDecoder::new(packed)
        .take(LARGEST_UNPACKED)
        .read_to_end(&mut json)
        .map_err(|_| "it is not gzip data")?;
    // The parser's own words could quote a Secret among the objects.
    serde_json::from_slice(&json).map_err(|error| format!("its JSON is wrong at byte {}", error.column()))
}
