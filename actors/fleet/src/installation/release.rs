//! Getting an Installation's release into its record.

use std::sync::Arc;

use jiff::Timestamp;
use sower_deliver::{
    Capabilities, Delivery, Failure, Owner,
    render::{Order, Rendered},
};
use sower_proto::{Installation, PackageRevision, Release, condition::Verdict, digest, version};
use tracing::Instrument;

use super::{Installations, handover, span};
use crate::{listener, package::values, seed::watches::Following};

/// What an Installation's actor keeps while it has work.
#[derive(Default)]
pub(crate) struct Attempt {
    /// A render that the seed has refused, by a digest of its inputs, so that retries do not run helm.
    refused: Option<(String, Arc<Rendered>)>,
    pub(super) since: handover::Since,
}

/// When the certificate in a reporter's record is due. It is filed where a chart has its cluster's APIs,
/// as both say when to render again.
pub(super) fn renewal(release: &Release, delivery: &Delivery<'_, Following<'_>>) -> Option<Timestamp> {
    release.reporter.as_ref().and(delivery.rendered_for())?.parse().ok()
}

impl Installations {
    /// Renders the release and writes it to the record, unless the record has it as the cluster's present
    /// APIs would have it rendered. `hold` is why a new release must wait.
    pub(super) async fn take_on(
        &self,
        installation: &Installation,
        hold: Option<Verdict>,
        delivery: &mut Delivery<'_, Following<'_>>,
        Attempt { refused: last, .. }: &mut Attempt,
    ) -> Result<(), Failure> {
        let (spec, is_wanted) = (&installation.spec, !installation.spec.reasons.is_empty());
        // What nothing wants is kept as it is until it goes, unless it is to return from a bad release.
        let is_due = |it: &&Release| {
            is_wanted || (spec.is_rolled_back() && delivery.is_upgrade(it) && !delivery.holds(it))
        };
        let Some(release) = spec.release.as_ref().filter(is_due) else { return Ok(()) };
        let hold = hold.filter(|_| is_wanted);
        match (delivery.holds(release), delivery.rendered_for(), hold) {
            (false, _, Some(hold)) => return Err(Failure(hold)),
            (false, _, None) => delivery.finish_hooks().await?,
            (true, _, None) if release.reporter.is_some() => {
                if renewal(release, delivery).is_none_or(|at| Timestamp::now() < at) {
                    return Ok(());
                }
            }
            (true, Some(apis), None) if self.current_apis().await? != apis => {}
            (true, ..) => return Ok(()),
        }

        // The hub can have forgotten the version, as when the module was unmanaged for a while.
        if let (Some(running), Some(asked)) = (delivery.version(), &release.version)
            && !(spec.is_rolled_back() || spec.pinned)
            && version(asked).ok() < version(running).ok()
        {
            let message = format!(
                "{asked} is asked for, and the seed has {running}, which stays: a module is never downgraded"
            );
            return Err(Failure(Verdict::stalled("DowngradeRefused", message)));
        }
        if let Some(reporter) = &release.reporter {
            let (rendered, renew_at) =
                listener::reporter::render(&self.shared, reporter, &installation.spec)?;
            return delivery.begin(release, &rendered, Some(&renew_at.to_string())).await;
        }
        if let Some(object) = &release.object {
            return delivery.begin(release, &Rendered::from_object(object)?, None).await;
        }
        tracing::debug!(revision = release.revision, "taking on a release");
        delivery.find_helm_release().await?;
        let (owner, mut capabilities) = (delivery.owner().clone(), Capabilities::default());
        let order = self.order(release, &owner, delivery.is_upgrade(release), &mut capabilities).await?;
        let order = Order { number: delivery.number(release), ..order };
        let inputs = order.inputs();
        let remembered = last.take().filter(|(before, _)| *before == inputs).map(|(_, rendered)| rendered);
        let rendered = async {
            match remembered {
                Some(rendered) => Ok(rendered),
                None => self.render(&order).await,
            }
        };
        let mut rendered = rendered.instrument(span("render", installation)).await?;
        let reads_the_seed = rendered.makes_things_up()
            && (delivery.may_adopt() || delivery.finds_kept_keys(release, &rendered).await?);
        if reads_the_seed {
            rendered = delivery.keep_made_up(&rendered, &*self.render(&order).await?).await?.into();
        }
        let begun = delivery
            .begin(release, &rendered, order.reads_capabilities.then(|| order.capabilities.digest()))
            .await;
        *last = (begun.is_err() && !reads_the_seed).then_some((inputs, rendered));
        begun
    }

    /// All that a render of `release` depends on. `capabilities` are read if it is a chart.
    pub(super) async fn order<'a>(
        &self,
        release: &'a Release,
        owner: &'a Owner,
        upgrade: bool,
        capabilities: &'a mut Capabilities,
    ) -> Result<Order<'a>, Failure> {
        let info =
            self.shared.hub.view(|index| index.revisions.get(&release.revision)?.clone().ok()).flatten();
        let (is_chart, reads_capabilities, reads_place) =
            info.map_or((true, true, true), |it| (it.takes_values, it.reads_capabilities, it.reads_place));
        if is_chart {
            *capabilities = self.cluster.capabilities().await?;
        }
        Ok(Order {
            release,
            secret_values: &[],
            owner,
            upgrade,
            number: 1 + u64::from(upgrade),
            capabilities,
            reads_capabilities,
            reads_place,
        })
    }

    /// Takes the record's release for the hub's, if their snapshots have other names and the same values. Those names are
    /// keyed, and a hub that was rebuilt has another key.
    pub(super) async fn recognize_snapshots(
        &self,
        installation: &Installation,
        delivery: &mut Delivery<'_, Following<'_>>,
    ) {
        let Some(release) = &installation.spec.release else { return };
        let Some((recorded, data)) = delivery.under_other_snapshots(release) else { return };
        // If they cannot be read, neither can the release be rendered, which says why.
        let Ok(values) = values::read(&self.shared, release).await else { return };
        if data.map_or_else(
            || values::were_named(&self.shared, release, &values, recorded),
            |it| it == digest(&values),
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

    pub(super) async fn render(&self, order: &Order<'_>) -> Result<Arc<Rendered>, Failure> {
        if let Some(rendered) = self.shared.renderer.shared(order) {
            return rendered;
        }
        let render = || async {
            if let Some(rendered) = self.shared.renderer.shared(order) {
                return rendered;
            }
            let (revision, secret_values) =
                futures::try_join!(self.revision(order.release), values::read(&self.shared, order.release))?;
            let order = Order { secret_values: &secret_values, ..*order };
            self.shared.renderer.render(&revision.spec, &order, &self.cluster).await
        };
        Box::pin(self.shared.renders.run(&order.release.package, &self.seed, render)).await
    }

    pub(super) async fn revision(
        &self,
        Release { revision: name, .. }: &Release,
    ) -> Result<Arc<PackageRevision>, Failure> {
        if let Some(newest) =
            self.shared.newest_revision.lock().clone().filter(|it| it.metadata.name.as_ref() == Some(name))
        {
            return Ok(newest);
        }
        Err(Failure(match self.shared.hub.get::<PackageRevision>(name).await {
            Ok(Some(Ok(revision))) => return Ok(revision),
            Ok(Some(Err(unreadable))) => unreadable.verdict().about(&format!("PackageRevision {name}")),
            Ok(None) => Verdict::stalled(
                "RevisionMissing",
                format!("there is no PackageRevision {name}; apply its Package"),
            ),
            Err(error) => Verdict::reconciling("RequestFailed", format!("{error:#}")),
        }))
    }
}
