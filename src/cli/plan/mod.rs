//! `sower plan`.

mod markdown;
mod text;

use std::path::PathBuf;

use anyhow::bail;
use clap::ValueEnum;
use serde_json::json;
use sower_deliver::{Action, yaml};
use sower_fleet::HubKind;
use sower_plan::{Index, StoreExt};

use super::{
    Exit, HubArgs, complete,
    output::{self, plain},
};
use crate::{
    dry_run::{DryRun, Files, preview::Preview, working_tree},
    input::{self, checkout::Checkout, objects::Found},
    offline::{
        self,
        foreign::Foreign,
        outcome::{Outcome, Planned},
    },
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower plan -f fleet/ --prune --fail-on removals,problems\n  sower plan -f ingress.yaml --diff --seed eu-1\n  sower plan -f . --diff -o markdown\n  sower import gardener/ | sower plan --offline -f -"
)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub(super) struct Args {
    /// A file or folder of sower's objects and of those that its rules and Discoveries read, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Count what the hub has and the files lack as deleted
    #[arg(long)]
    prune: bool,
    /// Show how objects would change, by a dry run on the seeds, with Secret values masked
    #[arg(long)]
    diff: bool,
    /// Make that dry run only on this Seed; may be repeated
    #[arg(long = "seed", value_name = "NAME", requires = "diff", add = complete::seeds())]
    seeds: Vec<String>,
    /// Show the objects that are new in full, and not only their names
    #[arg(long, requires = "diff")]
    show_new: bool,
    #[command(flatten)]
    reach: super::reach::Args,
    /// The Repository that the checkout around the files stands in for; may be repeated [default: those that it is a clone of]
    #[arg(long = "repository", value_name = "NAME")]
    repositories: Vec<String>,
    /// Plan from the files alone, as if they were all that the hub has
    #[arg(long, conflicts_with_all = ["prune", "diff", "repositories"])]
    offline: bool,
    /// Exit with 3 if the plan has any of these
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    fail_on: Vec<Finding>,
    /// Give each Installation a line of its own, those that stay too
    #[arg(long)]
    wide: bool,
    /// The format to print
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Finding {
    Changes,
    Removals,
    Problems,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (sower_ns, default) = (hub.namespace(), hub.namespace.as_deref().unwrap_or("default"));
    let checkout = args.files.iter().find_map(|path| Checkout::around(path));
    if checkout.is_none() && !args.repositories.is_empty() {
        bail!("--repository needs files in a Git checkout");
    }
    let (mut mirror, mut files) = (None, args.files.clone());
    if let Some(checkout) = checkout.as_ref().filter(|_| !args.offline) {
        let mirror = mirror.insert(hub.mirror().await?);
        let synced = mirror.view(|now| working_tree::sync_folders(checkout, &args.repositories, &now.index));
        files = checkout.narrowed(&files, &synced);
    }
    let (all, may_follow_git) = (read(&files, checkout.is_some())?, checkout.is_some() && !args.offline);
    let is_ours = |found: &Found| {
        hub.sources.iter().any(|source| offline::added::is_of(found, source))
            || if args.offline {
                found.kind().0 == "sower.dev"
            } else {
                DryRun::reads(found, sower_ns, default)
            }
    };
    if args.offline {
        let foreign = Foreign::among(&all, None, false);
        let found = ours(args, all, &foreign, false, is_ours)?;
        let (mut index, remarks) = offline::index(&found, &foreign, sower_ns, default)?;
        offline::added::apply(&mut index, &hub.sources, &found, false)?;
        tell(&offline::selectors::unmatched(&found, &index));
        let mut outcome = Outcome::of(&index);
        remarks.add_faults_to(&mut outcome);
        tell(&remarks.notes);
        return report(args, outcome, &index, &[]);
    }
    let mirror = match mirror {
        Some(mirror) => mirror,
        None => hub.mirror().await?,
    };
    let foreign = mirror.view(|now| Foreign::among(&all, Some(now), may_follow_git));
    let found = ours(args, all, &foreign, may_follow_git, is_ours)?;
    let checkout = checkout.as_ref().map(|checkout| (checkout, &*args.repositories));
    let allowed = args.reach.allowed();
    let mirror = mirror.fetching_as(allowed.cloud.clone());
    let dry_run = DryRun::new(
        &mirror,
        Files { found: &found, foreign: &foreign, default, prune: args.prune, checkout },
    )
    .await?;
    if found.is_empty()
        && foreign.is_empty()
        && checkout.is_some()
        && args.files.iter().any(|it| it.is_dir())
        && dry_run.working_trees.is_empty()
    {
        bail!(
            "the files have none of sower's objects, and are a clone of no Repository; name one with --repository"
        );
    }
    let (index, preview, (mut outcome, old)) =
        (&dry_run.index, Preview::new(&dry_run, allowed), dry_run.outcome());
    if let Some(unknown) = args.seeds.iter().find(|seed| !index.seeds.contains_key(*seed)) {
        return Err(crate::suggest::missing("Seed", unknown, index.seeds.keys()));
    }
    let mut notes = offline::selectors::unmatched(&found, index);
    notes.extend(dry_run.remarks.notes.iter().cloned());
    notes.extend(preview.check(&mut outcome).await);
    notes.extend(
        dry_run.working_trees.keys().map(|name| format!("the working tree stands in for Repository {name}")),
    );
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
        notes.extend(preview.diff(&mut outcome, &args.seeds).await);
    }
    tell(&notes);
    report(args, outcome, index, &dry_run.pruned.iter().map(ToString::to_string).collect::<Vec<_>>())
}

