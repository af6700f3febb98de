//! Backs off from an object that something keeps changing.

use std::time::Duration;

use sower_proto::{condition::Verdict, stalled};
use tokio::time::Instant;

use crate::ObjectId;

/// The recent repairs of one object.
#[derive(Clone, Debug, Default)]
pub(crate) struct DriftBackoff {
    repairs: u32,
    last: Option<Instant>,
    /// Who made the last change. `None` if it was deleted.
    rival: Option<String>,
}

impl DriftBackoff {
    /// Notes that the object has drifted, and says whether to repair it now.
    pub(crate) fn allows_repair(&mut self, rival: Option<&str>, now: Instant) -> bool {
        self.rival = rival.map(str::to_owned);
        self.last.is_none_or(|last| now >= last + self.pause())
    }

    pub(crate) fn repaired(&mut self, now: Instant) {
        self.repairs = if self.is_calm(now) { 1 } else { self.repairs.saturating_add(1) };
        self.last = Some(now);
    }

    /// What the status says while the fight goes on.
    pub(crate) fn verdict(&self, id: &ObjectId, now: Instant) -> Option<Verdict> {
        (self.repairs >= FREE_REPAIRS && !self.is_calm(now)).then(|| {
            let what = match &self.rival {
                Some(rival) => format!("{rival} keeps changing {id}"),
                None => format!("something keeps deleting or changing {id}"),
            };
            let fix = "stop it, or list the field under `ignore` in the Package";
            stalled!(Contested, "{what}, so it is repaired ever less often; {fix}")
        })
    }

    fn pause(&self) -> Duration {
        let doublings = self.repairs.checked_sub(FREE_REPAIRS);
        doublings.map_or(Duration::ZERO, |n| Duration::from_secs(2 << n.min(16)).min(LONGEST_PAUSE))
    }

    /// Passes come up to a minute late, so twice that tells peace from a late repair.
    fn is_calm(&self, now: Instant) -> bool {
        let patience = if self.repairs >= FREE_REPAIRS { CALM * 2 } else { CALM };
        self.last.is_none_or(|last| now > last + self.pause() + patience)
    }
}

/// People do edit an object a few times in a row. Controllers go on.
pub(crate) const FREE_REPAIRS: u32 = 8;

pub(crate) const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// An object that stays as it is for this long beyond its pause is at peace again.
pub(crate) const CALM: Duration = Duration::from_mins(1);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_fighting_costs_few_repairs_and_peace_restores_prompt_ones() {
        let (mut drift_backoff, start, id, mut repairs) =
            (DriftBackoff::default(), Instant::now(), ObjectId::default(), 0);
        for now in (0..3600).map(|second| start + Duration::from_secs(second)) {
            if drift_backoff.allows_repair(Some("rival"), now) {
                drift_backoff.repaired(now);
                repairs += 1;
            }
            assert_eq!(drift_backoff.verdict(&id, now).is_some(), repairs >= FREE_REPAIRS);
        }
        assert!((15..25).contains(&repairs), "{repairs}");

        let later = start + Duration::from_hours(2);
        assert_eq!(drift_backoff.verdict(&id, later), None);
        drift_backoff.repaired(later);
        assert!(drift_backoff.allows_repair(None, later));
    }
}
