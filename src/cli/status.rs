//! `sower status`.

use std::{cmp::Reverse, fmt::Debug, io::Write};

use anyhow::anyhow;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::{Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Value, json};
use sower_deliver::explain;
use sower_plan::placing::is_derived;
use sower_proto::{
    Assignment, BackupBucket, BackupEntry, Configuration, Counts, Installation, ModuleSet, ModuleTemplate,
    Package, Placement, Registration, Reported, Seed, Shoot, Watcher,
    condition::{Phase, Verdict},
};
use sower_runtime::Decoded;
use tabwriter::TabWriter;

use super::{
    HubArgs,
    output::{self, plain},
};

/// The table shows this many of the Installations that are not ready, and likewise of each kind of consumer.
const SAMPLE: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The format to print
    #[arg(short, long, value_enum, default_value = "table", value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Fleet {
    seeds: Vec<Row>,
    configurations: Vec<Row>,
    packages: Vec<Row>,
    installations: Vec<Row>,
    registrations: Vec<Row>,
    shoots: Vec<Row>,
    backup_buckets: Vec<Row>,
    backup_entries: Vec<Row>,
    module_sets: Vec<Row>,
    module_templates: Vec<Row>,
    watchers: Vec<Row>,
    placements: Vec<Row>,
    assignments: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    #[serde(serialize_with = "by_name")]
    state: Phase,
    reason: String,
    message: String,
    #[serde(flatten)]
    details: Value,
}

fn by_name<S: Serializer>(state: &impl Debug, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{state:?}"))
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let hub = hub.connect().await?;
    let (seeds, configurations, packages, installations) = futures::try_join!(
        rows(&hub, |seed: Seed| {
            let status = seed.status.unwrap_or_default();
            json!({"kubernetesVersion": status.kubernetes_version, "installations": status.installations})
        }),
        rows(
            &hub,
            |configuration: Configuration| json!({"seeds": configuration.status.and_then(|it| it.seeds)})
        ),
        rows(&hub, |package: Package| json!({"revision": package.status.and_then(|it| it.revision)})),
        rows(&hub, |Installation { spec, status, .. }: Installation| json!({
            "seedName": spec.seed_name,
            "namespace": spec.namespace,
            "package": spec.release.map(|release| release.package),
            "appliedRevision": status.and_then(|status| status.applied_revision),
        })),
    )?;
    let (registrations, shoots, backup_buckets, backup_entries) = futures::try_join!(
        rows(
            &hub,
            |it: Registration| json!({"policy": it.spec.policy, "seeds": it.status.and_then(|it| it.seeds)})
        ),
        rows(&hub, |it: Shoot| json!({"namespace": it.metadata.namespace, "seedName": it.spec.seed_name})),
        rows(&hub, |it: BackupBucket| json!({"seedName": it.spec.seed_name})),
        rows(
            &hub,
            |it: BackupEntry| json!({"namespace": it.metadata.namespace, "seedName": it.spec.seed_name})
        ),
    )?;
    let (module_sets, module_templates, watchers) = futures::try_join!(
        rows(&hub, |it: ModuleSet| {
            let status = it.status.unwrap_or_default();
            json!({"seedName": it.spec.seed_name, "activeChannel": status.active_channel, "modules": status.modules})
        }),
        rows(
            &hub,
            |it: ModuleTemplate| json!({"module": it.spec.module, "version": it.spec.version, "seeds": it.status.and_then(|it| it.seeds)})
        ),
        rows(&hub, |it: Watcher| json!({"manager": it.spec.manager})),
    )?;
    let (placements, assignments) = futures::try_join!(
        rows(
            &hub,
            |it: Placement| json!({"namespace": it.metadata.namespace, "derived": is_derived(&it.metadata), "decisions": it.decisions()})
        ),
        rows(
            &hub,
            |it: Assignment| json!({"namespace": it.metadata.namespace, "placement": it.spec.placement, "seeds": it.status.and_then(|it| it.seeds)})
        ),
    )?;
    let fleet = Fleet {
        seeds,
        configurations,
        packages,
        installations,
        registrations,
        shoots,
        backup_buckets,
        backup_entries,
        module_sets,
        module_templates,
        watchers,
        placements,
        assignments,
    };
    output::print(&match args.output {
        Format::Json => serde_json::to_string_pretty(&fleet)? + "\n",
        Format::Table => tables(&fleet)?,
    })
}

/// The objects of one kind, worst first.
async fn rows<K>(hub: &Client, details: impl Fn(K) -> Value) -> anyhow::Result<Vec<Row>>
where
    K: Reported + Clone + Debug + DeserializeOwned,
{
    let originals = ListParams::default().labels(&format!("!{}", sower_proto::names::COPY_LABEL));
    let listed = Api::<Decoded<K>>::all(hub.clone()).list(&originals).await;
    let listed = listed.map_err(|error| match &error {
        kube::Error::Api(status) if status.code == 404 => {
            anyhow!("this cluster has no sower CRDs; start `sower run` there, or name the hub with --context")
        }
        _ => anyhow!("cannot list {}: {}", K::plural(&()), explain(&error)),
    })?;
    let row = |object: Decoded<K>| {
        let name = object.name_any();
        let unseen = || Verdict::reconciling("Pending", "sower has not acted on its latest change");
        let (Verdict { phase, reason, message }, details) = match object.0 {
            Ok(object) => (object.verdict().unwrap_or_else(unseen), details(object)),
            Err(bad) => (Verdict::stalled("Undecodable", bad.error), json!({})),
        };
        Row { name, state: phase, reason, message, details }
    };
    let mut rows: Vec<_> = listed.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.state));
    Ok(rows)
}

