//! Values from Secrets. A release names immutable snapshots, so a rollback brings the old values back.

use std::collections::BTreeSet;

use sower_proto::{ObjectMeta, SecretValues, Seed, ValuesFrom, condition::Verdict, names};

use crate::{Entry, Index, Store, index::Links, resolve};

/// The Secrets in sower's namespace on the hub, without their data.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    all: Store<ObjectMeta>,
    /// Snapshots, by their Package and the text of their source.
    by_source: Links<(String, String), String>,
    by_package: Links<String, String>,
}

/// One key of one version of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValuesSource {
    /// The Secret's name.
    pub secret: String,
    /// The key.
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

    /// Adds, replaces or (with `None`) removes one, and returns what was there.
    pub fn set(&mut self, name: &str, now: Option<&Entry<ObjectMeta>>) -> Option<Entry<ObjectMeta>> {
        let name = name.to_owned();
        let before = match now {
            Some(now) => self.all.insert(name.clone(), now.clone()),
            None => self.all.remove(&name),
        };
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

    /// What the present revision of `package` would read, for any Seed.
    pub fn sources(&self, package: &str, index: &Index) -> BTreeSet<ValuesSource> {
        let entries = resolve::revision(package, index).into_iter().flat_map(|(_, it)| &it.values_from);
        let of_entry = |entry| {
            let seeds = index.seeds.values().flatten();
            seeds.filter_map(move |seed| self.source(entry, resolve::text(&entry.secret_name, seed).ok()?))
        };
        entries.flat_map(of_entry).collect()
    }

    fn source(&self, entry: &ValuesFrom, secret: String) -> Option<ValuesSource> {
        let version = self.all.get(&secret)?.as_ref().ok()?.resource_version.clone()?;
        Some(ValuesSource { secret, key: entry.key.clone(), version })
    }
}

/// Whether `entry` names another Secret for each seed.
pub(crate) fn is_per_seed(entry: &ValuesFrom) -> bool {
    entry.secret_name.contains("${seed.")
}

/// What entry number `place` of the Package's `valuesFrom` gives on `seed` now.
pub(crate) fn values(
    package: &str,
    (place, entry): (usize, &ValuesFrom),
    seed: &Seed,
    index: &Index,
) -> Result<Option<SecretValues>, Verdict> {
    let name = resolve::text(&entry.secret_name, seed)?;
    let Some(secrets) = &index.secrets else {
        // Who cannot see the Secrets takes them to be unchanged.
        let present = index
            .installations
            .using(package)
            .filter(|it| seed.metadata.name.as_deref() == Some(it.spec.subject()));
        let mut read = present
            .filter_map(|it| it.spec.wanted())
            .filter(|it| it.package == package)
            .flat_map(|it| &it.values_from);
        return Ok(read.find(|it| it.entry == place).cloned());
    };
    let secret = format!("Secret {}/{name}", index.namespace);
    let Some(source) = secrets.source(entry, name) else {
        let missing =
            Verdict::stalled("SecretMissing", format!("valuesFrom: there is no {secret}; create it"));
        return if entry.optional { Ok(None) } else { Err(missing) };
    };
    let snapshot = secrets.snapshot(package, &source).ok_or_else(|| {
        Verdict::reconciling(
            "WaitingForRevision",
            format!("waiting for the sower without --worker-name to snapshot {secret}"),
        )
    })?;
    match names::annotation(snapshot, names::FAULT_ANNOTATION) {
        Some(Secrets::NO_SUCH_KEY) if entry.optional => Ok(None),
        Some(fault) => Err(Verdict::stalled(
            "InvalidSecret",
            format!("valuesFrom: the key {} of {secret} {fault}", entry.key),
        )),
        None => Ok(Some(SecretValues {
            entry: place,
            snapshot: snapshot.name.clone().unwrap_or_default(),
            per_seed: is_per_seed(entry),
        })),
    }
}
