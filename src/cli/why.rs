//! `sower why`.

use anyhow::bail;
use jiff::Timestamp;
use serde_json::json;
use sower_fleet::Snapshot;
use sower_plan::{
    discovery::Discovered,
    why::{self, Explanation, State},
};
use sower_proto::{Reported, condition::Verdict};

use super::{
    HubArgs, complete, hub,
    output::{self, Report, plain},
};
use crate::suggest;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sower why eu-1\n  sower why eu-1 cert-manager")]
pub(super) struct Args {
    /// The Seed
    #[arg(add = complete::seeds())]
    seed: String,
    /// An add-on, its Package or its Installation [default: all, in one line each]
    #[arg(add = complete::packages())]
    name: Option<String>,
    #[command(flatten)]
    format: Report,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let mirror = hub.mirror_for(&args.seed).await?;
    let (Verdict { phase, reason, message }, mut explanations) = mirror.view(|index| tell(args, index))?;
    let origin = mirror.view(|index| Discovered::origin(&index.seed(&args.seed)?.metadata));
    if let Some(since) = hub::note_if_stopped(&mirror).await {
        for explanation in &mut explanations {
            explanation.doubt(since);
        }
    }
    let text = match args.name {
        Some(_) => explanations
            .iter()
            .map(|explanation| chain(explanation, &args.seed))
            .collect::<anyhow::Result<Vec<_>>>()?
            .join("\n\n"),
        None => format!(
            "Seed {}: {} ({})\n{}{}\n\n{}",
            args.seed,
            output::state(phase),
            plain(&reason),
            plain(&message),
            origin.as_ref().map(|it| format!("\nIt is from {}.", plain(it))).unwrap_or_default(),
            table(&explanations)?
        ),
    };
    let json = json!({"seed": args.seed, "state": format!("{phase:?}"), "reason": reason, "message": message, "discovered": origin, "addOns": explanations});
    output::print(&args.format.either(&text, &json))
}

fn tell(args: &Args, index: &Snapshot) -> anyhow::Result<(Verdict, Vec<Explanation>)> {
    let seed = match index.seeds.get(&args.seed) {
        Some(Ok(seed)) => seed,
        Some(Err(unreadable)) => bail!("Seed {}: {}", args.seed, plain(&unreadable.verdict().message)),
        None => return Err(suggest::missing("Seed", &args.seed, index.seeds.keys())),
    };
    let mut explanations = why::explanations(seed, index, &index.plans, Timestamp::now());
    if let Some(name) = &args.name {
        if !explanations.iter().any(|explanation| explanation.is_called(name)) {
            let known = explanations
                .iter()
                .flat_map(|explanation| [&explanation.name, &explanation.package])
                .filter(|it| !it.is_empty());
            let hint =
                suggest::or(name, known, &format!("`sower why {}` lists all that it knows", args.seed));
            bail!("{}", plain(&format!("the hub knows no add-on or Package {name}; {hint}")));
        }
        explanations.retain(|explanation| explanation.is_called(name));
    }
    let order = [State::Stalled, State::Waiting, State::Unknown, State::Ready, State::Unwanted];
    explanations
        .sort_by_key(|explanation| order.iter().position(|state| *state == explanation.conclusion.state));
    Ok((seed.verdict().unwrap_or_else(Verdict::unseen), explanations))
}

fn table(explanations: &[Explanation]) -> anyhow::Result<String> {
    if explanations.is_empty() {
        return Ok("The hub has no add-ons.".to_owned());
    }
    let row = |explanation: &Explanation| {
        // Of one that is well, what matters is who wants it.
        let link = explanation
            .chain
            .first()
            .filter(|_| explanation.conclusion.state == State::Ready)
            .unwrap_or(&explanation.conclusion);
        let subject = if link.stage == "source" && link.subject != "sources" {
            format!("{}: ", link.subject)
        } else {
            String::new()
        };
        let namespace = explanation.namespace.as_deref().unwrap_or("-");
        let state = output::state(explanation.conclusion.state);
        let running = explanation.running.as_ref();
        let [runs, wanted] =
            [running.and_then(|it| it.runs.as_ref()), running.and_then(|it| it.wanted.as_ref())]
                .map(|it| it.map_or("-", |it| it.short()));
        let doubt =
            if running.is_some_and(|it| it.unknown.is_some() && it.runs.is_some()) { "?" } else { "" };
        format!(
            "{}\t{}\t{state}\t{}{doubt}\t{}\t{}",
            plain(&explanation.name),
            plain(namespace),
            plain(runs),
            plain(wanted),
            plain(&(subject + &link.message))
        )
    };
    output::columns(
        &std::iter::once("ADD-ON\tNAMESPACE\tSTATE\tRUNS\tWANTED\tWHY".to_owned())
            .chain(explanations.iter().map(row))
            .collect::<Vec<_>>(),
    )
}

fn chain(explanation: &Explanation, seed: &str) -> anyhow::Result<String> {
    let end = &explanation.conclusion;
    let place =
        explanation.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let title = plain(&format!("{}{place} on {seed}", explanation.name));
    let row = |link: &why::ChainLink| {
        format!(
            "  {}\t{}\t{}\t{}",
            link.stage,
            output::state(link.state),
            plain(&link.subject),
            plain(&link.message)
        )
    };
    let links = output::columns(&explanation.chain.iter().map(row).collect::<Vec<_>>())?;
    let trace = explanation
        .trace_id
        .as_ref()
        .map(|trace_id| format!("\n\nIts last delivery is trace {}.", plain(trace_id)))
        .unwrap_or_default();
    let runs = explanation.running.as_ref().and_then(|it| match (&it.unknown, it.words()?) {
        (None, runs) => Some(format!("\nIt runs {}.", plain(&runs))),
        (Some(unknown), runs) => {
            Some(format!("\nWhat it runs is {}. It last ran {}.", plain(&unknown.words()), plain(&runs)))
        }
    });
    let runs = runs.unwrap_or_default();
    Ok(format!(
        "{title}: {} ({})\n{}{runs}\n\n{links}{trace}",
        output::state(end.state),
        plain(&end.reason),
        plain(&end.message)
    ))
}
