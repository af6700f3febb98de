//! What a plan would do on the seeds: the hooks that would run, and the objects that would change.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, anyhow};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use serde_json::Value;
use similar::TextDiff;
use sower_deliver::{
    Action, Capabilities, Cluster, Delivery, Difference, Failure, Intents, Memory, Options, Owner, Unwatched,
    chunks, explain,
    render::{Helm, Reads, Render, RenderRequest, Rendered, Renderer},
};
use sower_fleet::{SeedAccess, snapshot_values};
use sower_plan::summary;
use sower_proto::{
    ConditionReason, Installation, InstallationSpec, PackageRevision, PackageRevisionSpec, Reason, Release,
    Reported, Values, condition::Verdict, digest, names, stalled,
};

use super::DryRun;
use crate::offline::outcome::{Changed, Outcome, Planned};

/// Seeds that are asked at once.
const AT_ONCE: usize = 8;
/// With the events of Argo CD's hooks.
const INSTALL: &[&str] = &["pre-install", "sync", "post-install", "post-sync"];
const UPGRADE: &[&str] = &["pre-upgrade", "sync", "post-upgrade", "post-sync"];

pub(crate) struct Preview<'a> {
    dry_run: &'a DryRun<'a>,
    renderer: Renderer,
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
    pub(crate) fn new(dry_run: &'a DryRun<'a>) -> Self {
        Self {
            dry_run,
            renderer: Renderer::new(Helm::default()),
            revisions: dry_run.revisions.clone().into(),
        }
    }

    /// Fills in the hooks, and returns why some could not be found out.
    pub(crate) async fn hooks(&self, outcome: &mut Outcome) -> Vec<String> {
        let (mut known, mut notes) = (BTreeMap::new(), Vec::new());
        for planned in &mut outcome.installations {
            let has_revision =
                |release: &&Release| self.dry_run.index.revisions.contains_key(&release.revision);
            let (present, Some(release)) =
                (self.present(&planned.spec), self.release(planned).filter(has_revision))
            else {
                continue;
            };
            let events = match present {
                Some(it) if names::is_set(&it.metadata, names::SKIP_HOOKS_ANNOTATION) => continue,
                _ if planned.action == Action::Delete => &["pre-delete", "post-delete"],
                Some(it) if it.status.as_ref().is_some_and(|it| it.applied_revision.is_some()) => UPGRADE,
                _ => INSTALL,
            };
            // One render stands for the seeds that differ only in what is substituted or read from Secrets.
            let key = digest(&(
                &release.revision,
                release.content.as_ref().map(|it| &it.source),
                &release.values,
                &planned.spec.name,
                events,
            ));
            if !known.contains_key(&key) {
                let found = self.hooks_of(&planned.spec, release, events).await;
                notes.extend(
                    found
                        .as_ref()
                        .err()
                        .map(|why| format!("the hooks of {} are not known: {why:#}", planned.spec.name)),
                );
                known.insert(key.clone(), found.unwrap_or_default());
            }
            planned.hooks.clone_from(&known[&key]);
        }
        notes.dedup();
        notes
    }

    async fn hooks_of(
        &self,
        spec: &InstallationSpec,
        release: &Release,
        events: &[&str],
    ) -> anyhow::Result<Vec<String>> {
        let (revision, secret_values, owner) =
            (self.revision(release).await?, self.values(release).await?, self.owner(spec));
        let (capabilities, reads) =
            (&Capabilities::default(), Reads { version: false, capabilities: false, place: true });
        let order = RenderRequest {
            secret_values: &secret_values,
            ..RenderRequest::new(release, &owner, events == UPGRADE, capabilities, reads)
        };
        Ok(self.renderer.hooks(&revision, &order, events).await?)
    }

    /// Fills in the objects on `seeds`, or on all if there are none. What cannot be tried, or would be refused,
    /// becomes a problem.
    pub(crate) async fn diff(&self, outcome: &mut Outcome, seeds: &[String], allow_exec: &[String]) {
        let mut by_seed = BTreeMap::<_, Vec<_>>::new();
        for planned in &mut outcome.installations {
            let is_asked = seeds.is_empty()
                || seeds.iter().any(|seed| *seed == planned.spec.seed_name || seed == planned.spec.subject());
            // A reporter's objects have a certificate that only the service can make.
            if is_asked && self.release(planned).is_some_and(|it| !it.is_reporter()) {
                by_seed.entry(planned.spec.seed_name.clone()).or_default().push(planned);
            }
        }
        let each = by_seed.into_iter().map(async |(seed, all)| {
            let cluster = match self.cluster(&seed, allow_exec).await {
                Ok(cluster) => cluster,
                Err(why) => {
                    return vec![(Reason::new("Seed", &seed), seed, stalled!(DiffFailed, "{why:#}"))];
                }
            };
            let mut problems = Vec::new();
            for planned in all {
                let objects = self.objects(planned, &cluster).await;
                let of = Reason::new("Installation", &planned.spec.object_name());
                let refused = objects.iter().flatten().find(|changed| changed.action == Action::Refuse).map(
                    |changed| {
                        Verdict::stalled(ConditionReason::Refused, changed.note.clone().unwrap_or_default())
                    },
                );
                let failed = objects.as_ref().err().map(|why| {
                    Verdict::stalled(
                        ConditionReason::DiffFailed,
                        cluster.secret_names().conceal(&format!("{why:#}")),
                    )
                });
                problems.extend(refused.or(failed).map(|verdict| (of, seed.clone(), verdict)));
                planned.objects = objects.ok();
            }
            problems
        });
        for (of, seed, verdict) in stream::iter(each).buffered(AT_ONCE).concat().await {
            outcome.add_problem(of, Some(&seed), verdict);
        }
    }

    async fn cluster(&self, name: &str, allow_exec: &[String]) -> anyhow::Result<Cluster> {
        let seed = self.dry_run.index.seed(name).context("it cannot be read")?;
        let secret = match &seed.spec.kubeconfig {
            Some(kubeconfig) => self.dry_run.secrets.get(&kubeconfig.secret_name).await?.data,
            None => None,
        };
        let secret = secret.map(|data| data.into_iter().map(|(key, value)| (key, value.0)).collect());
        let access = SeedAccess::new(seed, &self.dry_run.index.namespace, secret);
        let client = access
            .and_then(|access| access.client(self.dry_run.mirror.client(), allow_exec, None))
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

    async fn objects(&self, planned: &mut Planned, cluster: &Cluster) -> anyhow::Result<Vec<Changed>> {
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
        let rendered = match self.release(planned).filter(|_| planned.action != Action::Delete) {
            None => Arc::default(),
            Some(Release { object: Some(object), .. }) => Arc::new(Rendered::from_object(object)?),
            Some(release) => {
                let (revision, secret_values) = (self.revision(release).await?, self.values(release).await?);
                let renderer = PreviewRenderer { renderer: &self.renderer, revision, secret_values, cluster };
                delivery
                    .prepare(spec, release, sower_fleet::reads(release, &self.dry_run.index), &renderer)
                    .await?
                    .rendered
            }
        };
        let differences = delivery.preview(&rendered, &secrets).await?;
        if let Some(release) = self.release(planned).filter(|_| delivery.takes_over(&rendered, &differences))
        {
            planned.hooks = self.hooks_of(&planned.spec, release, UPGRADE).await.unwrap_or_default();
        }
        differences.into_iter().map(changed).collect()
    }

    fn present(&self, spec: &InstallationSpec) -> Option<&'a Arc<Installation>> {
        self.dry_run.index.installations.get(&spec.object_name())
    }

    /// The release that would be delivered, once the gate lets it, or uninstalled.
    fn release<'p>(&self, planned: &'p Planned) -> Option<&'p Release> {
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

    fn owner(&self, spec: &InstallationSpec) -> Owner {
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

    async fn revision(&self, release: &Release) -> anyhow::Result<Arc<PackageRevisionSpec>> {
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

    async fn values(&self, release: &Release) -> anyhow::Result<Vec<Values>> {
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

fn changed(Difference { id, action, note, before, after }: Difference) -> anyhow::Result<Changed> {
    let yaml =
        |object: &Value| if object.is_null() { Ok(String::new()) } else { serde_saphyr::to_string(object) };
    let diff = TextDiff::from_lines(&yaml(&before)?, &yaml(&after)?).unified_diff().to_string();
    Ok(Changed { object: id.to_string(), action, note, diff })
}
