//! The record: what one Installation has put, or is about to put, on a seed.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
};

use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use sower_proto::{Chunks, Release, digest, names, reconciling, stalled};

use crate::{
    Cluster, Failure, Manifest, ObjectId, chunks,
    failure::{has_code, without_values},
    gzip,
    hook::Hook,
    inventory_entry::Entry,
    limits,
    object::SECRET,
    progress::Progress,
};

/// The newest that is read. A record has it only if its objects are in chunks, so that format 1 can read all others.
const FORMAT: u32 = 2;
/// On a chunk: the digest of its record's name.
const CHUNK_LABEL: &str = "sower.dev/chunk-of-record";
const TYPE: &str = "sower.dev/record";
const RECORD_KEY: &str = "record.json.gz";
const OBJECTS_KEY: &str = "objects.json.gz";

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
    /// Its generation. While it is unwanted, the first at which it was.
    pub generation: i64,
    /// The epoch under which the replica that delivers it has the Seed's shard.
    #[serde(default)]
    pub epoch: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) format: u32,
    pub(crate) owner: Owner,
    /// Whole, and not as a digest, so that no change of method can make it look new.
    pub(crate) release: Release,
    /// The digest of the capabilities that it was rendered for; `None` if it is never rendered again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) apis: Option<String>,
    /// When the certificate among a reporter's objects is to be renewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) renew_at: Option<Timestamp>,
    /// How many releases the add-on has had, which a chart reads as `.Release.Revision`. Without it, one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) number: Option<u64>,
    pub(crate) progress: Progress,
    pub(crate) inventory: Vec<Entry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) hooks: Vec<Hook>,
    /// The last Secret of the Helm release that it has taken over. A copy of that is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) helm: Option<ObjectId>,
    /// Why it has no Installation, if that is on purpose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) left: Option<Left>,
    /// Once it is ejected: the namespaces that it had objects in.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) namespaces: BTreeSet<String>,
    /// Whether its Seed has a new name, under which it is to be taken up whatever release that asks for.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) renamed: bool,
    /// Whether its chart was given values from a Secret or has looked one up, and its entries say where those went.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) reads_secrets: bool,
    /// The names and namespaces that were made from those values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) secret_names: Vec<String>,
    /// The digest of what the release's snapshots hold. Another hub has other names for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) secret_data: Option<String>,
    /// Where the stored record has its objects, if they do not fit beside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) chunks: Option<Chunks>,
    /// [`Objects`], packed. With them, repair needs no hub, no registry, no helm and no second render.
    #[serde(skip)]
    pub(crate) objects: Vec<u8>,
    /// The Secret's UID and version; `None` if it is not on the cluster.
    #[serde(skip)]
    pub(crate) stored: Option<(String, String)>,
    /// Whether it has changed since it was stored.
    #[serde(skip)]
    pub(crate) unsaved: bool,
}

/// How a record came to be without an Installation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Left {
    /// The hub let go of it. The next Installation may do with it as it likes.
    ByTheHub,
    /// It was found as an orphan, and someone chose to keep it. It may still be ahead of the hub.
    AsAnOrphan,
}

/// The manifests of a release.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Objects {
    pub(crate) manifests: Vec<Manifest>,
    /// In the order of the record's hooks.
    #[serde(default)]
    pub(crate) hooks: Vec<Manifest>,
}

impl Objects {
    pub(crate) fn pack(&self) -> Vec<u8> {
        pack(self)
    }
}

