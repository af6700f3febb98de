//! Whether an Installation may act on the record that it finds. No I/O.

use sower_proto::{Installation, Release, Standstill, Values, digest, names};

use super::{Delivery, Watches};
use crate::{Left, Owner, progress::Phase, record::Record};

/// What the hub knows of an Installation's past.
#[derive(Clone, Copy)]
pub struct Known<'a>(pub &'a Installation);

impl Known<'_> {
    /// The generation that goes into its record. That of an unwanted one stands still, so that a record which was
    /// wanted again later stays ahead of a hub that has forgotten this.
    pub fn generation(self) -> i64 {
        let unwanted_at =
            self.0.status.as_ref().and_then(|it| it.unwanted_at).filter(|_| self.0.spec.is_unwanted());
        unwanted_at.or(self.0.metadata.generation).unwrap_or_default()
    }

    fn has_had(self, release: &Release) -> bool {
        let (spec, recorded) = (&self.0.spec, self.0.status.iter().flat_map(|it| &it.recorded));
        let release_digest = digest(release);
        spec.release.as_ref() == Some(release)
            || spec.earlier.iter().chain(recorded).any(|known| *known == release_digest)
    }

    fn is_behind(self, record: &Record, owner: &Owner) -> bool {
        let (spec, is_own) = (&self.0.spec, record.owner.uid == owner.uid);
        let is_wanted = spec.is_wanted();
        // A reporter's release has the hub's own certificate in it, and a default resource is never updated.
        let is_harmless = |release: &Release| {
            *release == record.release
                || release.is_reporter()
                || release.object.as_ref().is_some_and(|it| it.once)
                || ((record.left == Some(Left::ByTheHub) || record.renamed) && !is_own)
        };
        if is_wanted && spec.release.as_ref().is_some_and(is_harmless) {
            return false;
        }
        let is_inherited =
            names::annotation(&self.0.metadata, names::REPLACES_ANNOTATION) == Some(&record.owner.uid);
        // The hub's generations can catch up with the record's, and still know nothing of it.
        self.0.last_standstill().is_some_and(|standstill| standstill.token == record.token())
            || (is_own && record.owner.generation > owner.generation)
            || !(is_own || is_wanted || is_inherited)
            || !self.has_had(&record.release)
    }
}

impl<W: Watches> Delivery<'_, W> {
    /// Why it may not be touched until someone confirms, whether or not someone has.
    pub fn standstill(&self, known: Known<'_>) -> Option<Standstill> {
        let record = self.record.as_ref()?;
        let ejected = record.progress.phase == Phase::Ejected;
        (ejected || known.is_behind(record, &self.owner)).then(|| Standstill {
            token: record.token(),
            release: digest(&record.release),
            ejected,
        })
    }

    /// Has the record hold `release`, if that is its own under another revision's name. A hub that was rebuilt has only
    /// the newest. Nothing is rendered, and no hook runs.
    pub fn recognize(&mut self, release: &Release) {
        let is_like = |record: &&mut Record| {
            record.progress.phase <= Phase::Done
                && record.release != *release
                && record.release.is_like(release)
        };
        if let Some(record) = self.record.as_mut().filter(is_like) {
            (record.release, record.unsaved) = (release.clone(), true);
        }
    }

    /// If the record's release is `release` but for the names of its snapshots: that release, and the digest of what its
    /// snapshots held. Format 1 has no such digest.
    pub fn under_other_snapshots(&self, release: &Release) -> Option<(&Release, Option<&str>)> {
        let record = self
            .record
            .as_ref()
            .filter(|record| record.progress.phase <= Phase::Done && record.release != *release)?;
        let [ours, theirs] = [release, &record.release].map(|release| {
            let mut nameless = release.clone();
            nameless.values_from.iter_mut().chain(&mut nameless.secrets).for_each(|it| it.snapshot.clear());
            nameless
        });
        (ours == theirs || ours.is_like(&theirs)).then_some((&record.release, record.secret_data.as_deref()))
    }

    /// Has the record hold `release`, whose snapshots have the same `values`. Nothing is rendered, and no hook runs.
    pub fn rename_snapshots(&mut self, release: &Release, values: &[Values]) {
        if let Some(record) = self.record {
            (record.release, record.secret_data, record.unsaved) =
                (release.clone(), Some(digest(&values)), true);
        }
    }

    /// Whether the record is still the one that `standstill` is about.
    pub fn is_at(&self, standstill: &Standstill) -> bool {
        self.record.as_ref().is_some_and(|record| record.token() == standstill.token)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn release(revision: &str) -> Release {
        Release { package: "app".into(), revision: revision.into(), ..Release::default() }
    }

    /// For a record of revision `b`, which the Installation `first` wrote at generation 5.
    fn is_behind(uid: &str, generation: i64, revision: &str, more: &Value) -> bool {
        let mut object = json!({
            "metadata": {"uid": uid, "generation": generation},
            "spec": {"seedName": "s", "name": "n", "namespace": "n", "reasons": [{"kind": "A", "name": "a"}], "release": release(revision)},
        });
        json_patch::merge(&mut object, more);
        let installation = serde_json::from_value(object).unwrap();
        let owner = |uid: &str, generation| Owner { uid: uid.into(), generation, ..Owner::default() };
        let record = Record { owner: owner("first", 5), release: release("b"), ..Record::default() };
        Known(&installation).is_behind(&record, &owner(uid, Known(&installation).generation()))
    }

    #[test]
    fn the_same_release_is_taken_up_and_another_only_if_it_follows_from_the_records() {
        let (nothing, after_b) = (json!({}), json!({"spec": {"earlier": [digest(&release("b"))]}}));
        assert!(!is_behind("first", 2, "b", &nothing) && !is_behind("rebuilt", 1, "b", &nothing));
        assert!(!is_behind("first", 6, "c", &after_b) && !is_behind("rebuilt", 2, "c", &after_b));
        assert!(!is_behind("first", 60, "z", &json!({"status": {"recorded": digest(&release("b"))}})));
        assert!(is_behind("first", 4, "a", &after_b) && is_behind("rebuilt", 1, "a", &nothing));
        assert!(is_behind("first", 9, "a", &nothing), "its generation has only caught up");
    }

    #[test]
    fn only_the_installation_that_knows_a_record_uninstalls_it() {
        let unwanted = |at: i64| json!({"spec": {"reasons": []}, "status": {"unwantedAt": at}});
        assert!(!is_behind("first", 8, "b", &unwanted(6)));
        assert!(is_behind("first", 8, "b", &unwanted(4)), "it was wanted again after that");
        assert!(is_behind("rebuilt", 8, "b", &unwanted(6)));
        let again =
            json!({"metadata": {"annotations": {"sower.dev/replaces": "first"}}, "spec": {"reasons": []}});
        assert!(!is_behind("second", 2, "b", &again));
    }
}
