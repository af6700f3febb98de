//! `sower history`.

use std::collections::BTreeMap;

use jiff::{
    Timestamp, ToSpan, Zoned,
    civil::{DateTime, Time},
};
use serde_json::json;
use sower_plan::{
    Index,
    history::{Event, Ran, Subject, ran_at, timeline},
};
use sower_proto::{Attribution, Outcome, names, short_commit};

use super::{
    HubArgs, complete,
    output::{self, Report, plain},
};
use crate::suggest;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["package", "seed"]).required(true).multiple(true))]
#[command(
    after_help = "Examples:\n  sower history ingress\n  sower history --seed eu-1\n  sower history ingress --at 12h"
)]
pub(super) struct Args {
    /// The Package
    #[arg(add = complete::packages())]
    package: Option<String>,
    /// What this Seed was given
    #[arg(long, value_name = "NAME", add = complete::seeds())]
    seed: Option<String>,
    /// Say what ran then: so long ago (90m), 14:30, 2026-03-01 14:30, or with a zone as in RFC 3339
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, &Zoned::now()))]
    at: Option<Timestamp>,
    #[command(flatten)]
    format: Report,
}

/// A time without a zone is the user's own.
fn parse_time(text: &str, now: &Zoned) -> Result<Timestamp, &'static str> {
    let (text, zone) = (if text == "yesterday" { "24h" } else { text.trim() }, now.time_zone());
    let local = |time: DateTime| zone.to_timestamp(time).ok();
    let ago =
        || now.timestamp().checked_sub(humantime::parse_duration(text.trim_end_matches("ago")).ok()?).ok();
    let last_shown = || {
        let today = now.date().to_datetime(text.parse::<Time>().ok().filter(|_| text.contains(':'))?);
        local(if today > now.datetime() { today.checked_sub(1.day()).ok()? } else { today })
    };
    let time = text.parse().ok().or_else(|| local(text.parse().ok()?)).or_else(last_shown).or_else(ago);
    match time.ok_or("write it as 90m, 14:30, 2026-03-01 14:30 or 2026-03-01T14:30:00Z")? {
        time if time > now.timestamp() => Err("that is in the future"),
        time => Ok(time),
    }
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let subject = Subject { package: args.package.as_deref(), seed: args.seed.as_deref() };
    let mirror = hub.look().await?;
    super::hub::note_if_stopped(&mirror).await;
    let (text, mut json) = mirror.view(|index| {
        let events = timeline(subject, index);
        check(subject, events.is_empty(), index)?;
        anyhow::Ok(match args.at.map(|time| (time, ran_at(subject, time, index))) {
            Some((time, ran)) => (then(time, &ran)?, json!({"at": time, "ran": ran})),
            None => (story(&events), json!({"events": events})),
        })
    })?;
    (json["package"], json["seed"]) = (json!(args.package), json!(args.seed));
    output::print(&args.format.either(&text, &json))
}

/// A Package that is gone may still be in its seeds' histories.
fn check(subject: Subject<'_>, is_empty: bool, index: &Index) -> anyhow::Result<()> {
    match (subject.package, subject.seed) {
        (_, Some(seed)) if !index.seeds.contains_key(seed) => {
            Err(suggest::missing("Seed", seed, index.seeds.keys()))
        }
        (Some(package), _) if is_empty && !index.packages.contains_key(package) => {
            Err(suggest::missing("Package", package, index.packages.keys()))
        }
        _ => Ok(()),
    }
}

fn story(events: &[Event]) -> String {
    if events.is_empty() {
        return "There is no history yet.".to_owned();
    }
    let trust = events.iter().any(|it| it.user.is_some()).then_some(
        "\n\nAn order's user is what the command has written down; the hub's audit log is the proof.",
    );
    events.iter().map(event).collect::<Vec<_>>().join("\n") + trust.unwrap_or_default()
}

