//! `sower plan`.

use std::{io::Write, path::PathBuf};

use anyhow::bail;
use serde_json::json;
use sower_plan::Planner;
use tabwriter::TabWriter;

use super::{
    HubArgs,
    output::{self, Report, plain},
};
use crate::{
    input,
    offline::{self, outcome::Outcome},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  sower import gardener/ | sower plan --offline -f -")]
pub(super) struct Args {
    /// A file or folder of sower's objects, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Plan from the files alone, as if they were all that the hub has
    #[arg(long, required = true)]
    offline: bool,
    #[command(flatten)]
    format: Report,
}

pub(super) fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let found = input::objects::read(&args.files)?;
    let (ours, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.kind().0 == "sower.dev");
    for other in &others {
        let hint = if ["gardener.cloud", "kyma-project.io", "identitatem.io", "open-cluster-management.io"]
            .iter()
            .any(|it| other.kind().0.ends_with(it))
        {
            "; `sower import` converts it"
        } else {
            ""
        };
        output::note(&plain(&format!("note: {other}: left out, as it is not one of sower's kinds{hint}")));
    }
    match (ours.is_empty(), others.is_empty()) {
        (true, false) => bail!("the files have none of sower's objects"),
        (true, true) => output::note("note: the files are empty"),
        (false, _) => {}
    }
    let index = offline::index(&ours, hub.namespace(), hub.namespace.as_deref().unwrap_or("default"))?;
    let outcome = Outcome::of(&Planner::default(), &index);
    output::print(&args.format.either(&text(&outcome, index.seeds.len())?, &json!(outcome)))
}

fn text(Outcome { installations, problems }: &Outcome, seeds: usize) -> anyhow::Result<String> {
    let mut out = TabWriter::new(Vec::new()).padding(3);
    if !installations.is_empty() {
        writeln!(out, "SEED\tACTION\tNAMESPACE\tNAME\tWHY")?;
    }
    for it in installations {
        let reasons: Vec<_> = it.spec.reasons.iter().map(ToString::to_string).collect();
        let unwanted =
            reasons.is_empty().then(|| it.held_by.as_deref().unwrap_or("nothing wants it").to_owned());
        let gated = if it.spec.pending.is_some() { "; through the gate" } else { "" };
        let (spec, why) = (&it.spec, plain(&unwanted.unwrap_or_else(|| reasons.join(", ") + gated)));
        writeln!(out, "{}\t{}\t{}\t{}\t{why}", spec.seed_name, it.action, spec.namespace, spec.name)?;
    }
    let mut lines = vec![String::from_utf8(out.into_inner()?)?];
    for it in problems {
        let place =
            it.seed_name.iter().filter(|_| it.of.kind != "Seed").map(|seed| format!(" on {seed}")).next();
        lines.push(plain(&format!("{}{}: {}", it.of, place.unwrap_or_default(), it.message)));
    }
    let count = |action| installations.iter().filter(|it| it.action == action).count();
    let counts =
        ["create", "update", "delete", "keep"].map(|action| format!("{} to {action}", count(action)));
    lines.push(format!(
        "Seeds: {seeds}. Installations: {}. Problems: {}.",
        counts.join(", "),
        problems.len()
    ));
    Ok(lines.join("\n").trim_start().to_owned())
}
