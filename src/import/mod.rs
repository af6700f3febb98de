//! Turns other systems' objects into sower's.

mod extensions;
mod fields;
mod gardener;
mod kubermatic;
mod kyma;
mod ocm;
pub(crate) mod peers;
mod realm;

use serde_json::{Map, Value, json};
use sower_proto::{Values, names};

use self::fields::Field;
use crate::{input::objects::Found, offline, suggest};

pub(crate) const KINDS: &str = "Argo CD's Application and ApplicationSet; Flux's HelmRelease and Kustomization; Sveltos's \
    ClusterProfile and Profile; Gardener's Seed, Shoot, BackupBucket, BackupEntry, ControllerRegistration and \
    ControllerDeployment; Kubermatic's Seed and KubermaticConfiguration; Kyma's Kyma, ModuleTemplate, ModuleReleaseMeta and Watcher; identitatem's AuthRealm and \
    Strategy; and Open Cluster Management's Placement and ManagedCluster";

/// How the note on an object of any other kind begins.
pub(crate) const UNKNOWN: &str = "not carried over: sower imports no";

/// One of sower's objects in the making.
struct Import<'a> {
    from: Field<'a>,
    object: Value,
    /// What it needs beside itself.
    further: Vec<Value>,
    /// All that is being imported.
    all: &'a [Found],
    notes: Vec<String>,
}

/// The objects that `found`, which is one of `all`, becomes, and what its user should know. `sower_ns` is sower's
/// namespace.
pub(crate) fn convert(
    found: &Found,
    all: &[Found],
    sower_ns: &str,
) -> Result<(Vec<Value>, Vec<String>), String> {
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
        (group, "Seed") if kubermatic::is_group(group) => ("Seed", false, kubermatic::seed),
        (group, "KubermaticConfiguration") if kubermatic::is_group(group) => {
            ("Configuration", false, kubermatic::configuration)
        }
        ("", "Secret") if !kubermatic::kubeconfig_keys(found, all).is_empty() => {
            return kubermatic::secret(found, all, sower_ns);
        }
        (kyma::GROUP, "Kyma") => ("ModuleSet", false, kyma::set),
        (kyma::GROUP, "ModuleTemplate") => ("ModuleTemplate", false, kyma::template),
        (kyma::GROUP, "Watcher") => ("Watcher", false, kyma::watcher),
        (kyma::GROUP, "ModuleReleaseMeta") => {
            return kyma::release_meta(found, all).map(|notes| (Vec::new(), notes));
        }
        (ocm::GROUP, "ManagedCluster") => ("Seed", false, ocm::cluster),
        (ocm::GROUP, "Placement") if !realm::is_derived(found) => ("Placement", true, ocm::placement),
        (ocm::GROUP, "ManagedClusterSetBinding") => {
            return ocm::binding(found, all).map(|note| (Vec::new(), vec![note]));
        }
        (realm::GROUP, "AuthRealm") => ("Assignment", true, realm::realm),
        (realm::GROUP, "Strategy") if !realm::has_realm(found, all) => ("Strategy", true, realm::strategy),
        (realm::GROUP, "Strategy") | (ocm::GROUP, "Placement") => {
            realm::type_of(found).transpose()?;
            return Ok((
                Vec::new(),
                vec!["not carried over: sower makes its own for the AuthRealm's Assignment".into()],
            ));
        }
        ("", "Namespace") if ocm::is_needed(found, all) => {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": found.text("/metadata/name")}});
            return Ok((vec![namespace], vec!["only its name is carried over".into()]));
        }
        ("extensions.gardener.cloud", kind) => {
            let why = format!(
                "not carried over: Gardener makes this {kind} on a seed; import the object of core.gardener.cloud that it is for"
            );
            return Ok((Vec::new(), vec![why]));
        }
        _ => {
            let (kind, api_version) = (found.kind().1, found.text("/apiVersion"));
            let near = KINDS.split([' ', ',', ';']).find(|known| suggest::is_slip(kind, known));
            let near = near.map(|known| format!("; did you mean {known}?")).unwrap_or_default();
            let why = format!("{UNKNOWN} {kind} of {api_version}{near}");
            return Ok((Vec::new(), vec![why]));
        }
    };
    let object = json!({"apiVersion": offline::API_VERSION, "kind": kind});
    let mut import =
        Import { from: Field::root(&found.object), object, further: Vec::new(), all, notes: Vec::new() };
    import.metadata(namespaced)?;
    import.object["spec"] = converter(&mut import)?;
    import.further.push(import.object);
    for object in &mut import.further {
        let kind = object["kind"].as_str().unwrap_or_default().to_owned();
        offline::check(object).map_err(|why| format!("as a {kind} of sower, {why}"))?;
    }
    import.notes.extend(import.from.left_out());
    Ok((import.further, import.notes))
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
        for field in names::SET_BY_SERVERS {
            from.at(field).take();
        }
        for field in ["apiVersion", "kind"] {
            self.from.at(field).take();
        }
        Ok(())
    }

    /// That of an object which names none is kubectl's default.
    fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].as_str().unwrap_or("default")
    }

    fn name(&self) -> String {
        self.object["metadata"]["name"].as_str().unwrap_or_default().to_owned()
    }
}

/// Another system's values for a chart, in the form that means the same in sower.
fn values(fields: Map<String, Value>) -> Value {
    let mut values = json!(Values(fields).with_nulls_spelt_out());
    escape(&mut values);
    values
}

/// The other systems have no placeholders, so what looks like one must stay text.
fn escaped(text: &str) -> String {
    text.replace("${seed.", "$${seed.")
}

fn escape(value: &mut Value) {
    match value {
        Value::String(text) => *text = escaped(text),
        Value::Array(items) => items.iter_mut().for_each(escape),
        Value::Object(fields) => fields.values_mut().for_each(escape),
        _ => {}
    }
}
