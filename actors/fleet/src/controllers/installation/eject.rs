//! An Installation that is let go of, or that stands still under its record.

use sower_deliver::{Delivery, Failure, Known, render::ChartRelease};
use sower_plan::summary;
use sower_proto::{ConditionReason, Installation, Release, Standstill, names, ready};
use sower_runtime::Next;
use tracing::Instrument;

use super::{Installations, RecordFacts, is_going, span};
use crate::{controllers::package::values, seed_watches::Following};

impl Installations {
    pub(super) async fn eject_if_due(
        &self,
        installation: &Installation,
        delivery: &mut Delivery<'_, Following<'_>>,
    ) -> Result<(), Failure> {
        let is_done = delivery.standstill(Known(installation)).is_some_and(|it| it.ejected);
        if is_done
            || !(delivery.is_ejecting() || names::is_set(&installation.metadata, names::EJECT_ANNOTATION))
        {
            return Ok(());
        }
        let chart = match (self.chart(delivery.recorded()).await, &installation.spec.release) {
            // The hub may no longer have, or never have had, what the record's release was made of.
            (Err(failure), Some(own))
                if failure.is(ConditionReason::RevisionMissing)
                    || failure.is(ConditionReason::SecretMissing) =>
            {
                self.chart(Some(own)).await?
            }
            (chart, _) => chart?,
        };
        delivery.eject(chart.as_ref()).instrument(span("eject", installation)).await
    }

    async fn chart(&self, release: Option<&Release>) -> Result<Option<ChartRelease>, Failure> {
        let Some(release) = release.filter(|it| it.is_package()) else { return Ok(None) };
        let (revision, snapshots) =
            futures::try_join!(self.revision(release), values::read(&self.ctx.hub, release))?;
        ChartRelease::new(&revision.spec, release, &snapshots)
    }

    pub(super) async fn report_standstill(
        &self,
        installation: &Installation,
        standstill: Standstill,
    ) -> anyhow::Result<Next> {
        let verdict = match standstill.ejected {
            true if is_going(installation) => return self.uninstall(installation, None).await,
            true => {
                let back = format!(
                    "`sower confirm --seed {} --take-back {}` gives it back",
                    self.seed, installation.spec.name
                );
                ready!(Ejected, "sower has let go of it; {back}")
            }
            false => summary::hub_behind(&installation.spec),
        };
        let seen = RecordFacts { standstill: Some(standstill), is_read: true, ..RecordFacts::default() };
        self.report(installation, Some(Failure(verdict)), None, &seen).await
    }
}
