//! What a plan would do on the seeds: the objects that would change.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::{Context, anyhow};
use futures::{StreamExt, stream};
use kube::{Api, ResourceExt};
use serde_json::Value;
use similar::TextDiff;
use sower_deliver::{
    Action, Difference, Failure, GroupKind, Owner, chunks,
    connect::Allowed,
    explain,
    previous_owner::{self, Searched},
    render::{Helm, Renderer},
    trial::{Trial, TrialInputs, Tried},
};
use sower_fleet::snapshot_values;
use sower_proto::{
    ConditionReason, Installation, InstallationSpec, PackageRevision, PackageRevisionSpec, Reason, Release,
    Reported, Values,
    condition::{Phase, Verdict},
    stalled,
};

use super::{
    DryRun,
    check::{UPGRADE, awaits_dependency},
    reached::Reached,
};
use crate::offline::{
    outcome::{Changed, Outcome, Planned},
    takeover::Adoption,
};

/// Seeds that are asked at once.
const AT_ONCE: usize = 8;

pub(crate) struct Preview<'a> {
    pub(super) dry_run: &'a DryRun<'a>,
    pub(super) renderer: Renderer,
    pub(super) allowed: Allowed,
    revisions: tokio::sync::Mutex<BTreeMap<String, Arc<PackageRevisionSpec>>>,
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
            // Until it has been tried, it counts as unknown.
            let is_first = planned.action == Action::Create || self.is_undelivered(&planned.spec);
            planned.adoption =
                (is_asked && is_first && !planned.spec.adopt.is_never()).then(Adoption::default);
            // A reporter's objects have a certificate that only the service can make.
            if is_asked && !planned.is_refused && self.release(planned).is_some_and(|it| !it.is_reporter()) {
                by_seed.entry(planned.spec.seed_name.clone()).or_default().push(planned);
            }
        }
        let each = by_seed.into_iter().map(async |(seed, all)| match self.reach(&seed).await {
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
        cluster: &Reached,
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
                    let why = format!("{error:#}");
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

    /// The hooks of `planned` at `events`, from a render as the service would make it, with its seed's APIs and objects.
    pub(super) async fn hooks_on_seed(
        &self,
        planned: &Planned,
        events: &[&str],
    ) -> anyhow::Result<Vec<String>> {
        let (reached, events) = (
            self.reach(&planned.spec.seed_name).await?,
            Some(events.iter().map(ToString::to_string).collect()),
        );
        Ok(Box::pin(self.try_on(&reached, Trial { events, ..self.trial(planned).await? })).await?.hooks)
    }

    /// `coming` are the kinds that the plan brings to the cluster, and gains those of `planned`.
    async fn objects(
        &self,
        planned: &mut Planned,
        cluster: &Reached,
        coming: &mut HashMap<GroupKind, bool>,
    ) -> anyhow::Result<Vec<Difference>> {
        let trial = Trial { coming: coming.clone().into_iter().collect(), ..self.trial(planned).await? };
        let Tried { differences, defines, takes_over, previous, .. } =
            Box::pin(self.try_on(cluster, trial)).await?;
        coming.extend(defines);
        if let Some(release) = self.release(planned).filter(|_| takes_over) {
            planned.hooks = self.hooks_of(&planned.spec, release, UPGRADE).await.unwrap_or_default();
        }
        let differences = differences?;
        planned.adoption = match previous {
            Some((marks, mut owners)) => {
                let seed = self.dry_run.index.seed(&planned.spec.seed_name);
                let hub = Searched::Hub(seed.map_or(&planned.spec.seed_name, |it| it.cluster_name()));
                owners.extend(previous_owner::active(self.dry_run.mirror.client(), hub, &marks).await?);
                Some(Adoption::new(&differences, owners))
            }
            None => None,
        };
        Ok(differences)
    }

    async fn trial(&self, planned: &Planned) -> anyhow::Result<Trial> {
        let (spec, mut masked, mut inputs) = (&planned.spec, Vec::new(), None);
        for release in spec.releases().chain(self.present(spec).iter().flat_map(|it| &it.spec.release)) {
            masked.extend(self.values(release).await?.into_iter().take(release.values_from.len()));
        }
        let release = self.release(planned).filter(|_| planned.action != Action::Delete);
        if let Some(release) = release.filter(|it| it.object.is_none()) {
            inputs = Some(TrialInputs {
                revision: self
                    .revision(release)
                    .await?
                    .only_for(release)
                    .context("its revision lacks the source that it names")?,
                secret_values: self.values(release).await?,
                reads: sower_fleet::reads(release, &self.dry_run.index),
            });
        }
        Ok(Trial {
            spec: spec.clone(),
            owner: self.owner(spec),
            release: release.cloned(),
            inputs,
            masked,
            coming: Vec::new(),
            events: None,
            salt: u64::from_str_radix(&sower_deliver::random_hex(8)?, 16)?,
        })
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
        match planned.action {
            Action::Delete => planned.spec.release.as_ref(),
            _ if self.is_undelivered(&planned.spec) && planned.spec.is_wanted() => planned.spec.wanted(),
            Action::Create | Action::Update => planned.spec.wanted().filter(is_new),
            _ => None,
        }
    }

    fn is_undelivered(&self, spec: &InstallationSpec) -> bool {
        self.present(spec).and_then(|it| it.verdict()).is_some_and(|it| it.code().is_undelivered())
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
            all.push(self.snapshot(name).await?);
        }
        Ok(all)
    }

    pub(super) async fn snapshot(&self, name: &str) -> anyhow::Result<Values> {
        snapshot_values(&self.dry_run.secrets.get(name).await?)
            .with_context(|| format!("Secret {name} has no values"))
    }
}

fn changed(Difference { id, action, note, before, after, .. }: Difference) -> anyhow::Result<Changed> {
    let yaml =
        |object: &Value| if object.is_null() { Ok(String::new()) } else { serde_saphyr::to_string(object) };
    let diff = TextDiff::from_lines(&yaml(&before)?, &yaml(&after)?).unified_diff().to_string();
    Ok(Changed { object: id.to_string(), action, note, diff })
}
