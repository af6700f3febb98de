//! An Installation that is let go of, or that stands still under its record.

use sower_deliver::{Failure, Known, render::ChartRelease};
use sower_plan::summary;
use sower_proto::{ConditionReason, Installation, Release, Standstill, names, ready};
use tracing::Instrument;

use super::{Delivery, Pass};
use crate::protocol::{Content, Ending, RecordFacts};

impl Pass<'_> {
    pub(super) async fn eject_if_due(&self, delivery: &mut Delivery<'_>) -> Result<(), Failure> {
        let Installation { metadata, spec, .. } = self.installation;
        let is_done = delivery.standstill(Known(self.installation)).is_some_and(|it| it.ejected);
        if is_done || !(delivery.is_ejecting() || names::is_set(metadata, names::EJECT_ANNOTATION)) {
            return Ok(());
        }
        let chart = match (self.chart(delivery.recorded()).await, &spec.release) {
            // The hub may no longer have, or never have had, what the record's release was made of.
            (Err(failure), Some(own))
                if failure.is(ConditionReason::RevisionMissing)
                    || failure.is(ConditionReason::SecretMissing) =>
            {
                self.chart(Some(own)).await?
            }
            (chart, _) => chart?,
        };
        delivery.eject(chart.as_ref()).instrument(self.span("eject")).await
    }

    async fn chart(&self, release: Option<&Release>) -> Result<Option<ChartRelease>, Failure> {
        let Some(release) = release.filter(|it| it.is_package()) else { return Ok(None) };
        let Content { revision, secret_values } = self.hub.content(release.clone().into()).await?;
        ChartRelease::new(&revision, release, &secret_values)
    }

    pub(super) async fn stand_still(&self, standstill: Standstill) -> Result<Ending, Failure> {
        let spec = &self.installation.spec;
        let verdict = match standstill.ejected {
            true if self.installation.is_going() => return self.uninstall(None).await,
            true => {
                let back = format!(
                    "`sower confirm --seed {} --take-back {}` gives it back",
                    spec.seed_name, spec.name
                );
                ready!(Ejected, "sower has let go of it; {back}")
            }
            false => summary::hub_behind(spec),
        };
        let record = RecordFacts { standstill: Some(standstill), is_read: true, ..RecordFacts::default() };
        Ok(self.report(Some(Failure(verdict)), None, record, &[]).await)
    }
}
