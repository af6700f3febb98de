//! Renders releases, and shares a render among seeds where that is safe.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sower_proto::{ConditionReason, Fetched, PackageRevisionSpec, Release, ReleaseContent, Values};

use super::{
    Content, Helm, Rendered, content, finish::Finish, helm::Job, lookup::View, lookup_proxy::LookupProxy,
    run::Run,
};
use crate::{
    Cluster, Failure, limits, off_thread,
    record::Objects,
    render::request::{ExtraInputs, RenderRequest},
};

/// A render is kept for the seeds that follow in the same rollout, not for good.
const KEPT: usize = 24;
const KEPT_FOR: Duration = Duration::from_mins(5);
/// For so long the seeds that follow are spared a render that has passed its deadline. It may have been the machine's fault.
const SLOW_FOR: Duration = Duration::from_mins(1);

/// What the first seed with some inputs has found out.
#[derive(Clone)]
enum CachedRender {
    Repeatable(Arc<Rendered>),
    /// It fails on every seed alike.
    Refused(Failure),
    /// It did not finish, at this time.
    TooSlow(Failure, Instant),
    /// It generates values, or calls `lookup`.
    PerSeed,
    /// It may read further inputs, so what is found is filed under those.
    By(ExtraInputs),
}

impl CachedRender {
    fn result(&self) -> Option<Result<Arc<Rendered>, Failure>> {
        match self {
            Self::Repeatable(rendered) => Some(Ok(rendered.clone())),
            Self::Refused(failure) => Some(Err(failure.clone())),
            Self::TooSlow(failure, at) => (at.elapsed() < SLOW_FOR).then(|| Err(failure.clone())),
            Self::PerSeed | Self::By(_) => None,
        }
    }
}

type Slot = Arc<tokio::sync::Mutex<Option<CachedRender>>>;

/// Renders for all seeds of one process.
pub struct Renderer {
    pub(super) helm: Helm,
    /// By the digest of the inputs, the last used last.
    recent: Mutex<VecDeque<(String, Instant, Slot)>>,
}

impl Renderer {
    /// Charts are rendered by `helm`.
    pub fn new(helm: Helm) -> Self {
        Self { helm, recent: Mutex::default() }
    }

    /// The result for `order`, if an earlier render has given one that serves.
    pub fn shared(&self, order: &RenderRequest<'_>) -> Option<Result<Arc<Rendered>, Failure>> {
        let found = |inputs| self.slot(inputs).try_lock().ok()?.clone();
        match found(order.common_inputs())? {
            CachedRender::By(extra) => found(order.inputs_with(extra))?.result(),
            found => found.result(),
        }
    }

    /// Renders `revision` for `order`. A chart's lookups are answered by `seed`.
    pub async fn render(
        &self,
        revision: &PackageRevisionSpec,
        order: &RenderRequest<'_>,
        seed: &Cluster,
    ) -> Result<Arc<Rendered>, Failure> {
        let run = Run { helm: &self.helm, revision, order, lookup_proxy: None };
        // Others with these inputs wait here. Nothing under this lock asks a seed, so none can hang it.
        let mut found = self.slot(order.common_inputs()).lock_owned().await;
        if found.is_none() {
            *found = run.extra_inputs().await.map(CachedRender::By);
        }
        if let Some(CachedRender::By(extra)) = *found {
            drop(found);
            found = self.slot(order.inputs_with(extra)).lock_owned().await;
        }
        if found
            .as_ref()
            .is_none_or(|cached| matches!(cached, CachedRender::TooSlow(..)) && cached.result().is_none())
        {
            let lookup_proxy = LookupProxy::new(order.capabilities, None);
            let run = Run { lookup_proxy: Some(&lookup_proxy), ..run };
            let first = run.render().await;
            if lookup_proxy.was_asked() {
                *found = Some(CachedRender::PerSeed);
            } else {
                let result = compare(first, run).await;
                *found = match &result {
                    Ok(rendered) if rendered.repeatable => Some(CachedRender::Repeatable(rendered.clone())),
                    Ok(_) => Some(CachedRender::PerSeed),
                    Err(failure)
                        if failure.is(ConditionReason::RenderFailed)
                            || failure.is(ConditionReason::TooLarge) =>
                    {
                        Some(CachedRender::Refused(failure.clone()))
                    }
                    Err(failure) if failure.is(ConditionReason::TooSlow) => {
                        Some(CachedRender::TooSlow(failure.clone(), Instant::now()))
                    }
                    Err(_) => None,
                };
                return result;
            }
        }
        if let Some(result) = found.as_ref().and_then(CachedRender::result) {
            return result;
        }
        drop(found);
        let (owner, manager) = (order.owner.clone(), seed.manager(&order.owner.namespace, &order.owner.name));
        let view = View {
            owner,
            manager,
            has_secrets: !order.release.values_from.is_empty(),
            decoy: None,
            hidden: Vec::new(),
        };
        let lookup_proxy = LookupProxy::new(order.capabilities, Some((seed.client().clone(), view)));
        let run = Run { lookup_proxy: Some(&lookup_proxy), ..run };
        let rendered = run.render().await;
        // A chart that could not read its password would generate a new one.
        let mut rendered = lookup_proxy.failure().map_or(rendered, Err)?;
        run.find_existing(&mut rendered).await?;
        run.trace_secrets(&mut rendered).await?;
        Ok(Arc::new(rendered))
    }

