//! What a plan would do on the seeds: the objects that would change.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::{Context, anyhow};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use serde_json::Value;
use similar::TextDiff;
use sower_deliver::{
    Action, Cluster, Delivery, Difference, Failure, GroupKind, Intents, Memory, Options, Owner, Unwatched,
    chunks,
    connect::Allowed,
    explain,
    render::{Helm, Render, RenderRequest, Rendered, Renderer},
};
use sower_fleet::{SeedAccess, snapshot_values};
use sower_plan::summary;
use sower_proto::{
    ConditionReason, Installation, InstallationSpec, PackageRevision, PackageRevisionSpec, Reason, Release,
    Reported, Values,
    condition::{Phase, Verdict},
    stalled,
};

use super::{
    DryRun,
    check::{UPGRADE, awaits_dependency},
};
use crate::offline::outcome::{Changed, Outcome, Planned};

/// Seeds that are asked at once.
const AT_ONCE: usize = 8;

pub(crate) struct Preview<'a> {
    pub(super) dry_run: &'a DryRun<'a>,
    pub(super) renderer: Renderer,
    allowed: Allowed,
    revisions: tokio::sync::Mutex<BTreeMap<String, Arc<PackageRevisionSpec>>>,
}

/// Renders one release for one seed.
struct PreviewRenderer<'a> {
    renderer: &'a Renderer,
    revision: Arc<PackageRevisionSpec>,
    secret_values: Vec<Values>,
    cluster: &'a Cluster,
}

impl Render for PreviewRenderer<'_> {
    const IS_PREVIEW: bool = true;

    async fn render(&self, order: &RenderRequest<'_>) -> Result<Arc<Rendered>, Failure> {
        self.renderer
            .render(
                &self.revision,
                &RenderRequest { secret_values: &self.secret_values, ..*order },
                self.cluster,
            )
            .await
    }
}

impl<'a> Preview<'a> {
    pub(crate) fn new(dry_run: &'a DryRun<'a>, allowed: Allowed) -> Self {
        Self {
            dry_run,
            allowed,
            renderer: Renderer::new(Helm::default()),
            revisions: dry_run.revisions.clone().into(),
        }
    }

    /// Fills in the objects on `seeds`, or on all if there are none. What would be refused becomes a problem, and what
    /// cannot be tried a note.
    pub(crate) async fn diff(&self, outcome: &mut Outcome, seeds: &[String]) -> Vec<String> {
        let mut by_seed = BTreeMap::<_, Vec<_>>::new();
        for planned in &mut outcome.installations {
            let is_asked = seeds.is_empty()
                || seeds.iter().any(|seed| *seed == planned.spec.seed_name || seed == planned.spec.subject());
            // A reporter's objects have a certificate that only the service can make.
            if is_asked && !planned.is_refused && self.release(planned).is_some_and(|it| !it.is_reporter()) {
                by_seed.entry(planned.spec.seed_name.clone()).or_default().push(planned);
            }
        }
        let each = by_seed.into_iter().map(async |(seed, all)| match self.cluster(&seed).await {
            Ok(cluster) => {
                self.diff_on(&cluster, all).await.into_iter().map(|it| (seed.clone(), it)).collect()
            }
            Err(why) => vec![(seed.clone(), Err(format!("Seed {seed} has no diff: {why:#}")))],
        });
        let mut notes = Vec::new();
        for (seed, found) in stream::iter(each).buffered(AT_ONCE).concat().await {
            match found {
                Ok((of, verdict)) => outcome.add_problem(of, Some(&seed), verdict),
                Err(note) => notes.push(note),
            }
        }
        notes
    }

