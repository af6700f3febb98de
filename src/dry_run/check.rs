//! Renders each new release without its seed: for its hooks, for what it would be refused for, and for keys that do nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, stream};
use sower_deliver::{
    Action, Capabilities, Failure, Owner,
    render::{Reads, RenderRequest, fails_for_certain, written_values},
};
use sower_proto::{
    ConditionReason, InstallationSpec, PackageRevisionSpec, Reason, Release, Values, condition::Verdict,
    digest, names,
};

use super::preview::Preview;
use crate::{
    offline::outcome::{Outcome, Planned},
    suggest,
};

/// Renders that run at once.
const AT_ONCE: usize = 4;
/// With the events of Argo CD's hooks.
const INSTALL: &[&str] = &["pre-install", "sync", "post-install", "post-sync"];
pub(super) const UPGRADE: &[&str] = &["pre-upgrade", "sync", "post-upgrade", "post-sync"];
const READS: Reads = Reads { version: false, capabilities: false, place: true };

#[derive(Clone)]
enum Finding {
    Hooks(Vec<String>),
    /// The service would refuse it.
    Refused(Verdict),
    /// With the cause.
    NotKnown(String),
}

/// All that a render without a seed needs, besides the release.
struct RenderInputs {
    revision: Arc<PackageRevisionSpec>,
    secret_values: Vec<Values>,
    owner: Owner,
    capabilities: Capabilities,
}

impl RenderInputs {
    fn order<'a>(&'a self, release: &'a Release, upgrade: bool) -> RenderRequest<'a> {
        RenderRequest {
            secret_values: &self.secret_values,
            ..RenderRequest::new(release, &self.owner, upgrade, &self.capabilities, READS)
        }
    }
}

