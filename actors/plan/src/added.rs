//! The sources that a program adds to the built-in four.

use jiff::Timestamp;
use sower_proto::{ConditionReason, Install, InstallationSpec, Reason, Seed, condition::Verdict};

use crate::{
    Answer, Entry, Index, Rationale, Source, Wants,
    index::added::{AddedObject, Selection},
};

fn unknown(why: String) -> Answer {
    Answer::Unknown(Verdict::stalled(ConditionReason::SelectionUnknown, why))
}

/// Answers for all added kinds that the index has.
pub(crate) struct Added;

fn objects(index: &Index) -> impl Iterator<Item = (Reason, &Entry<AddedObject>)> {
    index
        .added
        .iter()
        .flat_map(|(kind, all)| all.iter().map(|(name, entry)| (Reason::new(kind, name), entry)))
}

impl Source for Added {
    fn kinds(&self) -> &[&str] {
        &[]
    }

    fn gives(&self, kind: &str, index: &Index) -> bool {
        index.added.contains_key(kind)
    }

    fn answers(&self, seed: &Seed, index: &Index) -> Vec<(Reason, Answer)> {
        let answer = |entry: &Entry<AddedObject>| match entry {
            Err(unreadable) => Some(Answer::Unknown(unreadable.verdict())),
            Ok(added) => match added.selects(seed) {
                Selection::Yes(_) => Some(
                    added.installs(seed).map_or_else(unknown, |installs| Answer::Known(Wants::new(installs))),
                ),
                Selection::No(_) => None,
                Selection::Unknown(why) => Some(unknown(why)),
            },
        };
        objects(index).filter_map(|(reason, entry)| Some((reason, answer(entry)?))).collect()
    }

    fn packages(&self, seed: &Seed, index: &Index) -> Vec<String> {
        let all = index.added.values().flat_map(super::store::StoreExt::readable);
        let selecting = all.filter(|added| matches!(added.selects(seed), Selection::Yes(_)));
        selecting
            .flat_map(|added| added.installs(seed).unwrap_or_default())
            .map(|install| install.package)
            .collect()
    }

    fn may_want(&self, of: &Reason, unwanted: &InstallationSpec, seed: &Seed, index: &Index) -> bool {
        let mut added = index.added.get(&*of.kind).and_then(|all| all.get(&of.name)).into_iter().flatten();
        let has_it =
            |all: Vec<Install>| all.iter().any(|install| unwanted.package() == Some(&install.package));
        unwanted.guest.is_none() && added.any(|object| object.installs(seed).map_or(true, has_it))
    }

    fn rationales(&self, seed: &Seed, index: &Index, _: Timestamp) -> Vec<Rationale> {
        let mut all = Vec::new();
        for (reason, added) in
            objects(index).filter_map(|(reason, entry)| Some((reason, entry.as_ref().ok()?)))
        {
            let why = match added.selects(seed) {
                Selection::Yes(why) => Ok(why),
                Selection::No(why) => Err(why),
                Selection::Unknown(_) => Ok("it may select the seed".to_owned()),
            };
            let installs = added.installs(seed).unwrap_or_default();
            all.extend(
                installs.iter().map(|install| Rationale::new(reason.clone(), install, seed, why.clone())),
            );
        }
        all
    }
}