    /// Gives a problem for each of `all` that `cluster` would refuse, and a note for each that cannot be tried.
    async fn diff_on(
        &self,
        cluster: &Cluster,
        mut all: Vec<&mut Planned>,
    ) -> Vec<Result<(Reason, Verdict), String>> {
        let (mut coming, mut results) = (HashMap::new(), Vec::new());
        for planned in &mut all {
            results.push(self.objects(planned, cluster, &mut coming).await);
        }
        let is_changed_crd =
            |it: &&Difference| it.action == Action::Update && it.id.kind.kind == "CustomResourceDefinition";
        let changed_groups: Vec<_> = (results.iter().flatten().flatten().filter(is_changed_crd))
            .filter_map(|it| Some(it.id.name.split_once('.')?.1.to_owned()))
            .collect();
        let mut found = Vec::new();
        for (place, mut result) in results.into_iter().enumerate() {
            let is = |error: &anyhow::Error, reason| {
                error.downcast_ref::<Failure>().is_some_and(|it| it.is(reason))
            };
            // Its kind may come with an add-on that was looked at after it.
            if result.as_ref().is_err_and(|error| is(error, ConditionReason::UnknownKind)) {
                result = self.objects(all[place], cluster, &mut coming).await;
            }
            for it in result
                .iter_mut()
                .flatten()
                .filter(|it| it.is_invalid && changed_groups.contains(&it.id.kind.group))
            {
                it.action = Action::Update;
                it.note =
                    it.note.take().map(|why| format!("it cannot be tried before its CRD is changed: {why}"));
            }
            let result: anyhow::Result<Vec<_>> =
                result.and_then(|all| all.into_iter().map(changed).collect());
            let (awaits, spec) =
                (awaits_dependency(all[place], all.iter().map(|it| &**it)), &all[place].spec);
            let of = Reason::new("Installation", &spec.object_name());
            found.extend(match &result {
                Ok(objects) => objects.iter().find(|it| it.action == Action::Refuse).map(|refused| {
                    Ok((
                        of,
                        Verdict::stalled(ConditionReason::Refused, refused.note.clone().unwrap_or_default()),
                    ))
                }),
                Err(error) => {
                    let why = cluster.secret_names().conceal(&format!("{error:#}"));
                    let is_refusal =
                        error.downcast_ref::<Failure>().is_some_and(|it| it.0.phase == Phase::Stalled)
                            && !is(error, ConditionReason::HelmMissing)
                            && !(awaits && is(error, ConditionReason::RenderFailed));
                    let note = || format!("{} on Seed {} has no diff: {why}", spec.name, spec.seed_name);
                    Some(if is_refusal { Ok((of, stalled!(DiffFailed, "{why}"))) } else { Err(note()) })
                }
            });
            all[place].objects = result.ok();
        }
        found
    }

    /// Renders the release of `planned` as the service would, with its seed's APIs and objects.
    pub(super) async fn render_on_seed(&self, planned: &Planned) -> anyhow::Result<Arc<Rendered>> {
        let (spec, cluster) = (&planned.spec, self.cluster(&planned.spec.seed_name).await?);
        let (options, intents, mut memory) = (
            Options { adopt: spec.adopt, ..Options::default() },
            Intents::new(&|_| false),
            Memory::default(),
        );
        let mut delivery =
            Delivery::open(&cluster, &Unwatched, self.owner(spec), options, &intents, &mut memory).await?;
        self.render(planned, &mut delivery, &cluster).await
    }

    async fn render(
        &self,
        planned: &Planned,
        delivery: &mut Delivery<'_, Unwatched>,
        cluster: &Cluster,
    ) -> anyhow::Result<Arc<Rendered>> {
        Ok(match self.release(planned).filter(|_| planned.action != Action::Delete) {
            None => Arc::default(),
            Some(Release { object: Some(object), .. }) => Arc::new(Rendered::from_object(object)?),
            Some(release) => {
                let (revision, secret_values) = (self.revision(release).await?, self.values(release).await?);
                let renderer = PreviewRenderer { renderer: &self.renderer, revision, secret_values, cluster };
                delivery
                    .prepare(
                        &planned.spec,
                        release,
                        sower_fleet::reads(release, &self.dry_run.index),
                        &renderer,
                    )
                    .await?
                    .rendered
            }
        })
    }

    async fn cluster(&self, name: &str) -> anyhow::Result<Cluster> {
        let seed = self.dry_run.index.seed(name).context("it cannot be read")?;
        let secret = match &seed.spec.kubeconfig {
            Some(kubeconfig) => self.dry_run.secrets.get(&kubeconfig.secret_name).await?.data,
            None => None,
        };
        let secret = secret.map(|data| data.into_iter().map(|(key, value)| (key, value.0)).collect());
        let access = SeedAccess::new(seed, &self.dry_run.index.namespace, secret);
        let client = access
            .and_then(|access| access.client(self.dry_run.mirror.client(), &self.allowed, None))
            .map_err(Failure)?;
        // Its kubeconfig may have been dropped, and then this is not its cluster.
        if let Some(id) = seed.cluster_id().filter(|_| seed.spec.kubeconfig.is_none() && !seed.spec.hub) {
            let found = Api::<Namespace>::all(client.clone())
                .get_metadata("kube-system")
                .await
                .map_err(|error| anyhow!(explain(&error)))?;
            anyhow::ensure!(found.uid().as_deref() == Some(id), summary::unnamed_cluster().message);
        }
        let cluster = Cluster::new(client, &seed.spec.namespace);
        cluster.capabilities().await?;
        Ok(cluster)
    }