fn tell(notes: &[String]) {
    for note in notes {
        output::note(&plain(&format!("note: {note}")));
    }
}

fn read(files: &[PathBuf], is_in_checkout: bool) -> anyhow::Result<Vec<Found>> {
    // A checkout also has templates, values and kustomizations, which are no objects.
    let is_wanted =
        |text: &str| !is_in_checkout || text.contains("sower.dev/v") || yaml::objects(text).is_ok();
    input::objects::read_where(files, is_wanted)
}

/// Those of `all` that are sower's own. It tells of those that are not `foreign` either.
fn ours(
    args: &Args,
    all: Vec<Found>,
    foreign: &Foreign,
    may_follow_git: bool,
    is_ours: impl Fn(&Found) -> bool,
) -> anyhow::Result<Vec<Found>> {
    let (ours, mut others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_ours);
    others.retain(|other| !foreign.has(other));
    // Its add-ons' own objects are worth no note.
    others.retain(|other| {
        !may_follow_git || other.kind().0 == "sower.dev" || HubKind::named(other.kind().1).is_some()
    });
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
    match (ours.is_empty() && foreign.is_empty(), others.is_empty()) {
        (true, _) if may_follow_git && args.files.iter().any(|it| it.is_dir()) => {}
        (true, false) => bail!("the files have none of sower's objects"),
        (true, true) => output::note("note: the files are empty"),
        (false, _) => {}
    }
    Ok(ours)
}

fn report(args: &Args, mut outcome: Outcome, index: &Index, pruned: &[String]) -> anyhow::Result<()> {
    let mut json = json!(outcome);
    let objects = outcome.installations.iter_mut().flat_map(|it| it.objects.iter_mut().flatten());
    objects.filter(|it| it.action == Action::Create && !args.show_new).for_each(|it| it.diff.clear());
    let outcome = &outcome;
    if args.prune || !pruned.is_empty() {
        json["pruned"] = json!(pruned);
    }
    if args.diff {
        json["takeovers"] = json!(offline::takeover::verdicts(&outcome.installations));
    }
    output::print(&match args.output {
        Format::Text => text::text(outcome, index, pruned, args.wide)? + "\n",
        Format::Json => format!("{json:#}\n"),
        Format::Markdown => markdown::comment(outcome, index, pruned),
    })?;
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
                || !outcome.new_seeds.is_empty()
                || !outcome.policies.is_empty()
        }
        Finding::Removals => outcome.installations.iter().any(removes),
        Finding::Problems => !outcome.problems.is_empty(),
    };
    let Some(finding) = args.fail_on.iter().find(has) else { return Ok(()) };
    Err(Exit(3, format!("the plan has {}, which --fail-on names", format!("{finding:?}").to_lowercase()))
        .into())
}
