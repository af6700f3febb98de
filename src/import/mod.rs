//! Turns other systems' objects into sower's. Each is converted by itself, without looking at the others.

mod extensions;
mod fields;
mod gardener;

use serde_json::{Value, json};

use self::fields::Field;
use crate::{input::objects::Found, offline};

pub(crate) const KINDS: &str =
    "Gardener's Seed, Shoot, BackupBucket, BackupEntry, ControllerRegistration and ControllerDeployment";

/// One of sower's objects in the making.
struct Import<'a> {
    from: Field<'a>,
    object: Value,
    notes: Vec<String>,
}

/// The object that `found` becomes, if any, and what its user should know.
pub(crate) fn convert(found: &Found) -> Result<(Option<Value>, Vec<String>), String> {
    type Converter = fn(&mut Import<'_>) -> Result<Value, String>;
    let (kind, namespaced, converter): (_, _, Converter) = match found.kind() {
        ("core.gardener.cloud", "Seed") => ("Seed", false, gardener::seed),
        ("core.gardener.cloud", "Shoot") => ("Shoot", true, gardener::shoot),
        ("core.gardener.cloud", "BackupBucket") => ("BackupBucket", false, gardener::bucket),
        ("core.gardener.cloud", "BackupEntry") => ("BackupEntry", true, gardener::entry),
        ("core.gardener.cloud", "ControllerRegistration") => {
            ("Registration", false, extensions::registration)
        }
        ("core.gardener.cloud", "ControllerDeployment") => ("Package", false, extensions::deployment),
        _ => {
            let why = format!(
                "not carried over: sower imports no {} of {}",
                found.kind().1,
                found.text("/apiVersion")
            );
            return Ok((None, vec![why]));
        }
    };
    let object = json!({"apiVersion": offline::API_VERSION, "kind": kind});
    let mut import = Import { from: Field::root(&found.object), object, notes: Vec::new() };
    import.metadata(namespaced)?;
    import.object["spec"] = converter(&mut import)?;
    offline::check(&mut import.object).map_err(|why| format!("as a {kind} of sower, {why}"))?;
    match import.from.left() {
        none if none.is_empty() => {}
        left => import.notes.push(format!("not carried over: {}", left.join(", "))),
    }
    Ok((Some(import.object), import.notes))
}

impl Import<'_> {
    fn metadata(&mut self, namespaced: bool) -> Result<(), String> {
        let (from, to) = (self.from.at("metadata"), &mut self.object["metadata"]);
        to["name"] = from.at("name").required_text()?.into();
        if namespaced && let Some(namespace) = from.at("namespace").text()? {
            to["namespace"] = namespace.into();
        }
        for (key, value) in from.at("labels").map()? {
            to["labels"][key] = value;
        }
        if let Some(time) = from.at("deletionTimestamp").text()? {
            to["deletionTimestamp"] = time.into();
            self.notes.push(
                "it is being deleted; `sower plan` heeds that, but applying it makes a live object".into(),
            );
        }
        // These belong to the server that it came from.
        for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
            from.at(field).take();
        }
        for field in ["apiVersion", "kind"] {
            self.from.at(field).take();
        }
        Ok(())
    }

    fn name(&self) -> String {
        self.object["metadata"]["name"].as_str().unwrap_or_default().to_owned()
    }
}
