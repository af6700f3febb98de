//! What an Installation's status says of versions, and of its earlier releases.

use jiff::Timestamp;
use sower_plan::history::on_seed::{self, Progress};
use sower_proto::{
    Installation, InstallationStatus, Release,
    condition::{Phase, Verdict},
    digest, short_digest,
};
use sower_runtime::trace;

use super::Installations;
use crate::protocol::RecordFacts;

impl Installations {
    /// How the release of `installation` differs from `earlier`, unless its history says that already. The seed names
    /// `earlier`, so it counts only if the hub knows it.
    pub(super) async fn changes_since(
        &self,
        earlier: Option<&Release>,
        installation: &Installation,
    ) -> Vec<String> {
        let is_told = |release: &Release| {
            installation
                .history()
                .first()
                .is_some_and(|it| !it.changes.is_empty() && it.release == short_digest(digest(release)))
        };
        match earlier
            .zip(installation.spec.release.as_ref())
            .filter(|(earlier, now)| now.is_package() && !is_told(now) && installation.spec.has_had(earlier))
        {
            Some((earlier, now)) => Box::pin(self.ctx.changes.between(&self.ctx.hub, earlier, now)).await,
            None => Vec::new(),
        }
    }

    /// Brings those parts of `status` up to date. Gives `overall` with the versions that it is about.
    pub(super) fn note_history(
        &self,
        installation: &Installation,
        overall: Verdict,
        applied: &Verdict,
        seen: &RecordFacts,
        changes: &[String],
        status: &mut InstallationStatus,
    ) -> Verdict {
        let (spec, Some(index)) = (&installation.spec, self.ctx.hub.cache.snapshot()) else { return overall };
        let Some(release) = spec.release.as_ref().filter(|it| it.is_package()) else { return overall };
        let is_applied = applied.phase == Phase::Ready
            && seen.standstill.is_none()
            && seen.recorded == Some(digest(release));
        // The status of another cluster says nothing of this one's past.
        let is_new_cluster =
            installation.status.as_ref().is_some_and(|before| before.cluster_id != status.cluster_id);
        let blank = is_new_cluster.then(|| Installation { status: None, ..installation.clone() });
        let progress = Progress { verdict: &overall, is_applied, changes, trace_id: trace::current_id() };
        on_seed::note(
            &mut status.history,
            blank.as_ref().unwrap_or(installation),
            progress,
            &index,
            Timestamp::now(),
        );
        let last = status.history.iter().find(|it| it.applied_at.is_some());
        status.runs = last.filter(|_| status.applied_revision.is_some()).and_then(|it| it.version.clone());
        status.wanted = spec.wanted().filter(|_| spec.is_wanted()).and_then(|it| index.version_of(it));
        match (index.version_of(release), &status.runs) {
            (Some(version), _) if is_applied => overall.about(&version),
            (Some(version), Some(runs)) if version != *runs && spec.is_wanted() => {
                overall.about(&format!("{runs} runs; {version}"))
            }
            _ => overall,
        }
    }
}
