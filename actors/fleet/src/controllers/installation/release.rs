//! Getting an Installation's release into its record.

use std::sync::Arc;

use jiff::Timestamp;
use kube::Api;
use parking_lot::Mutex;
use sower_deliver::{
    Delivery, Failure, Prepared, chunks,
    render::{Reads, Render, RenderRequest, Rendered},
};
use sower_proto::{
    Installation, PackageRevision, Payload, Release, condition::Verdict, digest, reconciling, stalled,
};
use tracing::Instrument;

use super::{Installations, handover, span};
use crate::{
    controllers::{listener, package::values},
    renders::reads,
    seed_watches::Following,
};

/// What an Installation's actor keeps while it has work.
#[derive(Default)]
pub(crate) struct Attempt {
    /// A render that the seed has refused, by a digest of its inputs, so that retries do not run helm.
    refused: Option<(String, Arc<Rendered>)>,
    pub(super) since: handover::HandoverTimers,
}

/// Renders for one pass.
struct PassRenderer<'a> {
    installations: &'a Installations,
    installation: &'a Installation,
    /// Serves once, if its inputs are the same.
    refused: Mutex<Option<(String, Arc<Rendered>)>>,
}

impl Render for PassRenderer<'_> {
    const IS_PREVIEW: bool = false;

    async fn render(&self, order: &RenderRequest<'_>) -> Result<Arc<Rendered>, Failure> {
        let remembered = self.refused.lock().take().filter(|(inputs, _)| *inputs == order.inputs());
        match remembered {
            Some((_, rendered)) => Ok(rendered),
            None => self.installations.render(order).instrument(span("render", self.installation)).await,
        }
    }
}

impl Installations {
    /// Renders the release and writes it to the record, unless the record has it as the cluster's present
    /// APIs would have it rendered. `hold` is why a new release must wait.
    pub(super) async fn stage_release(
        &self,
        installation: &Installation,
        hold: Option<Verdict>,
        delivery: &mut Delivery<'_, Following<'_>>,
        Attempt { refused: last, .. }: &mut Attempt,
    ) -> Result<(), Failure> {
        let (spec, is_wanted) = (&installation.spec, installation.spec.is_wanted());
        // What nothing wants is kept as it is until it goes, unless it is to return from a bad release.
        let is_due = |release: &&Release| {
            is_wanted || (spec.is_rolled_back() && delivery.is_upgrade(release) && !delivery.holds(release))
        };
        let Some(release) = spec.release.as_ref().filter(is_due) else { return Ok(()) };
        let hold = hold.filter(|_| is_wanted);
        match (delivery.holds(release), delivery.rendered_for(), hold) {
            (false, _, Some(hold)) => return Err(Failure(hold)),
            (false, _, None) => delivery.finish_hooks().await?,
            (true, _, None) if delivery.renew_at().is_some_and(|at| at <= Timestamp::now()) => {}
            (true, Some(apis), None) if self.current_apis().await? != apis => {}
            (true, ..) => return Ok(()),
        }

        let rendered = match release.payload() {
            Payload::Reporter(reporter) => {
                listener::reporter::render(self.ctx.endpoint.as_deref(), reporter, spec)?
            }
            Payload::Object(object) => Rendered::from_object(object)?,
            Payload::Package(_) | Payload::Blank => {
                let version = self.ctx.hub.view(|index| index.version_of(release)).flatten();
                if let Some(version) = &version {
                    crate::metrics::tag("sower.version", version);
                }
                tracing::debug!(revision = release.revision, version, "preparing a release");
                let renderer =
                    PassRenderer { installations: self, installation, refused: last.take().into() };
                let Prepared { rendered, apis, inputs } =
                    delivery.prepare(spec, release, self.reads(release)?, &renderer).await?;
                let begun = delivery.begin(release, &rendered, apis.as_deref()).await;
                *last = inputs.filter(|_| begun.is_err()).map(|inputs| (inputs, rendered));
                return begun;
            }
        };
        delivery.begin(release, &rendered, None).await
    }

    pub(super) fn reads(&self, release: &Release) -> Result<Reads, Failure> {
        let unread = || Failure(reconciling!(Pending, "waiting for the hub to be read"));
        self.ctx.hub.view(|snapshot| reads(release, snapshot)).ok_or_else(unread)
    }

    /// Takes the record's release for the hub's, if their snapshots have other names and the same values. Those names are
    /// keyed, and a hub that was rebuilt has another key.
    pub(super) async fn recognize_snapshots(
        &self,
        installation: &Installation,
        delivery: &mut Delivery<'_, Following<'_>>,
    ) {
        let Some(release) = &installation.spec.release else { return };
        delivery.recognize(release);
        let Some((recorded, data)) = delivery.under_other_snapshots(release) else { return };
        // If they cannot be read, neither can the release be rendered, which says why.
        let Ok(values) = values::read(&self.ctx.hub, release).await else { return };
        if data.map_or_else(
            || values::were_named(&self.ctx.hub, release, &values, recorded),
            |known| known == digest(&values),
        ) {
            delivery.rename_snapshots(release, &values);
        }
    }

    async fn current_apis(&self) -> Result<String, Failure> {
        match self.cluster.known_apis() {
            Some(known) => Ok(known),
            None => Ok(self.cluster.capabilities().await?.digest().to_owned()),
        }
    }

    pub(super) async fn render(&self, order: &RenderRequest<'_>) -> Result<Arc<Rendered>, Failure> {
        if let Some(rendered) = self.ctx.renders.renderer.shared(order) {
            return rendered;
        }
        let render = || async {
            if let Some(rendered) = self.ctx.renders.renderer.shared(order) {
                return rendered;
            }
            let (revision, secret_values) =
                futures::try_join!(self.revision(order.release), values::read(&self.ctx.hub, order.release))?;
            let order = RenderRequest { secret_values: &secret_values, ..*order };
            self.ctx.renders.renderer.render(&revision.spec, &order, &self.cluster).await
        };
        Box::pin(self.ctx.renders.run(&order.release.package, &self.seed, render)).await
    }

    /// The revision of `release`, with all that this takes from chunks.
    pub(super) async fn revision(&self, release: &Release) -> Result<Arc<PackageRevision>, Failure> {
        let (hub, stored) = (&self.ctx.hub, self.stored_revision(&release.revision).await?);
        let secrets = Api::namespaced(hub.client.clone(), &hub.namespace);
        let loaded = Box::pin(chunks::load(&secrets, &stored.spec, release)).await?;
        Ok(loaded.map_or(stored, |spec| PackageRevision::new(&release.revision, spec).into()))
    }

    async fn stored_revision(&self, name: &String) -> Result<Arc<PackageRevision>, Failure> {
        if let Some(newest) = self
            .ctx
            .renders
            .newest_revision
            .lock()
            .clone()
            .filter(|revision| revision.metadata.name.as_ref() == Some(name))
        {
            return Ok(newest);
        }
        Err(Failure(match self.ctx.hub.get::<PackageRevision>(name).await {
            Ok(Some(Ok(revision))) => return Ok(revision),
            Ok(Some(Err(unreadable))) => unreadable.verdict().about(&format!("PackageRevision {name}")),
            Ok(None) => stalled!(RevisionMissing, "there is no PackageRevision {name}; apply its Package"),
            Err(error) => reconciling!(RequestFailed, "{error:#}"),
        }))
    }
}
