//! Random changes to all four sources, to a DemandRule and to which Seeds there are, one object at a time.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    lane::{Files, Lane},
    scenario::{bystander, file},
    snapshot::Snapshot,
};
use crate::rig::{Fault, OBJECTS, Rig, draw, pick};

const CHANGES: usize = 8;

const RULE: &str = "DemandRule/dns";
const ASKER: &str = "ConfigMap/asker";
/// It comes and goes.
const LAST_SEED: &str = "Seed/c";

/// What may change. The last Seed is among the [`OBJECTS`] too, and so changes twice as often.
fn ids() -> Vec<&'static str> {
    [&OBJECTS[..], &[RULE, ASKER, LAST_SEED]].concat()
}

fn draw_one(id: &str, Lane { random, rig, .. }: &mut Lane) -> Option<Value> {
    let labels = json!({"asks": rig.ns});
    match id {
        LAST_SEED if random.bool() => None,
        RULE | ASKER if random.u8(..4) == 0 => None,
        RULE => {
            let spec = json!({
                "watch": {"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": labels}},
                "seedNames": "[self.data.seedName]", "requires": "[{'kind': 'DNSRecord', 'type': 'x'}]",
            });
            Some(file("DemandRule", "dns", &spec).1)
        }
        ASKER => Some(json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "asker", "labels": labels},
            "data": {"seedName": pick(random, &["a", "b", "c"])},
        })),
        _ => draw(random, id, &rig.ns),
    }
}

/// Whether `files` have one end state, whatever came before them.
fn has_one_end(files: &Files) -> bool {
    // Such a Placement keeps the seeds that it has, so a fresh one may choose others.
    let remembers = |it: &Value| it["spec"]["numberOfSeeds"].is_number();
    // A Seed's deletion waits for what is on it.
    let is_on_last = |it: &Value| it["spec"]["seedName"] == "c" || it["data"]["seedName"] == "c";
    !files.values().any(|it| remembers(it) || (is_on_last(it) && !files.contains_key(LAST_SEED)))
}

fn draw_into(files: &mut Files, id: &str, lane: &mut Lane) {
    loop {
        files.remove(id);
        files.extend(draw_one(id, lane).map(|object| (id.to_owned(), object)));
        if has_one_end(files) {
            return;
        }
    }
}

async fn is_ready(rig: &Rig, snapshot: &Snapshot) -> Result<(), String> {
    snapshot.is_settled()?;
    let status = rig.cli(&["status", "--wait", "--timeout=0s"], "").await;
    status
        .status
        .success()
        .then_some(())
        .ok_or_else(|| String::from_utf8_lossy(&status.stdout).into_owned())?;
    Snapshot::take(rig, 3).await.equals(snapshot)
}

/// Installs a random fleet.
pub(super) async fn begin(lane: &mut Lane) {
    let mut files = bystander();
    for id in ids() {
        draw_into(&mut files, id, lane);
    }
    lane.change_to(&files).await;
}

pub(super) async fn walk(lane: &mut Lane, fault: Fault) {
    let (before, mut states) = (lane.arrive(&is_ready).await, vec![lane.files.clone()]);
    let mut changes = Vec::new();
    while let Some(mut files) = states.last().cloned().filter(|_| states.len() <= CHANGES) {
        let id = pick(&mut lane.random, &ids());
        // What is applied while it is being deleted goes all the same.
        if files.contains_key(id) || states.iter().all(|state| !state.contains_key(id)) {
            draw_into(&mut files, id, lane);
            changes.push(files.get(id).map_or(format!("no {id}"), Value::to_string));
            states.push(files);
        }
    }
    lane.doing = changes.join("\n");
    let mut throughout = wanted(&lane.rig, &states[0]).await;
    for files in &states[1..] {
        throughout = &throughout & &wanted(&lane.rig, files).await;
    }
    assert!(throughout.contains("a ConfigMap bystander"));
    let walked = lane.run(&states[1..], fault, &is_ready).await;
    walked.has_kept(&before, throughout.iter()).unwrap();

    let (files, mut seeds) = (lane.files.clone(), lane.files.clone());
    seeds.retain(|id, _| id.starts_with("Seed/"));
    lane.change_to(&seeds).await;
    let is_left = |id: &&String| !id.starts_with("hub Seed ");
    lane.arrive(&async |_, it| it.ids().find(is_left).map_or(Ok(()), |id| Err(format!("{id} is left"))))
        .await;
    lane.change_to(&files).await;
    lane.arrive(&async |_, fresh| walked.without_history().equals(&fresh.without_history())).await;
}

/// The ConfigMaps that `files` want, as a snapshot names them. Each Package has one, under its own name.
async fn wanted(rig: &Rig, files: &Files) -> BTreeSet<String> {
    let text = files.values().map(Value::to_string).collect::<Vec<_>>().join("\n---\n");
    let plan = rig.json(&["plan", "--offline", "-f", "-"], &text).await;
    let id = |installation: &Value| {
        Some(format!(
            "{} ConfigMap {}",
            installation["seedName"].as_str()?,
            installation["release"]["package"].as_str()?
        ))
    };
    plan["installations"].as_array().unwrap().iter().filter_map(id).collect()
}
