//! Getting an Installation's release into its record.

use std::sync::Arc;

use sower_deliver::{
    Capabilities, Delivery, Failure,
    render::{Rendered, render},
};
use sower_proto::{Installation, PackageRevision, Release, condition::Verdict, digest};

use super::Installations;
use crate::seed::watches::Following;

/// The last render, by a digest of its inputs, so that the retries of a refused release do not run helm.
#[derive(Default)]
pub(crate) struct Attempt(Option<(String, Result<Rendered, Failure>)>);

impl Installations {
    /// Renders the release and writes it to the record, unless the record has it.
    pub(super) async fn take_on(
        &self,
        installation: &Installation,
        delivery: &mut Delivery<'_, Following<'_>>,
        Attempt(last): &mut Attempt,
    ) -> Result<(), Failure> {
        // What nothing wants is kept as it is until it goes.
        let wanted = installation.spec.release.as_ref().filter(|_| !installation.spec.reasons.is_empty());
        let Some(release) = wanted.filter(|release| delivery.release() != Some(&digest(release))) else {
            return Ok(());
        };
        let is_chart = self.shared.hub.view(|index| {
            index
                .revisions
                .get(&release.revision)
                .is_none_or(|it| it.as_ref().is_ok_and(|it| it.takes_values))
        });
        let capabilities = match is_chart {
            Some(false) => Capabilities::default(),
            _ => self.cluster.capabilities().await?,
        };
        let inputs = digest(&(release, &capabilities));
        let rendered = if let Some((_, rendered)) = last.take().filter(|(before, _)| *before == inputs) {
            rendered
        } else {
            let package = self.revision(release).await?.spec.content.clone();
            let _turn = self.shared.renders.acquire(&self.seed).await;
            render(&self.shared.settings.helm, &package, release, delivery.owner(), &capabilities).await
        };
        match &last.insert((inputs, rendered)).1 {
            Ok(rendered) => delivery.begin(release, rendered).await,
            Err(failure) => {
                let failure = failure.clone();
                // Only the package's own faults are sure to happen again.
                last.take_if(|_| failure.0.reason != "RenderFailed");
                Err(failure)
            }
        }
    }

    async fn revision(
        &self,
        Release { revision: name, .. }: &Release,
    ) -> Result<Arc<PackageRevision>, Failure> {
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
