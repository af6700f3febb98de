//! What a source of wants implements.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sower_proto::{Extension, Install, InstallationSpec, Purging, Reason, Seed, condition::Verdict};

use crate::{Index, expand};

/// A way of saying what belongs on a seed.
pub(crate) trait Source: Send + Sync + 'static {
    /// The kinds of the reasons that it gives.
    fn kinds(&self) -> &[&str];

    /// Whether it answers for the reasons of `kind`.
    fn gives(&self, kind: &str, _index: &Index) -> bool {
        self.kinds().contains(&kind)
    }

    /// The answers of the source objects that concern `seed`. One that is left out wants nothing there.
    fn answers(&self, seed: &Seed, index: &Index) -> Vec<(Reason, Answer)>;

    /// The Packages that its answers for `seed` may name.
    fn packages(&self, seed: &Seed, index: &Index) -> Vec<String>;

    /// Whether `of`, which cannot say all that it wants, may turn out to want `unwanted`. That then stays.
    fn may_want(&self, _of: &Reason, _unwanted: &InstallationSpec, _seed: &Seed, _index: &Index) -> bool {
        false
    }

    /// For `sower why`: each add-on that its objects name, and why they do or do not want it on `seed`.
    fn rationales(&self, _seed: &Seed, _index: &Index, _now: Timestamp) -> Vec<Rationale> {
        Vec::new()
    }

    /// Whether it is asked about a seed that is being deleted or is detached.
    fn outlasts_seeds(&self) -> bool {
        false
    }
}

/// What one source object says of one seed. It may give several answers, which add up.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "most answers are the large one")]
pub(crate) enum Answer {
    /// It wants this.
    Known(Wants),
    /// It cannot say all that it wants, and keeps its present reasons.
    Unknown(Verdict),
    /// It cannot say whether or how it wants these. It keeps its reason where that may be for one of them.
    Doubts(Vec<Install>, Verdict),
    /// It keeps its present reasons, and nothing is wrong.
    Keep,
    /// Likewise, and it may turn out to want what has no reason now. What is wrong is another's to say.
    MayWant,
    /// Something is wrong that holds nothing.
    Problem(Verdict),
    /// Likewise, with the add-on of this name.
    ProblemWith(String, Verdict),
}

/// What a source object wants on a seed. Placeholders are still in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Wants {
    /// Packages.
    pub(crate) installs: Vec<Install>,
    /// Labels on the seed's sower namespace.
    pub(crate) namespace_labels: BTreeMap<String, String>,
    /// What the installs are an extension for. With no install, it makes an Installation without a release.
    pub(crate) extension: Option<Extension>,
    /// The DemandRules that ask for that extension. Its Installation lists them too.
    pub(crate) rules: BTreeSet<Reason>,
    /// Installations that the source has worked out itself.
    pub(crate) resolved: Vec<InstallationSpec>,
    /// The Installations of single objects, each with the Registrations or the module that it needs.
    pub(crate) objects: Vec<(InstallationSpec, Vec<Reason>)>,
    /// The names of Installations that go without being uninstalled, if nothing else wants them.
    pub(crate) orphans: BTreeSet<String>,
    /// Likewise those that go with their records, and leave their objects.
    pub(crate) retains: BTreeSet<String>,
    /// For the modules of the ModuleSet that answers.
    pub(crate) purge: Option<Purging>,
    /// The names of Installations that stay as they are.
    pub(crate) keeps: BTreeSet<String>,
    /// The names of those that keep this object's reason, though it cannot say what it wants of them.
    pub(crate) stays: BTreeSet<String>,
    /// Whether it may want more than this.
    pub(crate) is_unsure: bool,
    /// What is wrong for one of the seed's guests, by its name.
    pub(crate) guest_problems: Vec<(String, Verdict)>,
}

impl Wants {
    /// These packages, and nothing else.
    pub(crate) fn new(installs: Vec<Install>) -> Self {
        Self { installs, ..Self::default() }
    }
}

/// What one source object has to say of one add-on on one seed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rationale {
    /// The source object.
    pub(crate) of: Reason,
    /// The add-on's name.
    pub(crate) name: String,
    /// Its Package's name, if it has one.
    pub(crate) package: String,
    /// Why the object wants it there, or else why it does not.
    pub(crate) why: Result<String, String>,
}

impl Rationale {
    /// Of what `install` would be on `seed`.
    pub(crate) fn new(of: Reason, install: &Install, seed: &Seed, why: Result<String, String>) -> Self {
        let written = install.name.as_ref().unwrap_or(&install.package);
        let name = expand::text(written, seed).unwrap_or_else(|_| written.clone());
        Self { of, name, package: install.package.clone(), why }
    }
}
