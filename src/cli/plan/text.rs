//! A plan as text. What is alike on many seeds is said once.

use std::collections::{BTreeMap, BTreeSet};

use console::Style;
use sower_deliver::Action;
use sower_plan::{Index, StoreExt};
use sower_proto::{InstallationSpec, changes::of_values};

use crate::{
    cli::output::{self, paint, plain, sample, seeds as on},
    offline::{
        outcome::{Changed, Outcome, Planned},
        takeover::{self, Takeover},
    },
};

pub(super) fn text(
    outcome: &Outcome,
    index: &Index,
    pruned: &[String],
    wide: bool,
) -> anyhow::Result<String> {
    let mut parts = vec![
        edits(outcome, wide),
        if wide { each(outcome)? } else { grouped(outcome, index) },
        diffs(outcome),
        problems(outcome, wide),
    ];
    parts.extend((!pruned.is_empty()).then(|| {
        format!("Counted as deleted: {}.", if wide { plain(&pruned.join(", ")) } else { sample(pruned) })
    }));
    parts.extend([totals(outcome, index), takeovers(outcome, wide)]);
    parts.retain(|it| !it.is_empty());
    Ok(parts.join("\n\n"))
}

/// The new Seeds and the changes of policy.
pub(super) fn edits(outcome: &Outcome, wide: bool) -> String {
    let seeds = &outcome.new_seeds;
    let new = (!seeds.is_empty())
        .then(|| format!("New Seeds: {}.", if wide { seeds.join(", ") } else { sample(seeds) }));
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for it in &outcome.policies {
        alike.entry((&it.of.kind, &it.message)).or_default().push(&it.of.name);
    }
    let policies = alike
        .into_iter()
        .map(|((kind, message), names)| plain(&format!("Policy of {kind} {}: {message}.", sample(&names))));
    new.into_iter().chain(policies).collect::<Vec<_>>().join("\n")
}

pub(super) fn totals(outcome: &Outcome, index: &Index) -> String {
    let count = |action| outcome.installations.iter().filter(|planned| planned.action == action).count();
    let actions = [Action::Create, Action::Update, Action::Delete, Action::Orphan, Action::Keep]
        .into_iter()
        .filter(|action| *action != Action::Orphan || count(*action) > 0);
    let counts: Vec<_> = actions.map(|action| format!("{} to {action}", count(action))).collect();
    format!(
        "Seeds: {}. Installations: {}. Problems: {}.",
        index.seeds.len(),
        counts.join(", "),
        outcome.problems.len()
    )
}

/// The verdict on each seed whose add-ons are to be adopted, and the owners that must be stopped first.
pub(super) fn takeovers(outcome: &Outcome, wide: bool) -> String {
    let (all, mut alike, mut owners) = (
        takeover::verdicts(&outcome.installations),
        BTreeMap::<_, Vec<_>>::new(),
        BTreeMap::<_, Vec<_>>::new(),
    );
    for Takeover { seed_name, unchanged, changed, unknown, active_owners } in &all {
        let (count, mut lines) = (unchanged.len() + changed.len() + unknown.len(), Vec::new());
        lines.push(match unchanged.len() {
            1 if count == 1 => "its add-on would be taken over unchanged.".to_owned(),
            0 if count == 1 => "its add-on would not be taken over unchanged.".to_owned(),
            0 => format!("none of its {count} add-ons would be taken over unchanged."),
            same if same == count => format!("all {count} add-ons would be taken over unchanged."),
            same => format!("only {same} of {count} add-ons would be taken over unchanged."),
        });
        lines.extend(
            changed.iter().flat_map(|(name, all)| all.iter().map(move |it| format!("  {name}: {it}"))),
        );
        lines.extend(unknown.iter().map(|name| format!("  {name}: it could not be tried")));
        alike.entry((wide.then_some(seed_name), lines)).or_default().push(&**seed_name);
        for owner in active_owners {
            owners.entry(owner).or_default().push(&**seed_name);
        }
    }
    let verdicts = alike.into_iter().map(|((_, lines), seeds)| {
        format!("On {}, {}", on(&seeds), lines.iter().map(|it| plain(it)).collect::<Vec<_>>().join("\n"))
    });
    let active = owners.into_iter().map(|(owner, seeds)| {
        let (object, stop) = (plain(&owner.object), plain(&owner.stop));
        format!(
            "Still active for {}: {object}. Stop it there, which deletes no add-on:\n  {stop}",
            on(&seeds)
        )
    });
    active.chain(verdicts).collect::<Vec<_>>().join("\n")
}

