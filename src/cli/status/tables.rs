//! The fleet as text.

use std::cmp::Reverse;

use serde_json::Value;
use sower_proto::{Counts, Version};

use crate::{
    cli::output::{self, plain},
    overview::{Fleet, Row, State},
};

/// The most rows of one kind.
const SAMPLE: usize = 20;

/// A heading, and a key of the details.
type Column = (&'static str, &'static str);

pub(super) fn text(fleet: &Fleet, all: bool) -> anyhow::Result<String> {
    let (namespace, seed, seeds) = (("NAMESPACE", "namespace"), ("SEED", "seedName"), ("SEEDS", "seeds"));
    // Of the first four there are too many to show those that are well.
    let kinds: [(&str, &[Column], &Vec<Row>); _] = [
        ("INSTALLATION", &[namespace, ("RUNS", "runs"), ("WANTED", "wanted")], &fleet.installations),
        ("SHOOT", &[namespace, seed], &fleet.shoots),
        ("BUCKET", &[seed], &fleet.backup_buckets),
        ("ENTRY", &[namespace, seed], &fleet.backup_entries),
        ("SEED", &[("VERSION", "kubernetesVersion"), ("ADD-ONS", "installations")], &fleet.seeds),
        ("DISCOVERY", &[("FROM", "from"), ("CLUSTERS", "clusters")], &fleet.discoveries),
        ("OVERRIDE", &[seed], &fleet.overrides),
        ("CONFIGURATION", &[seeds], &fleet.configurations),
        ("REGISTRATION", &[("POLICY", "policy"), seeds], &fleet.registrations),
        ("DEMANDRULE", &[("KIND", "kind"), ("WHERE", "where"), seeds], &fleet.demand_rules),
        ("MODULESET", &[seed, ("CHANNEL", "activeChannel")], &fleet.module_sets),
        ("TEMPLATE", &[("MODULE", "module"), ("VERSION", "version"), seeds], &fleet.module_templates),
        ("ASSIGNMENT", &[namespace, ("PLACEMENT", "placement"), seeds], &fleet.assignments),
        ("SOURCE", &[("KIND", "kind")], &fleet.added_sources),
        ("PLACEMENT", &[namespace], &fleet.placements),
        ("WATCHER", &[("MANAGER", "manager")], &fleet.watchers),
        ("PACKAGE", &[("RUNS", "runs"), ("WANTED", "wanted"), ("REVISION", "revision")], &fleet.packages),
        ("REPOSITORY", &[("URL", "url")], &fleet.repositories),
    ];
    let mut tables = Vec::new();
    for (place, (kind, columns, rows)) in kinds.into_iter().enumerate() {
        let is_shown =
            |row: &&Row| all || row.state != State::Ready || (place >= 4 && row.details["derived"] != true);
        let rows: Vec<_> = rows.iter().filter(is_shown).collect();
        if let Some(worst) = rows.first() {
            tables.push((
                Reverse(worst.state),
                table(kind, columns, &rows, if all { usize::MAX } else { SAMPLE })?,
            ));
        }
    }
    tables.sort_by_key(|it| it.0);
    Ok(std::iter::once(headline(fleet))
        .chain(tables.into_iter().map(|it| it.1))
        .collect::<Vec<_>>()
        .join("\n\n")
        + "\n")
}

fn headline(fleet: &Fleet) -> String {
    let kinds = [
        ("Seeds", &fleet.seeds),
        ("Installations", &fleet.installations),
        ("Shoots", &fleet.shoots),
        ("BackupBuckets", &fleet.backup_buckets),
        ("BackupEntries", &fleet.backup_entries),
    ];
    let count = |(kind, rows): (&str, &Vec<Row>)| {
        if let Some(Counts { total, ready }) = fleet.counted_by_seeds.filter(|_| kind == "Installations") {
            return Some(format!("{kind}: {ready} of {total} ready."));
        }
        let ready = rows.iter().filter(|row| row.state == State::Ready).count();
        let unknown = rows.iter().filter(|row| row.state == State::Unknown).count();
        let unknown = if unknown > 0 { format!(", {unknown} unknown") } else { String::new() };
        (!rows.is_empty()).then(|| format!("{kind}: {ready} of {} ready{unknown}.", rows.len()))
    };
    let stopped = fleet
        .stopped_since
        .map(|since| format!("\nNo replica of sower runs, so all of this is as it was at {since}."));
    let summary = match kinds.into_iter().filter_map(count).collect::<Vec<_>>().join(" ") {
        none if none.is_empty() && fleet.is_whole => {
            "There are no seeds; `sower seed add` registers one.".to_owned()
        }
        none if none.is_empty() => "It is on no seed.".to_owned(),
        counts => format!("{}. {counts}", output::state(fleet.state)),
    };
    summary + &stopped.unwrap_or_default()
}

fn table(kind: &str, columns: &[Column], rows: &[&Row], most: usize) -> anyhow::Result<String> {
    let headings: Vec<_> = columns.iter().map(|(heading, _)| *heading).collect();
    let mut lines = vec![format!("{kind}\tSTATE\t{}\tSTATUS", headings.join("\t"))];
    for Row { name, state, message, details, .. } in rows.iter().take(most) {
        let cells: Vec<_> = columns.iter().map(|(_, key)| cell(&details[key])).collect();
        lines.push(format!("{name}\t{}\t{}\t{}", output::state(state), cells.join("\t"), plain(message)));
    }
    if let Some(rest) = rows.get(most..).filter(|it| !it.is_empty()) {
        let unready = rest.iter().filter(|row| row.state != State::Ready).count();
        lines.push(format!("and {} more, of which {unready} are not ready; --all lists them", rest.len()));
    }
    output::columns(&lines)
}

fn cell(value: &Value) -> String {
    match serde_json::from_value(value.clone()) {
        Ok(Counts { ready, total }) => format!("{ready}/{total}"),
        Err(_) if let Ok(version) = serde_json::from_value::<Version>(value.clone()) => {
            plain(version.short())
        }
        Err(_) => plain(value.as_str().unwrap_or("-")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(state: State) -> Row {
        let details = json!({"kubernetesVersion": "v1\tx", "installations": {"total": 2, "ready": 1}});
        Row { name: "eu".into(), state, reason: String::new(), message: "a\nb\x1b[2J".to_owned(), details }
    }

    fn lines(fleet: &Fleet) -> Vec<String> {
        console::strip_ansi_codes(&text(fleet, false).unwrap()).lines().map(str::to_owned).collect()
    }

    #[test]
    fn text_from_a_seed_stays_on_its_line() {
        let fleet = Fleet { seeds: vec![row(State::Stalled)], ..Fleet::default() };
        assert_eq!(
            lines(&fleet)[2..],
            ["SEED   STATE     VERSION   ADD-ONS   STATUS", "eu     Stalled   v1 x      1/2       a b [2J"]
        );
    }

    #[test]
    fn a_thousand_seeds_fit_a_screen_below_the_one_problem() {
        let seeds = (0..1000).map(|_| row(State::Ready)).collect();
        let lines = lines(&Fleet {
            seeds,
            packages: vec![row(State::Stalled)],
            state: State::Stalled,
            ..Fleet::default()
        });
        assert_eq!(
            (&*lines[0], &lines[2][..7], lines.len()),
            ("Stalled. Seeds: 1000 of 1000 ready.", "PACKAGE", 27)
        );
    }
}