    /// `coming` are the kinds that the plan brings to the cluster, and gains those of `planned`.
    async fn objects(
        &self,
        planned: &mut Planned,
        cluster: &Cluster,
        coming: &mut HashMap<GroupKind, bool>,
    ) -> anyhow::Result<Vec<Difference>> {
        let (spec, mut secrets) = (&planned.spec, Vec::new());
        for release in spec.releases().chain(self.present(spec).iter().flat_map(|it| &it.spec.release)) {
            secrets.extend(self.values(release).await?.into_iter().take(release.values_from.len()));
        }
        let options = Options {
            adopt: spec.adopt,
            retain: spec.retain,
            secret_values: !secrets.is_empty(),
            ..Options::default()
        };
        let (owner, intents, mut memory) = (self.owner(spec), Intents::new(&|_| false), Memory::default());
        let mut delivery = Delivery::open(cluster, &Unwatched, owner, options, &intents, &mut memory).await?;
        if let Some(recorded) = delivery.recorded() {
            // Its snapshots may have been collected.
            secrets
                .extend(self.values(recorded).await.into_iter().flatten().take(recorded.values_from.len()));
        }
        let rendered = self.render(planned, &mut delivery, cluster).await?;
        coming.extend(rendered.defines());
        let differences = delivery.preview(&rendered, &secrets, coming).await?;
        if let Some(release) = self.release(planned).filter(|_| delivery.takes_over(&rendered, &differences))
        {
            planned.hooks = self.hooks_of(&planned.spec, release, UPGRADE).await.unwrap_or_default();
        }
        Ok(differences)
    }

    pub(super) fn present(&self, spec: &InstallationSpec) -> Option<&'a Arc<Installation>> {
        self.dry_run.index.installations.get(&spec.object_name())
    }

    /// The release that would be delivered, once the gate lets it, or uninstalled.
    pub(super) fn release<'p>(&self, planned: &'p Planned) -> Option<&'p Release> {
        let before = self.present(&planned.spec).map(|it| &it.spec);
        let is_new = |release: &&Release| {
            before.is_none_or(|before| {
                before.wanted() != Some(release) && before.release.as_ref() != Some(release)
            })
        };
        let verdict = self.present(&planned.spec).and_then(|it| it.verdict());
        let is_undelivered = verdict.is_some_and(|it| it.code().is_undelivered());
        match planned.action {
            Action::Delete => planned.spec.release.as_ref(),
            _ if is_undelivered && planned.spec.is_wanted() => planned.spec.wanted(),
            Action::Create | Action::Update => planned.spec.wanted().filter(is_new),
            _ => None,
        }
    }

    pub(super) fn owner(&self, spec: &InstallationSpec) -> Owner {
        let present = self.present(spec);
        Owner {
            seed: spec.seed_name.clone(),
            name: spec.name.clone(),
            namespace: spec.namespace.clone(),
            uid: present.and_then(|it| it.uid()).unwrap_or_default(),
            generation: present.and_then(|it| it.metadata.generation).unwrap_or_default() + 1,
            epoch: 0,
        }
    }

    pub(super) async fn revision(&self, release: &Release) -> anyhow::Result<Arc<PackageRevisionSpec>> {
        let (name, mut known) = (&release.revision, self.revisions.lock().await);
        if !known.contains_key(name) {
            let found = Api::<PackageRevision>::all(self.dry_run.mirror.client().clone()).get(name).await;
            let found =
                found.map_err(|error| anyhow!("cannot read PackageRevision {name}: {}", explain(&error)))?;
            known.insert(name.clone(), Arc::new(found.spec));
        }
        let secrets = Api::namespaced(self.dry_run.mirror.client().clone(), &self.dry_run.index.namespace);
        Ok(chunks::load(&secrets, &known[name], release).await?.map_or_else(|| known[name].clone(), Arc::new))
    }

    pub(super) async fn values(&self, release: &Release) -> anyhow::Result<Vec<Values>> {
        let mut all = Vec::new();
        for name in release.snapshots().map(|it| &it.snapshot) {
            all.push(
                snapshot_values(&self.dry_run.secrets.get(name).await?)
                    .with_context(|| format!("Secret {name} has no values"))?,
            );
        }
        Ok(all)
    }
}

fn changed(Difference { id, action, note, before, after, .. }: Difference) -> anyhow::Result<Changed> {
    let yaml =
        |object: &Value| if object.is_null() { Ok(String::new()) } else { serde_saphyr::to_string(object) };
    let diff = TextDiff::from_lines(&yaml(&before)?, &yaml(&after)?).unified_diff().to_string();
    Ok(Changed { object: id.to_string(), action, note, diff })
}
