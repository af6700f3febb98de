//! Values from Secrets, and Secrets that are copied. A release names immutable snapshots, so a rollback brings the old values back.

use std::collections::BTreeSet;

use sower_proto::{ConditionReason, ObjectMeta, Release, SecretValues, Seed, condition::Verdict, names};

use crate::{Entry, Index, RevisionInfo, Store, index::Links, overrides, resolve};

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

    /// What the present revision of `package` would read, for any Seed, and those that Seeds are pinned to.
    pub fn sources(&self, package: &str, index: &Index) -> BTreeSet<ValuesSource> {
        let (current, mut sources) = (resolve::revision(package, index).ok().map(|it| it.1), BTreeSet::new());
        for seed in index.seeds.values().flatten() {
            let pinned = overrides::revisions(seed, index).filter(|it| it.package == package);
            let references = current.into_iter().chain(pinned).flat_map(|it| Reference::all(it));
            sources
                .extend(references.filter_map(|it| self.source(it.key, resolve::text(it.name, seed).ok()?)));
        }
        sources
    }

    fn source(&self, key: &str, secret: String) -> Option<ValuesSource> {
        let version = self.all.get(&secret)?.as_ref().ok()?.resource_version.clone()?;
        Some(ValuesSource { secret, key: key.to_owned(), version })
    }
}

/// One entry of a revision's `valuesFrom` or `secrets`.
#[derive(Clone, Copy)]
pub(crate) struct Reference<'a> {
    pub(crate) place: usize,
    pub(crate) name: &'a str,
    /// Empty for a Secret that is copied.
    key: &'a str,
    optional: bool,
}

impl<'a> Reference<'a> {
    pub(crate) fn all(revision: &'a RevisionInfo) -> impl Iterator<Item = Self> {
        let values = (revision.values_from.iter().enumerate()).map(|(place, it)| Self {
            place,
            name: &it.secret_name,
            key: &it.key,
            optional: it.optional,
        });
        let copies = (revision.secrets.iter().enumerate()).map(|(place, it)| Self {
            place,
            name: &it.from,
            key: "",
            optional: it.optional,
        });
        values.chain(copies)
    }

    pub(crate) fn is_copy(self) -> bool {
        self.key.is_empty()
    }

    /// Whether it names another Secret for each seed.
    pub(crate) fn is_per_seed(self) -> bool {
        self.name.contains("${seed.")
    }

    fn within(self, release: &Release) -> Option<&SecretValues> {
        let all = if self.is_copy() { &release.secrets } else { &release.values_from };
        all.iter().find(|it| it.entry == self.place)
    }

    /// What it gives `package` on `seed` now.
    pub(crate) fn read(
        self,
        package: &str,
        seed: &Seed,
        index: &Index,
    ) -> Result<Option<SecretValues>, Verdict> {
        let name = resolve::text(self.name, seed)?;
        let Some(secrets) = &index.secrets else {
            // Who cannot see the Secrets takes them to be unchanged.
            let using = index.installations.using(package);
            let present = using.filter(|it| seed.metadata.name.as_deref() == Some(it.spec.subject()));
            let mut releases = present.filter_map(|it| it.spec.wanted()).filter(|it| it.package == package);
            return Ok(releases.find_map(|it| self.within(it)).cloned());
        };
        let secret = format!("Secret {}/{name}", index.namespace);
        let (field, subject) = match self.is_copy() {
            true => ("secrets", secret.clone()),
            false => ("valuesFrom", format!("the key {} of {secret}", self.key)),
        };
        let Some(source) = secrets.source(self.key, name) else {
            let missing = Verdict::stalled(
                ConditionReason::SecretMissing,
                format!("{field}: there is no {secret}; create it"),
            );
            return if self.optional { Ok(None) } else { Err(missing) };
        };
        let snapshot = secrets.snapshot(package, &source).ok_or_else(|| {
            Verdict::reconciling(
                ConditionReason::WaitingForRevision,
                format!("waiting for the sower without --worker-name to snapshot {secret}"),
            )
        })?;
        match names::annotation(snapshot, names::FAULT_ANNOTATION) {
            Some(Secrets::NO_SUCH_KEY) if self.optional => Ok(None),
            Some(fault) => {
                Err(Verdict::stalled(ConditionReason::InvalidSecret, format!("{field}: {subject} {fault}")))
            }
            None => Ok(Some(SecretValues {
                entry: self.place,
                snapshot: snapshot.name.clone().unwrap_or_default(),
                per_seed: self.is_per_seed(),
            })),
        }
    }
}