    /// The hooks that would run at `events`, in order, as in "pre-upgrade Job migrate". No seed is asked, so
    /// a hook that depends on what is there may be missed.
    pub async fn hooks(
        &self,
        revision: &PackageRevisionSpec,
        order: &RenderRequest<'_>,
        events: &[&str],
    ) -> Result<Vec<String>, Failure> {
        let run = Run { helm: &self.helm, revision, order, lookup_proxy: None };
        let mut rendered = run.render().await?;
        run.trace_secrets(&mut rendered).await?;
        Ok(rendered.hooks_at(events))
    }

    /// Renders a package once without a seed, and refuses it if it passes a limit. Other faults are let
    /// through, since they may go away with an install's values or on a real cluster.
    pub async fn try_out(&self, revision: &PackageRevisionSpec) -> Result<(), Failure> {
        let (package, values) = (&revision.content, [revision.content.values.clone().with_nulls().0]);
        let content = match revision.composed().map(|fetched| &*fetched.sources) {
            Some([only]) => {
                Some(ReleaseContent { source: only.blob.digest.clone(), ..ReleaseContent::default() })
            }
            // Each of several is held to the limits when a seed gets it.
            Some(_) => return Ok(()),
            None => None,
        };
        let release = Release { content, ..Release::default() };
        let tried = async {
            let (text, archive) = match Content::of(revision, &release)? {
                Content::Manifests(_) if package.patches.is_empty() => return Ok(()),
                Content::Manifests(text) => (text, None),
                Content::Chart(archive) => {
                    let job = Job {
                        archive: &archive,
                        values: &values,
                        name: "trial",
                        namespace: "default",
                        upgrade: false,
                        number: 1,
                        version: "",
                    };
                    (self.helm.template(&job, None).await?, Some(archive))
                }
            };
            let in_sources = revision.fetched.iter().flat_map(Fetched::blobs).flat_map(|it| &it.placeholders);
            let unreplaced =
                revision.placeholders.iter().chain(in_sources).map(|text| (text.clone(), "trial".into()));
            let mut steps =
                Finish { substitutions: Values(unreplaced.collect()), ..Finish::of(revision, &release) };
            // A patch may be for an object that only some values bring.
            steps.patches.iter_mut().for_each(|patch| patch.optional = true);
            off_thread(move || {
                let with = |steps: &Finish| steps.run(&text, archive.as_deref(), ("default", "trial"));
                let finished = match with(&steps) {
                    Err(failure) if !failure.is(ConditionReason::TooLarge) => {
                        with(&Finish { patches: Vec::new(), ..steps })
                    }
                    finished => finished,
                };
                let Rendered { manifests, hooks, .. } = finished?;
                limits::RECORD.check(Objects { manifests, hooks }.pack().len())
            })
            .await
        };
        match tried.await {
            Err(failure) if failure.is(ConditionReason::TooLarge) || failure.is(ConditionReason::TooSlow) => {
                Err(failure)
            }
            _ => Ok(()),
        }
    }

    fn slot(&self, inputs: String) -> Slot {
        let mut recent = self.recent.lock();
        let known =
            recent.iter().position(|cached| cached.0 == inputs).and_then(|place| recent.remove(place));
        let slot = known.map(|(_, _, slot)| slot).unwrap_or_default();
        while recent.len() >= KEPT || recent.front().is_some_and(|oldest| oldest.1.elapsed() > KEPT_FOR) {
            recent.pop_front();
        }
        recent.push_back((inputs, Instant::now(), slot.clone()));
        slot
    }
}

/// Finds out whether `first`, a render that looked nothing up, is repeatable, by making it again.
async fn compare(first: Result<Rendered, Failure>, run: Run<'_>) -> Result<Arc<Rendered>, Failure> {
    let mut first = first?;
    first.repeatable = !content::is_chart(run.revision, run.order.release) || run.render().await? == first;
    run.trace_secrets(&mut first).await?;
    Ok(Arc::new(first))
}
