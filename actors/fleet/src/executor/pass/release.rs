//! Getting an Installation's release into its record.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use sower_deliver::{
    Failure, Prepared,
    previous_owner::{self, Searched},
    render::{Render, RenderRequest, Rendered},
};
use sower_proto::{Payload, Release};
use tracing::Instrument;

use super::{Delivery, Pass, handover};
use crate::protocol::Content;

/// What is kept of an Installation while it has work.
#[derive(Default)]
pub(in crate::executor) struct Attempt {
    /// A render that the seed has refused, by a digest of its inputs, so that retries do not run helm.
    refused: Option<(String, Arc<Rendered>)>,
    pub(super) since: handover::HandoverTimers,
}

/// Renders for one pass.
struct PassRenderer<'a> {
    pass: &'a Pass<'a>,
    /// Serves once, if its inputs are the same.
    refused: Mutex<Option<(String, Arc<Rendered>)>>,
}

impl Render for PassRenderer<'_> {
    const IS_PREVIEW: bool = false;

    async fn render(&self, request: &RenderRequest<'_>) -> Result<Arc<Rendered>, Failure> {
        let remembered = self.refused.lock().take().filter(|(inputs, _)| *inputs == request.inputs());
        match remembered {
            Some((_, rendered)) => Ok(rendered),
            None => self.pass.render(request).instrument(self.pass.span("render")).await,
        }
    }
}

impl Pass<'_> {
    /// Renders the release and writes it to the record, unless the record has it as the cluster's present
    /// APIs would have it rendered.
    pub(super) async fn stage_release(
        &self,
        delivery: &mut Delivery<'_>,
        Attempt { refused: last, .. }: &mut Attempt,
    ) -> Result<(), Failure> {
        let (spec, is_wanted) = (&self.installation.spec, self.installation.spec.is_wanted());
        // What nothing wants is kept as it is until it goes, unless it is to return from a bad release.
        let is_due = |release: &&Release| {
            is_wanted || (spec.is_rolled_back() && delivery.is_upgrade(release) && !delivery.holds(release))
        };
        let Some(release) = spec.release.as_ref().filter(is_due) else { return Ok(()) };
        let hold = self.order.hold.clone().filter(|_| is_wanted);
        match (delivery.holds(release), delivery.rendered_for(), hold) {
            (false, _, Some(hold)) => return Err(Failure(hold)),
            (false, _, None) => delivery.finish_hooks().await?,
            (true, _, None) if delivery.renew_at().is_some_and(|at| at <= Timestamp::now()) => {}
            (true, Some(apis), None) if self.current_apis().await? != apis => {}
            (true, ..) => return Ok(()),
        }

        let rendered = match release.payload() {
            Payload::Reporter(_) => {
                let (objects, renew_at) = self.hub.reporter().await?;
                Rendered::from_own(objects, Some(renew_at))?
            }
            Payload::Object(object) => Rendered::from_object(object)?,
            Payload::Package(_) | Payload::Blank => {
                let version =
                    self.order.version.as_ref().inspect(|it| crate::metrics::tag("sower.version", it));
                tracing::debug!(revision = release.revision, version, "preparing a release");
                let renderer = PassRenderer { pass: self, refused: last.take().into() };
                let Prepared { rendered, apis, inputs } =
                    delivery.prepare(spec, release, self.order.reads, &renderer).await?;
                let begun = match self.check_previous_owners(delivery, &rendered).await {
                    Ok(()) => delivery.begin(release, &rendered, apis.as_deref()).await,
                    refusal => refusal,
                };
                *last = inputs.filter(|_| begun.is_err()).map(|inputs| (inputs, rendered));
                return begun;
            }
        };
        delivery.begin(release, &rendered, None).await
    }

    /// Fails while another tool would fight for what `rendered` adopts. That may run on the seed or on the hub.
    async fn check_previous_owners(
        &self,
        delivery: &Delivery<'_>,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        let marks = delivery.marks(rendered).await?;
        let mut owners = previous_owner::active(self.cluster.client(), Searched::Seed, &marks).await?;
        if owners.is_empty() && !marks.is_empty() {
            owners = self.hub.previous_owners(marks).await?;
        }
        owners.first().map_or(Ok(()), |owner| Err(owner.refusal()))
    }

    /// Takes the record's release for the hub's, if their snapshots have other names and the same values. Those names are
    /// keyed, and a hub that was rebuilt has another key.
    pub(super) async fn recognize_snapshots(&self, delivery: &mut Delivery<'_>) {
        let Some(release) = &self.installation.spec.release else { return };
        delivery.recognize(release);
        let Some((recorded, digest)) = delivery.under_other_snapshots(release) else { return };
        // If they cannot be read, neither can the release be rendered, which says why.
        if let Ok(Some(values)) =
            self.hub.same_values(recorded.clone().into(), digest.map(str::to_owned)).await
        {
            delivery.rename_snapshots(release, &values);
        }
    }

    async fn current_apis(&self) -> Result<String, Failure> {
        match self.cluster.known_apis() {
            Some(known) => Ok(known),
            None => Ok(self.cluster.capabilities().await?.digest().to_owned()),
        }
    }

    pub(super) async fn render(&self, request: &RenderRequest<'_>) -> Result<Arc<Rendered>, Failure> {
        let renders = &self.executor.renders;
        if let Some(rendered) = renders.renderer.shared(request) {
            return rendered;
        }
        let render = || async {
            if let Some(rendered) = renders.renderer.shared(request) {
                return rendered;
            }
            let Content { revision, secret_values } =
                self.hub.content(request.release.clone().into()).await?;
            let request = RenderRequest { secret_values: &secret_values, ..*request };
            renders.renderer.render(&revision, &request, self.cluster).await
        };
        Box::pin(renders.run(&request.release.package, &self.executor.seed, render)).await
    }
}
