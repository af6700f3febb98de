//! What a Package needs a person for, as the labels of a metric. An alert can then say all that its reader needs.

use jiff::{SignedDuration, Timestamp};
use sower_plan::{
    Index, PackageInfo,
    versions::{Spread, counted},
};
use sower_proto::{ConditionReason, MetaExt, Outcome, PackageRelease, changes::shortened};

/// A rollback is told of for so long, also if what it was for is corrected before the next scrape.
const ROLLBACK_TOLD_FOR: SignedDuration = SignedDuration::from_mins(10);

/// One set of labels for each thing to tell.
pub(crate) fn of(package: &PackageInfo, index: &Index, now: Timestamp) -> Vec<[(&'static str, String); 7]> {
    let (name, gate) = (package.metadata.name(), package.gate().cloned().unwrap_or_default());
    let said = package
        .status
        .iter()
        .flat_map(|it| &it.conditions)
        .find(|it| it.type_ == sower_proto::condition::READY);
    let says = |reason: ConditionReason| said.filter(|it| it.reason == reason).map(|it| &*it.message);
    let (newest, mut all) = (package.releases().first(), Vec::new());
    let is_recent = |at: &sower_proto::Time| now.duration_since(at.0) < ROLLBACK_TOLD_FOR;
    let (is_held, was_rolled_back) = (says(ConditionReason::RolledBack).is_some(), |it: &&PackageRelease| {
        it.ending.outcome == Outcome::RolledBack
    });
    let recent =
        package.releases().iter().filter(was_rolled_back).find(|it| it.ending.ended_at.iter().any(is_recent));
    let rolled_back = match (newest.filter(was_rolled_back).filter(|_| is_held), &gate.rollout) {
        // A change to a label, an override or a seed's own Secret is no release of the Package.
        (None, Some(rollout)) if is_held => Some((newest, &rollout.failed_on, &rollout.cause)),
        (own, _) => own.or(recent).map(|it| (Some(it), &it.failed_on, &it.ending.cause)),
    };
    if let Some((release, seeds, cause)) = rolled_back {
        all.push((
            ConditionReason::RolledBack,
            release,
            seeds.clone(),
            &**cause,
            format!("sower history {name}"),
        ));
    }
    if let Some(rollout) = gate.rollout.as_ref().filter(|_| says(ConditionReason::RolloutFailed).is_some()) {
        all.push((
            ConditionReason::RolloutFailed,
            newest,
            rollout.failed_on.clone(),
            &rollout.cause,
            format!("sower rollout undo {name}"),
        ));
    }
    if let Some(held) = &gate.held_removals {
        let cause = says(ConditionReason::RemovalHeld).unwrap_or("its removal waits to be confirmed");
        all.push((
            ConditionReason::RemovalHeld,
            newest,
            held.seeds.clone(),
            cause,
            format!("sower confirm {name} --dry-run"),
        ));
    }
    if let Some(cause) = says(ConditionReason::WaitingForPromotion) {
        let tried =
            index.installations.load_using(name).filter(|it| sower_plan::gate::is_on_trial(&it.spec, index));
        let seeds = tried.map(|it| it.spec.subject().to_owned()).take(10).collect();
        all.push((
            ConditionReason::WaitingForPromotion,
            newest,
            seeds,
            cause,
            format!("sower rollout promote {name}"),
        ));
    }
    let runs = (!all.is_empty())
        .then(|| counted(&Spread::of(name, index).runs, 3))
        .flatten()
        .unwrap_or("none".to_owned());
    let labels = |(reason, release, seeds, cause, command): (
        ConditionReason,
        Option<&PackageRelease>,
        Vec<String>,
        &str,
        _,
    )| {
        [
            ("package", name.to_owned()),
            ("reason", reason.as_ref().to_owned()),
            ("version", release.map_or("none".to_owned(), |it| it.known_as().short().to_owned())),
            ("runs", runs.clone()),
            ("seeds", if seeds.is_empty() { "all".to_owned() } else { seeds.join(", ") }),
            ("cause", shortened(cause)),
            ("command", command),
        ]
    };
    all.into_iter().map(labels).collect()
}
