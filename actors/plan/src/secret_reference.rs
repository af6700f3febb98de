//! The Secrets that a revision names, and what they give one seed.

use sower_proto::{Release, SecretValues, Seed, condition::Verdict, names, reconciling, stalled};

use crate::{Index, RevisionInfo, expand, index::secrets::Secrets};

/// One entry of a revision's `valuesFrom` or `secrets`.
#[derive(Clone, Copy)]
pub(crate) struct Reference<'a> {
    pub(crate) place: usize,
    pub(crate) name: &'a str,
    /// Empty for a Secret that is copied.
    pub(crate) key: &'a str,
    optional: bool,
}

impl<'a> Reference<'a> {
    pub(crate) fn all(revision: &'a RevisionInfo) -> impl Iterator<Item = Self> {
        let entries = revision.values_from.iter().enumerate();
        let values = entries.filter(|(_, from)| from.repository.is_none()).map(|(place, values_from)| Self {
            place,
            name: &values_from.secret_name,
            key: &values_from.key,
            optional: values_from.optional,
        });
        let copies = (revision.secrets.iter().enumerate()).map(|(place, copy)| Self {
            place,
            name: &copy.from,
            key: "",
            optional: copy.optional,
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
        all.iter().find(|values| values.entry == self.place)
    }

    /// What it gives `package` on `seed` now.
    pub(crate) fn read(
        self,
        package: &str,
        seed: &Seed,
        index: &Index,
    ) -> Result<Option<SecretValues>, Verdict> {
        let name = expand::text(self.name, seed)?;
        let Some(secrets) = &index.secrets else {
            // Who cannot see the Secrets takes them to be unchanged.
            let using = index.installations.using(package);
            let present = using
                .filter(|installation| seed.metadata.name.as_deref() == Some(installation.spec.subject()));
            let mut releases =
                present.filter_map(|it| it.spec.wanted()).filter(|release| release.package == package);
            return Ok(releases.find_map(|release| self.within(release)).cloned());
        };
        let secret = format!("Secret {}/{name}", index.namespace);
        let (field, subject) = match self.is_copy() {
            true => ("secrets", secret.clone()),
            false => ("valuesFrom", format!("the key {} of {secret}", self.key)),
        };
        let Some(source) = secrets.source(self.key, name) else {
            let missing = stalled!(SecretMissing, "{field}: there is no {secret}; create it");
            return if self.optional { Ok(None) } else { Err(missing) };
        };
        let snapshot = secrets.snapshot(package, &source).ok_or_else(|| {
            reconciling!(
                WaitingForRevision,
                "waiting for the sower without --worker-name to snapshot {secret}"
            )
        })?;
        match names::annotation(snapshot, names::FAULT_ANNOTATION) {
            Some(Secrets::NO_SUCH_KEY) if self.optional => Ok(None),
            Some(fault) => Err(stalled!(InvalidSecret, "{field}: {subject} {fault}")),
            None => Ok(Some(SecretValues {
                entry: self.place,
                snapshot: snapshot.name.clone().unwrap_or_default(),
                per_seed: self.is_per_seed(),
            })),
        }
    }
}