fn action(name: Action) -> String {
    let style = match name {
        Action::Create => Style::new().green(),
        Action::Delete | Action::Refuse => Style::new().red().bold(),
        Action::Keep => Style::new(),
        _ => Style::new().yellow(),
    };
    paint(style, &name.to_string())
}

fn why(it: &Planned) -> String {
    let reasons: Vec<_> = it.spec.reasons.iter().map(ToString::to_string).collect();
    if reasons.is_empty() {
        it.held_by.as_deref().unwrap_or("nothing wants it").to_owned()
    } else {
        reasons.join(", ")
    }
}

fn each(outcome: &Outcome) -> anyhow::Result<String> {
    let row = |planned: &Planned| {
        let spec = &planned.spec;
        let gated = if planned.spec.pending.is_some() { "; through the gate" } else { "" };
        format!(
            "{}\t{}\t{}\t{}\t{}{gated}",
            spec.seed_name,
            action(planned.action),
            spec.namespace,
            spec.name,
            plain(&why(planned))
        )
    };
    let heading =
        (!outcome.installations.is_empty()).then(|| "SEED\tACTION\tNAMESPACE\tNAME\tWHY".to_owned());
    output::columns(&heading.into_iter().chain(outcome.installations.iter().map(row)).collect::<Vec<_>>())
}

/// In words, how what `now` asks for differs from what the seed was given.
fn change(before: Option<&InstallationSpec>, now: &InstallationSpec, index: &Index) -> Option<String> {
    let now = now.wanted().filter(|_| now.is_wanted())?;
    let Some(before) = before.and_then(|it| it.release.as_ref()) else {
        return Some(index.known_as(now).to_string()).filter(|it| !it.is_empty());
    };
    let runs = index
        .version_of(before)
        .filter(|_| before.content.is_some() && before != now)
        .map(|it| format!(" (it runs {it})"));
    let contents = before.content.as_ref().zip(now.content.as_ref());
    let [had, has] = [before, now]
        .map(|it| index.revisions.read(&it.revision).and_then(|revision| revision.chart_version(it)));
    let source = match had.zip(has).filter(|_| had != has) {
        Some((had, has)) => format!("chart {had} -> {has}"),
        None => if has.is_some() { "other files in the chart" } else { "other manifests" }.to_owned(),
    };
    let all = [
        // Seeds may have the same content under different revisions, and are then told of together.
        (
            contents.is_none() && before.revision != now.revision,
            format!("{} -> {}", index.known_as(before), index.known_as(now)),
        ),
        (contents.is_some_and(|(a, b)| a.source != b.source), source),
        (contents.is_some_and(|(a, b)| a.values_files != b.values_files), "other values from Git".to_owned()),
        (contents.is_some_and(|(a, b)| a.settings != b.settings), "other fields of the Package".to_owned()),
        (
            before.values != now.values,
            of_values("other values", &before.values, &now.values).unwrap_or_default(),
        ),
        (
            before.seed_values != now.seed_values,
            of_values("other values from the override", &before.seed_values, &now.seed_values)
                .unwrap_or_default(),
        ),
        (before.overlays != now.overlays, "other overlays".to_owned()),
        (before.values_from != now.values_from, "other values from Secrets".to_owned()),
        (before.secrets != now.secrets, "other copied Secrets".to_owned()),
        (before.substitutions != now.substitutions, "other values from the Seed".to_owned()),
        (before.object != now.object, "another spec".to_owned()),
        (before == now, "nothing on the seed".to_owned()),
    ];
    Some(all.into_iter().filter(|it| it.0).map(|it| it.1).collect::<Vec<_>>().join(", "))
        .filter(|it| !it.is_empty())
        .map(|words| words + &runs.unwrap_or_default())
}

