//! An Installation's status and events.

use std::time::Duration;

use sower_deliver::{Failure, Outcome};
use sower_proto::{
    Installation, InstallationStatus, Need,
    condition::{APPLIED, HEALTHY, Phase, REQUIRED, Verdict},
};
use sower_runtime::Next;

use super::Installations;
use crate::hub::Severity;

/// A watch or the seed actor says when these are over.
const WAITS: [&str; 3] = ["WaitingForDependency", "Pending", "Required"];

impl Installations {
    /// Writes the status. What went wrong is an error too, so that it is tried again.
    pub(super) async fn report(
        &self,
        installation: &Installation,
        refusal: Option<Failure>,
        outcome: Option<Outcome>,
    ) -> anyhow::Result<Next> {
        let hub = &self.shared.hub;
        let cluster_id = Some(self.cluster_id.clone());
        let before = installation.status.clone().filter(|status| status.cluster_id == cluster_id);
        let mut fields = InstallationStatus { cluster_id, ..before.unwrap_or_default() };
        let mut applied = Verdict::ready("NothingToApply", "it has no release on the seed");
        let mut healthy = Verdict::reconciling("NotApplied", "its objects were not checked");
        match outcome {
            Some(outcome) => {
                self.announce_changes(installation, &outcome).await;
                if outcome.applied.phase == Phase::Ready {
                    fields.depends_on.clear();
                    fields.applied_revision = Some(outcome.revision).filter(|it| !it.is_empty());
                }
                fields.depends_on.extend(outcome.depends_on);
                fields.depends_on.sort();
                fields.depends_on.dedup();
                (applied, healthy) = (outcome.applied, outcome.healthy);
            }
            None if refusal.is_none() => healthy = applied.clone(),
            None => {}
        }
        let applied = refusal.map_or(applied, |Failure(verdict)| verdict);
        let overall = match (applied.phase, healthy.phase) {
            (Phase::Ready, Phase::Ready) => Verdict::ready("Installed", &applied.message),
            (Phase::Ready, _) => healthy.clone(),
            _ => applied.clone(),
        };
        let checked = self.required(installation, false).await;
        let required = checked.clone().unwrap_or_else(|failure| {
            Verdict::ready("MayBeInUse", format!("it is not known whether it is in use: {failure}"))
        });
        let mut parts = vec![(APPLIED, &applied), (HEALTHY, &healthy)];
        parts.extend(installation.spec.provides().next().map(|_| (REQUIRED, &required)));
        let news = (overall.phase == Phase::Ready).then(|| self.news(installation, &mut fields)).flatten();
        hub.report(installation, &overall, &parts, fields).await?;
        if let Some(news) = news {
            self.tell(installation, news).await?;
        }
        checked?;
        match Failure(applied) {
            Failure(applied) if applied.phase == Phase::Ready => Ok(Next::Stop),
            // The timer is for a watch that is refused.
            failure if failure.is_waiting() || WAITS.iter().any(|reason| failure.is(reason)) => {
                Ok(Next::After(Duration::from_mins(1)))
            }
            failure => Err(failure.into()),
        }
    }

    pub(super) async fn required(
        &self,
        installation: &Installation,
        afresh: bool,
    ) -> Result<Verdict, Failure> {
        let registered = self.shared.hub.view(|index| {
            let all = index.registrations.values().flatten().flat_map(|it| &it.registration.spec.resources);
            let is_ours = |need: &&Need| installation.spec.provides().any(|it| it.need.kind == need.kind);
            all.map(|it| &it.provided.need).filter(is_ours).cloned().collect::<Vec<_>>()
        });
        self.census.required(installation, &registered.unwrap_or_default(), afresh).await
    }

    async fn announce_changes(&self, installation: &Installation, outcome: &Outcome) {
        let repaired: Vec<_> = outcome.repaired.iter().map(ToString::to_string).collect();
        for (reason, what, objects) in
            [("DriftRepaired", "restored", &repaired), ("Kept", "left in place", &outcome.kept)]
        {
            if !objects.is_empty() {
                let news = Verdict::ready(reason, format!("{what}: {}", objects.join(", ")));
                self.shared
                    .hub
                    .announce::<Installation>(&installation.metadata, Severity::Normal, &news)
                    .await;
            }
        }
    }
}
