//! What a render is asked for with.

use std::sync::Arc;

use sower_proto::{Release, Values, digest};

use crate::{Capabilities, Failure, Owner, render::Rendered};

/// One release to render for one seed.
#[derive(Clone, Copy)]
pub struct RenderRequest<'a> {
    /// The release.
    pub release: &'a Release,
    /// What its snapshots hold, in their order. Only `render` reads that.
    pub secret_values: &'a [Values],
    /// Its Installation.
    pub owner: &'a Owner,
    /// Whether an earlier release has been installed.
    pub upgrade: bool,
    /// How many releases the add-on has had there, with this one.
    pub number: u64,
    /// The seed's version and APIs. Manifests need none.
    pub capabilities: &'a Capabilities,
    /// What of these its revision reads.
    pub reads: Reads,
}

impl<'a> RenderRequest<'a> {
    /// For an add-on's first release, or with `upgrade` its second.
    pub fn new(
        release: &'a Release,
        owner: &'a Owner,
        upgrade: bool,
        capabilities: &'a Capabilities,
        reads: Reads,
    ) -> Self {
        Self {
            release,
            secret_values: &[],
            owner,
            upgrade,
            number: 1 + u64::from(upgrade),
            capabilities,
            reads,
        }
    }
    /// The digest of all that a repeatable render depends on.
    pub fn inputs(&self) -> String {
        self.inputs_with(ExtraInputs { number: true, apis: true })
    }

    pub(super) fn inputs_with(&self, ExtraInputs { number, apis }: ExtraInputs) -> String {
        digest(&(
            self.common_inputs(),
            number.then_some(self.number),
            apis.then_some(&self.capabilities.digest),
        ))
    }

    pub(super) fn common_inputs(&self) -> String {
        let Self { release, owner, upgrade, capabilities, reads, .. } = self;
        let cluster = if reads.capabilities { &capabilities.digest } else { &capabilities.version };
        digest(&(release, reads.place.then_some((&owner.name, &owner.namespace)), upgrade, cluster))
    }
}

/// What a render of one revision depends on, besides its release.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Reads {
    /// The seed's version. helm checks that even for a chart that does not ask.
    pub version: bool,
    /// The seed's APIs.
    pub capabilities: bool,
    /// The owner's name or namespace. Manifests without patches do not.
    pub place: bool,
}

impl Reads {
    /// For a revision of which nothing is known.
    pub const ALL: Self = Self { version: true, capabilities: true, place: true };
}

/// Renders releases for one seed, from wherever it gets their revisions and Secret values.
pub trait Render: Sync {
    /// Whether what it renders is only shown, so that generated secrets must be concealed.
    const IS_PREVIEW: bool;

    /// `order` comes without its Secret values.
    fn render(
        &self,
        order: &RenderRequest<'_>,
    ) -> impl Future<Output = Result<Arc<Rendered>, Failure>> + Send;
}

/// What only some renders read.
#[derive(Clone, Copy)]
pub(crate) struct ExtraInputs {
    /// `.Release.Revision`, in the chart or in its values.
    pub(super) number: bool,
    /// `.Capabilities`, in its values.
    pub(super) apis: bool,
}
