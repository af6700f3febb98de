//! What planning needs of Packages and their revisions.

use sower_proto::{
    ConditionReason, GateStatus, HealthRule, LabelSelector, MetaExt, ObjectMeta, Package, PackageRevision,
    PackageSpec, PackageStatus, Policies, Rejection, Release, Removal, Reported, SecretCopy, Seed,
    ValuesFrom, condition,
    condition::{Phase, SNAPSHOTTED, Verdict},
    names, reconciling, stalled,
};

use super::contents::Contents;

/// A Package without its content.
#[derive(Clone, Debug, PartialEq)]
pub struct PackageInfo {
    /// Its metadata, with only sower's own annotations.
    pub metadata: ObjectMeta,
    /// The revision of its present spec, or why there is none.
    pub revision: Result<String, Verdict>,
    /// How it is changed and removed, and by whom.
    pub policies: Policies,
    /// Its status.
    pub status: Option<PackageStatus>,
    /// How often its source is polled, if it is.
    pub interval: Option<std::time::Duration>,
    /// Whether its revisions list their sources.
    pub is_composed: bool,
    /// The Repositories that it reads.
    pub repositories: Vec<String>,
    /// The `helm.version` of each of its sources, if any of them has a placeholder.
    pub versions: Vec<WrittenVersion>,
}

/// The `helm.version` that some seeds get.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenVersion {
    pub(crate) overlay: Option<usize>,
    pub(crate) selector: LabelSelector,
    pub(crate) written: String,
}

fn written_versions(package: &PackageSpec) -> Vec<WrittenVersion> {
    let is_remote_chart = package.source.helm.is_some() && package.source.access().is_some();
    let sources = is_remote_chart.then(|| package.sources().ok()).flatten();
    let sources = sources.filter(|all| all.iter().any(|(_, source)| source.is_variable()));
    let version = |(overlay, source): (Option<usize>, sower_proto::PackageSource)| WrittenVersion {
        overlay,
        selector: overlay.map(|place| package.overlays[place].seed_selector.clone()).unwrap_or_default(),
        written: source.variable().to_owned(),
    };
    sources.into_iter().flatten().map(version).collect()
}

impl From<&Package> for PackageInfo {
    fn from(package: &Package) -> Self {
        let mut metadata = ObjectMeta { managed_fields: None, ..package.metadata.clone() };
        metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| key.starts_with("sower.dev/")));
        let snapshotted = condition::find(package.conditions(), SNAPSHOTTED)
            .filter(|condition| condition.observed_generation == metadata.generation);
        let revision = match (snapshotted, package.status.as_ref().and_then(|it| it.revision.clone())) {
            _ if metadata.is_deleting() => Err(stalled!(
                PackageDeleting,
                "it is being deleted, and what is installed stays; to keep it, run `sower restore package {}`, or stop naming it to uninstall it",
                metadata.name()
            )),
            (Some(it), Some(revision)) if it.status == "True" => Ok(revision),
            (Some(it), _) => Err(Verdict::stalled(&it.reason, &it.message)),
            (None, _) => Err(package
                .verdict()
                .filter(|verdict| verdict.phase != Phase::Ready)
                .unwrap_or_else(Self::no_revision)),
        };
        Self {
            metadata,
            revision,
            policies: package.spec.policies.clone(),
            status: package.status.clone(),
            interval: package.spec.interval(),
            is_composed: package.spec.is_composed(),
            repositories: package.spec.repositories(),
            versions: written_versions(&package.spec),
        }
    }
}

impl Default for PackageInfo {
    fn default() -> Self {
        Self::from(&Package::new("", PackageSpec::default()))
    }
}

impl PackageInfo {
    pub(crate) fn no_revision() -> Verdict {
        reconciling!(WaitingForRevision, "waiting for the sower without --worker-name to snapshot it")
    }

    /// Whether `why` a Package has no revision only says that this is being made.
    pub fn is_being_made(why: &Verdict) -> bool {
        matches!(
            why.code(),
            ConditionReason::WaitingForRevision | ConditionReason::Fetching | ConditionReason::Checking
        )
    }

    /// What its status says of its present spec, if it has caught up with that.
    pub fn verdict(&self) -> Option<Verdict> {
        Verdict::read(&self.status.as_ref()?.conditions, self.metadata.generation)
    }

    /// Whether it is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.metadata.is_deleting()
    }

    /// Whether someone has paused its rollouts.
    pub fn is_paused(&self) -> bool {
        names::is_set(&self.metadata, names::PAUSED_ANNOTATION)
    }

    /// Whether that was done to the whole fleet. Then no removal is approved either.
    pub fn is_stopped(&self) -> bool {
        self.is_paused() && names::annotation(&self.metadata, names::PAUSED_WITH_ALL_ANNOTATION).is_some()
    }

    /// Its history, newest first.
    pub fn releases(&self) -> &[sower_proto::PackageRelease] {
        self.status.as_ref().map(|status| &*status.releases).unwrap_or_default()
    }

    /// Whether a change to it may have to wait at the gate.
    pub fn is_gated(&self) -> bool {
        self.policies.rollout.is_some() || self.policies.requires_downtime || self.is_paused()
    }

    /// The place of the wave that `seed` is in. After those of the policy comes the one for the rest.
    pub fn wave_of(&self, seed: &Seed) -> usize {
        let waves = self.policies.rollout.as_ref().map(|it| &*it.waves).unwrap_or_default();
        let labels = seed.metadata.labels.as_ref();
        waves.iter().position(|wave| wave.seed_selector.matches(labels) == Ok(true)).unwrap_or(waves.len())
    }

    /// What happens where nothing wants it.
    pub fn removal(&self) -> Removal {
        self.policies.removal.clone().unwrap_or_default()
    }

    /// What the gate has recorded.
    pub fn gate(&self) -> Option<&GateStatus> {
        self.status.as_ref().map(|status| &status.gate)
    }

    pub(crate) fn rejected(&self) -> &[Rejection] {
        self.gate().map(|it| &*it.rejected).unwrap_or_default()
    }

    /// Whether the two give every seed the same plan. The progress of a rollout concerns no seed.
    pub fn plans_like(&self, other: &Self) -> bool {
        (&self.revision, &self.policies, self.is_paused(), self.is_stopped(), self.rejected())
            == (&other.revision, &other.policies, other.is_paused(), other.is_stopped(), other.rejected())
    }
}

