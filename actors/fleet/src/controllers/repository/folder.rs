//! The objects of a `sync` folder, and which of the hub's it would prune. No I/O.

use std::collections::BTreeMap;

use kube::api::ApiResource;
use serde_json::{Value, json};
use sower_deliver::{git, yaml};
use sower_proto::{MetaExt, ObjectMeta, Reason, names};

use crate::cache::{Author, HubKind};

const MOST_OBJECTS: usize = 20_000;

/// A kind that `sync` applies.
#[derive(Clone)]
pub(crate) struct SyncedKind {
    pub(super) resource: ApiResource,
    is_namespaced: bool,
}

impl SyncedKind {
    pub(crate) fn of(kind: &HubKind) -> Option<Self> {
        let crd = kind.crd.filter(|_| kind.author != Author::Sower)?();
        Some(Self { resource: kind.resource.clone(), is_namespaced: crd.spec.scope == "Namespaced" })
    }
}

/// One object, as it is applied.
pub(crate) struct Wanted {
    pub(super) file: String,
    pub(super) resource: ApiResource,
    pub(super) body: Value,
    pub(super) digest: String,
}

#[derive(Default)]
pub(crate) struct Folder {
    pub(crate) objects: BTreeMap<Reason, Wanted>,
    /// The objects that are not of sower's kinds, without their namespaces.
    others: Vec<Reason>,
}

impl Folder {
    /// The folder `path` of `tree`, for the Repository `repository`. Any fault in it refuses all of it.
    pub(crate) fn read(
        tree: &git::Tree,
        path: &str,
        kinds: &[SyncedKind],
        repository: &str,
    ) -> Result<Self, String> {
        let mut folder = Self::default();
        for (file, content) in git::manifest_files(tree, path).map_err(|failure| failure.to_string())? {
            let objects = yaml::text(&content).and_then(|text| yaml::objects(&text));
            let added = objects.and_then(|all| {
                all.into_iter().try_for_each(|it| folder.add(&file, it.into(), kinds, repository))
            });
            added.map_err(|why| format!("{file}: {why}"))?;
        }
        match folder.objects.len() {
            // More likely a mistake than a wish to empty the hub.
            0 => Err(format!("the folder {path} has none of sower's objects")),
            1..=MOST_OBJECTS => Ok(folder),
            _ => Err(format!("the folder {path} has more than {MOST_OBJECTS} objects")),
        }
    }

    fn add(
        &mut self,
        file: &str,
        mut body: Value,
        kinds: &[SyncedKind],
        repository: &str,
    ) -> Result<(), String> {
        let text =
            |pointer: &str| body.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (api_version, mut id) =
            (text("/apiVersion"), Reason::new(&text("/kind"), &text("/metadata/name")));
        let Some(kind) =
            kinds.iter().find(|it| it.resource.kind == id.kind && it.resource.api_version == api_version)
        else {
            if names::split_api_version(&api_version).0 == "sower.dev" {
                return Err(format!("{id}: users write no such kind in {api_version}"));
            }
            self.others.push(id);
            return Ok(());
        };
        // As for `sower plan` and kubectl.
        let namespace =
            Some(text("/metadata/namespace")).filter(|it| !it.is_empty()).unwrap_or("default".to_owned());
        id.namespace = kind.is_namespaced.then_some(namespace);
        // These become parts of a URL.
        if !id.name.split('.').chain(id.namespace.as_deref()).all(names::is_dns_label) {
            return Err(format!("{id}: a name may have lower-case letters, digits, '-' and '.'"));
        }
        // The API server would quote it.
        if id.kind == "Repository" && has_login(body["spec"]["url"].as_str().unwrap_or_default()) {
            return Err(format!("{id}: its url has a login in it, which goes in secretName"));
        }
        body.as_object_mut().map(|fields| fields.remove("status"));
        let mut metadata = json!({"name": id.name});
        id.namespace.iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
        for (key, value) in body["metadata"].as_object().into_iter().flatten() {
            if key != "namespace" && !value.is_null() && !names::SET_BY_SERVERS.contains(&&**key) {
                metadata[key] = value.clone();
            }
        }
        if ["labels", "annotations"].iter().any(|map| !(metadata[map].is_null() || metadata[map].is_object()))
        {
            return Err(format!("{id}: its labels and annotations must be maps"));
        }
        metadata["labels"][names::SYNCED_LABEL] = repository.into();
        metadata["annotations"][names::SYNCED_ANNOTATION] = id.to_string().into();
        body["metadata"] = metadata;
        let wanted = Wanted {
            file: file.to_owned(),
            resource: kind.resource.clone(),
            digest: sower_proto::digest(&body),
            body,
        };
        match self.objects.insert(id.clone(), wanted) {
            Some(first) if first.digest != self.objects[&id].digest => {
                Err(format!("{id} is also in {}, with other content", first.file))
            }
            _ => Ok(()),
        }
    }

    /// Whether the hub's object `id` is to be pruned by `repository`, which has this folder.
    pub(super) fn prunes(&self, id: &Reason, live: &ObjectMeta, repository: &str) -> Result<bool, String> {
        if self.objects.contains_key(id) || !is_prunable(id, live, repository) {
            return Ok(false);
        }
        match self.others.contains(&Reason::new(&id.kind, &id.name)) {
            true => Err(format!("{id} would be pruned, as its file has another apiVersion now")),
            false => Ok(true),
        }
    }

    pub(super) fn summary(&self) -> String {
        let count =
            |count: usize| if count == 1 { "1 object".to_owned() } else { format!("{count} objects") };
        let others = self.others.first().map(|first| {
            format!("; left out, as not sower's: {}, such as {first}", count(self.others.len()))
        });
        format!("{} synced{}", count(self.objects.len()), others.unwrap_or_default())
    }
}

/// The name of an SSH user is none.
fn has_login(url: &str) -> bool {
    let (scheme, address) = url.split_once("://").unwrap_or(("ssh", url));
    // A password may have a slash in it, and a path an `@`.
    let is_login = |user: &str| user.contains(':') || (scheme != "ssh" && !user.contains('/'));
    url.contains('?') || address.rsplit_once('@').is_some_and(|(user, _)| is_login(user))
}

/// The Repository that has applied the hub's object `id`. A copy of such an object has its label, but not its name.
pub(super) fn synced_by<'a>(id: &Reason, live: &'a ObjectMeta) -> Option<&'a str> {
    let is_original = names::annotation(live, names::SYNCED_ANNOTATION) == Some(&id.to_string());
    live.labels.as_ref()?.get(names::SYNCED_LABEL).map(String::as_str).filter(|_| is_original)
}

/// Whether `repository` deletes the hub's object `id` once its folder lacks it. It never deletes itself.
pub fn is_prunable(id: &Reason, live: &ObjectMeta, repository: &str) -> bool {
    synced_by(id, live) == Some(repository)
        && *id != Reason::new("Repository", repository)
        && names::annotation(live, names::KEEP_ANNOTATION).is_none_or(|value| value == "false")
        && !live.is_deleting()
}