fn event(it: &Event) -> String {
    let what = it.place.as_ref().or(it.package.as_ref().filter(|_| it.number.is_none())).cloned();
    let on = (it.place.is_none() && !it.seeds.is_empty()).then(|| format!("on {}", output::seeds(&it.seeds)));
    let words = [
        Some(it.action.clone()),
        it.number.map(|number| format!("#{number}")),
        what,
        it.version.as_ref().map(ToString::to_string),
        on,
    ];
    let mut text =
        plain(&format!("{:.0}  {}", it.at, words.into_iter().flatten().collect::<Vec<_>>().join(" ")));
    let ending = it.ending.as_ref();
    if let Some(ending) = ending {
        let since = ending
            .ended_at
            .as_ref()
            .filter(|_| ending.outcome != Outcome::Superseded)
            .map(|at| format!(" at {}", at.0));
        text = format!("{text}  {}{}", output::state(ending.outcome), since.unwrap_or_default());
    }
    let changed = it
        .changes
        .iter()
        .map(|change| (if ending.is_some() { "changed" } else { "what" }, Some(change.clone())));
    let rest = [
        ("by", it.user.clone().or_else(|| who(&it.by))),
        ("reason", it.reason.clone()),
        ("failed", (!it.failed_on.is_empty()).then(|| format!("on {}", it.failed_on.join(", ")))),
        ("cause", ending.map(|it| it.cause.clone()).filter(|it| !it.is_empty())),
        ("trace", it.trace_id.clone()),
    ];
    changed
        .chain(rest)
        .filter_map(|(label, words)| Some(format!("\n    {label:9}{}", plain(&words?))))
        .fold(text, |text, line| text + &line)
}

pub(super) fn who(Attribution { commit, author, manager }: &Attribution) -> Option<String> {
    let commit = commit.as_ref().map(|commit| match author {
        Some(author) => format!("{author}, in commit {}", short_commit(commit)),
        None => format!("commit {}", short_commit(commit)),
    });
    let manager = manager.as_ref().map(|manager| match &**manager {
        names::MANAGER => "sower, which has followed its source".to_owned(),
        _ => format!("the field manager {manager}"),
    });
    Some(commit.into_iter().chain(manager).collect::<Vec<_>>().join("; ")).filter(|it| !it.is_empty())
}

fn then(time: Timestamp, ran: &[Ran]) -> anyhow::Result<String> {
    if ran.is_empty() {
        return Ok(format!("At {time:.0}, the history has nothing installed."));
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for it in ran {
        groups.entry((&it.package, &it.version)).or_default().push(it);
    }
    let row = |((package, version), all): ((&String, &Option<sower_proto::Version>), Vec<&Ran>)| {
        let version =
            version.as_ref().map_or("not known: the history begins later".to_owned(), ToString::to_string);
        let since =
            all.iter().filter_map(|it| it.since).min().map_or("-".to_owned(), |since| since.to_string());
        let mut seeds: Vec<_> = all.iter().map(|it| &it.seed).collect();
        seeds.dedup();
        format!("{package}\t{}\t{since}\t{}", plain(&version), output::seeds(&seeds))
    };
    let rows: Vec<_> =
        ["PACKAGE\tRAN\tSINCE\tON".to_owned()].into_iter().chain(groups.into_iter().map(row)).collect();
    Ok(format!("At {time:.0}:\n{}", output::columns(&rows)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_people_write_it_and_in_their_zone() {
        let now: Zoned = "2026-03-02T10:00:00+01:00[Europe/Berlin]".parse().unwrap();
        for (typed, meant) in [
            ("90m", "2026-03-02T07:30:00Z"),
            ("2 hours ago", "2026-03-02T07:00:00Z"),
            ("yesterday", "2026-03-01T09:00:00Z"),
            ("09:15", "2026-03-02T08:15:00Z"),
            ("14:30", "2026-03-01T13:30:00Z"),
            ("2026-03-01", "2026-02-28T23:00:00Z"),
            ("2026-03-01 14:30", "2026-03-01T13:30:00Z"),
            ("2026-03-01T14:30:00Z", "2026-03-01T14:30:00Z"),
        ] {
            assert_eq!(parse_time(typed, &now).unwrap().to_string(), meant, "{typed}");
        }
        assert!(["2027-01-01", "12", "noon", ""].iter().all(|typed| parse_time(typed, &now).is_err()));
    }
}
