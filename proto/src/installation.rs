//! The Installation kind.

use std::{collections::BTreeMap, fmt, ops::Not};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Adopt, Candidate, Condition, MetaExt, Origin, Provided, Release, Standstill, Time, Values, condition,
    digest, names, push::Subject,
};

/// What the seed should run under this name, and why.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Installation",
    category = "sower",
    status = "InstallationStatus",
    derive = "PartialEq",
    doc = "One name in one namespace of one seed, written by sower.",
    selectable = ".spec.seedName",
    selectable = ".spec.release.package",
    selectable = ".spec.pending.package",
    selectable = ".spec.lastGood.package",
    selectable = ".spec.guest",
    selectable = ".spec.consumer.name",
    printcolumn(name = "Seed", type_ = "string", json_path = ".spec.seedName"),
    printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.namespace"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Runs", type_ = "string", json_path = ".status.runs"),
    printcolumn(name = "Wanted", type_ = "string", json_path = ".status.wanted"),
    printcolumn(name = "Revision", type_ = "string", json_path = ".status.appliedRevision"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.seedName == oldSelf.seedName && self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__",
    "message": "seedName, name and namespace are immutable",
}]))]
pub struct InstallationSpec {
    /// The Seed's name.
    #[schemars(length(min = 1, max = 63))]
    pub seed_name: String,
    /// The name on the seed, and of the Helm release.
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub name: String,
    /// The namespace of objects that name none.
    #[schemars(pattern(names::DNS_LABEL), length(max = 63))]
    pub namespace: String,
    /// Each object that wants it. With none left, it is removed after a grace period.
    #[serde(default)]
    pub reasons: Vec<Reason>,
    /// What the seed should run now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// The values of that release as their source has them, if there are placeholders in them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_values: Option<Values>,
    /// Whether the Seed's override chose that release. Then it proves nothing to a rollout.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub pinned: bool,
    /// The digests of its last releases. A record with one of these is not ahead of the hub.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<String>,
    /// Whether it takes over what is already there, as its Package says.
    #[serde(default, skip_serializing_if = "Adopt::is_never")]
    pub adopt: Adopt,
    /// The release that is asked for, while it waits at the gate or is rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Candidate>,
    /// The release that a rollback returns to, or has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_good: Option<Candidate>,
    /// The rollout that gave it its release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    /// The digests of the last releases that were given up for it alone. It is not given them again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<String>,
    /// The hosted Seed that it is for. Placeholders, waves and windows are that Seed's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guest: Option<String>,
    /// The Registrations that it runs for, or did. It stays while what they provide is in use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<Extension>,
    /// The Shoot, BackupBucket or BackupEntry whose object it delivers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consumer: Option<Reason>,
    /// Whether its objects stay on the seed when it and its record go.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub retain: bool,
    /// The module that it is, or whose default resource it delivers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleUse>,
    /// Whether it goes without uninstalling anything. Only one without reasons does.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub orphan: bool,
    /// When it lost its last reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwanted_since: Option<Time>,
    /// The NAMESPACE/NAME under which it is now wanted instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// What the gate says of its removal: Approved, or Held until `sower confirm`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<Approval>,
    /// Its removal is held because the hub's CRD of this kind was deleted, and with it all objects of the kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_kind: Option<String>,
    /// When the newest of the hub's CRDs was made, if that was after this Installation and has been taken into account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kinds_since: Option<Time>,
}

/// When and by which rollout an Installation was given its release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    /// The `status.rollout.id` of the release's Package. The trial lasts while that rollout is open.
    pub rollout: String,
    /// When.
    pub since: Time,
}

/// What the gate says of a removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    /// It may go.
    Approved,
    /// It stays until someone confirms.
    Held,
}

/// For how long a release has been applied and healthy without a break.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HealthySince {
    /// The release's digest.
    pub release: String,
    /// Since when.
    pub since: Time,
}

impl Installation {
    /// Since when it has been healthy at the release of its present spec, if it is.
    pub fn healthy_since(&self) -> Option<&Time> {
        let healthy = self.status.as_ref()?.healthy.as_ref()?;
        (healthy.release == digest(self.spec.release.as_ref()?)).then_some(&healthy.since)
    }
}

impl InstallationSpec {
    /// The name of the Installation with this spec.
    pub fn object_name(&self) -> String {
        names::installation(&self.seed_name, &self.namespace, &self.name)
    }