impl Preview<'_> {
    /// Fills in the hooks and the problems, and gives notes.
    pub(crate) async fn check(&self, outcome: &mut Outcome) -> Vec<String> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (place, planned) in outcome.installations.iter().enumerate() {
            if let Some((release, events)) = self.delivery(planned) {
                let key = digest(&(release, &planned.spec.name, self.version(&planned.spec)));
                alike.entry((key, events)).or_default().push(place);
            }
        }
        let all = &outcome.installations;
        let each = alike.into_values().map(async |places| match self.find(&all[places[0]]).await {
            Ok(finding) => vec![(places, finding)],
            Err(doubt) => {
                let each = places.into_iter().map(async |place| {
                    (vec![place], self.ask_seed(&all[place], all).await.unwrap_or(doubt.clone()))
                });
                stream::iter(each).buffered(AT_ONCE).collect().await
            }
        });
        let findings = stream::iter(each).buffered(AT_ONCE).concat().await;
        let (mut notes, mut advised) = (Vec::new(), BTreeSet::new());
        for (places, finding) in findings {
            let first = &outcome.installations[places[0]];
            let (name, package) = (
                first.spec.name.clone(),
                first.spec.wanted().map(|it| it.package.clone()).unwrap_or_default(),
            );
            match finding {
                Finding::NotKnown(why) => {
                    notes.push(format!("the hooks of {name} are not known, nor whether it renders: {why}"));
                }
                Finding::Hooks(hooks) => {
                    // What the seeds substitute for themselves changes no key.
                    let keys = |it: &Release| {
                        digest(&(
                            &it.revision,
                            &it.overlays,
                            it.content.as_ref().map(|it| &it.values_files),
                            keys(&it.values),
                            keys(&it.seed_values),
                        ))
                    };
                    if first.action != Action::Delete && advised.insert(first.spec.wanted().map(keys)) {
                        notes.extend(self.idle_keys(first).await.unwrap_or_default());
                    }
                    for place in places {
                        outcome.installations[place].hooks.clone_from(&hooks);
                    }
                }
                Finding::Refused(why) => {
                    for place in places {
                        outcome.installations[place].is_refused = true;
                        let seed = outcome.installations[place].spec.seed_name.clone();
                        outcome.add_problem(Reason::new("Package", &package), Some(&seed), why.clone());
                    }
                }
            }
        }
        let mut said = BTreeSet::new();
        notes.retain(|note| said.insert(note.clone()));
        notes
    }

    /// The release that is delivered or uninstalled, and the events of its hooks.
    fn delivery<'p>(&self, planned: &'p Planned) -> Option<(&'p Release, &'static [&'static str])> {
        let release =
            self.release(planned).filter(|it| self.dry_run.index.revisions.contains_key(&it.revision))?;
        let events = match self.present(&planned.spec) {
            _ if planned.action == Action::Delete => &["pre-delete", "post-delete"],
            Some(it) if it.status.as_ref().is_some_and(|it| it.applied_revision.is_some()) => UPGRADE,
            _ => INSTALL,
        };
        Some((release, events))
    }

    /// The Kubernetes version that the seed has last shown, or nothing.
    fn version(&self, spec: &InstallationSpec) -> &str {
        let seed = self.dry_run.index.seed(&spec.seed_name);
        seed.and_then(|it| it.status.as_ref()?.kubernetes_version.as_deref()).unwrap_or_default()
    }

    fn hooks(&self, spec: &InstallationSpec, hooks: Vec<String>) -> Finding {
        let skips =
            self.present(spec).is_some_and(|it| names::is_set(&it.metadata, names::SKIP_HOOKS_ANNOTATION));
        Finding::Hooks(if skips { Vec::new() } else { hooks })
    }

    /// What a render without the seed shows. It is an `Err` if the chart may need an API or an object of the cluster.
    async fn find(&self, planned: &Planned) -> Result<Finding, Finding> {
        let (spec, Some((release, events))) = (&planned.spec, self.delivery(planned)) else {
            return Ok(Finding::Hooks(Vec::new()));
        };
        let error = match self.hooks_of(spec, release, events).await {
            Ok(hooks) => return Ok(self.hooks(spec, hooks)),
            Err(error) => error,
        };
        let not_known = Finding::NotKnown(format!("{error:#}"));
        let failure = error.downcast_ref::<Failure>().filter(|_| planned.action != Action::Delete);
        let (Some(failure), Ok(inputs)) = (failure, self.inputs(spec, release).await) else {
            return Ok(not_known);
        };
        if fails_for_certain(&inputs.revision, &inputs.order(release, events == UPGRADE), failure) {
            Ok(Finding::Refused(failure.0.clone()))
        } else if failure.is(ConditionReason::RenderFailed) {
            Err(not_known)
        } else {
            Ok(not_known)
        }
    }

    /// What a render with the seed shows, if that can be had now.
    async fn ask_seed(&self, planned: &Planned, all: &[Planned]) -> Option<Finding> {
        let (_, events) = self.delivery(planned).filter(|_| !awaits_dependency(planned, all))?;
        match self.hooks_on_seed(planned, events).await.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(hooks) => Some(self.hooks(&planned.spec, hooks)),
            Err(Ok(failure)) if failure.is(ConditionReason::RenderFailed) => {
                Some(Finding::Refused(failure.0))
            }
            Err(_) => None,
        }
    }

    async fn inputs(&self, spec: &InstallationSpec, release: &Release) -> anyhow::Result<RenderInputs> {
        Ok(RenderInputs {
            revision: self.revision(release).await?,
            secret_values: self.values(release).await?,
            owner: self.owner(spec),
            capabilities: Capabilities::of_version(self.version(spec)),
        })
    }

    pub(super) async fn hooks_of(
        &self,
        spec: &InstallationSpec,
        release: &Release,
        events: &[&str],
    ) -> anyhow::Result<Vec<String>> {
        let inputs = self.inputs(spec, release).await?;
        Ok(self.renderer.hooks(&inputs.revision, &inputs.order(release, events == UPGRADE), events).await?)
    }

    async fn idle_keys(&self, planned: &Planned) -> anyhow::Result<Vec<String>> {
        let (spec, Some(release)) = (&planned.spec, self.release(planned)) else { return Ok(Vec::new()) };
        let before =
            match self.present(spec).and_then(|it| it.spec.release.as_ref()).filter(|it| it.is_package()) {
                Some(running) => written_values(&*self.revision(running).await?, running),
                None => Values::default(),
            };
        let inputs = self.inputs(spec, release).await?;
        let note = |key: sower_deliver::render::IdleKey| {
            let otherwise = if key.beside.is_empty() {
                "something else may switch it off"
            } else {
                "the chart has no such key"
            };
            let hint = suggest::or(key.path.last().map_or("", String::as_str), &key.beside, otherwise);
            format!("the value {} changes no object of {}; {hint}", key.path.join("."), spec.name)
        };
        let idle = self.renderer.idle_keys(&inputs.revision, &inputs.order(release, false), &before).await;
        Ok(idle.into_iter().map(note).collect())
    }
}

fn keys(values: &Values) -> Vec<String> {
    values.differences(&Values::default()).iter().map(|path| path.join(".")).collect()
}

/// Whether an add-on that it depends on is installed or changed by the same plan, and may bring what it lacks.
pub(super) fn awaits_dependency<'a>(planned: &Planned, all: impl IntoIterator<Item = &'a Planned>) -> bool {
    let needs = |other: &InstallationSpec| {
        planned.spec.wanted().is_some_and(|it| it.depends_on.contains(&other.name))
    };
    all.into_iter().any(|it| {
        it.spec.seed_name == planned.spec.seed_name
            && [Action::Create, Action::Update].contains(&it.action)
            && needs(&it.spec)
    })
}
