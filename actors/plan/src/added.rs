//! The sources that a program adds to the built-in four.

use std::{
    fmt::Debug,
    panic::{AssertUnwindSafe, catch_unwind},
};

use jiff::Timestamp;
use sower_proto::{
    ConditionReason, Install, InstallationSpec, ObjectMeta, Reason, Seed, Status, condition::Verdict,
};

use crate::{Answer, Entry, Index, Mention, Source, Wants};

/// A kind whose objects say what belongs on seeds.
///
/// Both methods are called often, on every replica and by commands. They must depend on their arguments alone: no
/// I/O, no clock and no chance. They are called again when the object changes, or the Seed's metadata, spec or
/// `status.claims`. A panic counts as [`Selection::Unknown`].
pub trait SourceKind: Debug + Send + Sync + 'static {
    /// Whether this object wants anything on `seed`.
    fn selects(&self, seed: &Seed) -> Selection;

    /// What it wants there if it does, or would want. Placeholders such as `${seed.name}` are replaced afterwards.
    ///
    /// What is left out is uninstalled. If in doubt, have [`selects`](Self::selects) say [`Selection::Unknown`].
    fn installs(&self, seed: &Seed) -> Vec<Install>;
}

/// Whether a source object wants its installs on a seed. The text says why, for `sower why`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// It does.
    Yes(String),
    /// It does not. What nothing else wants there is removed.
    No(String),
    /// It cannot say. What it has there stays, and the object and the Seed say `Stalled`.
    Unknown(String),
}

/// An object of a [`SourceKind`].
#[derive(Debug)]
pub struct AddedObject {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// Its status.
    pub status: Option<Status>,
    /// What it says.
    pub object: Box<dyn SourceKind>,
}

impl AddedObject {
    /// What its status says of its present spec, if it has caught up with that.
    pub fn verdict(&self) -> Option<Verdict> {
        Verdict::read(&self.status.as_ref()?.conditions, self.metadata.generation)
    }

    pub(crate) fn selects(&self, seed: &Seed) -> Selection {
        contain(|| self.object.selects(seed)).unwrap_or_else(Selection::Unknown)
    }

    fn installs(&self, seed: &Seed) -> Result<Vec<Install>, String> {
        contain(|| self.object.installs(seed))
    }
}

/// Every actor that plans a seed calls every source, so one source's panic would stop them all.
fn contain<T>(ask: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(ask))
        .map_err(|_| "the source has panicked; its program's log says why".to_owned())
}

fn unknown(why: String) -> Answer {
    Answer::Unknown(Verdict::stalled(ConditionReason::SelectionUnknown, why))
}

/// Answers for all added kinds that the index has.
pub(crate) struct Added;

fn objects(index: &Index) -> impl Iterator<Item = (Reason, &Entry<AddedObject>)> {
    index.added.iter().flat_map(|(kind, all)| all.iter().map(|(name, it)| (Reason::new(kind, name), it)))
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
                Selection::Yes(_) => {
                    Some(added.installs(seed).map_or_else(unknown, |it| Answer::Known(Wants::new(it))))
                }
                Selection::No(_) => None,
                Selection::Unknown(why) => Some(unknown(why)),
            },
        };
        objects(index).filter_map(|(reason, entry)| Some((reason, answer(entry)?))).collect()
    }

    fn packages(&self, seed: &Seed, index: &Index) -> Vec<String> {
        let all = index.added.values().flat_map(|objects| objects.values().flatten());
        let selecting = all.filter(|added| matches!(added.selects(seed), Selection::Yes(_)));
        selecting
            .flat_map(|added| added.installs(seed).unwrap_or_default())
            .map(|install| install.package)
            .collect()
    }

    fn may_want(&self, of: &Reason, unwanted: &InstallationSpec, seed: &Seed, index: &Index) -> bool {
        let mut added = index.added.get(&*of.kind).and_then(|all| all.get(&of.name)).into_iter().flatten();
        let has_it = |all: Vec<Install>| all.iter().any(|it| unwanted.package() == Some(&it.package));
        unwanted.guest.is_none() && added.any(|it| it.installs(seed).map_or(true, has_it))
    }

    fn mentions(&self, seed: &Seed, index: &Index, _: Timestamp) -> Vec<Mention> {
        let mut all = Vec::new();
        for (reason, added) in objects(index).filter_map(|(reason, it)| Some((reason, it.as_ref().ok()?))) {
            let why = match added.selects(seed) {
                Selection::Yes(why) => Ok(why),
                Selection::No(why) => Err(why),
                Selection::Unknown(_) => Ok("it may select the seed".to_owned()),
            };
            let installs = added.installs(seed).unwrap_or_default();
            all.extend(installs.iter().map(|it| Mention::new(reason.clone(), it, seed, why.clone())));
        }
        all
    }
}