fn tables(fleet: &Fleet) -> anyhow::Result<String> {
    let mut out = TabWriter::new(Vec::new()).padding(3);
    let (namespace, seed) = (("NAMESPACE", "namespace"), ("SEED", "seedName"));
    for (kind, columns, rows) in [
        ("INSTALLATION", &[namespace][..], &fleet.installations),
        ("SHOOT", &[namespace, seed], &fleet.shoots),
        ("BUCKET", &[seed], &fleet.backup_buckets),
        ("ENTRY", &[namespace, seed], &fleet.backup_entries),
    ] {
        let unready: Vec<_> = rows.iter().filter(|row| row.state != Phase::Ready).collect();
        table(&mut out, kind, columns, unready.iter().take(SAMPLE).copied())?;
        if unready.len() > SAMPLE {
            writeln!(out, "{} more of these are not ready; -o json lists all\n", unready.len() - SAMPLE)?;
        }
    }
    table(&mut out, "SEED", &[("VERSION", "kubernetesVersion"), ("ADD-ONS", "installations")], &fleet.seeds)?;
    table(&mut out, "CONFIGURATION", &[("SEEDS", "seeds")], &fleet.configurations)?;
    table(&mut out, "REGISTRATION", &[("POLICY", "policy"), ("SEEDS", "seeds")], &fleet.registrations)?;
    table(&mut out, "MODULESET", &[seed, ("CHANNEL", "activeChannel")], &fleet.module_sets)?;
    table(
        &mut out,
        "TEMPLATE",
        &[("MODULE", "module"), ("VERSION", "version"), ("SEEDS", "seeds")],
        &fleet.module_templates,
    )?;
    table(
        &mut out,
        "ASSIGNMENT",
        &[namespace, ("PLACEMENT", "placement"), ("SEEDS", "seeds")],
        &fleet.assignments,
    )?;
    table(
        &mut out,
        "PLACEMENT",
        &[namespace],
        fleet.placements.iter().filter(|it| it.details["derived"] != true),
    )?;
    table(&mut out, "WATCHER", &[("MANAGER", "manager")], &fleet.watchers)?;
    table(&mut out, "PACKAGE", &[("REVISION", "revision")], &fleet.packages)?;
    for (kinds, rows) in [
        ("Shoots", &fleet.shoots),
        ("BackupBuckets", &fleet.backup_buckets),
        ("BackupEntries", &fleet.backup_entries),
    ] {
        if !rows.is_empty() {
            writeln!(
                out,
                "{kinds}: {} of {} ready",
                rows.iter().filter(|row| row.state == Phase::Ready).count(),
                rows.len()
            )?;
        }
    }
    if fleet.seeds.is_empty() {
        writeln!(out, "There are no seeds; `sower seed add` registers one.")?;
    }
    Ok(String::from_utf8(out.into_inner()?)?.trim_end().to_owned() + "\n")
}

/// Each of `columns` is a heading and a key of the details.
fn table<'a>(
    out: &mut impl Write,
    kind: &str,
    columns: &[(&str, &str)],
    rows: impl IntoIterator<Item = &'a Row>,
) -> std::io::Result<()> {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    let headings: Vec<_> = columns.iter().map(|(heading, _)| *heading).collect();
    writeln!(out, "{kind}\tSTATE\t{}\tSTATUS", headings.join("\t"))?;
    for Row { name, state, message, details, .. } in rows {
        let cells: Vec<_> = columns.iter().map(|(_, key)| cell(&details[key])).collect();
        writeln!(out, "{name}\t{state:?}\t{}\t{}", cells.join("\t"), plain(message))?;
    }
    writeln!(out)
}

fn cell(value: &Value) -> String {
    match serde_json::from_value(value.clone()) {
        Ok(Counts { ready, total }) => format!("{ready}/{total}"),
        Err(_) => plain(value.as_str().unwrap_or("-")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_seed_stays_on_its_line() {
        let details = json!({"kubernetesVersion": "v1\tx", "installations": {"total": 2, "ready": 1}});
        let message = "a\nb\x1b[2J".to_owned();
        let seeds =
            vec![Row { name: "eu".into(), state: Phase::Stalled, reason: String::new(), message, details }];
        let fleet = Fleet { seeds, ..Fleet::default() };
        assert_eq!(
            tables(&fleet).unwrap(),
            "SEED   STATE     VERSION   ADD-ONS   STATUS\neu     Stalled   v1 x      1/2       a b [2J\n"
        );
    }
}
