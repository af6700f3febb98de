//! Records for which the hub has no Installation.

use std::collections::HashSet;

use sower_proto::{ConditionReason, names};

use crate::{Cluster, Failure, Left, ObjectId, Owner, object::SECRET, progress::Phase, record::Record};

/// What such a record says. A seed can write it, so only names are taken from it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Stray {
    /// The add-on's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// What a confirmation names.
    pub token: String,
    /// Whether it is a consumer's object, or a default resource.
    pub is_object: bool,
    /// The names that it depends on.
    pub depends_on: Vec<String>,
}

impl Stray {
    /// Whether its names are ones that an Installation can have.
    pub fn is_sound(&self) -> bool {
        let mut names = self.depends_on.iter().chain([&self.name, &self.token]);
        names.all(|name| names::is_name(name)) && names::is_dns_label(&self.namespace)
    }
}

impl Cluster {
    /// The owner of each record that can be read.
    pub async fn owners(&self) -> Result<Vec<Owner>, Failure> {
        let mut owners = Vec::new();
        for name in Record::names(self).await? {
            owners.extend(
                self.readable(&ObjectId::new(SECRET, &self.namespace, &name))
                    .await?
                    .map(|record| record.owner),
            );
        }
        Ok(owners)
    }

    /// The records of other add-ons than `known`, each a namespace and a name. Those that were left on purpose, or
    /// cannot be read, are not among them.
    pub async fn strays(&self, known: &[(String, String)]) -> Result<Vec<Stray>, Failure> {
        let known: HashSet<_> =
            known.iter().map(|(namespace, name)| self.record_id(namespace, name).name).collect();
        let mut strays = Vec::new();
        for name in Record::names(self).await?.into_iter().filter(|name| !known.contains(name)) {
            let id = ObjectId::new(SECRET, &self.namespace, &name);
            let Some(record) = self
                .readable(&id)
                .await?
                .filter(|record| record.left.is_none() && record.progress.phase < Phase::Ejected)
            else {
                continue;
            };
            let (token, Record { owner, mut release, .. }) = (record.token(), record);
            if id == self.record_id(&owner.namespace, &owner.name) {
                release.depends_on.retain(|dependency| names::is_name(dependency));
                let (is_object, depends_on) = (release.object.is_some(), release.depends_on);
                strays.push(Stray {
                    name: owner.name,
                    namespace: owner.namespace,
                    token,
                    is_object,
                    depends_on,
                });
            }
        }
        strays.retain(Stray::is_sound);
        Ok(strays)
    }

    /// Notes in the record of `name` in `namespace` that it is left on purpose.
    pub async fn let_go(&self, namespace: &str, name: &str, left: Left) -> Result<(), Failure> {
        let id = self.record_id(namespace, name);
        match self.readable(&id).await?.filter(|it| it.left.is_none()) {
            Some(record) => Record { left: Some(left), ..record }.store(self, &id).await,
            None => Ok(()),
        }
    }

    /// Notes in the record of `name` in `namespace` that its Seed goes on under another name.
    pub async fn hand_over(&self, namespace: &str, name: &str) -> Result<(), Failure> {
        let id = self.record_id(namespace, name);
        match self.readable(&id).await?.filter(|it| !it.renamed) {
            Some(record) => Record { renamed: true, ..record }.store(self, &id).await,
            None => Ok(()),
        }
    }

    async fn readable(&self, id: &ObjectId) -> Result<Option<Record>, Failure> {
        match Record::load(self, id).await {
            Err(failure)
                if failure.is(ConditionReason::RecordDamaged)
                    || failure.is(ConditionReason::RecordTooNew) =>
            {
                Ok(None)
            }
            loaded => loaded,
        }
    }
}