    /// Whether any source has a reason for it.
    pub fn is_wanted(&self) -> bool {
        !self.reasons.is_empty()
    }

    /// Whether none has.
    pub fn is_unwanted(&self) -> bool {
        self.reasons.is_empty()
    }

    /// The Package of its release, if that has one.
    pub fn package(&self) -> Option<&str> {
        self.release.as_ref().map(|it| &*it.package).filter(|it| !it.is_empty())
    }

    /// The Seed that it is for: its guest, or else the one that it is on.
    pub fn subject(&self) -> &str {
        self.guest.as_ref().unwrap_or(&self.seed_name)
    }

    /// The release that its sources ask for.
    pub fn wanted(&self) -> Option<&Release> {
        self.pending.as_ref().map(|it| &it.release).or(self.release.as_ref())
    }

    /// Each release that it runs, waits for or may return to.
    pub fn releases(&self) -> impl Iterator<Item = &Release> {
        self.release.iter().chain(self.pending.iter().chain(&self.last_good).map(|it| &it.release))
    }

    /// Whether the hub has given it `release`, now or before.
    #[doc(hidden)]
    pub fn has_had(&self, release: &Release) -> bool {
        self.releases().any(|own| own == release) || self.earlier.contains(&crate::digest(release))
    }

    /// Its release, in the form of `pending` and `lastGood`.
    pub fn running(&self) -> Option<Candidate> {
        Some(Candidate {
            release: self.release.clone()?,
            written_values: self.written_values.clone(),
            pinned: self.pinned,
        })
    }

    /// What its release has in common with the same change on other seeds.
    pub fn origin(&self) -> Option<Origin<'_>> {
        Some(Origin::new(self.release.as_ref()?, self.written_values.as_ref()))
    }

    /// Makes `candidate` its release.
    pub fn run(&mut self, candidate: Candidate) {
        self.replace_release(candidate.release);
        (self.written_values, self.pinned) = (candidate.written_values, candidate.pinned);
    }

    /// Makes `release` its release, and remembers the one before.
    pub fn replace_release(&mut self, release: Release) {
        const EARLIER: usize = 5;
        if let Some(before) = self.release.as_ref().filter(|other| **other != release).map(digest) {
            self.earlier.retain(|earlier| *earlier != before);
            self.earlier.insert(0, before);
            self.earlier.truncate(EARLIER);
        }
        self.release = Some(release);
    }

    /// Its NAMESPACE/NAME.
    pub fn place(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether the gate has returned it to its release.
    pub fn is_rolled_back(&self) -> bool {
        self.last_good.as_ref().is_some_and(|good| Some(&good.release) == self.release.as_ref())
    }

    /// Whether that Registration wants it.
    pub fn is_for(&self, registration: &str) -> bool {
        self.reasons.iter().any(|reason| reason.kind == Reason::REGISTRATION && reason.name == registration)
    }

    /// The module that it is. The Installation of a default resource is none.
    pub fn as_module(&self) -> Option<&ModuleUse> {
        self.module.as_ref().filter(|module| !module.default_resource)
    }

    /// Whether objects on the seed can keep it from being removed.
    pub fn can_be_in_use(&self) -> bool {
        !self.orphan && (self.provides().next().is_some() || self.as_module().is_some() || self.is_blank())
    }

    /// Whether it was made for an orphan's record, so that nothing is known of what it is.
    pub fn is_blank(&self) -> bool {
        self.release.as_ref().is_some_and(Release::is_blank)
    }

    /// The kinds and types that it looks after.
    pub fn provides(&self) -> impl Iterator<Item = &Provided> {
        self.extensions.iter().flat_map(|extension| &extension.resources)
    }
}

/// What an Installation is to a ModuleSet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModuleUse {
    /// The module's name.
    pub name: String,
    /// The ModuleSet's name.
    pub set: String,
    /// The ModuleTemplate's name.
    pub template: String,
    /// The channel that led to that template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// Whether the template is mandatory.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub mandatory: bool,
    /// Whether this Installation delivers the default resource, and not the module itself.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub default_resource: bool,
    /// Set while the ModuleSet is being deleted, if it has a purge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purge: Option<Purging>,
}

/// When and where finalizers are stripped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Purging {
    /// From when.
    pub at: Time,
    /// The CRDs whose objects keep theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip: Vec<String>,
}

