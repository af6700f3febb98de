//! `sower rollout undo`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use kube::Api;
use serde::Serialize;
use serde_json::json;
use sower_fleet::{Mirror, ReleaseChanges, read_target};
use sower_plan::{
    Index, PackageInfo,
    gate::{self, Clock},
    history,
    versions::Running,
};
use sower_proto::{Action, Order, Outcome, Package, PackageRelease, Version, names};

use super::{Target, advice, order, rollout};
use crate::{
    cli::{
        HubArgs, hub,
        output::{self, plain},
    },
    suggest,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    target: Target,
    /// A chart version, commit, revision or number from `sower history` [default: the release before]
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// The one of `releases`, which are those of `package`, that `typed` names.
pub(in crate::cli) fn find<'a>(
    typed: &str,
    package: &str,
    releases: &'a [PackageRelease],
    back: bool,
    index: &Index,
) -> anyhow::Result<&'a PackageRelease> {
    history::find(typed, releases, back, index).ok_or_else(|| {
        let known: Vec<_> = releases.iter().map(|it| it.known_as().short().to_owned()).collect();
        let hint = suggest::or(typed, &known, &format!("`sower history {package}` lists those that it has"));
        anyhow!(plain(&format!("the history of Package {package} has no release {typed}; {hint}")))
    })
}

/// What becomes of the seeds that are alike.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Step {
    runs: Option<Version>,
    /// Absent for those that stay.
    gets: Option<Version>,
    /// What changes, or why they stay.
    changes: Vec<String>,
}

pub(super) async fn run(
    Args { target: Target { package: name, reason, format }, to, dry_run }: &Args,
    hub: &HubArgs,
) -> anyhow::Result<()> {
    let client = hub.connect().await?;
    let package = hub::package(&Api::all(client.clone()), name).await?;
    let releases = package.status.as_ref().map(|it| &*it.releases).unwrap_or_default();
    // The gate knows best which seeds a rollout has touched. Without one, the history says what came before.
    let has_gate =
        rollout(&package).is_some_and(|it| it.is_open() || package.spec.policies.rollout.is_some());
    let mirror = if to.is_some() || *dry_run || !has_gate { Some(hub.look().await?) } else { None };
    let back = match (to, &mirror) {
        (Some(typed), Some(mirror)) => Some(mirror.view(|index| find(typed, name, releases, true, index))?),
        _ if has_gate => history::previous(releases),
        _ => Some(history::previous(releases).with_context(|| no_way_back(name, releases))?),
    };
    let undo = match back.filter(|_| to.is_some() || !has_gate) {
        Some(back) => {
            let (action, at) = (Action::UndoTo(back.number), Timestamp::now().to_string());
            Order { action, rollout: releases[0].number.to_string(), passed: 0, at, by: String::new() }
        }
        None => order::for_rollout(&package, Action::Undo)?,
    };
    let to = back.filter(|_| undo.action != Action::Undo).map(|it| format!("to {}", it.known_as()));
    let steps = match &mirror {
        Some(mirror) => foresee(&package, &undo, *dry_run, mirror).await?,
        None => BTreeMap::new(),
    };
    if !dry_run {
        let mut record = reason.order(&client, "undo").await;
        record.detail = to.clone().unwrap_or_default();
        order::give(&client, name, undo, &record).await?;
    }
    let is = if *dry_run { "would be" } else { "is being" };
    let message = format!(
        "The rollout of Package {name} {is} rolled back{}, and its release is not tried again",
        to.map(|it| format!(" {it}")).unwrap_or_default()
    );
    let advice = match back {
        Some(back) => advice::to_agree(&client, &package, back).await,
        None => Vec::new(),
    };
    let seeds: Vec<_> = steps.iter().map(|(step, seeds)| json!({"seeds": seeds, "runs": step.runs, "gets": step.gets, "changes": step.changes})).collect();
    let lines = [plain(&message)].into_iter().chain(steps.iter().map(|(step, seeds)| line(step, seeds)));
    let text = lines
        .chain(advice.first().map(|_| String::new()))
        .chain(advice.iter().map(|it| plain(it)))
        .collect::<Vec<_>>()
        .join("\n");
    let json = json!({"package": name, "action": "undo", "message": message, "dryRun": dry_run, "steps": seeds, "advice": advice});
    output::print(&format.either(&text, &json))
}