impl Record {
    /// Those of the inventory, and then those of the hooks.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.inventory.iter().chain(self.hooks.iter().map(|it| &it.entry))
    }

    /// Whether any of its objects may hold a Secret's values.
    pub(crate) fn has_secret_values(&self) -> bool {
        self.reads_secrets || !self.release.values_from.is_empty()
    }

    /// What a confirmation of it names.
    pub(crate) fn token(&self) -> String {
        digest(&(&self.owner.uid, self.owner.generation, &self.release, &self.progress.attempt))[..10]
            .to_owned()
    }

    /// The names of those in the seed's sower namespace.
    pub(crate) async fn names(cluster: &Cluster) -> Result<Vec<String>, Failure> {
        let listed =
            secrets(cluster).list_metadata(&ListParams::default().fields(&format!("type={TYPE}"))).await;
        let listed = listed.map_err(|error| Failure::request("list the records", &error))?;
        Ok(listed.iter().map(ResourceExt::name_any).collect())
    }

    pub(crate) fn unpack(&self, id: &ObjectId) -> Result<Objects, Failure> {
        unpack(&self.objects).map_err(|why| damaged(id, &why))
    }

    /// The manifests of the entries at `places`. A repair needs few of many, so the others are not parsed.
    pub(crate) fn manifests_at(
        &self,
        id: &ObjectId,
        places: impl Iterator<Item = usize>,
    ) -> Result<Vec<Result<Manifest, Failure>>, Failure> {
        #[derive(Deserialize)]
        struct Unparsed<'a> {
            #[serde(borrow)]
            manifests: Vec<&'a RawValue>,
        }
        let json = inflate(&self.objects).map_err(|why| damaged(id, &why))?;
        let Unparsed { manifests } = parse(&json).map_err(|why| damaged(id, &why))?;
        let find = |place: usize| {
            let wanted = &self.inventory[place].id;
            // They are stored in the order of the inventory.
            let candidates = manifests.get(place).into_iter().chain(&manifests);
            let mut parsed = candidates.filter_map(|raw| parse::<Manifest>(raw.get().as_bytes()).ok());
            parsed
                .find(|manifest| manifest.id() == *wanted)
                .ok_or_else(|| damaged(id, &format!("it lacks {wanted}")))
        };
        Ok(places.map(find).collect())
    }

    /// Whether any record on the cluster but `except` is in `namespace`, or names an object there.
    pub(crate) async fn any_uses(
        cluster: &Cluster,
        namespace: &str,
        except: &ObjectId,
    ) -> Result<bool, Failure> {
        let records = ListParams::default().fields(&format!("type={TYPE}"));
        let listed = Api::<Secret>::all(cluster.client.clone()).list(&records).await;
        let listed = listed.map_err(|error| Failure::request("list the records", &error))?;
        Ok(listed.into_iter().any(|secret| {
            let id = ObjectId::new(SECRET, &secret.namespace().unwrap_or_default(), &secret.name_any());
            let uses = |record: Self| {
                record.namespaces.contains(namespace)
                    || record.inventory.iter().any(|entry| entry.id.namespace == namespace)
            };
            // One that cannot be read might.
            id != *except && (id.namespace == namespace || Self::decode(secret, &id).map_or(true, uses))
        }))
    }

    pub(crate) async fn load(cluster: &Cluster, id: &ObjectId) -> Result<Option<Self>, Failure> {
        let secret = secrets(cluster).get_opt(&id.name).await.map_err(|error| failed("read", id, error))?;
        let Some(mut record) = secret.map(|secret| Self::decode(secret, id)).transpose()? else {
            return Ok(None);
        };
        if let Some(chunks) = &record.chunks {
            match chunks::read(&secrets(cluster), &BTreeMap::new(), &id.name, chunks).await? {
                Ok(objects) => record.objects = objects,
                // A later record may have replaced them meanwhile.
                Err(why) => return record.check_unchanged(cluster, id).await.and(Err(damaged(id, &why))),
            }
        }
        Ok(Some(record))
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
            return Err(Failure(stalled!(RecordTooNew, "{message}")));
        }
        let mut record: Self = unpack(&packed).map_err(|why| damaged(id, &why))?;
        // Format 1 has a reporter's renewal time where a chart has its APIs.
        if let Some(time) = record.apis.take_if(|_| record.release.is_reporter()) {
            record.renew_at = time.parse().ok();
        }
        Ok(Self { objects, stored: secret.metadata.uid.zip(secret.metadata.resource_version), ..record })
    }

    /// The UID and the version that its Secret has now.
    pub(crate) async fn stored_as(
        cluster: &Cluster,
        id: &ObjectId,
    ) -> Result<Option<(String, String)>, Failure> {
        let live =
            secrets(cluster).get_metadata_opt(&id.name).await.map_err(|error| failed("read", id, error))?;
        Ok(live.and_then(|object| object.metadata.uid.zip(object.metadata.resource_version)))
    }

    /// Fails if someone else has written the record since it was read.
    pub(crate) async fn check_unchanged(&self, cluster: &Cluster, id: &ObjectId) -> Result<(), Failure> {
        match Self::stored_as(cluster, id).await? {
            Some(live) if self.stored.as_ref() != Some(&live) => {
                Err(Failure(reconciling!(RequestFailed, "the record, {id}, has changed since it was read")))
            }
            _ => Ok(()),
        }
    }

    /// Writes the record, unless someone else has since it was read.
    pub(crate) async fn store(&mut self, cluster: &Cluster, id: &ObjectId) -> Result<(), Failure> {
        let digests_to_come = 48 * self.inventory.iter().filter(|entry| entry.uid.is_none()).count();
        let before = self.chunks.take();
        self.format = 1;
        let mut packed = pack(self);
        let size = packed.len() + digests_to_come;
        if size + self.objects.len() > limits::RECORD_SECRET.most {
            (self.format, self.chunks) = (FORMAT, Some(chunks::of(&self.objects)));
            packed = pack(self);
        }
        // Until it is written, a retry must find the old chunks named.
        let now = std::mem::replace(&mut self.chunks, before);
        limits::RECORD_SECRET.check(size).and(limits::RECORD.check(self.objects.len()))?;
        if now.is_some() && (now != self.chunks || self.stored.is_none()) {
            let labels = Some([(CHUNK_LABEL.to_owned(), digest(&id.name))].into());
            let metadata = ObjectMeta { labels, ..ObjectMeta::default() };
            chunks::write(&secrets(cluster), &id.name, &metadata, &self.objects).await?;
        }
        self.write(cluster, id, packed, if now.is_some() { Vec::new() } else { self.objects.clone() })
            .await?;
        if std::mem::replace(&mut self.chunks, now) != self.chunks {
            // What is left goes with the next chunks, or with the record.
            let _ = self.delete_other_chunks(cluster, id).await;
        }
        Ok(())
    }

    async fn write(
        &mut self,
        cluster: &Cluster,
        id: &ObjectId,
        packed: Vec<u8>,
        objects: Vec<u8>,
    ) -> Result<(), Failure> {
        let (uid, resource_version) = self.stored.clone().unzip();
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(id.name.clone()),
                labels: Some([(cluster.label().to_owned(), "true".to_owned())].into()),
                uid,
                resource_version,
                ..ObjectMeta::default()
            },
            type_: Some(TYPE.to_owned()),
            data: Some(BTreeMap::from([
                (RECORD_KEY.to_owned(), ByteString(packed)),
                (OBJECTS_KEY.to_owned(), ByteString(objects)),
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

    async fn delete_other_chunks(&self, cluster: &Cluster, id: &ObjectId) -> Result<(), Failure> {
        let own: Vec<_> = self.chunks.iter().flat_map(|chunks| chunks.names(&id.name)).collect();
        let labelled = ListParams::default().labels(&format!("{CHUNK_LABEL}={}", digest(&id.name)));
        let listed = secrets(cluster).list_metadata(&labelled).await;
        let listed = listed.map_err(|error| failed("list the chunks of", id, error))?;
        for chunk in listed.into_iter().filter(|chunk| !own.contains(&chunk.name_any())) {
            // A later record may have just written it.
            self.check_unchanged(cluster, id).await?;
            let same = DeleteParams::default()
                .preconditions(Preconditions { uid: chunk.uid(), resource_version: None });
            match secrets(cluster).delete(&chunk.name_any(), &same).await {
                Err(error) if !has_code(&error, 404) => return Err(failed("delete a chunk of", id, error)),
                _ => {}
            }
        }
        Ok(())
    }

    /// Its chunks go first, once it has stopped naming them, so that a crash leaves none behind.
    pub(crate) async fn delete(mut self, cluster: &Cluster, id: &ObjectId) -> Result<(), Failure> {
        if self.chunks.is_some() {
            self.objects = Objects::default().pack();
            self.store(cluster, id).await?;
        }
        self.delete_other_chunks(cluster, id).await?;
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
    Failure(stalled!(RecordDamaged, "{message}"))
}

fn secrets(cluster: &Cluster) -> Api<Secret> {
    Api::namespaced(cluster.client.clone(), &cluster.namespace)
}

fn failed(verb: &str, id: &ObjectId, error: kube::Error) -> Failure {
    Failure::request(&format!("{verb} the record, {id}"), &without_values(error))
}

fn pack(value: &impl Serialize) -> Vec<u8> {
    gzip::pack(&serde_json::to_vec(value).expect("records are plain data"))
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T, String> {
    parse(&inflate(packed)?)
}

fn inflate(packed: &[u8]) -> Result<Vec<u8>, String> {
    gzip::unpack(packed, limits::UNPACKED_RECORD).map_err(|_| "it cannot be unpacked".to_owned())
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, String> {
    // The parser's own words could quote a Secret among the objects.
    serde_json::from_slice(json).map_err(|error| format!("its JSON is wrong at byte {}", error.column()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Fields have defaults, so one that was renamed would read as unset. An object to keep would then be deleted.
    #[test]
    fn every_field_of_the_first_format_is_read_and_written_under_its_name() {
        let entry = json!({
            "group": "batch", "kind": "Job", "namespace": "a", "name": "b", "version": "v1", "content": "c",
            "fields": "d", "replicas": true, "uid": "e", "keep": true, "once": true, "borrowed": true,
            "adopting": true, "copy": true, "expires": true, "failed": "f", "ignore": ["/g"],
            "health": {"kind": "Job", "ready": "true", "failed": "false"}, "config": {"digest": "h", "stamped": true},
        });
        let (at, release) = ("2026-01-01T00:00:00Z", json!({"package": "p", "revision": "p-1"}));
        let phases =
            "Before Applying After Done BeforeRemoval Removing AfterRemoval Removed Ejecting Ejected";
        for (phase, left) in phases.split(' ').zip(["ByTheHub", "AsAnOrphan"].into_iter().cycle()) {
            let stored = json!({
                "format": 1, "release": release, "apis": "i", "inventory": [entry], "left": left, "namespaces": ["a"],
                "owner": {"seed": "s", "name": "n", "namespace": "a", "uid": "u", "generation": 2, "epoch": 3},
                "progress": {
                    "phase": phase, "upgrade": true, "rollback": true, "adopts": true, "attempt": "j", "done": 1,
                    "started": at, "failed": ["k", at],
                },
                "hooks": [{"entry": entry, "events": ["pre-install"], "policies": ["hook-failed"]}],
                "helm": {"kind": "Secret", "namespace": "a", "name": "l"},
            });
            assert_eq!(json!(serde_json::from_value::<Record>(stored.clone()).unwrap()), stored);
        }
    }
}
