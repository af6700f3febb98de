//! The Secrets in sower's namespace, and their snapshots.

use sower_proto::{ObjectMeta, names};

use crate::{
    Entry, Store,
    store::{Links, StoreExt},
};

/// The Secrets in sower's namespace on the hub, without their data.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    all: Store<ObjectMeta>,
    /// Snapshots, by their Package and the text of their source.
    by_source: Links<(String, String), String>,
    by_package: Links<String, String>,
    /// Chunks, by their Package.
    chunks: Links<String, String>,
}

impl Secrets {
    /// The fault of a snapshot whose Secret lacks the key.
    pub const NO_SUCH_KEY: &str = "is missing";

    /// All of them, by name.
    pub fn all(&self) -> &Store<ObjectMeta> {
        &self.all
    }

    /// The Package whose snapshot this is, if it is one.
    pub fn package_of(secret: &ObjectMeta) -> Option<&String> {
        secret.labels.as_ref()?.get(names::VALUES_LABEL)
    }

    /// The name of the Secret that `snapshot` was made of, and the key in it.
    pub fn source_of(snapshot: &ObjectMeta) -> Option<(&str, &str)> {
        let mut parts = names::annotation(snapshot, names::SOURCE_ANNOTATION)?.split('/');
        parts.next().zip(parts.next())
    }

    /// The Package whose chunk this is, if it is one.
    pub fn chunk_of(secret: &ObjectMeta) -> Option<&String> {
        let package = secret.labels.as_ref()?.get(names::CHUNK_LABEL)?;
        secret.name.as_ref()?.starts_with(&format!("{package}.chunk.")).then_some(package)
    }

    /// The chunks of `package`, by name.
    pub fn chunks(
        &self,
        package: &str,
    ) -> impl Iterator<Item = (&String, &std::sync::Arc<ObjectMeta>)> + use<'_> {
        let names: Vec<_> = self.chunks.get(package).collect();
        names.into_iter().filter_map(|name| Some((name, self.all.read(name)?)))
    }

    /// The names of those that keep the values of the releases in the history of `package`.
    pub fn histories(&self, package: &str) -> Vec<&String> {
        let start = format!("{package}.history.");
        let named = self.all.range(start.clone()..).take_while(|(name, _)| name.starts_with(&start));
        let is_own = |secret: &ObjectMeta| {
            secret.labels.as_ref().and_then(|it| it.get(names::HISTORY_LABEL)).is_some_and(|it| it == package)
        };
        named.filter(|(_, entry)| entry.as_deref().is_ok_and(is_own)).map(|it| it.0).collect()
    }

    /// Adds, replaces or (with `None`) removes one, and returns what was there.
    pub fn set(&mut self, name: &str, now: Option<&Entry<ObjectMeta>>) -> Option<Entry<ObjectMeta>> {
        let name = name.to_owned();
        let before = match now {
            Some(now) => self.all.insert(name.clone(), now.clone()),
            None => self.all.remove(&name),
        };
        let [was_of, is_of] =
            [before.as_ref(), now].map(|entry| Self::chunk_of(entry?.as_ref().ok()?).cloned());
        self.chunks.relink(&name, was_of, is_of);
        let [had, has] = [before.as_ref(), now].map(|entry| {
            let secret = entry?.as_ref().ok()?;
            Some((
                Self::package_of(secret)?.clone(),
                names::annotation(secret, names::SOURCE_ANNOTATION)?.to_owned(),
            ))
        });
        self.by_package.relink(&name, had.clone().map(|it| it.0), has.clone().map(|it| it.0));
        self.by_source.relink(&name, had, has);
        before
    }

    /// The snapshots that were made for `package`.
    pub fn snapshots(&self, package: &str) -> impl Iterator<Item = &ObjectMeta> {
        self.by_package.get(package).filter_map(|name| self.all.get(name)?.as_deref().ok())
    }

    /// The one that has what `source` has.
    pub fn snapshot(&self, package: &str, source: &ValuesSource) -> Option<&ObjectMeta> {
        let name = self.by_source.get(&(package.to_owned(), source.text())).next()?;
        self.all.get(name)?.as_deref().ok()
    }

    pub(crate) fn source(&self, key: &str, secret: String) -> Option<ValuesSource> {
        let version = self.all.read(&secret)?.resource_version.clone()?;
        Some(ValuesSource { secret, key: key.to_owned(), version })
    }
}

/// One key of one version of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValuesSource {
    /// The Secret's name.
    pub secret: String,
    /// The key. Empty for the whole Secret.
    pub key: String,
    /// The Secret's `resourceVersion`.
    pub version: String,
}

impl ValuesSource {
    /// What a snapshot's annotation says.
    pub fn text(&self) -> String {
        format!("{}/{}/{}", self.secret, self.key, self.version)
    }
}