/// What planning needs of a PackageRevision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RevisionInfo {
    /// The Package's name.
    pub package: String,
    /// The default target namespace.
    pub namespace: Option<String>,
    /// The placeholders that a release must resolve.
    pub placeholders: Vec<String>,
    /// The Secrets and files that it takes values from.
    pub values_from: Vec<ValuesFrom>,
    /// The Secrets that it copies.
    pub secrets: Vec<SecretCopy>,
    /// The selector of each overlay, and the placeholders in its values and patches.
    pub overlays: Vec<(LabelSelector, Vec<String>)>,
    /// Whether it is a chart, or has one for some seeds.
    pub takes_values: bool,
    /// Whether what it renders can depend on the name or the namespace that it is installed under.
    pub reads_place: bool,
    /// Whether what it renders can depend on the cluster's APIs.
    pub reads_capabilities: bool,
    /// The names that it depends on.
    pub depends_on: Vec<String>,
    /// Its rules of health.
    pub health: Vec<HealthRule>,
    /// What it has for each seed, if it lists its sources.
    pub contents: Option<Contents>,
    /// The version of its one chart.
    pub chart_version: Option<String>,
    /// By Repository: the commit that it was made from.
    pub commits: std::collections::BTreeMap<String, String>,
    /// The names of the Secrets that hold its large parts.
    pub chunks: Vec<String>,
}

impl From<&PackageRevision> for RevisionInfo {
    fn from(PackageRevision { spec, .. }: &PackageRevision) -> Self {
        let (source, composed) = (&spec.content.source, spec.composed());
        // Until a source in Git is read, it may be a chart.
        let may_be_chart =
            source.helm.is_some() || source.git.is_some() || source.chunks.iter().any(|it| it.chart);
        let takes_values = composed.map_or(may_be_chart, |it| it.sources.iter().any(|it| it.chart.is_some()));
        let chunks = composed.iter().flat_map(|it| it.blobs()).flat_map(|blob| &blob.chunks);
        Self {
            contents: composed.map(|fetched| Contents::new(&spec.content, fetched)),
            // A revision of format 1 does not say which chart it has, but its source may.
            chart_version: spec.chart.as_ref().map(|chart| chart.version.clone()).or_else(|| {
                source
                    .helm
                    .as_ref()
                    .filter(|helm| composed.is_none() && helm.range().is_none())?
                    .version
                    .clone()
            }),
            commits: composed.map(|fetched| fetched.commits.clone()).unwrap_or_default(),
            chunks: chunks.flat_map(|chunks| chunks.names(&spec.package)).collect(),
            package: spec.package.clone(),
            namespace: spec.content.namespace.clone(),
            placeholders: spec.placeholders.clone(),
            values_from: spec.content.values_from.clone(),
            secrets: spec.content.secrets.clone(),
            overlays: (spec.content.overlays.iter())
                .map(|overlay| (overlay.seed_selector.clone(), overlay.placeholders().unwrap_or_default()))
                .collect(),
            takes_values,
            reads_place: takes_values || composed.is_some() || !spec.content.patches.is_empty(),
            reads_capabilities: spec.reads_capabilities,
            depends_on: spec.content.depends_on.clone(),
            health: spec.content.health.clone(),
        }
    }
}

impl RevisionInfo {
    /// The versions of all its charts.
    pub fn chart_versions(&self) -> std::collections::BTreeSet<&str> {
        self.contents.iter().flat_map(Contents::chart_versions).chain(self.chart_version.as_deref()).collect()
    }

    /// Those, and its commit, in words.
    pub fn version(&self) -> Option<String> {
        let charts = match Vec::from_iter(self.chart_versions()) {
            many if many.len() > 3 => format!("{} versions", many.len()),
            few => few.join("/"),
        };
        sower_proto::version_words(
            Some(&*charts).filter(|it| !it.is_empty()),
            self.commit(&Release::default()),
        )
    }

    /// The version of the chart that `release` takes from it.
    pub fn chart_version(&self, release: &Release) -> Option<&str> {
        match self.contents.as_ref().zip(release.content.as_ref()) {
            Some((contents, content)) => contents.chart_version(&content.source),
            None => self.chart_version.as_deref(),
        }
    }

    /// The commit of the source that `release` takes from it, or else of its first values file.
    pub fn commit(&self, release: &Release) -> Option<&str> {
        let contents = self.contents.as_ref()?;
        let mut all = contents.source_for(&release.overlays).into_iter().chain(contents.files.values());
        self.commits.get(all.find_map(|choices| choices.repository.as_ref())?).map(String::as_str)
    }

    /// The names of the Secrets that it reads, with their placeholders.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        let of_values =
            self.values_from.iter().map(|from| &*from.secret_name).filter(|name| !name.is_empty());
        of_values.chain(self.secrets.iter().map(|copy| &*copy.from))
    }
}
