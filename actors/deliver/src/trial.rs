//! Trying one release on one cluster, for `sower plan`. Nothing is written. An agent gets the same by way of the hub.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sower_proto::{InstallationSpec, PackageRevisionSpec, Release, Values, stalled};

use crate::{
    Cluster, Delivery, Difference, Failure, GroupKind, Intents, Memory, Options, Owner, Unwatched, gzip,
    limits,
    previous_owner::{self, Mark, PreviousOwner, Searched},
    render::{Reads, Render, RenderRequest, Rendered, Renderer},
};

/// All that a trial needs of the hub and of the user's files.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    /// The Installation as it would be.
    pub spec: InstallationSpec,
    /// Likewise, as its record would name it.
    pub owner: Owner,
    /// `None` for an uninstall.
    pub release: Option<Release>,
    /// What a Package's release is rendered from.
    pub inputs: Option<TrialInputs>,
    /// The Secret values, of this release and of earlier ones, that no difference may show.
    pub masked: Vec<Values>,
    /// The kinds that the same plan brings to the cluster, each with whether it is namespaced.
    pub coming: Vec<(GroupKind, bool)>,
    /// Random. The hub shows the digest of a packed trial, and no guess at a Secret's value may be checked against that.
    pub salt: u64,
    /// With these, it is only rendered, for its hooks at these events.
    pub events: Option<Vec<String>>,
}

/// What a Package's release is rendered from.
#[derive(Serialize, Deserialize)]
pub struct TrialInputs {
    /// With its chunks read.
    pub revision: PackageRevisionSpec,
    /// What its snapshots hold.
    pub secret_values: Vec<Values>,
    /// What a render of it depends on.
    pub reads: Reads,
}

/// What has come of a trial.
#[derive(Serialize, Deserialize)]
pub struct Tried {
    /// What would become of each object. If that cannot be said, the rest still holds.
    pub differences: Result<Vec<Difference>, Failure>,
    /// The kinds that its CRDs define.
    pub defines: Vec<(GroupKind, bool)>,
    /// Whether it would adopt an add-on that runs, and so be an upgrade.
    pub takes_over: bool,
    /// Its hooks at the trial's events.
    pub hooks: Vec<String>,
    /// If it may adopt: who has delivered what is there, and those of them that are active on the seed.
    pub previous: Option<(BTreeSet<Mark>, BTreeSet<PreviousOwner>)>,
}

struct TrialRenderer<'a>(&'a Renderer, &'a TrialInputs, &'a Cluster);

impl Render for TrialRenderer<'_> {
    const IS_PREVIEW: bool = true;

    async fn render(&self, request: &RenderRequest<'_>) -> Result<Arc<Rendered>, Failure> {
        let Self(renderer, TrialInputs { revision, secret_values, .. }, cluster) = self;
        renderer.render(revision, &RenderRequest { secret_values, ..*request }, cluster).await
    }
}

impl Trial {
    /// The release that the record of its Installation holds.
    pub async fn recorded(&self, cluster: &Cluster) -> Result<Option<Release>, Failure> {
        let (intents, mut memory) = (Intents::new(&|_| false), Memory::default());
        let opened = Delivery::open(
            cluster,
            &Unwatched,
            self.owner.clone(),
            Options::default(),
            &intents,
            &mut memory,
        );
        Ok(opened.await?.recorded().cloned())
    }

    /// No failure has a name that was made from a Secret.
    pub async fn run(&self, cluster: &Cluster, renderer: &Renderer) -> Result<Tried, Failure> {
        let conceal = |Failure(why): Failure| Failure(cluster.secret_names().conceal_verdict(why));
        let tried = Box::pin(self.try_on(cluster, renderer)).await.map_err(conceal)?;
        Ok(Tried { differences: tried.differences.map_err(conceal), ..tried })
    }

    async fn try_on(&self, cluster: &Cluster, renderer: &Renderer) -> Result<Tried, Failure> {
        let (spec, intents, mut memory) = (&self.spec, Intents::new(&|_| false), Memory::default());
        let options = Options {
            adopt: spec.adopt,
            retain: spec.retain,
            secret_values: !self.masked.is_empty(),
            ..Options::default()
        };
        let mut delivery =
            Delivery::open(cluster, &Unwatched, self.owner.clone(), options, &intents, &mut memory).await?;
        let rendered = match (&self.release, &self.inputs) {
            (Some(Release { object: Some(object), .. }), _) => Arc::new(Rendered::from_object(object)?),
            (Some(release), Some(inputs)) => {
                delivery
                    .prepare(spec, release, inputs.reads, &TrialRenderer(renderer, inputs, cluster))
                    .await?
                    .rendered
            }
            _ => Arc::default(),
        };
        if let Some(events) = &self.events {
            let hooks = rendered.hooks_at(&events.iter().map(String::as_str).collect::<Vec<_>>());
            return Ok(Tried {
                hooks,
                differences: Ok(Vec::new()),
                defines: Vec::new(),
                takes_over: false,
                previous: None,
            });
        }
        let coming: HashMap<_, _> = self.coming.iter().cloned().chain(rendered.defines()).collect();
        let differences = delivery.preview(&rendered, &self.masked, &coming).await;
        let takes_over = differences.as_ref().is_ok_and(|all| delivery.takes_over(&rendered, all));
        let marks = delivery.marks(&rendered).await?;
        let owners = previous_owner::active(cluster.client(), Searched::Seed, &marks).await?;
        Ok(Tried {
            previous: delivery.may_adopt().then_some((marks, owners)),
            differences,
            defines: rendered.defines().into_iter().collect(),
            takes_over,
            hooks: Vec::new(),
        })
    }
}

/// A trial or its result, for the way through the hub.
pub fn pack(message: &impl Serialize) -> Vec<u8> {
    gzip::pack(&serde_json::to_vec(message).unwrap_or_default())
}

/// The parser's words are withheld, as they may quote a Secret's value.
pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(&gzip::unpack(packed, limits::UNPACKED_CHART)?).map_err(|_| {
        Failure(stalled!(
            AgentMismatch,
            "this command and the agent do not understand each other; use the same version of both"
        ))
    })
}
