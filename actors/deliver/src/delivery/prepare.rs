//! The steps from a Package's release to its objects. The service and `sower plan` take the same.

use std::sync::Arc;

use sower_proto::{InstallationSpec, Release, stalled, version};

use super::{Delivery, Watches};
use crate::{
    Capabilities, Cluster, Failure,
    render::{Reads, Render, RenderRequest, Rendered},
};

/// A release that is ready to [begin](Delivery::begin).
pub struct Prepared {
    /// Its objects.
    pub rendered: Arc<Rendered>,
    /// The digest of the capabilities that it was rendered for, if those matter.
    pub apis: Option<String>,
    /// The digest of all that it was made from. `None` if it has taken generated secrets over from the seed.
    pub inputs: Option<String>,
}

impl Cluster {
    /// The capabilities for a render that `reads` so much. They are asked for only if they matter.
    pub async fn capabilities_for(&self, reads: Reads) -> Result<Capabilities, Failure> {
        if reads.version { self.capabilities().await } else { Ok(Capabilities::default()) }
    }
}

impl<W: Watches> Delivery<'_, W> {
    /// Renders `release`, which `spec` asks for, as the next release of this add-on.
    pub async fn prepare<R: Render>(
        &mut self,
        spec: &InstallationSpec,
        release: &Release,
        reads: Reads,
        renderer: &R,
    ) -> Result<Prepared, Failure> {
        // The hub can have forgotten the version, as when the module was unmanaged for a while.
        if let (Some(running), Some(asked)) = (self.version(), &release.version)
            && !(spec.is_rolled_back() || spec.pinned)
            && version(asked).ok() < version(running).ok()
        {
            let message = format!(
                "{asked} is asked for, and the seed has {running}, which stays: a module is never downgraded"
            );
            return Err(Failure(stalled!(DowngradeRefused, "{message}")));
        }
        self.find_helm_release().await?;
        let (owner, capabilities) = (self.owner.clone(), self.cluster.capabilities_for(reads).await?);
        let order = RenderRequest {
            number: self.number(release),
            ..RenderRequest::new(release, &owner, self.is_upgrade(release), &capabilities, reads)
        };
        let mut rendered = renderer.render(&order).await?;
        let reads_the_seed = rendered.generates_secrets()
            && (self.may_adopt() || self.finds_kept_keys(release, &rendered).await?);
        if reads_the_seed || (R::IS_PREVIEW && rendered.generates_secrets()) {
            // What differs between two renders is what the chart generates.
            let second = renderer.render(&order).await?;
            let mut kept = if reads_the_seed {
                self.keep_generated(&rendered, &second).await?
            } else {
                (*rendered).clone()
            };
            if R::IS_PREVIEW {
                kept.conceal_generated(&second);
            }
            rendered = kept.into();
        }
        let apis = reads.capabilities.then(|| capabilities.digest().to_owned());
        Ok(Prepared { rendered, apis, inputs: (!reads_the_seed).then(|| order.inputs()) })
    }
}