/// What an Installation is to one Registration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Extension {
    /// The Registration's name.
    pub registration: String,
    /// What it provides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Provided>,
    /// The digest of the Seed's spec, the Registration's spec and the release.
    pub hash: String,
}

/// An object that wants an Installation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl Reason {
    /// The kind of the reasons that Registrations give.
    pub const REGISTRATION: &str = "Registration";

    /// Whether it is a DemandRule. One is only ever listed beside a Registration, which says what is installed.
    #[doc(hidden)]
    pub fn is_rule(&self) -> bool {
        self.kind == crate::DemandRule::KIND
    }

    /// A cluster-scoped object.
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), namespace: None, name: name.to_owned() }
    }

    /// The object of type `K` with this metadata.
    pub fn of<K: kube::Resource<DynamicType = ()>>(metadata: &crate::ObjectMeta) -> Self {
        let name = metadata.name().to_owned();
        Self { kind: K::kind(&()).into_owned(), namespace: metadata.namespace.clone(), name }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// What the seed runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct InstallationStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled, Applied and Healthy; for an extension, and a module that is going, also Required.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The last PackageRevision that was applied in full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_revision: Option<String>,
    /// The chart version or the commit of that release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<String>,
    /// That of the release that its sources ask for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// The last releases of a Package that it was given, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<crate::SeedRelease>,
    /// Set while it is Ready. A rollout counts no other health.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub healthy: Option<HealthySince>,
    /// The digest of the release that its record was last seen to hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded: Option<String>,
    /// The first generation at which it was seen without reasons.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwanted_at: Option<i64>,
    /// Set while it is ejected, or the hub is behind its record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standstill: Option<Standstill>,
    /// What the objects on the seed depend on. It differs from the release's until that is applied in full.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// The version of the module that has been applied, in whole or in part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// On a seed with `observe: Push`: what the reporter must watch for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivered: Vec<Subject>,
    /// The cluster that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// By Registration: the hash at which it was last healthy, and its consumers were told so.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub announced: BTreeMap<String, String>,
    /// Digests of the changes to shared objects that it was refused. One is made once all who ship the object ask for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub intents: Vec<String>,
    /// While sower is traced: the trace that brought, or tried to bring, its last release to the seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// While sower is traced: the span that wrote this status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Installation {
    /// The last releases that it was given, newest first.
    pub fn history(&self) -> &[crate::SeedRelease] {
        self.status.as_ref().map(|status| &*status.history).unwrap_or_default()
    }

    /// The one of those that was last applied in full, unless sower has let go of it since.
    pub fn last_applied(&self) -> Option<&crate::SeedRelease> {
        self.status.as_ref()?.applied_revision.as_ref()?;
        self.history().iter().find(|entry| entry.applied_at.is_some())
    }

    /// What its status says of its record, confirmed or not.
    pub fn last_standstill(&self) -> Option<&Standstill> {
        self.status.as_ref()?.standstill.as_ref()
    }

    /// Why it stands still, until someone confirms that.
    pub fn standstill(&self) -> Option<&Standstill> {
        let confirmed = names::annotation(&self.metadata, names::CONFIRMED_ANNOTATION);
        self.last_standstill().filter(|standstill| confirmed != Some(&standstill.token))
    }

    /// Whether it is to be uninstalled. One that was deleted while it has reasons is still wanted, and is made anew.
    #[doc(hidden)]
    pub fn is_going(&self) -> bool {
        self.metadata.deletion_timestamp.is_some() && self.spec.is_unwanted()
    }

    /// Whether it was unwanted when its status was written, and no longer is.
    #[doc(hidden)]
    pub fn is_wanted_again(&self) -> bool {
        self.spec.is_wanted() && self.status.as_ref().is_some_and(|it| it.unwanted_at.is_some())
    }

    /// A release is never taken away, so one without has put nothing there.
    #[doc(hidden)]
    pub fn has_nothing_on_the_seed(&self) -> bool {
        self.spec.release.is_none() && !self.is_let_go()
    }

    /// Whether sower has let go of it, and nobody has given it back.
    pub fn is_ejected(&self) -> bool {
        self.standstill().is_some_and(|it| it.ejected)
    }

    /// Whether it is ejected, or someone has asked for that.
    pub fn is_let_go(&self) -> bool {
        self.is_ejected() || names::is_set(&self.metadata, names::EJECT_ANNOTATION)
    }
}