fn no_way_back(name: &str, releases: &[PackageRelease]) -> String {
    match releases.iter().skip(1).find(|it| it.ending.outcome == Outcome::Complete) {
        Some(it) => plain(&format!(
            "the release of Package {name} before this one was not complete; name one from `sower history {name}`, such as the last complete one, {}, with --to {}",
            it.known_as().short(),
            it.number
        )),
        None => {
            format!("Package {name} has no earlier release that was complete; see `sower history {name}`")
        }
    }
}

fn line(Step { runs, gets, changes }: &Step, seeds: &[String]) -> String {
    let runs = runs.as_ref().map_or("nothing".to_owned(), ToString::to_string);
    let what = gets.as_ref().map_or_else(|| format!("stays at {runs}"), |gets| format!("{runs} -> {gets}"));
    let changes =
        changes.iter().map(|change| format!("\n      {}", plain(change))).collect::<Vec<_>>().concat();
    format!("  {}: {}{changes}", output::seeds(seeds), plain(&what))
}

/// What the gate would make of `undo`, by its own code. Only a dry run depends on the answer.
async fn foresee(
    package: &Package,
    undo: &Order,
    is_needed: bool,
    mirror: &Mirror,
) -> anyhow::Result<BTreeMap<Step, Vec<String>>> {
    let (snapshot, mut info) = (mirror.view(Clone::clone), PackageInfo::from(package));
    info.metadata
        .annotations
        .get_or_insert_default()
        .insert(names::ORDER_ANNOTATION.to_owned(), json!(undo).to_string());
    let target = match gate::target(&info) {
        Some(release) => match read_target(mirror.client(), &snapshot.namespace, release).await {
            Ok(None) | Err(_) if !is_needed => return Ok(BTreeMap::new()),
            read => read?,
        },
        None => None,
    };
    let (name, now) = (info.metadata.name.as_deref().unwrap_or_default(), Timestamp::now());
    let users: Vec<_> = snapshot.installations.using(name).cloned().collect();
    let clock = Clock { now, started: now, grace: Duration::MAX };
    let decision =
        gate::decide(name, &info, &snapshot.aggregates(), target.as_ref(), clock, &gate::Denials::default());
    if let Some(why) = decision.status.last_order.and_then(|it| it.refused).filter(|_| is_needed) {
        return Err(order::refusal(name, &why));
    }
    let moved: BTreeMap<_, _> =
        decision.moves.iter().map(|(before, spec)| (&before.metadata.name, &spec.release)).collect();
    let (mut steps, known) = (BTreeMap::<_, Vec<_>>::new(), ReleaseChanges::default());
    for installation in users.iter().filter(|it| it.spec.package() == Some(name)) {
        let (spec, Running { runs, pinned, unknown, .. }) =
            (&installation.spec, Running::of(installation, &snapshot));
        let gets = moved
            .get(&installation.metadata.name)
            .and_then(|it| it.as_ref())
            .filter(|it| Some(*it) != spec.release.as_ref());
        let mut changes =
            match (spec.release.as_ref().zip(gets), target.as_ref().map(|it| it.on(installation, &snapshot)))
            {
                (Some((has, gets)), _) => mirror.changes(&known, has, gets).await,
                _ if pinned => vec!["it is pinned".to_owned()],
                (_, Some(Err(why))) => vec![why.message],
                _ => Vec::new(),
            };
        changes.extend(unknown.map(|it| format!("what it runs is {}", it.words())));
        steps
            .entry(Step { runs, gets: gets.map(|it| snapshot.known_as(it)), changes })
            .or_default()
            .push(spec.subject().to_owned());
    }
    Ok(steps)
}
