//! `sower plan`.

mod text;

use std::{fmt, path::PathBuf};

use anyhow::bail;
use clap::ValueEnum;
use serde_json::json;
use sower_deliver::Action;
use sower_plan::{Index, StoreExt};

use super::{
    HubArgs, hub,
    output::{self, Report, plain},
};
use crate::{
    dry_run::{DryRun, preview::Preview},
    input::{self, objects::Found},
    offline::{
        self,
        outcome::{Outcome, Planned},
    },
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower plan -f fleet/ --prune --fail-on removals,problems\n  sower plan -f ingress.yaml --diff --seed eu-1\n  sower import gardener/ | sower plan --offline -f -"
)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub(super) struct Args {
    /// A file or folder of sower's objects, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Count what the hub has and the files lack as deleted
    #[arg(long)]
    prune: bool,
    /// Show how objects would change, by a dry run on the seeds, with Secret values masked
    #[arg(long)]
    diff: bool,
    /// Make that dry run only on this Seed; may be repeated
    #[arg(long = "seed", value_name = "NAME", requires = "diff")]
    seeds: Vec<String>,
    /// A credential plugin that seeds' kubeconfigs may run here for it; may be repeated
    #[arg(long, value_name = "COMMAND", requires = "diff", value_delimiter = ',')]
    allow_exec: Vec<String>,
    /// Plan from the files alone, as if they were all that the hub has
    #[arg(long, conflicts_with_all = ["prune", "diff"])]
    offline: bool,
    /// Exit with 3 if the plan has any of these
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    fail_on: Vec<Finding>,
    /// Give each Installation a line of its own, those that stay too
    #[arg(long)]
    wide: bool,
    #[command(flatten)]
    format: Report,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Finding {
    Changes,
    Removals,
    Problems,
}

/// The plan was made, and has what `--fail-on` names.
#[derive(Debug)]
pub(super) struct FailOn(Finding);

impl fmt::Display for FailOn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the plan has {}, which --fail-on names", format!("{:?}", self.0).to_lowercase())
    }
}

impl std::error::Error for FailOn {}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (sower_ns, default) = (hub.namespace(), hub.namespace.as_deref().unwrap_or("default"));
    let found = read(args, |found| {
        hub.sources.iter().any(|source| offline::added::is_of(found, source))
            || if args.offline {
                found.kind().0 == "sower.dev"
            } else {
                DryRun::reads(found, sower_ns, default)
            }
    })?;
    if args.offline {
        let mut index = offline::index(&found, sower_ns, default)?;
        offline::added::apply(&mut index, &hub.sources, &found, false)?;
        return report(args, &Outcome::of(&index), &index, &[]);
    }
    let mirror = hub.mirror().await?;
    let dry_run = DryRun::new(&mirror, &found, default, args.prune).await?;
    let (index, preview, (mut outcome, old)) = (&dry_run.index, Preview::new(&dry_run), dry_run.outcome());
    if let Some(unknown) = args.seeds.iter().find(|seed| !index.seeds.contains_key(*seed)) {
        return Err(hub::missing("Seed", unknown, index.seeds.keys()));
    }
    let mut notes = preview.hooks(&mut outcome).await;
    if index.secrets.is_none() && index.revisions.readable().any(|it| it.secret_names().next().is_some()) {
        notes.push(format!(
            "you may not list the Secrets in {sower_ns}, so those that Packages name count as unchanged"
        ));
    }
    notes.extend(
        (old > 0)
            .then(|| format!("problems that the hub has already are left out ({old}); see `sower status`")),
    );
    if args.diff {
        preview.diff(&mut outcome, &args.seeds, &args.allow_exec).await;
    }
    for note in notes {
        output::note(&plain(&format!("note: {note}")));
    }
    report(args, &outcome, index, &dry_run.pruned.iter().map(ToString::to_string).collect::<Vec<_>>())
}

fn read(args: &Args, is_read: impl Fn(&Found) -> bool) -> anyhow::Result<Vec<Found>> {
    let (ours, others): (Vec<_>, Vec<_>) = input::objects::read(&args.files)?.into_iter().partition(is_read);
    for other in &others {
        let ancestors = [
            "gardener.cloud",
            "kubermatic.k8c.io",
            "kubermatic.k8s.io",
            "kubermatic.io",
            "kyma-project.io",
            "identitatem.io",
            "open-cluster-management.io",
        ];
        let why = match other.kind() {
            ("sower.dev", _) => "sower writes that kind itself",
            ("", "Secret") if !args.offline => "it is not in sower's namespace",
            (group, _) if ancestors.iter().any(|ancestor| group.ends_with(ancestor)) => {
                "it is not one of sower's kinds; `sower import` converts it"
            }
            _ => "it is not one of sower's kinds",
        };
        output::note(&plain(&format!("note: {other}: left out, as {why}")));
    }
    match (ours.is_empty(), others.is_empty()) {
        (true, false) => bail!("the files have none of sower's objects"),
        (true, true) => output::note("note: the files are empty"),
        (false, _) => {}
    }
    Ok(ours)
}

fn report(args: &Args, outcome: &Outcome, index: &Index, pruned: &[String]) -> anyhow::Result<()> {
    let mut json = json!(outcome);
    if args.prune {
        json["pruned"] = json!(pruned);
    }
    output::print(&args.format.either(&text::text(outcome, index, pruned, args.wide)?, &json))?;
    // One that is held goes later, with no further apply.
    let is_let_go = |planned: &Planned| {
        planned.spec.is_unwanted()
            && index.installations.get(&planned.spec.object_name()).is_some_and(|it| it.spec.is_wanted())
    };
    let removes = |planned: &Planned| {
        planned.action == Action::Delete
            || (planned.action == Action::Keep && is_let_go(planned))
            || planned
                .objects
                .iter()
                .flatten()
                .any(|changed| [Action::Delete, Action::Recreate].contains(&changed.action))
    };
    let has = |finding: &&Finding| match finding {
        Finding::Changes => {
            outcome.installations.iter().any(|planned| planned.action != Action::Keep || is_let_go(planned))
        }
        Finding::Removals => outcome.installations.iter().any(removes),
        Finding::Problems => !outcome.problems.is_empty(),
    };
    args.fail_on.iter().find(has).map_or(Ok(()), |finding| Err(FailOn(*finding).into()))
}