/// Installations of which the same is to be said.
pub(super) struct Group {
    pub(super) action: Action,
    pub(super) names: String,
    pub(super) namespace: String,
    pub(super) seeds: String,
    /// Each with its label.
    pub(super) details: Vec<(&'static str, String)>,
}

fn grouped(outcome: &Outcome, index: &Index) -> String {
    let text = |Group { action: verb, names, namespace, seeds, details }| {
        let details: Vec<_> = details.iter().map(|(label, text)| format!("\n  {label:8}{text}")).collect();
        format!("{} {names} in {namespace} on {seeds}{}", action(verb), details.concat())
    };
    groups(outcome, index).into_iter().map(text).collect::<Vec<_>>().join("\n\n")
}

pub(super) fn groups(outcome: &Outcome, index: &Index) -> Vec<Group> {
    let mut groups = BTreeMap::<_, Vec<&InstallationSpec>>::new();
    for it in outcome
        .installations
        .iter()
        .filter(|planned| planned.action != Action::Keep || planned.held_by.is_some())
    {
        let (spec, before) = (&it.spec, index.installations.get(&it.spec.object_name()));
        // Each tenant has names of its own.
        let (name, why) = match &spec.consumer {
            Some(consumer) if spec.is_wanted() => ("", format!("their {}s", consumer.kind)),
            Some(_) => ("", why(it)),
            None => (&*spec.name, why(it)),
        };
        let gate = sower_plan::gate::held_back(spec, index).filter(|_| spec.is_wanted()).map(|it| it.message);
        let hooks = (!it.hooks.is_empty()).then(|| it.hooks.join(", "));
        let lines = [
            ("change", change(before.map(|it| &it.spec), spec, index)),
            ("why", Some(why)),
            ("gate", gate),
            ("hooks", hooks),
        ];
        groups.entry((it.action, name, lines)).or_default().push(spec);
    }
    let mut all = Vec::new();
    for ((action, _, lines), specs) in groups {
        let distinct = |of: fn(&InstallationSpec) -> &str| {
            Vec::from_iter(specs.iter().map(|spec| of(spec)).collect::<BTreeSet<_>>())
        };
        let (names, namespaces, seeds) =
            (distinct(|it| &it.name), distinct(|it| &it.namespace), distinct(InstallationSpec::subject));
        let namespace = if let [only] = *namespaces {
            only.to_owned()
        } else {
            format!("{} namespaces", namespaces.len())
        };
        let details = lines.into_iter().filter_map(|(label, text)| Some((label, plain(&text?)))).collect();
        all.push(Group { action, names: sample(&names), namespace, seeds: on(&seeds), details });
    }
    all
}

pub(super) fn diffs(outcome: &Outcome) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for it in &outcome.installations {
        for object in it.objects.iter().flatten() {
            groups.entry((&it.spec.name, object)).or_default().push(it.spec.subject());
        }
    }
    let line = |text: &str| {
        let style = match text.chars().next() {
            Some('+') => Style::new().green(),
            Some('-') => Style::new().red(),
            Some('@') => Style::new().cyan(),
            _ => Style::new(),
        };
        "\n".to_owned() + &paint(style, &plain(text))
    };
    let group =
        |((name, Changed { object, action: verb, note, diff }), seeds): ((&String, &Changed), Vec<&str>)| {
            let note = note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            format!(
                "{name}: {} {}{}",
                action(*verb),
                plain(&format!("{object} on {}{note}", on(&seeds))),
                diff.lines().map(line).collect::<String>()
            )
        };
    // Objects that are only named stand together.
    let spaced =
        groups.into_iter().map(group).map(|it| if it.contains('\n') { format!("\n{it}\n") } else { it });
    spaced.collect::<Vec<_>>().join("\n").replace("\n\n\n", "\n\n").trim_matches('\n').to_owned()
}

pub(super) fn problems(outcome: &Outcome, wide: bool) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (place, it) in outcome.problems.iter().enumerate() {
        let is_one_of_many = sower_fleet::HubKind::named(&it.of.kind).is_some_and(|kind| kind.is_of_one_seed);
        let message =
            it.seed_name.as_ref().filter(|_| !is_one_of_many).map(|seed| it.message.replace(seed, ""));
        groups
            .entry((
                wide.then_some(place),
                &it.of.kind,
                (!is_one_of_many).then_some(&it.of),
                &it.reason,
                message,
            ))
            .or_default()
            .push(it);
    }
    let mut lines = Vec::new();
    for all in groups.into_values() {
        for it in all.iter().take(if all.len() > 3 { 1 } else { 3 }) {
            let place =
                it.seed_name.iter().filter(|_| it.of.kind != "Seed").map(|seed| format!(" on {seed}")).next();
            lines.push(plain(&format!("{}{}: {}", it.of, place.unwrap_or_default(), it.message)));
        }
        lines.extend((all.len() > 3).then(|| {
            format!("  and {} more of {}; --wide lists them", all.len() - 1, plain(&all[0].reason))
        }));
    }
    lines.join("\n")
}
